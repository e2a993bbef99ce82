"""A template for a key index, which picks a random living entity of one kind in constant time.

It stores the buckets that `key_scan.py` defines, and gives the same results. In short, the top bits
of an entity's RNG key (a 63-bit hash) choose its bucket, and each bucket is sorted by key. A draw
tries random (bucket, rank) pairs until one holds an entity; `chain` hashes one key into the next. A
*slot* is an entity's row number.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import DERIVED, Derived, given, ints, reserve, shared
from rulesim.kernel.lib.random.rng import bucket_bits, chain, rank_in_bucket

# The table's number of rows, how many of them are alive, and its columns.
count = given()
living = given()
alive = given()
key = given()
# The kernel of `key_scan.py` that makes the same draw without an index.
scan = given()


class Own:
    """The scalars of one index."""

    # Whether the buckets have been built.
    fresh: Derived[bool]
    # Whether some bucket has had too many entities, so that draws must scan.
    overflowed: Derived[bool]
    # How many draws have scanned since the index was dropped.
    scans: Derived[int]
    # The slots below this one have been inserted.
    known: Derived[int]
    # The number of living entities at the last update, and the bucket bits that draws use for it.
    last_living: Derived[int]
    bits: Derived[int]
    # The bucket bits of the arrays. This may be one more than `bits`, so that a population that
    # wavers around a threshold does not rebuild them repeatedly.
    stored_bits: Derived[int]


own = Own()
# For each bucket: its number of entities, and `BUCKET_CAPACITY` places for their slots.
sizes = ints(DERIVED, bits=8)
members = ints(DERIVED, bits=32)

BUCKET_CAPACITY = 32
# Building the index costs about as much as this many scans.
SCANS = 12


def outdate() -> None:
    """Drop the index. Call this when the table's rows have moved."""
    own.fresh = False
    own.scans = 0


@shared
def rebuild() -> None:
    """Insert new entities into the index, or rebuild it if it is stale or has the wrong size."""
    own.bits = bucket_bits(living)
    own.last_living = living
    if not own.fresh or own.bits > own.stored_bits or own.bits < own.stored_bits - 1:
        own.stored_bits = own.bits + int(own.fresh and own.bits < own.stored_bits)
        reserve(sizes, 1 << own.stored_bits)
        reserve(members, BUCKET_CAPACITY << own.stored_bits)
        for bucket in range(1 << own.stored_bits):
            sizes[bucket] = 0
        own.known = 0
        own.overflowed = False
        own.fresh = True
    for slot in range(own.known, count):
        bucket = key[slot] >> (63 - own.stored_bits)
        if alive[slot] and sizes[bucket] == BUCKET_CAPACITY:
            own.overflowed = True
        elif alive[slot]:
            at = BUCKET_CAPACITY * bucket + sizes[bucket]
            while at > BUCKET_CAPACITY * bucket and key[members[at - 1]] > key[slot]:
                members[at] = members[at - 1]
                at -= 1
            members[at] = slot
            sizes[bucket] += 1
    own.known = count


def leave(slot: int) -> None:
    """Take an entity out of the index, if it is in it. Call this when the entity is destroyed."""
    if own.fresh and slot < own.known:
        remove_slot(slot)


@shared
def remove_slot(slot: int) -> None:
    """Remove a slot from its bucket."""
    bucket = key[slot] >> (63 - own.stored_bits)
    end = BUCKET_CAPACITY * bucket
    for at in range(BUCKET_CAPACITY * bucket, BUCKET_CAPACITY * bucket + sizes[bucket]):
        members[end] = members[at]
        end += int(members[at] != slot)
    sizes[bucket] = end - BUCKET_CAPACITY * bucket


@shared
def anyone(rng_key: int, top: int) -> int:
    """Return the slot of a random living entity, of which there must be one.

    `top` is the first free index of the stack. The index is built only once enough draws have
    scanned to pay for it.
    """
    if not own.fresh and own.scans < SCANS:
        own.scans += 1
        return int(scan(rng_key, top))
    if not own.fresh or own.known != count or own.last_living != living:
        rebuild()
    if own.overflowed:
        return int(scan(rng_key, top))
    extra_bits = own.stored_bits - own.bits
    while True:
        rng_key = chain(rng_key, 1)
        bucket = (rng_key >> (63 - own.bits)) << extra_bits
        rank = rank_in_bucket(rng_key)
        # With an extra bit, the bucket that was drawn is stored as two in a row.
        if extra_bits == 1 and rank >= sizes[bucket]:
            rank -= sizes[bucket]
            bucket += 1
        if rank < sizes[bucket]:
            return members[BUCKET_CAPACITY * bucket + rank]
