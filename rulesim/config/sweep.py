"""Reads what a sweep is to run, from flags or a scenario's `[sweep]`. All is checked beforehand."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any

from rulesim.config.entries import Entry
from rulesim.config.scenario import Scenario, Setting
from rulesim.config.schema import SweepTable, validate
from rulesim.config.tables import column_name, read_table
from rulesim.config.values import read_value, shown
from rulesim.config.varying import Dial, find_dial, varied
from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.language.ir import types

DEFAULT_SEEDS = 16
# Where a search for a goal first looks.
_FIRST_LOOKS = 9
_RANGE = re.compile(r"(?P<start>[^:]*?)\.\.(?P<end>[^:]*)(?::(?P<step>.*))?")
_COMMA = re.compile(r",(?![^()\[\]]*[)\]])")


@dataclass
class Asked:
    """The flags of `rulesim sweep`."""

    vary: Sequence[Setting] = ()
    sample: int | None = None
    points: Path | None = None
    goal: str | None = None
    seeds: int | None = None
    metrics: Sequence[str] = ()


@dataclass
class Design:
    """In a `product`, every combination of `values` is a point; otherwise every rank in them."""

    shape: str
    values: dict[str, list[Any]]
    seeds: int
    metrics: list[str] = field(default_factory=list)
    goal: str | None = None

    def __len__(self) -> int:
        return self.size

    @property
    def size(self) -> int:
        """Unlike `len`, this may be of any size."""
        sizes = [len(each) for each in self.values.values()]
        return math.prod(sizes) if self.shape == "product" else sizes[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        columns = self.values.values()
        rows = product(*columns) if self.shape == "product" else zip(*columns, strict=True)
        return (dict(zip(self.values, row, strict=True)) for row in rows)


@dataclass
class _Range:
    start: Decimal
    end: Decimal
    step: Decimal | None
    # Degrees are counted as they are written, and only then turned into radians.
    in_degrees: bool = False

    def value(self, exact: Decimal | float) -> float:
        return math.radians(exact) if self.in_degrees else float(exact)


@dataclass
class _Axis:
    dial: Dial
    entry: Entry
    # Values, and ranges of them.
    items: list[Any]

    @property
    def stretch(self) -> _Range | None:
        """The range, if that is all there is and it has no step."""
        first = self.items[0]
        return first if isinstance(first, _Range) and not (first.step or self.items[1:]) else None


def _refuse(message: str, span: Span | None = None, help: str = "") -> InputError:
    return InputError(Diagnostic(Code.SETTING, message, span, help=help))


@contextmanager
def _reading(name: str, span: Span) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _refuse(f"`{name}`: {error}", span) from None


def read_design(scenario: Scenario, asked: Asked) -> Design:
    """`--vary` and `--points` replace the scenario's table; other flags change it."""
    is_replaced = bool(asked.vary or asked.points)
    held = scenario.sweep
    table = validate(SweepTable, held, _misplaced) if held else SweepTable()
    seeds, metrics = (
        asked.seeds or table.seeds or DEFAULT_SEEDS,
        [*(asked.metrics or table.metrics)],
    )
    written = [(setting.name, setting.entry) for setting in asked.vary]
    sample, goal, points, named_at = asked.sample, asked.goal, asked.points, None
    if held and not is_replaced:
        written = list(_flattened(given, "")) if (given := held.get("vary")) else []
        if not (sample or goal):
            sample, goal = table.sample, table.goal
        if named := held.get("points"):
            points, named_at = named.path, named.span
    _check_combination(len(written), bool(points), bool(sample), bool(goal))
    reader = _Reader(scenario, seeds)
    if points:
        return reader.checked(Design("table", reader.table(points, named_at), seeds, metrics))
    axes = reader.axes(written)
    if sample:
        return reader.checked(Design("sample", reader.sample(axes, sample), seeds, metrics))
    if goal and not axes[0].dial.is_number:
        raise _refuse(f"`--goal` searches a range of numbers, and `{axes[0].dial.name}` has none")
    values = {a.dial.name: reader.first_looks(a) if goal else reader.listed(a) for a in axes}
    return reader.checked(Design("product", values, seeds, metrics, goal))


def own_design(scenario: Scenario) -> Design | None:
    """That of its `[sweep]`, unless that leaves the points to `--vary`."""
    table = validate(SweepTable, scenario.sweep, _misplaced) if scenario.sweep else SweepTable()
    return read_design(scenario, Asked()) if table.vary or table.points else None


def stored_design(scenario: Scenario, stored: dict[str, Any]) -> Design:
    """From a manifest, which holds every value, so that no table or sample is made again."""
    try:
        design = Design(**stored)
        dials = {name: find_dial(scenario, name, None) for name in design.values}
        design.values = {n: list(map(dials[n].read, each)) for n, each in design.values.items()}
        if design.seeds >= 1 and next(iter(design), None):
            return _Reader(scenario, design.seeds).checked(design)
    except (ValueError, TypeError, AttributeError):
        pass
    raise _refuse("the sweep in this manifest is damaged")


def _misplaced(key: str) -> str:
    return f"if it is a param to vary, put `{key}` under `[sweep.vary]`"


def _flattened(entry: Entry, prefix: str) -> Iterator[tuple[str, Entry]]:
    """TOML reads `north.reach = …` as a table in a table."""
    for key, inner in entry.value.items():
        if isinstance(inner.value, dict):
            yield from _flattened(inner, f"{prefix}{key}.")
        else:
            yield prefix + key, inner


def _check_combination(axes: int, points: bool, sample: bool, goal: bool) -> None:
    if not (axes or points):
        help = (
            "write `--vary NAME=1,2,3` or `--vary NAME=0..1:0.1`; `rulesim params` lists the names"
        )
        raise _refuse("say what to vary", help=help)
    if points and (axes or sample or goal):
        raise _refuse("a table of points cannot go with `--vary`, `--sample` or `--goal`")
    if goal and (axes > 1 or sample):
        raise _refuse("`--goal` searches one varied param", help="fix the others with `--set`")


class _Reader:
    def __init__(self, scenario: Scenario, seeds: int) -> None:
        self.scenario, self.seeds = scenario, seeds
        self._varied: list[str] = []

    def _claim(self, name: str, span: Span) -> None:
        """Refuses a value that another would hide. A part may be varied of a whole that is set."""
        for other in self._varied:
            if f"{name}.".startswith(f"{other}.") or other.startswith(f"{name}."):
                raise _refuse(f"`{max(name, other, key=len)}` is varied twice", span)
        for setting in self.scenario.request.settings:
            if not setting.is_for_the_run and f"{setting.name}.".startswith(f"{name}."):
                raise _refuse(f"`{setting.name}` is both set and varied", span)
        self._varied.append(name)

    def _fits(self, points: int, span: Span | None = None) -> None:
        most = self.scenario.config.limits.sweep_runs
        if points * self.seeds > most:
            count = f"{points:,}" if points < 10**15 else "over 10^15"
            raise InputError(
                Diagnostic(
                    Code.LIMIT,
                    f"{count} points of {self.seeds:,} seeds are more than {most:,} runs",
                    span,
                    help="take larger steps, or `--sample 200`; or raise `limits.sweep_runs`",
                )
            )

    def checked(self, design: Design) -> Design:
        self._fits(design.size)
        # Each value is right by itself. What is left is whether the space can be that size.
        sides = {
            n: v
            for n, v in design.values.items()
            if n.partition(".")[0] in self.scenario.model.fixed_params
        }
        if sides and design.shape == "product":
            sides = {
                n: [min(v), max(v)] if isinstance(v[0], int | float) else v
                for n, v in sides.items()
            }
        for point in [next(iter(design)), *(Design(design.shape, sides, 1) if sides else ())]:
            varied(self.scenario, point)
        return design

    def axes(self, written: list[tuple[str, Entry]]) -> list[_Axis]:
        axes: dict[str, _Axis] = {}
        mistakes: list[Diagnostic] = []
        for name, entry in written:
            try:
                self._claim(name, entry.key_span)
                dial = find_dial(self.scenario, name, entry.key_span)
                with _reading(name, entry.span):
                    axes[name] = _Axis(dial, entry, _items(dial, entry.plain))
            except InputError as error:
                mistakes += error.diagnostics
        if mistakes:
            raise InputError(*mistakes)
        return list(axes.values())

    def listed(self, axis: _Axis) -> list[Any]:
        dial, span, values = axis.dial, axis.entry.span, []
        with _reading(dial.name, span):
            for item in axis.items:
                values += self._stepped(dial, item, span) if isinstance(item, _Range) else [item]
            seen: set[str] = set()
            for value in values:
                if repr(value) in seen:
                    raise ValueError(f"{shown(value)} is given twice")
                seen.add(repr(value))
        return values

    def _stepped(self, dial: Dial, stretch: _Range, span: Span) -> list[Any]:
        if not (stretch.step or dial.is_whole):
            tenth = abs(stretch.end - stretch.start) / 10
            help = f"end it with `:{tenth:g}`, say; or use `--sample` or `--goal`"
            raise _refuse(f"the range of `{dial.name}` needs a step", span, help)
        step = (stretch.step or Decimal(1)).copy_sign(stretch.end - stretch.start)
        steps = math.ceil((stretch.end - stretch.start) / step)
        self._fits(steps + 1, span)
        # The end is never dropped, even where the last step must be shorter.
        exact = [*(stretch.start + rank * step for rank in range(steps)), stretch.end]
        if dial.is_whole:
            return [dial.read(int(each) if each == int(each) else float(each)) for each in exact]
        return [dial.read(stretch.value(each)) for each in exact]

    def first_looks(self, axis: _Axis) -> list[Any]:
        if stretch := axis.stretch:
            step = (stretch.end - stretch.start) / (_FIRST_LOOKS - 1)
            looks = [stretch.value(stretch.start + rank * step) for rank in range(_FIRST_LOOKS)]
            values = list({round(each) if axis.dial.is_whole else each for each in looks})
        else:
            values = self.listed(axis)
        if len(values) < 2 or None in values:
            raise _refuse("`--goal` needs a range to search, such as `0..1`", axis.entry.span)
        return sorted(values)

    def sample(self, axes: list[_Axis], count: int) -> dict[str, list[Any]]:
        """A Latin hypercube: each range is cut into `count` equal parts, and each is used once."""
        from scipy.stats import qmc

        self._fits(count)
        cube = qmc.LatinHypercube(len(axes), seed=self.scenario.config.seed).random(count)
        return {
            axis.dial.name: self._scaled(axis, shares.tolist())
            for axis, shares in zip(axes, cube.T, strict=True)
        }

    def _scaled(self, axis: _Axis, shares: list[float]) -> list[Any]:
        stretch = axis.stretch
        if stretch is None:
            values = self.listed(axis)
            return [values[int(share * len(values))] for share in shares]
        low, high = sorted((stretch.start, stretch.end))
        if axis.dial.is_whole:
            return [int(low) + int(share * int(high - low + 1)) for share in shares]
        return [stretch.value(low + Decimal(share) * (high - low)) for share in shares]

    def table(self, path: Path, named_at: Span | None) -> dict[str, list[Any]]:
        """A column for each thing varied. An empty cell is a mistake, never the default."""
        scenario = self.scenario
        known = (*scenario.model.params, *scenario.spawns.named)
        table = read_table(scenario.files.read(path, named_at), known)
        spelt = {column_name(name): name for name in known}
        values: dict[str, list[Any]] = {}
        if not table.body:
            raise _refuse("this table has no points", table.heading_place())
        self._fits(len(table.body))
        for rank, name in table.meaningful_columns(known):
            name = name if name in known else spelt.get(column_name(name), name)
            span = table.heading_place(rank)
            self._claim(name, span)
            dial, values[name] = find_dial(scenario, name, span), []
            for row, text in enumerate(table.body.columns[rank].tolist()):
                try:
                    if not text:
                        raise ValueError("this row has no value for it")
                    values[name].append(dial.read(table.number(text) if dial.is_number else text))
                except ValueError as error:
                    raise _refuse(f"`{name}`: {error}", table.body.place(row, rank)) from None
        if not values:
            raise _refuse("no column here names a param", table.heading_place())
        return values


def _items(dial: Dial, written: Any) -> list[Any]:
    if written == "":
        return _everything(dial)
    parts = _COMMA.split(written) if isinstance(written, str) else written
    items = [_item(dial, part) for part in (parts if isinstance(parts, list) else [parts])]
    if not items:
        raise ValueError("give at least one value")
    return items


def _everything(dial: Dial) -> list[Any]:
    """What a bare name stands for."""
    type, param = types.required(dial.type), dial.param
    if isinstance(type, types.Enum):
        return list(type.values)
    if type is types.BOOL:
        return [False, True]
    if dial.is_number and param and None not in (param.low, param.high):
        return [_item(dial, f"{param.low!r}..{param.high!r}")]
    raise ValueError("give it values such as `1,2,3`, or a range such as `0..10:2`")


def _item(dial: Dial, written: Any) -> Any:
    match = _RANGE.fullmatch(written.strip()) if isinstance(written, str) else None
    if match is None:
        if isinstance(written, str) and ":" in written and dial.is_number:
            raise ValueError(f"a range is written `from..to:step`, not {shown(written)}")
        return dial.read(written)
    if not dial.is_number:
        raise ValueError(f"{types.described(dial.type)} has no ranges; list its values")
    texts = [text.strip() for text in match.groups() if text is not None]
    if "" in texts or texts[1].startswith("."):
        raise ValueError(f"a range is written `from..to:step`, not {shown(written)}")
    for end in texts[:2]:
        dial.read(end)
    in_degrees = all(text.endswith("deg") or text == "0" for text in texts)
    start, end, *step = (_decimal(t.removesuffix("deg") if in_degrees else t) for t in texts)
    if step and not step[0]:
        raise ValueError("a step of 0 never gets to the end")
    if step and step[0] < 0 < end - start:
        raise ValueError("this range goes up, so its step cannot be negative")
    return _Range(start, end, step[0] if step else None, in_degrees)


def _decimal(text: str) -> Decimal:
    return Decimal(text if re.fullmatch("-?[0-9]+", text) else repr(read_value(types.FLOAT, text)))
