"""Counts the runs that end in a deadlock or a stall, so that a study warns once a version."""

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
    """How many runs of one version there were, and how many ended in a deadlock or a stall."""

    runs: int = 0
    deadlocked: int = 0
    stalled: int = 0
    # The first deadlock, or if there was none, the first stall.
    first: Deadlock | None = None
    # The params and fields that a sweep or a tuning had set in that first run.
    values: Mapping[str, Any] | None = None
    # What the study calls the version, if it has several.
    title: str = ""

    @staticmethod
    def of(block: Block, values: Mapping[str, Any]) -> "DeadlockCount":
        found = block.deadlocks
        first = min(found, key=lambda each: each.is_stall, default=None)
        stalled = sum(each.is_stall for each in found)
        return DeadlockCount(len(block.seeds), len(found) - stalled, stalled, first, values)

    def add(self, later: "DeadlockCount") -> None:
        if not self.first or (later.deadlocked and not self.deadlocked):
            self.first, self.values = later.first, later.values
        self.runs += later.runs
        self.deadlocked += later.deadlocked
        self.stalled += later.stalled

    def _version(self, scenario: Scenario) -> str:
        """Return the version and the settings of the run that had the first deadlock or stall."""
        flags = [s.with_operator if scenario.draws else s for s in scenario.request.settings]
        flagged = {each.key: each.value for each in flags if each.name != "seed"}
        given = [
            f"{name}={as_typed(value)}"
            for name, value in {**flagged, **(self.values or {})}.items()
        ]
        version = f"`{scenario.name}`" + (f" with {', '.join(given)}" if given else "")
        return f"{self.title} ({version})" if self.title else version

    def alert(self, scenario: Scenario) -> str:
        """Return the warning in short, for a report. It has no counts, so a study can resume."""
        assert self.first
        return (
            f"At least one run ends in a {'stall' if self.first.is_stall else 'deadlock'}: seed "
            f"{self.first.seed} of {self._version(scenario)}. Metrics of finished work leave out "
            "the processes that are stuck, and so may look too good."
        )

    def warning(self, scenario: Scenario) -> Diagnostic:
        """Return the warning that names the first deadlock or stall, and how to see it again."""
        assert self.first
        run = f"at tick {self.first.tick:,}, seed {self.first.seed}"
        if self.runs > 1:
            runs = f"{self.deadlocked or self.stalled:,} of {counted(self.runs, 'run')}"
            if self.deadlocked and self.stalled:
                runs += f", besides a stall in {self.stalled:,}"
            run = f"in {runs}; the first is {run}"
        return self.first.diagnostic(f"{run}, of {self._version(scenario)}")
