"""Text to declarations: parsing, and joining files. No name is looked up yet."""
