"""The result of a diff for one version: its edits, their effects, and what is still open."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from rulesim.runtime.blocks import Floats, Ints
from rulesim.scenario.draws_file import DrawsFile
from rulesim.scenario.scenario import Scenario
from rulesim.study.diff.blame import Share
from rulesim.study.diff.divergence import Divergence
from rulesim.study.diff.edits import Edit
from rulesim.study.diff.gates import (
    SHAPES,
    GateResult,
    judge_blind_spots,
    judge_gates,
    judge_targets_gate,
)
from rulesim.study.diff.spec import Question
from rulesim.study.diff.target_changes import TargetChange
from rulesim.study.stats.effects import Effect, is_settled, may_be_refined
from rulesim.study.stats.looks import Looks
from rulesim.study.stats.measures import Sample
from rulesim.study.stats.verdicts import PASSING

Stopped = Literal["settled", "limit", "interrupted"]
# The most seeds that `auto` spends on two details that have no gate: a target, and whether a clear
# change is within its margin. `--across` needs the latter, so there it has no such limit.
_SEEDS_FOR_DETAILS = 4096


@dataclass
class Comparison:
    """All that a diff found about one version, compared with the version before."""

    before: Scenario
    after: Scenario
    question: Question
    edits: list[Edit]
    # Among several variants, what this one is called.
    name: str = ""
    seeds: range = range(0)
    looks: Looks = field(default_factory=lambda: Looks([]))
    # A sentence for each edit or input that the runs cannot show, and whether one is a wait.
    blind_spots: list[str] = field(default_factory=list)
    has_swallowed_wait: bool = False
    # Why `auto` stopped, or that the diff was interrupted. It is None after a fixed count of seeds.
    stopped: Stopped | None = None
    # These are ordered by verdict, and then with the largest change first.
    effects: list[Effect] = field(default_factory=list)
    effects_by_label: dict[str, Effect] = field(default_factory=dict)
    targets: list[TargetChange] = field(default_factory=list)
    # For each metric and side, what the seeds gave.
    samples: dict[str, list[Sample | None]] = field(default_factory=dict)
    # For each side, how many ticks each seed ran.
    ticks: tuple[Ints, Ints] = field(default_factory=lambda: (np.zeros(0, int), np.zeros(0, int)))
    # The times of `gaps` and `curves`, in seconds, up to the end of the longest run.
    times: Floats = field(default_factory=lambda: np.zeros(1))
    # For each metric, the mean of after minus before, at even times.
    gaps: dict[str, Floats] = field(default_factory=dict)
    # For each metric that the rules declare: a row for each of the first seeds, on each side.
    curves: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    # Whether no seed showed any difference.
    identical: bool = False
    # How many seeds stopped before the checkpoint of `--at`, so that no edit reached them.
    stopped_early: int = 0
    # The first difference between the two worlds, in the first seed that has one.
    divergence: Divergence | None = None
    # With `--blame`, each edit's share of each effect.
    blame: list[Share] | None = None
    # The draws that the seeds took, on one side or both.
    draws: DrawsFile | None = None

    def effect(self, label: str) -> Effect:
        """Return the effect on the measure that has this label."""
        return self.effects_by_label[label]

    @property
    def has_other_dt(self) -> bool:
        """Whether the two versions have ticks of different lengths."""
        return self.before.config.dt != self.after.config.dt

    @property
    def open(self) -> list[str]:
        """The names of the chosen metrics and the targets that need more seeds."""
        wants_details = len(self.seeds) < _SEEDS_FOR_DETAILS
        refines = wants_details or self.question.is_repeated
        names = [e.name for e in self.effects if e.is_chosen and self._is_open(e, refines)]
        if self.question.gates_targets:
            is_early = len(self.seeds) < self.looks.enough
            names += [
                each.target.name
                for each in self.targets
                if not each.is_settled or (each.is_identical and is_early)
            ]
        elif wants_details:
            names += [each.target.name for each in self.targets if each.is_unclear]
        return list(dict.fromkeys(names))

    def _is_open(self, effect: Effect, wants_details: bool) -> bool:
        """Return whether an effect needs more seeds, for its verdict or for its gates."""
        seeds, gated = len(self.seeds), self.question.gated_outcomes(effect.name)
        if not is_settled(effect, seeds, self.looks):
            return True
        if may_be_refined(effect) and (wants_details or effect.verdict in gated):
            return True
        if not gated or gated & {effect.verdict, effect.shape} or not effect.values:
            return False
        # Its gates may pass, and that takes the most evidence.
        is_early = effect.hinges_on_rare and seeds < self.looks.enough
        needs_shape = not gated.isdisjoint(SHAPES) and not effect.is_shape_known
        needs_shape &= not effect.lacks_draws
        return effect.verdict != "unclear" and (is_early or needs_shape)

    @cached_property
    def gates(self) -> list[GateResult]:
        """The result of each gate. Read it only once the diff has ended."""
        question, blind_spots = self.question, self.blind_spots
        if self.stopped == "interrupted":
            blind_spots = [*blind_spots, "it was interrupted"]
        return [
            *judge_gates(question.gates, self.effects, self.looks.is_fixed),
            *judge_targets_gate(self.targets if question.gates_targets else ()),
            *judge_blind_spots(blind_spots if question.has_gates else ()),
        ]

    @property
    def gates_failed(self) -> list[str]:
        """A sentence for each gate that failed, or could not be judged."""
        return [each.reason for each in self.gates if each.verdict not in PASSING]
