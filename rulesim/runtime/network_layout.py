"""Where to draw the nodes of a network that has no space."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, shortest_path

from rulesim.runtime.columns import Array

_PIVOTS = 24


def laid_out(count: int, sources: Array, targets: Array) -> Array:
    """In the unit square, so that those few steps apart lie close (Brandes and Pich, 2006)."""
    random = np.random.default_rng(0)
    # The graph routines of SciPy 1.13 take no wider index.
    ends = sources.astype(np.int32), targets.astype(np.int32)
    links = coo_array((np.ones(len(sources)), ends), (count, count)).tocsr()
    parts = connected_components(links, directed=False)[1]
    # Each part that is cut off from the largest gathers round a place of its own.
    places = random.random((parts.max() + 1, 2))[parts] + random.normal(0, 0.02, (count, 2))
    largest = np.flatnonzero(parts == np.bincount(parts).argmax())
    if len(largest) > max(count / 3, 2):
        pivots = random.choice(largest, min(_PIVOTS, len(largest)), replace=False)
        steps = shortest_path(links, directed=False, unweighted=True, indices=pivots)[:, largest]
        squares = steps**2 - (steps**2).mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        flat = squares.T @ np.linalg.eigh(squares @ squares.T)[1][:, -2:]
        flat = (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-9)
        places[largest] = flat + random.normal(0, 0.01, flat.shape)
    return np.asarray(0.03 + 0.94 * places.clip(0, 1))
