"""Parses documents: files of JSON, YAML or TOML. Each format's library is loaded only when needed.

`parsing.py` is the way in. A document comes as plain dicts, lists and scalars, which do not know
their places in the file. Those are found in a second pass, when a message or an edit needs one.
"""
