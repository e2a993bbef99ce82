"""Declarations to a checked model, or every independent mistake at once."""
