"""Reads tables: files to columns of text, and that text to values of the model's types.

`reader.open_table` is the entry point. It returns a `DataTable`, which finds columns by heading and
parses their cells. The table also records what was read, since a manifest stores only that part of
the file, which is called its extract.
"""
