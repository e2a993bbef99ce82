"""Gives positions to the entities of a picture whose model has no space.

Entities with links between them are laid out as a network. Without links they stand in rows.
"""

import math

import numpy as np

from rulesim.runtime.arrays import Array
from rulesim.runtime.views.picture import Picture

# The width and height of a network's picture.
_NETWORK_SIZE = 4, 3
# The fractional parts of this point's multiples spread evenly over the unit square.
_SCATTER_STEP = np.array([0.7548776662, 0.5698402910])


def indexes_in(known: Array, ids: Array) -> Array:
    """Return the index of each id in `known`, or -1 if it is not there."""
    if not len(known):
        return np.full(len(ids), -1)
    order = np.argsort(known)
    indexes = order[np.minimum(known.searchsorted(ids, sorter=order), len(known) - 1)]
    return np.where(known[indexes] == ids, indexes, -1)


def _sorted_ids(picture: Picture) -> Array:
    return np.sort(np.concatenate([np.empty(0, int), *(layer.ids for layer in picture.layers)]))


def place_in_rows(picture: Picture) -> None:
    """Stand the picture's entities in rows, oldest first, and size the picture to fit them."""
    ids = _sorted_ids(picture)
    across = max(math.ceil(math.sqrt(len(ids) * 1.25)), 1)
    picture.width, picture.height = across, max(math.ceil(len(ids) / across), 1)
    for layer in picture.layers:
        row, column = np.divmod(np.searchsorted(ids, layer.ids), across)
        layer.starts = layer.ends = np.stack([column, row], axis=1) + 0.5


class NetworkPlacer:
    """A network's latest layout, which is reused so that nodes stand still between pictures."""

    def __init__(self) -> None:
        # The entities that were laid out, where they are, and how many links there were then.
        self._ids: Array = np.empty(0, int)
        self._positions: Array = np.empty((0, 2))
        self._link_count = 0

    def place(self, picture: Picture, source_ids: Array, target_ids: Array) -> None:
        """Position the picture's entities, given the ids at the two ends of each link.

        They are laid out again once the number of links has changed by a fifth, or a fifth of the
        entities are new. Until then, a new entity gets a position that follows from its id.
        """
        from rulesim.runtime.views.network_layout import lay_out_network

        ids, link_count = _sorted_ids(picture), len(source_ids)
        links_differ = abs(link_count - self._link_count) > self._link_count / 5
        if len(ids) and (links_differ or (indexes_in(self._ids, ids) < 0).mean() > 0.2):
            sources, targets = indexes_in(ids, source_ids), indexes_in(ids, target_ids)
            is_drawn = (sources >= 0) & (targets >= 0)
            self._positions = lay_out_network(len(ids), sources[is_drawn], targets[is_drawn])
            self._ids, self._link_count = ids, link_count
        picture.width, picture.height = _NETWORK_SIZE
        picture.is_grid = False
        for layer in picture.layers:
            indexes = indexes_in(self._ids, layer.ids)
            scattered = layer.ids[:, None] * _SCATTER_STEP % 1
            positions = np.where(indexes[:, None] < 0, scattered, self._positions[indexes])
            layer.starts = layer.ends = positions * _NETWORK_SIZE
