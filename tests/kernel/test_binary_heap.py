"""The heap template, run as plain Python, against `min` over a dict."""

import random

import pytest

from rulesim.kernel.lib.core import binary_heap

CAPACITY = 40


@pytest.mark.parametrize("is_indexed", [False, True])
def test_heaps_that_share_arrays_pop_by_key_and_then_by_item(monkeypatch, is_indexed):
    for name in ("keys", "items", "positions"):
        monkeypatch.setattr(binary_heap, name, [0] * (2 * CAPACITY + 1))
    monkeypatch.setattr(binary_heap, "IS_INDEXED", is_indexed)
    monkeypatch.setattr(binary_heap, "rank_of", int)
    rng, expected = random.Random(1), {0: {}, CAPACITY: {}}
    for _ in range(4000):
        base, item, key = rng.choice([*expected]), rng.randrange(CAPACITY), rng.randint(-5, 5)
        key_of, position = expected[base], binary_heap.positions[base + item]
        assert (position > 0) == (is_indexed and item in key_of)
        if item not in key_of:
            key_of[item] = key
            binary_heap.sift_up(base, len(key_of), key, item)
        elif is_indexed and key == 0:
            binary_heap.remove(base, len(key_of), position)
            del key_of[item]
        elif is_indexed and key != key_of[item]:
            key_of[item] = key
            binary_heap.replace(base, len(key_of), position, key, item)
        else:
            least = min(zip(key_of.values(), key_of, strict=True))
            assert binary_heap.pop(base, len(key_of)) == least
            del key_of[least[1]]
