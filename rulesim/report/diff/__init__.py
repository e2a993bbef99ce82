"""Reports of a diff."""
