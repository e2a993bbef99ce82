"""Computes what a future does as it begins, once for all its seeds.

A *future* is a scenario that continues from a checkpoint, and may differ from the scenario that led
there. `Simulation` restores the checkpoint, and then makes these edits in its last tick.
"""

from rulesim.runtime.arrivals import Arrivals
from rulesim.scenario.checkpoints.future_fields import first_field_changes
from rulesim.scenario.scenario import Checkpoint, Scenario


class FutureStart:
    """The spawns and changes that a future applies to the world of its checkpoint."""

    def __init__(self, checkpoint: Checkpoint, future: Scenario, arrivals: Arrivals) -> None:
        self.checkpoint = checkpoint
        # The future's params already have these values. They are noted for when it is saved.
        self.changed_params = checkpoint.changed_in(future)
        # A checkpoint within a tick has yet to make any of that tick's spawns. One at the end of a
        # tick lacks only those that the future has added.
        self.arrival = (
            arrivals.by_tick.get(checkpoint.tick) if checkpoint.is_mid_tick else arrivals.added
        )
        self.changes = [
            *first_field_changes(checkpoint, future),
            *checkpoint.changes_after_edits(future),
        ]
        # Whether a param, a field or a file differs, so that the tick must be closed again.
        self.has_edits = bool(
            checkpoint.edited_in(future)
            or self.changes
            or _contents(checkpoint.scenario) != _contents(future)
        )


def _contents(scenario: Scenario) -> set[object]:
    """Return a key for the content of each of the scenario's files."""
    return {source.content_key() for source in scenario.files.sources.values()}
