"""Reads what a sweep is to run, from flags or from a scenario's `[sweep]` table.

The result is a `Design`: the *points* to run, each of which has a value for every varied path, and
how many seeds to run at each. Every error is raised here, before anything runs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.scenario.draws_file import setting_column
from rulesim.scenario.missing_units import varied_unit_warnings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import SweepTable, validate
from rulesim.scenario.settings.domains import Domain, VariedPaths, read_domains, vary_table
from rulesim.scenario.settings.paths import Scope, refuse
from rulesim.scenario.settings.setting import Setting
from rulesim.scenario.settings.varying import DT, varied
from rulesim.study.randomness import draws_nothing, is_exact
from rulesim.tabular.headers import loose
from rulesim.tabular.options import Options
from rulesim.tabular.reader import open_table

DEFAULT_SEEDS = 16
# The most rows of a table of draws that a sweep uses by default.
_MOST_DEFAULT_DRAWS = 256
# How many evenly spaced values a search for a goal tries first.
_SCAN_SIZE = 9
Warn = Callable[[list[Diagnostic]], None]


@dataclass
class SweepSpec:
    """What the flags of `rulesim sweep`, or the arguments of `rulesim.sweep`, ask for."""

    vary: Sequence[Setting] = ()
    sample: int | None = None
    points: Path | None = None
    goal: str | None = None
    seeds: int | None = None
    metrics: Sequence[str] = ()
    sobol: int | None = None
    # False if the sweep must repeat a stored one that took its results to be uncertain.
    may_be_exact: bool = True
    targets: Sequence[str] = ()


@dataclass
class Design:
    """The points of a sweep, and what is run at each. A manifest stores these fields by name.

    Iterating gives each point, as a value for each path's name. In a `product`, every combination
    of `values` is a point. In the other shapes, `values` are columns and each row is a point.

    The points of a `sobol` design are two samples, and then for each name the first sample with
    that name's values taken from the second.
    """

    # `product`, `table`, `sample` or `sobol`.
    shape: str
    values: dict[str, list[Any]]
    seeds: int
    metrics: list[str] = field(default_factory=list)
    goal: str | None = None
    # Whether the search for a goal may run more than `seeds`, since the user gave no count.
    adds_seeds: bool = False
    # Whether every seed gives the same run. There is then one seed, unless the user gave a count.
    is_exact: bool = False
    # The `--target` flags, as `NAME=RANGE`. They can add to what is measured.
    targets: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.size

    @property
    def size(self) -> int:
        """The number of points. Unlike `len`, it may be too large for a machine integer."""
        sizes = [len(each) for each in self.values.values()]
        return math.prod(sizes) if self.shape == "product" else sizes[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns = self.values.values()
        rows = product(*columns) if self.shape == "product" else zip(*columns, strict=True)
        return (dict(zip(self.values, row, strict=True)) for row in rows)


def read_design(scenario: Scenario, spec: SweepSpec, warn: Warn = lambda found: None) -> Design:
    """Return the design that the flags and the scenario's `[sweep]` describe together.

    `--vary` and `--points` replace the table's points. Any other flag replaces only its own key.
    """
    entry, table = scenario.document.get("sweep"), _sweep_table(scenario)
    exact = spec.may_be_exact and is_exact(scenario)
    seeds = spec.seeds or table.seeds or (1 if exact else _default_seeds(scenario))
    metrics, targets = [*(spec.metrics or table.metrics)], [*spec.targets]
    design = partial(Design, seeds=seeds, metrics=metrics, is_exact=exact, targets=targets)
    settings, sample, sobol, goal = spec.vary, spec.sample, spec.sobol, spec.goal
    points, named_at = spec.points, None
    if entry and not (spec.vary or spec.points):
        settings = vary_table(entry.get("vary"))
        if not (sample or sobol or goal):
            sample, sobol, goal = table.sample, table.sobol, table.goal
        if points_entry := entry.get("points"):
            points, named_at = points_entry.path, points_entry.span
    _check_combination(len(settings), bool(points), bool(sample), bool(sobol), bool(goal))
    maker = _PointMaker(scenario, seeds, warn)
    if points:
        return maker.checked(design("table", maker.table(points, named_at)))
    domains = read_domains(scenario, settings, maker.varied_paths)
    warn(list(varied_unit_warnings(scenario, settings)))
    # One setting with a wildcard may have become several domains.
    _check_combination(len(domains), False, bool(sample), bool(sobol), bool(goal))
    if sample:
        return maker.checked(design("sample", maker.sample(domains, sample)))
    if sobol:
        return maker.checked(design("sobol", maker.sobol(domains, sobol)))
    if goal:
        values = {domains[0].path.name: maker.scanned_values(domains[0])}
    else:
        values = {each.path.name: each.values(maker.check_count) for each in domains}
    adds_seeds = bool(goal) and not (
        spec.seeds or table.seeds or exact or exhausts_draws(scenario, seeds)
    )
    return maker.checked(design("product", values, goal=goal, adds_seeds=adds_seeds))


def dated_names(scenario: Scenario, settings: Sequence[Setting]) -> set[str]:
    """Return the numbers whose values these settings, which must be valid, give as dates."""
    return {
        path.name
        for each in (settings if scenario.config.start else ())
        for path in scenario.paths.paths_of(each)
        if path.is_number and path.has_dates(each.value)
    }


def _default_seeds(scenario: Scenario) -> int:
    """Return the default seeds per point. A short table of draws is repeated in whole rounds."""
    if not scenario.draws:
        return DEFAULT_SEEDS
    rows = scenario.draws.rows
    rounds = 1 if draws_nothing(scenario) else math.ceil(DEFAULT_SEEDS / rows)
    return min(rows * rounds, _MOST_DEFAULT_DRAWS)


def exhausts_draws(scenario: Scenario, seeds: int) -> bool:
    """Return whether runs differ only by their parameter draws, and the seeds use every row."""
    return bool(scenario.draws and seeds >= scenario.draws.rows and draws_nothing(scenario))


def own_design(scenario: Scenario) -> Design | None:
    """Return the design of a scenario's `[sweep]`, or None if that leaves the points to flags."""
    table = _sweep_table(scenario)
    return read_design(scenario, SweepSpec()) if table.vary or table.points else None


def stored_design(scenario: Scenario, stored: dict[str, Any], seeds: int | None = None) -> Design:
    """Return the design in a manifest, with these `seeds` if they are given.

    A manifest holds every value, so no sample is drawn again.
    """
    try:
        design = Design(**stored)
        design.targets = list(map(str, design.targets))
        if design.is_exact and not is_exact(scenario):
            # Stochastic rules, or a table of draws, have been added to what was stored.
            design.is_exact, design.seeds = False, max(design.seeds, _default_seeds(scenario))
        if seeds:
            design.seeds, design.adds_seeds = seeds, False
        design.values = {
            name: list(map(scenario.paths.one(name).read, values))
            for name, values in design.values.items()
        }
        if design.seeds >= 1 and next(iter(design), None):
            return _PointMaker(scenario, design.seeds).checked(design)
    except (ValueError, TypeError, AttributeError):
        pass
    raise refuse("the sweep in this manifest is damaged")


def _sweep_table(scenario: Scenario) -> SweepTable:
    entry = scenario.document.get("sweep")
    return validate(SweepTable, entry, _misplaced) if entry else SweepTable()


def _misplaced(key: str) -> str:
    return f"if it is a param to vary, put `{key}` under `[sweep.vary]`"


def _check_combination(varied: int, points: bool, sample: bool, sobol: bool, goal: bool) -> None:
    """Raise unless these options make one design. `varied` counts the things that are varied."""
    if not (varied or points):
        help = (
            "write `--vary NAME=1,2,3` or `--vary NAME=0..1:0.1`; `rulesim params` lists the names"
        )
        raise refuse("a sweep needs at least one param to vary", help=help)
    if points and (varied or sample or sobol or goal):
        others = "`--vary`, `--sample`, `--sobol` or `--goal`"
        raise refuse(f"a table of points cannot be combined with {others}")
    if sample and sobol:
        raise refuse("give `--sample` or `--sobol`, not both")
    if goal and (varied > 1 or sample or sobol):
        message = "`--goal` needs exactly one varied param, and no `--sample` or `--sobol`"
        help = "set the other params with `--set`, or search them all with `rulesim tune`"
        raise refuse(message, help=help)


class _PointMaker:
    """Makes the `values` of each shape of design, within the scenario's limit on runs."""

    def __init__(self, scenario: Scenario, seeds: int, warn: Warn = lambda found: None) -> None:
        self.scenario, self.seeds, self._warn = scenario, seeds, warn
        self.varied_paths = VariedPaths(scenario)

    def check_count(self, points: int, span: Span | None = None) -> None:
        """Raise if this many points would be too many runs."""
        most = self.scenario.config.limits.sweep_runs
        if points * self.seeds > most:
            count = f"{points:,}" if points < 10**15 else "over 10^15"
            raise InputError(
                Diagnostic(
                    Code.LIMIT,
                    f"{count} points of {self.seeds:,} seeds are more than {most:,} runs",
                    span,
                    help="use larger steps or `--sample 200`, or raise `limits.sweep_runs`",
                )
            )

    def checked(self, design: Design) -> Design:
        """Return a design, once its size is known to be allowed and its points to load.

        Each value has been checked by itself. What can still fail is the size of the space, or a
        setting of the run, so the points that differ in those are loaded, as well as the first.
        """
        self.check_count(design.size)
        risky = {name: each for name, each in design.values.items() if self._may_not_load(name)}
        if design.shape == "product":
            risky = {
                name: [min(each), max(each)] if isinstance(each[0], int | float) else each
                for name, each in risky.items()
            }
        for point in [next(iter(design)), *(Design(design.shape, risky, 1) if risky else ())]:
            varied(self.scenario, point)
        return design

    def _may_not_load(self, name: str) -> bool:
        path = self.scenario.paths.one(name)
        if path.scope is Scope.FIELD:
            return False
        return path.scope is Scope.RUN or self.scenario.model.sizes_space(path.base)

    def scanned_values(self, domain: Domain) -> list[Any]:
        """Return the values that a search for a goal tries first, in rising order."""
        path = domain.path
        if not path.is_number:
            raise refuse(f"`--goal` can only search a number, and `{path.name}` is not one")
        if interval := domain.interval:
            step = (interval.end - interval.start) / (_SCAN_SIZE - 1)
            even = [interval.number(interval.start + index * step) for index in range(_SCAN_SIZE)]
            values = list({round(each) if path.is_integer else each for each in even})
        else:
            values = domain.values(self.check_count)
        if len(values) < 2 or None in values:
            raise refuse("`--goal` needs a range to search, such as `0..1`", domain.entry.span)
        return sorted(values)

    def sample(self, domains: list[Domain], count: int) -> dict[str, list[Any]]:
        """Draw a Latin hypercube: each range is cut into `count` equal parts, each used once."""
        from scipy.stats import qmc

        self.check_count(count)
        cube = qmc.LatinHypercube(len(domains), seed=self.scenario.config.seed).random(count)
        return {
            domain.path.name: self._values_at(domain, shares.tolist())
            for domain, shares in zip(domains, cube.T, strict=True)
        }

    def sobol(self, domains: list[Domain], count: int) -> dict[str, list[Any]]:
        """Draw the points for Sobol indices, by Saltelli's scheme (2010).

        `count` is rounded up to a power of two, since only then is a Sobol sequence evenly spread.
        """
        from scipy.stats import qmc

        power, size = max((count - 1).bit_length(), 3), len(domains)
        self.check_count(2**power * (size + 2))
        cube = qmc.Sobol(2 * size, seed=self.scenario.config.seed).random_base2(power).T
        values = {}
        for index, domain in enumerate(domains):
            first = self._values_at(domain, cube[index].tolist())
            second = self._values_at(domain, cube[size + index].tolist())
            mixed = first * index + second + first * (size - index - 1)
            values[domain.path.name] = first + second + mixed
        return values

    def _values_at(self, domain: Domain, shares: list[float]) -> list[Any]:
        """Return the value that lies at each share, from 0 up to 1, of the way through a domain."""
        interval = domain.interval
        if interval is None:
            values = domain.values(self.check_count)
            return [values[int(share * len(values))] for share in shares]
        low, high = sorted((interval.start, interval.end))
        if domain.path.is_integer:
            return [int(low) + int(share * int(high - low + 1)) for share in shares]
        return [interval.number(low + Decimal(share) * (high - low)) for share in shares]

    def table(self, file: Path, named_at: Span | None) -> dict[str, list[Any]]:
        """Read a table of points, with a column for each path. An empty cell is an error."""
        scenario = self.scenario
        known = (*scenario.model.params, *scenario.spawns.named, DT)
        table = open_table(
            scenario.files, file, named_at, known, Options(start=scenario.config.start), strict=True
        )
        self._warn(table.warnings)
        spellings = {loose(name): name for name in known}
        values: dict[str, list[Any]] = {}
        if not len(table):
            raise refuse("this table of points has no rows", table.heading_place())
        self.check_count(len(table))
        for index, name in table.meaningful_columns(known):
            name = name if name in known or "." in name else spellings.get(loose(name), name)
            span = table.heading_place(index)
            table.use("study", [index])
            path = scenario.paths.one(name, span)
            self.varied_paths.add(path, span)
            values[path.name] = setting_column(table, index, path)
        if not values:
            raise refuse(
                "no column heading in this table is the name of a param", table.heading_place()
            )
        return values
