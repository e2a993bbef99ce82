"""Parses a kernel's source, and finds the locals that need no memory."""

import ast
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from rulesim.kernel.syntax import statements_of

# A word that is not part of a dotted name.
_WORD = re.compile(r"(?<![\w.])[a-z_]\w*")


class ParsedKernel(NamedTuple):
    tree: ast.FunctionDef
    # The locals that are assigned once, before every use on every path. Each can be one LLVM
    # register, which spares LLVM most of the work of putting locals in registers.
    registers: frozenset[str]


# The small support kernels are copied into most modules.
@lru_cache(maxsize=256)
def parsed(source: str) -> ParsedKernel:
    """Return a kernel's tree, which is shared, and those of its locals that can be registers."""
    (tree,) = statements_of(source)
    assert isinstance(tree, ast.FunctionDef)
    first_line, last_line = dict[str, int](), dict[str, int]()
    for number, line in enumerate(source.split("\n"), 1):
        for word in _WORD.findall(line):
            first_line.setdefault(word, number)
            last_line[word] = number
    candidates = {each.arg for each in tree.args.args}
    assignments = Counter(candidates)
    blocks = [tree.body]
    for block in blocks:
        for statement in block:
            names = _assigned_by(statement)
            assignments.update(names)
            if isinstance(statement, ast.If | ast.For | ast.While):
                blocks += statement.body, statement.orelse
            elif isinstance(statement, ast.Assign):
                end = block[-1].end_lineno or 0
                candidates.update(
                    name
                    for name in names
                    if first_line[name] == statement.lineno and last_line[name] <= end
                )
    return ParsedKernel(tree, frozenset(name for name in candidates if assignments[name] == 1))


def _assigned_by(statement: ast.stmt) -> list[str]:
    """Return the locals that a statement itself assigns to."""
    match statement:
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target) | ast.For(target=target):
            targets = target.elts if isinstance(target, ast.Tuple) else [target]
            return [each.id for each in targets if isinstance(each, ast.Name)]
    return []
