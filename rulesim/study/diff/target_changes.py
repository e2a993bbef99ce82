"""What an edit did to a target: whether it made the target hold, or broke it."""

from dataclasses import dataclass
from typing import Literal

from rulesim.study.stats.targets import Judged, Target


@dataclass
class TargetChange:
    """One target's verdicts before and after the edit."""

    target: Target
    # Each is None if that version lacks the target's metric.
    before: Judged | None
    after: Judged | None
    # Whether every seed gave the same value on both sides.
    is_identical: bool

    @property
    def outcome(self) -> Literal["made", "broke"] | None:
        """Whether the edit made the target hold or broke it; None if neither is shown."""
        match self.before and self.before.verdict, self.after and self.after.verdict:
            case "missed", "met":
                return "made"
            case "met", "missed":
                return "broke"
            case "met", "unclear" if self.after and self.after.lacks_values:
                return "broke"
        return None

    @property
    def is_harmless(self) -> bool:
        """Whether the edit is shown not to have broken it: it holds now, or did not before."""
        holds = bool(self.after and self.after.verdict == "met")
        was_missed = bool(self.after and self.before and self.before.verdict == "missed")
        return self.is_identical or holds or was_missed

    @property
    def is_unclear(self) -> bool:
        """Whether more seeds may give it a verdict that it lacks."""
        sides = [each for each in (self.before, self.after) if each and not self.is_identical]
        return any(each.verdict == "unclear" and not each.is_settled for each in sides)

    @property
    def is_settled(self) -> bool:
        """Whether its verdicts rest on enough seeds for a gate."""
        return self.is_identical or all(e.is_settled for e in (self.before, self.after) if e)
