"""Runs the `test` blocks of a checked model, and judges their `expect` statements.

Each test runs in an empty world, once for each seed. The compiled code sends a *note* for an
`expect` that fails, and one for each sample of an `expect` about an average, which is judged here
after all the seeds. Out comes an `Outcome` for each test.
"""

import math
import operator
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rulesim.compiler.entrypoints.tests import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE
from rulesim.compiler.options import Options
from rulesim.diagnostics import Code, Diagnostic, InputError, RunError, Span
from rulesim.files import Files
from rulesim.language.ir import nodes as t
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.declared_tables import Cell, column_of
from rulesim.language.ir.model import CheckedModel, Test
from rulesim.language.syntax.nodes import walk
from rulesim.language.value_readers import exact
from rulesim.runtime.compiled import Compiled
from rulesim.runtime.instance import Instance
from rulesim.runtime.results import log_line
from rulesim.runtime.state import Note
from rulesim.runtime.values import text_of
from rulesim.scenario.configuring import configure
from rulesim.scenario.entries import entry_at
from rulesim.scenario.scenario import Request
from rulesim.scenario.schema import SimConfig
from rulesim.scenario.set_cells import dependent_cells, with_cells
from rulesim.scenario.settings.setting import Setting
from rulesim.study.execution.batches import Logger, interruptibly
from rulesim.study.execution.execution import Execution
from rulesim.study.finding_tests import find_tests as find_tests
from rulesim.study.finding_tests import models_with_targets as models_with_targets
from rulesim.study.stats.verdicts import GateVerdict

# With no `within`, an average passes if it is within this many standard errors of what is wanted.
STANDARD_ERRORS = 4
_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass
class Outcome:
    """The result of one test. It passed if it has no failures."""

    test: Test
    failures: list[Diagnostic] = field(default_factory=list)
    # A sentence for each average that passed, with its value and how much was allowed.
    averages: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> GateVerdict:
        return "failed" if self.failures else "passed"


def run_tests(
    model: CheckedModel,
    tests: list[Test],
    execution: Execution,
    seeds: range,
    settings: Sequence[Setting],
    on_log: Logger,
) -> Iterator[Outcome]:
    """Run each test on these seeds, or on more if it asks for more, and yield its outcome.

    A test's own `set` overrides `settings`.
    """
    document = entry_at({}, tests[0].span)
    config = configure(Request(Path(), settings=settings), model, document, Files()).config
    compiled = Compiled(model, Options(single=config.precision == "single"), execution.engine)
    compiled.engine.prepare(compiled.kernels)
    for test in tests:
        run = _TestRun(compiled, test, config, on_log, execution.threads)
        test_seeds = range(seeds.start, seeds.start + max(len(seeds), test.seeds))
        yield interruptibly(partial(run.run, test_seeds), run.world.interrupt)


def _check_no_formula_follows(model: CheckedModel, test: Test) -> None:
    """Raise `InputError` if a test sets, after its start, a cell that a formula depends on."""
    for node in (each for statement in test.body for each in walk(statement)):
        if (
            isinstance(node, t.Assign)
            and isinstance(node.target, t.Index)
            and (column := column_of(node.target))
        ):
            name = Cell(column, column.table.ranks[evaluate(node.target.index)]).name
            if followers := dependent_cells(model, [name]):
                message = f"`{min(followers)}` depends on this cell, but a run does not update it"
                help = "set the cell at the top of the test"
                raise InputError(Diagnostic(Code.MISPLACED, message, node.span, help=help))


class _TestRun:
    """One test's world, and the failures and samples that its seeds have given so far."""

    def __init__(
        self, compiled: Compiled, test: Test, config: SimConfig, on_log: Logger, threads: int
    ) -> None:
        self.program, self.test, self.on_log = compiled.program, test, on_log
        model = self.program.model
        _check_no_formula_follows(model, test)
        own = {name: value for name, value in test.settings.items() if name != "dt"}
        cells = {name: value for name, value in own.items() if name not in model.globals}
        params = with_cells(model, config, cells).param_values
        params |= {name: value for name, value in own.items() if name not in cells}
        dt = exact(test.settings["dt"]) if "dt" in test.settings else config.dt
        self.world = Instance(compiled, params, dt, config.limits, records=False, threads=threads)
        self.world.on_note = self._on_note
        # The first failure of each `expect`, by its place.
        self.failures: dict[Span | None, Diagnostic] = {}
        self.samples: dict[t.Expect, list[Note]] = {}

    def run(self, seeds: range) -> Outcome:
        """Run the test on each seed, and then judge its averages. An error ends it at once."""
        kernel = self.program.test(self.test)
        try:
            for seed in seeds:
                self.world.empty(seed)
                self.world.run(self.program.beginning)
                self.world.call(kernel, self.test)
        except RunError as error:
            return Outcome(self.test, [*self.failures.values(), *error.diagnostics])
        outcome = Outcome(self.test, list(self.failures.values()))
        for expect, notes in self.samples.items():
            holds, fact = _judge_average(expect, notes)
            if holds:
                outcome.averages.append(fact)
            else:
                outcome.failures.append(self._failure(expect.span, [fact]))
        return outcome

    def _failure(self, span: Span, facts: list[str]) -> Diagnostic:
        message = f"{self.test.title} failed"
        return Diagnostic(Code.EXPECTATION, message, span, "this does not hold", notes=facts)

    def _on_note(self, note: Note) -> None:
        """Take a sample for an average, a log line, or the report of a failed `expect`."""
        site = note.site
        if site.what == "sample":
            self.samples.setdefault(site.detail, []).append(note)
        elif site.what == "log":
            self.on_log(log_line(self.world.seed, note))
        elif site.span not in self.failures:
            expect: t.Expect = site.detail
            sides = [expect.value, expect.wanted]
            if isinstance(expect.value, t.Binary) and not expect.wanted:
                sides = [expect.value.left, expect.value.right]
            shown = [
                (side.span.brief, text_of(value, 10))
                for side, value in zip(sides, note.values, strict=False)
                if side
            ]
            facts = [f"`{text}` is {value}" for text, value in shown if text != value]
            if self.test.seeds > 1 or self.world.seed != 1:
                facts.append(f"with seed {self.world.seed}")
            self.failures[site.span] = self._failure(site.span, facts + _percent_hint(expect))


def _percent_hint(expect: t.Expect) -> list[str]:
    """Return a hint if `within` is a percentage, which may have been meant as relative."""
    if not (expect.within and expect.wanted and expect.within.span.text.endswith("%")):
        return []
    share, wanted = expect.within.span.brief, expect.wanted.span.brief
    return [f"`{share}` is absolute here; to make it relative, write `within {share} * {wanted}`"]


def _judge_average(expect: t.Expect, notes: list[Note]) -> tuple[bool, str]:
    """Return whether an `expect` about an average holds, and a sentence that gives the numbers.

    Each note holds a sampled value, the wanted value, and the size of any `within`.
    """
    pairs = [note.values[:2] for note in notes if note.values[0] is not None]
    if not pairs or not all(math.isfinite(value) for value, _ in pairs):
        return False, "it has no average"
    mean, wanted = (statistics.mean(side) for side in zip(*pairs, strict=True))
    error = (
        statistics.stdev(a - b for a, b in pairs) / math.sqrt(len(pairs)) if len(pairs) > 1 else 0.0
    )
    if all(value in (0, 1) for value, _ in pairs) and 0 < wanted < 1:
        # What is rare may never have come up, and then the sample shows no spread at all.
        error = math.sqrt(wanted * (1 - wanted) / len(pairs))
    allowed = max(STANDARD_ERRORS * error, RELATIVE_TOLERANCE * abs(wanted), ABSOLUTE_TOLERANCE)
    allowed = notes[0].values[2] if expect.within else allowed
    holds, relation = abs(mean - wanted) <= allowed, f"within {text_of(allowed, 3)} of"
    if expect.relation:
        holds, relation = _RELATIONS[expect.relation](mean, wanted), expect.relation
    fact = f"the average of {len(pairs):,} values is {text_of(mean)}"
    return holds, f"{fact}, which is {'' if holds else 'not '}{relation} {text_of(wanted)}"
