"""Warnings about rules that are allowed, but probably do not do what their author meant.

A lint reads a model that has no errors, and returns diagnostics. It changes nothing.
"""
