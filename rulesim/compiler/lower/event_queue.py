"""Describes the records of `queue`, the array of the events that are sent but not yet delivered.

A record is a header, and then the event as it lies on the stack. Two other sorts of record serve
processes: the copy of a raised event, for those that wait for it; and a *grant*, which says that a
process may continue with the unit that it queued for.
"""

from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.types import Event

# The offsets of the header's words. `CAUSE` is the position of the event whose hook sent it, and
# `DEPTH` is the length of that chain of causes. `WORLD_KEY` is the sender's `world.rng_key`.
NUMBER, SITE, CAUSE, DEPTH, TARGET, RNG_KEY, WORLD_KEY, QUEUE_HEADER = range(8)
# The number of a grant. Its `TARGET` is the process's row, and its `RNG_KEY` the wait's serial.
GRANT = -1
# The depth of the record that is being handled, or -1.
CAUSE_DEPTH = f"(queue[world.cause + {DEPTH}] if world.cause >= 0 else -1)"


def number_of(model: CheckedModel, event: Event, is_raised: bool = False) -> int:
    """Return the `NUMBER` of a sent event's record, or of a raised event's copy."""
    return model.events.index(event) + is_raised * len(model.events)
