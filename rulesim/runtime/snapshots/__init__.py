"""A world's whole state by name, so that it can go on under another layout or other rules."""
