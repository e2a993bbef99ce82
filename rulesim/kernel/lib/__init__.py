"""Support kernels: the code that every model needs, written once for both engines.

These files are in the subset that `kernel/intrinsics.py` describes. The compiler reads them as
source, and constants are folded by calling them as they stand. `radius_index`, `cell_index` and
`pathfinding` are templates, copied for each kind or field that needs one.
"""
