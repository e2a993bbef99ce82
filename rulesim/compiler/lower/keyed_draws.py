"""Lowers a random draw with a `key` argument, which does not depend on the tick or the caller."""

from rulesim.compiler.lower.builder import KernelBuilder, lower_expression
from rulesim.compiler.lower.references import dispatch_on_tag, key_in, key_of
from rulesim.compiler.lower.values import Value
from rulesim.kernel.library import stable_hash
from rulesim.language.ir import nodes as t


@lower_expression.register
def _keyed(expr: t.Keyed, builder: KernelBuilder) -> Value:
    """Emit the draw with an RNG key made from the seed, its place, the entity and `key` alone."""
    place: str = vars(expr.draw)["place"]
    number = builder.evaluated(expr.key).code
    entity = builder.variable(key_of(builder, builder.subject) if builder.subject else "-1")
    if not builder.subject:
        # A function that belongs to no kind uses the key of the entity whose code called it.
        for table, slot in dispatch_on_tag(builder, "world.actor", builder.layout.entity_tables):
            builder.emit(f"{entity} = {key_in(table, slot)}")
    start = f"chain(chain({builder.salted('world.seed_key')}, {stable_hash(place)}), {entity})"
    rng_key = builder.variable(f"chain({start}, {number})")
    with builder.using(keyed=builder.keyed | {place: rng_key}):
        return builder.value(expr.draw)
