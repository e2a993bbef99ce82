"""Snapshots: a world's whole state by name, so that it can continue under other rules.

A snapshot is a header and a set of arrays, such as `kinds/Wolf/fields/pos.x`. `taking.py` makes
one and `restoring.py` fills a world from one. A saved world is a snapshot in a file (`saving.py`).
"""
