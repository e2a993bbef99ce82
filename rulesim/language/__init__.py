"""Text in, a checked model out: parsing, modules, names, types and effects."""
