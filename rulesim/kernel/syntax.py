"""Parses the Python source of kernels, safely on any thread.

In Python 3.11.7, all threads share the counter with which `ast.parse` limits its depth. If a
garbage collection lets a second thread parse in the middle of the first, it raises `SystemError`.
"""

import ast
import threading

from rulesim.fork_safety import delaying_forks

_parsing = threading.Lock()


def statements_of(source: str) -> list[ast.stmt]:
    """Return the top-level statements of some source."""
    with delaying_forks(), _parsing:
        return ast.parse(source).body
