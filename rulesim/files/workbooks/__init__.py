"""Reads workbooks: .xlsx, .xlsm, .xls and .ods.

`reading.read_workbook` is the entry point. Import it only to read a workbook, since its libraries
are slow to load. Calamine reads the values, but neither guards its memory nor reports errors, units
or formulas. So `xlsx.py`, `ods.py` or `xls.py` first makes a `Survey` of each sheet.
"""
