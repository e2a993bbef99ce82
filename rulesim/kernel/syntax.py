"""Parses the Python source of kernels, safely on any thread.

In Python 3.11.7, all threads share the counter with which `ast.parse` limits its depth. If a
garbage collection lets another thread parse meanwhile, the first raises `SystemError`. A lock would
not help, since libraries parse too, as NumPy does for the header of an array's file.
"""

import ast
from contextlib import suppress

_RETRIES = 10


def statements_of(source: str) -> list[ast.stmt]:
    """Return the top-level statements of some source."""
    for _ in range(_RETRIES):
        with suppress(SystemError):
            return ast.parse(source).body
    return ast.parse(source).body
