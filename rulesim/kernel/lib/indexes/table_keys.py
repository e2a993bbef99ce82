"""A template that finds the row of a `table` by its keys, with a binary search for each key.

The runtime fills in the arrays, from `language/ir/key_index.py`.

`kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from rulesim.kernel.intrinsics import STATE, given, ints

ROWS = given()

# The rows in the order of their keys. For each key in turn, its word in each of those rows.
rows_by_key = ints(STATE)
sorted_keys = ints(STATE)


def key_bound(key: int, low: int, high: int, word: int, is_upper: bool) -> int:
    """Return the first position from `low` to `high` whose key is not below a word.

    With `is_upper`, it is the first whose key is above the word. The earlier keys must be the same
    in all these positions.
    """
    while low < high:
        middle = (low + high) >> 1
        found = sorted_keys[key * ROWS + middle]
        if found < word or (is_upper and found == word):
            low = middle + 1
        else:
            high = middle
    return low
