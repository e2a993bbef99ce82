"""Lowers `shuffled` and `sample`, which give a list of items in random order.

Each item's identity is hashed with the query's RNG key, and the items are sorted by their hashes.
So adding an item does not reorder the others. A small sample of a large source first tries
*rejection sampling*: it draws single items, and rejects repeats and those that fail `where`.
"""

from rulesim.compiler.lower.arithmetic import combine
from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.lower.loops.items import LoopItems, burn_fuel, for_each_match
from rulesim.compiler.lower.loops.sorting import SortBuffer
from rulesim.compiler.lower.loops.sources import open_source
from rulesim.compiler.lower.picks import Sampler, sampler_of, weight_of
from rulesim.compiler.lower.values import Value, words_of, zeroed
from rulesim.language.ir import nodes as t


def lower_sample(query: t.Query, builder: KernelBuilder) -> Value:
    """Emit a `sample`, or a `shuffled` if the query has no size, and return the list."""
    wanted = ""
    if query.size:
        size = builder.variables(builder.value(query.size))
        message = "the size of a sample cannot be negative, but this one is {}".format
        builder.guard(f"{size.code} >= 0", query.size.span, message, size)
        wanted = size.code
    sample = _Sample(query, builder, wanted)
    sampler = sampler_of(builder, query.loop.source) if wanted and not query.extra else None
    if sampler is None:
        sample.shuffle(open_source(builder, query.loop.source))
        return sample.drawn
    found = builder.variable("0")
    # Each draw is compared with those before it, which must cost less than sorting all.
    is_small = (
        f"{wanted} <= {sampler.size} >> 2 and {wanted} <= {sampler.size} // ({wanted} // 16 + 1)"
    )
    with builder.block(f"if {sampler.is_large} and {is_small}"):
        sample.sample_by_rejection(sampler, found)
    with builder.block(f"if {found} < {wanted}"):
        sample.shuffle(sampler.items())
    return sample.drawn


class _Sample:
    """The list `drawn` that a query builds, of `wanted` items, or of all if `wanted` is ""."""

    def __init__(self, query: t.Query, builder: KernelBuilder, wanted: str) -> None:
        self.query, self.builder, self.wanted = query, builder, wanted
        self.drawn = builder.variables(zeroed(query.type))
        self.rng_key = builder.variable(builder.draw(query.place))

    def _add(self, item: Value) -> None:
        longer = combine(self.builder, "+", self.drawn, item, self.query.span)
        self.builder.assign(self.drawn, longer)

    def shuffle(self, items: LoopItems) -> None:
        """Emit code that sorts all the items by hash, scaled by any weight, and takes the first."""
        builder, buffer = self.builder, SortBuffer(self.builder, items)
        with for_each_match(builder, self.query.loop, buffer.items) as (item, identity):
            order = f"chain({self.rng_key}, {identity})"
            if self.query.extra:
                weight = weight_of(builder, self.query.extra)
                builder.leave_unless(f"{weight} > 0.0", "continue")
                order = f"race_word({order}, {weight})"
            buffer.push([order, *words_of([item])])
        if self.query.extra:
            wanted = self.wanted or buffer.count
            builder.emit(f"sort_least({buffer.start}, {buffer.count}, {buffer.width}, {wanted})")
        drawn = buffer.as_list(
            self.query.type, self.query.span, self.wanted, is_shuffled=not self.query.extra
        )
        builder.assign(self.drawn, drawn)

    def sample_by_rejection(self, sampler: Sampler, found: str) -> None:
        """Emit a bounded loop of rejection sampling, which counts the items taken in `found`."""
        builder, loop = self.builder, self.query.loop
        taken = builder.variable(builder.top)
        top = builder.variable(f"{taken} + {self.wanted}")
        builder.emit(f"reserve(stack, {top})")
        with (
            builder.for_range("0", f"4 * {self.wanted} + {sampler.tries}") as attempt,
            builder.using(top=top, on_input=None),
        ):
            builder.leave_unless(f"{found} < {self.wanted}", "break")
            builder.emit("poll()")
            burn_fuel(builder, loop.source.span)
            item, identity, unique = sampler.draw(
                builder.variable(f"chain({self.rng_key}, -1 - {attempt})")
            )
            repeats = builder.variable("0")
            with builder.for_range(taken, f"{taken} + {found}") as at:
                builder.emit(f"{repeats} += int(stack[{at}] == {unique})")
            builder.leave_unless(f"{repeats} == 0", "continue")
            if loop.where:
                builder.locals[loop.variable] = item
                with builder.using(rng_key=f"chain({builder.rng_key}, {identity})"):
                    builder.leave_unless(builder.value(loop.where).code, "continue")
            builder.emit(f"stack[{taken} + {found}] = {unique}", f"{found} += 1")
            self._add(item)
