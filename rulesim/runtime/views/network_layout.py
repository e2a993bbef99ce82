"""Chooses where to draw the nodes of a network, so that those few links apart lie close.

The method is Pivot MDS (Brandes and Pich, 2006): multidimensional scaling of each node's distance
from a few randomly chosen nodes, the pivots. It needs SciPy, so it is imported only when used.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, shortest_path

from rulesim.runtime.arrays import Array

_PIVOTS = 24


def lay_out_network(count: int, sources: Array, targets: Array) -> Array:
    """Return a position in the unit square for each of `count` nodes, in the shape (count, 2).

    `sources` and `targets` hold the index of the node at each end of each link.
    """
    random = np.random.default_rng(0)
    # The graph routines of SciPy 1.13 take no wider index.
    ends = sources.astype(np.int32), targets.astype(np.int32)
    graph = coo_array((np.ones(len(sources)), ends), (count, count)).tocsr()
    components = connected_components(graph, directed=False)[1]
    # Each connected component gathers around a random point, unless it is laid out below.
    centres = random.random((components.max() + 1, 2))
    positions = centres[components] + random.normal(0, 0.02, (count, 2))
    largest = np.flatnonzero(components == np.bincount(components).argmax())
    if len(largest) > max(count / 3, 2):
        pivots = random.choice(largest, min(_PIVOTS, len(largest)), replace=False)
        hops = shortest_path(graph, directed=False, unweighted=True, indices=pivots)[:, largest]
        # Double-centre the squared distances, and project them on their two main axes.
        centred = hops**2 - (hops**2).mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        plane = centred.T @ np.linalg.eigh(centred @ centred.T)[1][:, -2:]
        plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
        positions[largest] = plane + random.normal(0, 0.01, plane.shape)
    # A margin keeps the nodes off the edges.
    return np.asarray(0.03 + 0.94 * positions.clip(0, 1))
