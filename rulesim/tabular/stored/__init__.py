"""The stored form of a data file: what a manifest holds of it, and how that is read back."""
