"""A template that picks a random row of a `table`, a sheet of constants that rules can read.

The pick uses the hashes of the rows' names, so it does not depend on the order of the sheet. The
top bits of a row's hash choose its bucket, as for entities in `indexes/key_scan.py`. The runtime
fills in the arrays.

`kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from rulesim.kernel.intrinsics import STATE, given, ints
from rulesim.kernel.lib.random.rng import chain, rank_in_bucket

# How many of a hash's top bits choose its bucket.
BITS = given()

# The hash of each row's name.
keys = ints(STATE)
# The rows in the order of their hashes, and where each bucket of those starts.
rows_by_hash = ints(STATE)
bucket_starts = ints(STATE)


def any_row(rng_key: int) -> int:
    """Return a random row, by trying random (bucket, rank) pairs until one holds a row."""
    while True:
        rng_key = chain(rng_key, 1)
        bucket = rng_key >> (63 - BITS)
        at = bucket_starts[bucket] + rank_in_bucket(rng_key)
        if at < bucket_starts[bucket + 1]:
            return int(rows_by_hash[at])
