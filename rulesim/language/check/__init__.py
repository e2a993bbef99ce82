"""The checker: it resolves names and types in the syntax trees, and returns a `CheckedModel`.

`checker.py` is the entry. In these modules `s` is the syntax tree's nodes, and `t` is the typed
tree's.
"""
