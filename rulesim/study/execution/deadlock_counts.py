"""Counts the runs that end in a deadlock, so that a study names each version's only once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rulesim.diagnostics import Diagnostic, counted
from rulesim.language.value_readers import as_typed
from rulesim.runtime.blocks import Block
from rulesim.runtime.deadlocks import Deadlock
from rulesim.scenario.scenario import Scenario


@dataclass
class DeadlockCount:
    """How many runs of one version there were, how many ended in a deadlock, and the first."""

    runs: int = 0
    deadlocked: int = 0
    first: Deadlock | None = None
    # The params and fields that a sweep or a tuning had set in that first run.
    values: Mapping[str, Any] | None = None

    @staticmethod
    def of(block: Block, values: Mapping[str, Any]) -> "DeadlockCount":
        first = next(iter(block.deadlocks), None)
        return DeadlockCount(len(block.seeds), len(block.deadlocks), first, values)

    def add(self, later: "DeadlockCount") -> None:
        self.runs, self.deadlocked = self.runs + later.runs, self.deadlocked + later.deadlocked
        if not self.first:
            self.first, self.values = later.first, later.values

    def warning(self, scenario: Scenario) -> Diagnostic:
        """Return the warning that names the first deadlock, and how to see it again."""
        assert self.first
        flags = [s.with_operator if scenario.draws else s for s in scenario.request.settings]
        flagged = {each.key: each.value for each in flags if each.name != "seed"}
        given = [
            f"{name}={as_typed(value)}"
            for name, value in {**flagged, **(self.values or {})}.items()
        ]
        version = f"`{scenario.name}`" + (f" with {', '.join(given)}" if given else "")
        run = f"at tick {self.first.tick:,}, seed {self.first.seed}"
        if self.runs > 1:
            run = f"in {self.deadlocked:,} of {counted(self.runs, 'run')}; the first is {run}"
        return self.first.diagnostic(f"{run}, of {version}")
