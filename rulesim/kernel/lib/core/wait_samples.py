"""Keeps a sample of the values that each of a model's waits takes, in memory of a fixed size.

Each value gets a key from its seed, tick and entity, and each slot keeps the value with the highest
key. So two versions of a model sample the same moments, wherever both versions have them.
"""

from rulesim.kernel.intrinsics import HOST, float_bits, ints
from rulesim.kernel.lib.core.state import world
from rulesim.kernel.lib.random.rng import chain

SLOTS = 1024

# For each wait and slot: a key, which is 0 while the slot is empty, and the bits of the seconds.
wait_samples = ints(HOST)


def sample_wait(wait: int, seconds: float) -> None:
    """Offer a value of the wait with this number. At an event's exact time, nothing is rounded."""
    key = chain(chain(world.seed_key, world.tick), world.actor)
    at = 2 * (wait * SLOTS + key % SLOTS)
    if key >= wait_samples[at] and not world.is_exact:
        wait_samples[at], wait_samples[at + 1] = key, float_bits(seconds)
