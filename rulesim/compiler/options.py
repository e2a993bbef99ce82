"""The options that change what code is generated for a model."""

import os
from dataclasses import dataclass, field
from typing import Any

from rulesim.language.ir.types import Event


def _skipped_by_environment() -> frozenset[str]:
    """Return the pass names in `RULESIM_SKIP`, which commas or spaces separate."""
    return frozenset(os.environ.get("RULESIM_SKIP", "").replace(",", " ").split())


@dataclass(frozen=True)
class Options:
    """The choices, beside the model itself, on which a program's kernels depend."""

    # Floats in the fields of entities and behaviors are stored in single precision.
    single: bool = False
    # The world has a grid of cells though the rules never name it, because a map fills it.
    adds_cells: bool = False
    # Events that no rule sends with `after`, but that may be waiting in a checkpoint.
    extra_waiting: frozenset[Event] = frozenset()
    # Count how often the body of each rule and hook runs.
    coverage: bool = False
    # Time each routine, and count the items that each loop visits.
    profile: bool = False
    # Record statements and their inputs, for `explain` and a diff's first divergence.
    trace: bool = False
    # Sample the value of each wait, for a diff to compare.
    samples_waits: bool = False
    # Report the handled events to a Python program that subscribes to them.
    listen: bool = False
    # The names of the kinds whose final entities, and of the events whose deliveries, are exported.
    exports: frozenset[str] = frozenset()
    # The names of the passes to leave out. `all` leaves out every optimisation.
    skipped: frozenset[str] = field(default_factory=_skipped_by_environment)

    def choices(self) -> dict[str, Any]:
        """Return the options that a caller chooses. The others follow from the scenario."""
        derived = ("single", "adds_cells", "extra_waiting")
        return {name: value for name, value in vars(self).items() if name not in derived}
