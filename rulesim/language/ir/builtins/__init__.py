"""The built-in functions of the rules language. A new one needs only a call of `define` here.

An entry holds a signature, a line of documentation, and the function's code as one expression in
the kernel subset of Python. The checker, constant folding, the compiler, the editor and
`docs/functions.md` all read that entry. `ir.nodes.Builtin` describes its parts.
"""

# Importing these fills `BUILTINS`, in the order in which `docs/functions.md` lists them.
from rulesim.language.ir.builtins import numbers, vectors, draws, dice, rates  # noqa: F401, I001
from rulesim.language.ir.builtins.registry import BUILTINS

__all__ = ["BUILTINS"]
