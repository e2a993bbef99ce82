"""`rulesim watch`: the live view."""
