"""Scenario files, tables and settings in; a validated scenario out."""
