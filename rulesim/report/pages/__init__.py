"""A report as data, and the page and the picture that are made from it."""
