"""Finds the Python interpreter that may be started for a helper process."""

import os
import re
import sys
from pathlib import Path

_NAME = re.compile(r"(python|pypy)w?[\d.]*[td]*(_d)?(\.exe)?", re.IGNORECASE)


def python_executable() -> str | None:
    """Return `sys.executable`, unless it is not this installation's Python.

    Where Python is embedded or frozen, that is the host program, or empty. Running it to find out
    would open another copy of the host, so only the file's name and folder are checked.
    """
    if not sys.executable or getattr(sys, "frozen", False):
        return None
    named, real = Path(sys.executable), Path(os.path.realpath(sys.executable))
    if not (real.is_file() and _NAME.fullmatch(real.name)):
        return None
    prefixes = (sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix)
    homes = {
        Path(prefix, inner).resolve() for prefix in prefixes for inner in ("", "bin", "Scripts")
    }
    return sys.executable if homes & {named.parent.resolve(), real.parent} else None
