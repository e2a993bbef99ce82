"""Support kernels: the code that every model needs, written once for both engines.

These files are in the kernel subset that `intrinsics.py` describes. The compiler reads them as
source, and only `chain` is also called as it stands. `proximity`, `occupancy` and `routes` are
templates, copied for each kind or field that needs one.
"""
