"""Parses documents: files of JSON, YAML or TOML. Each format's library is loaded only when needed.

`parsing.py` is the entry point. A document is returned as plain dicts, lists and scalars, without
their places in the file. Those are found in a second pass, when a message or an edit needs one.
"""
