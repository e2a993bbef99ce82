"""Memory for memos: the cached answers of queries that a rule would evaluate repeatedly.

Each memoised query has a region of the array `memos`, laid out by
`compiler/lower/queries/memos.py`. The region's first word is its current stamp, and each entry
starts with the stamp that it was written under. An entry is valid only while the two match.

`own` holds this copy's scalars. `kernel/lib/__init__.py` explains that and the other conventions.
"""

from rulesim.kernel.intrinsics import SCRATCH, Scratch, ints, reserve


class Own:
    """The scalars of the memos."""

    # How many words of `memos` have been initialised.
    memos_size: Scratch[int]


own = Own()
memos = ints(SCRATCH)


def clear_memos(start: int, end: int) -> None:
    """Invalidate the region from `start` up to `end`, and allocate it if it is new."""
    if end > own.memos_size:
        reserve(memos, end)
        for at in range(own.memos_size, end):
            memos[at] = 0
        own.memos_size = end
    memos[start] += 1
