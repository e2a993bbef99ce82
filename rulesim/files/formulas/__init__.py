"""Recalculates a workbook's formulas after some of its cells have changed.

`book.py` holds the formulas as a file has them, and `references.py` finds the cells that each one
reads. `graph.py` follows those from cell to cell. `calculation.py` is the entry point: it hands the
formulas that a change reaches to the spreadsheet engine, through `engine.py`.

The engine is given only values and formulas, and never a file. So no formula can reach a file or
the network.
"""
