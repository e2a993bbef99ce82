"""Estimates what code costs to run, so that kernels can count the *work* of a run.

A study chooses its number of seeds by that count and not by the clock, so that it gives the same
answer on every machine. A unit of work is about a nanosecond of native code. The weights are
rough: `benchmarks/calibration.py` compares the counts with real times.
"""

from collections.abc import Iterable

from rulesim.compiler.analysis.code import ModelCode
from rulesim.language.ir import nodes as t
from rulesim.language.syntax.nodes import Node, children

# The work of beginning a turn, a hook or a search, and of visiting one item of a loop.
TURN, EVENT, SEARCH, ITEM = 8, 40, 100, 1
# The work of tallying one value of a pooled metric.
POOLED = 5
# The work of making a recursive call and returning from it.
RECURSIVE_CALL = 8
_BUILTIN, _NODES_IN_A_UNIT = 2, 3
# The built-ins that need only one random number, their work, and that of other distributions.
_SIMPLE_DRAWS, _SIMPLE_DRAW, _DRAW = ("chance", "random", "uniform", "happens", "roll"), 5, 50


class WorkWeights:
    """The work of one pass through each piece of a model's code."""

    def __init__(self, code: ModelCode) -> None:
        self._of_functions: dict[t.Function, int] = {}
        self._per_item = {node.loop.source: parts for node, parts in code.loops()}

    def of(self, nodes: Iterable[Node]) -> int:
        """Return the work of running these nodes once. A loop counts its own items as it runs."""
        return round(sum(map(self._of_node, nodes)))

    def of_item(self, source: t.Source) -> int:
        """Return the work for each item of the loop or query over this source."""
        return ITEM + self.of(self._per_item.get(source, ()))

    def of_function(self, function: t.Function) -> int:
        """Return the work of a function's body. Its recursive calls count their own as they run."""
        if function not in self._of_functions:
            self._of_functions[function] = self.of(function.body)
        return self._of_functions[function]

    def _of_node(self, node: Node) -> float:
        match node:
            case t.For() | t.Query():
                return SEARCH if isinstance(node.loop.source, t.Nearby) else TURN
            case t.While():
                return 0
            case t.If():
                bodies = [*(each.body for each in node.branches), node.otherwise]
                tests = [each.condition for each in node.branches]
                return self.of(tests) + sum(map(self.of, bodies)) / len(bodies)
            case t.Call():
                own: float = 0 if node.is_recursive else self.of_function(node.function)
            case t.Lookup():
                own = SEARCH
            case t.BuiltinCall(place=""):
                own = _BUILTIN
            case t.BuiltinCall():
                own = _SIMPLE_DRAW if node.builtin.name in _SIMPLE_DRAWS else _DRAW
            case _:
                own = 1 / _NODES_IN_A_UNIT
        return own + sum(map(self._of_node, children(node)))
