"""The templates for rings and pairing heaps, run as plain Python, against lists."""

import random

from rulesim.kernel.lib.core import pairing_heap, ring

NODES = 60


def test_rings_that_share_arrays_keep_their_order(monkeypatch):
    for name in ("following", "preceding"):
        monkeypatch.setattr(ring, name, [0] * NODES)
    rng, heads, expected = random.Random(1), [0] * 12, [[] for _ in range(12)]
    for _ in range(4000):
        node = rng.randrange(1, NODES)
        which = node % 12
        if node in expected[which]:
            heads[which] = ring.without(heads[which], node)
            expected[which].remove(node)
        else:
            heads[which] = ring.appended(heads[which], node)
            expected[which].append(node)
        found = [heads[which]]
        for _ in expected[which]:
            found.append(ring.following[found[-1]])
        assert found == expected[which] + (expected[which][:1] or [0])


def test_the_root_of_a_pairing_heap_is_its_least_whatever_is_removed(monkeypatch):
    rng, keys = random.Random(1), {}
    for name in ("child", "sibling", "previous"):
        monkeypatch.setattr(pairing_heap, name, [0] * NODES)
    monkeypatch.setattr(pairing_heap, "precedes", lambda a, b: keys[a] < keys[b])
    roots = [0, 0]
    for _ in range(8000):
        node = rng.choice([rng.randrange(1, NODES)] * 4 + [*filter(None, roots)])
        which = node % 2
        if node in keys:
            roots[which] = pairing_heap.without(roots[which], node)
            del keys[node]
        else:
            keys[node] = rng.random()
            roots[which] = pairing_heap.pushed(roots[which], node)
        assert roots[which] == min((n for n in keys if n % 2 == which), key=keys.get, default=0)
