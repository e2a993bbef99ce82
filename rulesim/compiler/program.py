"""Compiles a checked model to a `Program`: its kernels, and the order in which they run.

A *kernel* is a function in the subset of Python that both engines run. They may assume that every
kernel here is in that subset, and checks for itself all that could go wrong in it. Kernels that
only some runs need, such as a test's, are lowered when they are first asked for.

The modules of `lower/` register their lowerings as they are imported, which is why some imports
here look unused.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import RLock

from rulesim.compiler.analysis.decisions import locals_in_scope
from rulesim.compiler.analysis.waits import waits_of
from rulesim.compiler.analysis.work import WorkWeights
from rulesim.compiler.entrypoints import observers, requests, restart, shows, state_hash, tests
from rulesim.compiler.entrypoints.compaction import lower_compaction
from rulesim.compiler.entrypoints.defaults import lower_defaults
from rulesim.compiler.entrypoints.due_events import DUE_EVENTS, lower_due_events
from rulesim.compiler.entrypoints.idling import lower_look_ahead
from rulesim.compiler.entrypoints.indexes import lower_index_readers
from rulesim.compiler.entrypoints.players import lower_playouts, with_players
from rulesim.compiler.entrypoints.processes import (
    lower_process_kernels,
    lower_reentry,
    lower_resumption,
)
from rulesim.compiler.entrypoints.rules import lower_rule
from rulesim.compiler.entrypoints.simultaneous_rules import part_kernel_name
from rulesim.compiler.layout import Layout, RecordTable
from rulesim.compiler.lower import expressions, keyed_draws, tracing  # noqa: F401
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.players import choices  # noqa: F401
from rulesim.compiler.lower.queries import cells, paths, reductions  # noqa: F401
from rulesim.compiler.lower.queries.memos import regions_of
from rulesim.compiler.lower.statements import assignment, control_flow  # noqa: F401
from rulesim.compiler.options import Options
from rulesim.compiler.passes import run_passes
from rulesim.fork_safety import delaying_forks
from rulesim.kernel.library import Effort, stable_hash
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Show, Test
from rulesim.language.ir.types import Record


@dataclass(frozen=True)
class Step:
    """A kernel for the scheduler to call, and the routine that a fault in it is attributed to."""

    kernel: str
    routine: t.Routine


class Program:
    """A compiled model: the layout of its memory, its kernels, and the steps of a run.

    Tick 0 runs `beginning` and `setups`. A later tick runs `rules`, `checks` and `stops`, and
    `recording` adds a row of metrics. `finishing` reads the run at its end. The methods return the
    names of further kernels in `library`.
    """

    def __init__(self, model: CheckedModel, options: Options) -> None:
        self.model, self.options = model, options
        context = run_passes(model, options)
        self.layout = Layout(model, options, context.shortcuts)
        self.library = self.layout.library
        self.waits = waits_of(model) if options.samples_waits else {}
        work = WorkWeights(context.code)
        unit = Unit(
            model, self.layout, options, context.shortcuts, context.effects, work, self.waits
        )
        self._unit = unit
        unit.regions = regions_of(context.shortcuts)
        unit.locals_in_scope = locals_in_scope(model, context.effects)
        self.sites, self.texts = unit.sites, unit.texts
        # Seeds run on several threads, and any of them may be the first to need a kernel.
        self.lock = RLock()
        self._lowered: dict[tuple[object, ...], str] = {}

        lower_index_readers(unit)
        if self.layout.processes:
            lower_process_kernels(unit)
        self.beginning = Step(requests.lower_beginning(unit), ENGINE)
        setups = {requests.lower_setup(unit, setup): setup for setup in model.setups}
        rules: dict[str, t.Routine] = (
            {lower_due_events(unit): DUE_EVENTS} if self.layout.has_exact_times else {}
        )
        rules |= {lower_rule(unit, rule): rule for rule in model.rules}
        steps = [self._acting_step(n, *each) for n, each in enumerate((setups | rules).items())]
        self.setups, self.rules = steps[: len(setups)], steps[len(setups) :]
        self.checks = [Step(lower_compaction(unit), ENGINE)] if context.shortcuts.compacts else []
        self.checks += [
            self._step(observers.lower_invariant(unit, each), each) for each in model.invariants
        ]
        self.stops = [self._step(observers.lower_stop(unit, stop), stop) for stop in model.stops]
        if model.players:
            lower_playouts(unit, [*setups], [*rules], self.look_ahead())
        self.recording = Step(observers.lower_metrics(unit), ENGINE)
        self.finishing = Step(observers.lower_finish(unit), ENGINE)
        # For a profile: the source of each loop whose items are counted, in order of its number.
        self.walks = list(unit.walks)

    def _acting_step(self, number: int, kernel: str, routine: t.Routine) -> Step:
        """Return the step for a setup, a rule or the due events, in which players may choose."""
        if routine is DUE_EVENTS:
            return Step(with_players(self._unit, kernel, number, None), routine)
        return self._step(with_players(self._unit, kernel, number, routine), routine)

    def _step(self, kernel: str, routine: t.Routine) -> Step:
        """Return the step that calls a kernel. For a profile, the call is wrapped in a timer."""
        if not self.options.profile:
            return Step(kernel, routine)
        builder = KernelBuilder(self._unit, f"timed_{kernel}", routine)
        with tracing.timing(builder, routine):
            builder.emit(f"{kernel}()")
        return Step(builder.finish(effort=Effort.BRIEF), routine)

    @cached_property
    def parts(self) -> dict[int, str]:
        """For each rule's `world.part_rule` number, the kernel for one thread's share of it."""
        return {stable_hash(rule.name): part_kernel_name(rule) for rule in self.model.rules}

    def _once(self, lower: Callable[..., str], *arguments: object) -> str:
        """Return the kernel that `lower` writes for these arguments, which is lowered only once."""
        with delaying_forks(), self.lock:
            if (lower, arguments) not in self._lowered:
                self._lowered[lower, arguments] = lower(self._unit, *arguments)
            return self._lowered[lower, arguments]

    def test(self, test: Test) -> str:
        """Return the kernel that runs a `test` block."""
        return self._once(tests.lower_test, test)

    def showing(self, lines: tuple[Show, ...], table: RecordTable) -> Step:
        """Return the step that computes how these `show` lines draw each row of the table."""
        return Step(self._once(shows.lower_shows, lines, table), lines[0])

    def state_hash(self, shared: state_hash.Shared | None = None) -> str:
        """Return the kernel that hashes the world's state, or only the `shared` part of it."""
        return self._once(state_hash.lower_state_hash, shared)

    def look_ahead(self) -> str | None:
        """Return the kernel that finds when a rule may next act, or None if no tick is skipped."""
        return None if self._unit.shortcuts.idling is None else self._once(lower_look_ahead)

    def restart(self, drawn: tuple[restart.Place, ...] = ()) -> str:
        """Return the kernel that resets the world, and writes its draws, in the seed loop."""
        return self._once(restart.lower_restart, drawn)

    def creation(self, record: Record) -> str:
        """Return the kernel that carries out the host's requests to spawn, attach or send."""
        return self._once(requests.lower_creation, record)

    def writing(self, table: RecordTable) -> str:
        """Return the kernel that carries out the host's requests to write fields."""
        return self._once(requests.lower_writing, table)

    def destruction(self, table: RecordTable) -> str:
        """Return the kernel that carries out the host's requests to destroy entities."""
        return self._once(requests.lower_destruction, table)

    def capacities(self, variable: t.Global) -> str:
        """Return the kernel that carries out the host's request to set a var's resources."""
        return self._once(requests.lower_capacities, variable)

    def reentry(self) -> str:
        """Return the kernel that enters a saved world's processes in their queues."""
        return self._once(lower_reentry)

    def resumption(self) -> str:
        """Return the kernel that resumes the processes that were granted a unit during loading."""
        return self._once(lower_resumption)

    def defaults(
        self, table: RecordTable | None, names: tuple[str, ...], behaviors: tuple[int, ...]
    ) -> str:
        """Return the kernel that gives a saved world its missing fields, vars and behaviors."""
        return self._once(lower_defaults, table, names, behaviors)
