"""Turns the text of rules files into syntax trees, and joins the files into one set.

The stages, in order: `indentation` groups tokens into lines and declarations; `parser` parses each
declaration by `grammar/rules.lark`; `tree_builder` makes the `nodes`; and `linker` follows `use`.
`errors` and `foreign_hints` explain the syntax errors. No name or type is resolved here.
"""
