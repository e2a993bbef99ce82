"""Lowering: a checked model in, kernels and a plan out.

The engines may assume that each kernel is in the subset, and that all that could go wrong in one is
checked in it. What only some runs need, such as a test, is lowered when it is first asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import RLock

from rulesim.compiler import (  # noqa: F401  (importing these registers their lowerings)
    expressions,
    fingerprint,
    host,
    queries,
    showing,
    statements,
    testing,
    tracing,
    watching,
)
from rulesim.compiler.frame import ENGINE, Frame, Options, Unit
from rulesim.compiler.kernels import Effort, stable_hash
from rulesim.compiler.layout import Layout, Table
from rulesim.compiler.rules import lower_rule, part_kernel_name
from rulesim.compiler.tidying import lower_tidying
from rulesim.language import tree as t
from rulesim.language.model import CheckedModel, Show, Test
from rulesim.language.types import Record


@dataclass(frozen=True)
class Step:
    kernel: str
    routine: t.Routine


class Program:
    def __init__(self, model: CheckedModel, options: Options) -> None:
        self.model, self.options = model, options
        self.layout = Layout(model, options.single)
        self.library = self.layout.library
        self._unit = unit = Unit(model, self.layout, options)
        self.sites, self.texts = unit.sites, unit.texts
        # Seeds run on several threads, and any of them may be the first to need a kernel.
        self.lock = RLock()
        self._lowered: dict[tuple[object, ...], str] = {}

        self.beginning = Step(host.lower_beginning(unit, ENGINE), ENGINE)
        self.setups = [self._step(host.lower_setup(unit, setup), setup) for setup in model.setups]
        self.rules = [self._step(lower_rule(unit, rule), rule) for rule in model.rules]
        self.checks = [Step(lower_tidying(unit, ENGINE), ENGINE)]
        self.checks += [
            self._step(watching.lower_invariant(unit, each), each) for each in model.invariants
        ]
        self.stops = [self._step(watching.lower_stop(unit, stop), stop) for stop in model.stops]
        self.recording = Step(watching.lower_metrics(unit, ENGINE), ENGINE)

    def _step(self, kernel: str, routine: t.Routine) -> Step:
        if not self.options.profile:
            return Step(kernel, routine)
        frame = Frame(self._unit, f"timed_{kernel}", routine)
        with tracing.timing(frame, routine):
            frame.emit(f"{kernel}()")
        return Step(frame.finish(effort=Effort.BRIEF), routine)

    @cached_property
    def parts(self) -> dict[int, str]:
        """The kernel that runs a part of a rule, by the `world.part_rule` that asks for it."""
        return {stable_hash(rule.name): part_kernel_name(rule) for rule in self.model.rules}

    def _once(self, lower: Callable[..., str], subject: object) -> str:
        with self.lock:
            if (lower, subject) not in self._lowered:
                self._lowered[lower, subject] = lower(self._unit, subject)
            return self._lowered[lower, subject]

    def test(self, test: Test) -> str:
        return self._once(testing.lower_test, test)

    def showing(self, shows: tuple[Show, ...], table: Table) -> Step:
        return Step(self._once(showing.lower_shows, (shows, table)), shows[0])

    def fingerprint(self, shared: fingerprint.Shared | None = None) -> str:
        return self._once(fingerprint.lower_fingerprint, shared)

    def creation(self, record: Record) -> str:
        return self._once(host.lower_creation, record)

    def writing(self, table: Table) -> str:
        return self._once(host.lower_writing, table)

    def destruction(self, table: Table) -> str:
        return self._once(host.lower_destruction, table)
