"""Reads tables from JSON, YAML and TOML documents."""
