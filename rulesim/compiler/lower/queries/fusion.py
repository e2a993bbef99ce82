"""Lowers sums, means and counts over the same search to a single loop, with no branch.

`passes/fusion.py` chooses the groups. An item that fails a query's `where` is evaluated all the
same, and adds zero.
"""

from rulesim.compiler.lower.arithmetic import convert
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import for_each
from rulesim.compiler.lower.loops.sources import open_source
from rulesim.compiler.lower.references import is_present, unwrapped
from rulesim.compiler.lower.values import TRUE, Value, scalar, zeroed
from rulesim.language.ir import nodes as t
from rulesim.language.ir.types import INT, required


def lower_fused_queries(builder: KernelBuilder, statement: t.Statement) -> None:
    """Emit the loop of each group that starts at this statement, and save the queries' answers."""
    for queries in builder.shortcuts.fused.get(statement, ()):
        # If any query needs the entities in order, its sorted search serves them all.
        sources = [query.loop.source for query in queries]
        source = next((s for s in sources if s not in builder.shortcuts.unsorted), sources[0])
        accumulators = [_Accumulator(builder, query) for query in queries]
        with for_each(builder, open_source(builder, source)) as (item, _):
            for accumulator in accumulators:
                accumulator.add(item)
        builder.answers |= {accumulator.query: accumulator.answer for accumulator in accumulators}


def mean_of(query: t.Query, total: Value, count: str) -> Value:
    """Return `total / count` as the query's optional result, which is `none` for no items."""
    shares = (f"({part} / float(max({count}, 1)))" for part in total.parts)
    return Value(query.type, (f"({count} > 0)", *shares))


class _Accumulator:
    """The running count and total of one query in a fused loop."""

    def __init__(self, builder: KernelBuilder, query: t.Query) -> None:
        self.builder, self.query = builder, query
        self.count = builder.variable("0")
        self.total = builder.variables(zeroed(required(query.type)))

    def add(self, item: Value) -> None:
        """Emit code that adds one item, or zero if it fails `where` or its value is `none`."""
        builder, query = self.builder, self.query
        builder.locals[query.loop.variable] = item
        is_included = builder.evaluated(query.loop.where).code if query.loop.where else TRUE
        if query.value:
            value = builder.evaluated(query.value)
            if is_present(value) is not TRUE:
                is_included = builder.variable(f"{is_included} & ({is_present(value)})")
            terms = builder.pin(convert(builder, unwrapped(value), self.total.type))
            # A total that starts at 0.0 is never -0.0, so adding a zero changes none of its bits.
            added = "{}" if is_included is TRUE else f"{{}} if {is_included} else 0.0"
            if is_included is not TRUE and query.value in builder.shortcuts.finite:
                # The two parts of a vec can share one multiplication, but not one selection.
                added = "{} * " + builder.variable(f"1.0 if {is_included} else 0.0")
            for total, term in zip(self.total.parts, terms.parts, strict=True):
                builder.emit(f"{total} += {added.format(term)}")
        builder.emit(f"{self.count} += int({is_included})")

    @property
    def answer(self) -> Value:
        """The query's result, once the loop has ended."""
        if self.query.op == "mean":
            return mean_of(self.query, self.total, self.count)
        return self.total if self.query.op == "sum" else scalar(INT, self.count)
