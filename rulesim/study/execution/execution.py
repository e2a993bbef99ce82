"""How and where a study's runs happen: the engine, the threads or cluster, and the progress bar.

A study compiles its scenarios with `Execution.setup`, hands over batches of seeds, and gets back
what it keeps of each block of runs, in order. None of these choices shows in the results.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from rulesim.diagnostics import Diagnostic, RunError
from rulesim.engines.base import all_cores
from rulesim.runtime.compiled import EngineName, compile_scenario
from rulesim.scenario.scenario import Scenario
from rulesim.study.execution.batches import Batch, Logger, Runner, Setup, Threads
from rulesim.study.execution.deadlock_counts import DeadlockCount

T = TypeVar("T")
# How many versions get a warning of a deadlock.
MOST_DEADLOCKS = 3


class Progress(Protocol):
    """A display of how far a study has come."""

    def stage(self, title: str) -> None:
        """Start a new stage of the study, under this title."""

    def __call__(self, done: float, total: int) -> None:
        """Show that `done` of `total` runs are done. A run under way counts in part."""


def stage_title(seeds: int, unsettled: Sequence[str]) -> str:
    """Return the title of a stage that adds seeds, naming what is still undecided."""
    if not unsettled:
        return f"{seeds:,} seeds"
    more = f" and {len(unsettled) - 2} more" if len(unsettled) > 2 else ""
    return f"{seeds:,} seeds, for {', '.join(unsettled[:2])}{more}"


class _Silent:
    """A `Progress` that shows nothing."""

    def stage(self, title: str) -> None:
        pass

    def __call__(self, done: float, total: int) -> None:
        pass


@dataclass
class Execution:
    """The means by which a study runs its batches.

    A cluster is used only inside a `with` block, which starts or joins it, and then lets it go.
    """

    engine: EngineName = "auto"
    # How many threads or local workers to use. None means one for each core.
    jobs: int | None = None
    # An address, `local`, or a Dask client. With None, runs happen on this process's threads.
    cluster: Any = None
    progress: Progress = field(default_factory=_Silent)
    # This is called with each notice for the user, such as that the native engine is unavailable.
    on_notice: Callable[[str], None] = lambda notice: None
    # This is called as the `with` block ends, for each of the first versions that had a deadlock.
    on_warning: Callable[[Diagnostic], None] = lambda warning: None

    def __post_init__(self) -> None:
        self._deadlocks = WeakKeyDictionary[Setup, DeadlockCount]()
        # The versions that have had a deadlock, which must outlive their setups.
        self.deadlocks: list[tuple[Scenario, DeadlockCount]] = []
        self._resources, self._shown_notices = ExitStack(), set[str]()
        self._runner: Runner | None = None
        self._is_native = True

    def __enter__(self) -> "Execution":
        if self.cluster is not None:
            from rulesim.study.execution.cluster import LOCAL, connect, obstacle_to_local

            if self.cluster == LOCAL and (obstacle := obstacle_to_local()):
                self.on_notice(f"{obstacle}, so this runs on threads and not on a local cluster")
            else:
                self._runner = self._resources.enter_context(connect(self.cluster, self.jobs))
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        for scenario, count in self.deadlocks[:MOST_DEADLOCKS]:
            self.on_warning(count.warning(scenario))

    def alerts(self, first: int = 0) -> list[str]:
        """Return a sentence for each of a few of `deadlocks`, from the one at index `first`."""
        some = self.deadlocks[first : first + MOST_DEADLOCKS]
        return [count.alert(scenario) for scenario, count in some]

    def count_deadlocks(self, setup: Setup, more: DeadlockCount) -> None:
        """Add to the count of a version's runs that have ended in a deadlock, or in none."""
        count = self._deadlocks.setdefault(setup, DeadlockCount(title=setup.title))
        if more.first and not count.first:
            self.deadlocks.append((setup.scenario, count))
        count.add(more)

    @property
    def threads(self) -> int:
        """How many threads to run on, given the engine of the last scenario that was set up."""
        # Closures hold the interpreter's lock, so more threads would only slow them down.
        return (self.jobs or all_cores()) if self._is_native else 1

    def setup(
        self, scenario: Scenario, origin: Callable[[], Scenario] | None = None, **options: Any
    ) -> Setup:
        """Compile a scenario, with `options` as for `compile_scenario`, for batches to run."""
        compiled = compile_scenario(scenario, self.engine, **options)
        self._is_native = compiled.engine.name == "native"
        if compiled.notice and compiled.notice not in self._shown_notices:
            self._shown_notices.add(compiled.notice)
            self.on_notice(compiled.notice)
        return Setup(scenario, compiled, origin)

    @contextmanager
    def keeping_workers(self) -> Iterator[None]:
        """Make many small calls of `outcomes` cheap, by keeping the workers' worlds between them.

        Enter it after `setup`, which decides how many threads there are.
        """
        earlier = self._runner
        self._runner = earlier or Threads(self.threads)
        try:
            with self._runner.keeping_workers():
                yield
        finally:
            self._runner = earlier

    def outcomes(
        self,
        batches: Iterable[Batch[T]],
        runs: int,
        on_log: Logger | None = None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Generator[T | RunError, None, None]:
        """Yield, in order, what is kept of each block of runs, and the error of each failed run.

        `runs` is how many runs the batches make. `meanwhile` is called often while they run.
        Closing the generator abandons the rest.
        """

        def progress(done: float, total: int) -> None:
            meanwhile()
            self.progress(done, total)

        runner = self._runner or Threads(self.threads)
        return runner.outcomes(batches, runs, progress, on_log, self.count_deadlocks)

    def results(
        self, batches: Iterable[Batch[T]], on_log: Logger | None = None
    ) -> Generator[T, None, None]:
        """Yield what is kept of each block of runs, in order. Raise at the first run that fails."""
        listed = list(batches)
        runs = sum(len(batch.seeds) for batch in listed)
        with closing(self.outcomes(listed, runs, on_log)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, RunError):
                    raise outcome
                yield outcome
