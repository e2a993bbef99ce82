"""The objects that the Python API returns for runs and diffs.

They hold plain Python values and NumPy arrays. Each converts to a pandas or a polars data frame;
those libraries are optional, and are imported only then.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import numpy.typing as npt

from rulesim.diagnostics import Diagnostic
from rulesim.runtime.arrays import Array
from rulesim.runtime.values import side_by_side


def _library(name: str) -> Any:
    """Import an optional library, or raise an error that says how to install it."""
    try:
        return import_module(name)
    except ImportError:
        raise ImportError(f"this needs {name}, which is not installed") from None


class Table(Mapping[str, Array]):
    """Named NumPy columns of one length. A number that is missing is NaN."""

    def __init__(self, columns: Mapping[str, npt.ArrayLike]) -> None:
        self._columns = {name: np.asarray(column) for name, column in columns.items()}

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        rows = len(next(iter(self._columns.values()), ()))
        return f"<Table of {rows:,} rows: {', '.join(self)}>"

    def to_pandas(self) -> Any:
        """Return the columns as a pandas data frame."""
        return _library("pandas").DataFrame(self._columns)

    def to_polars(self) -> Any:
        """Return the columns as a polars data frame, in which a missing number is null."""
        columns = {name: c.tolist() if c.dtype == object else c for name, c in self.items()}
        return _library("polars").DataFrame(columns, nan_to_null=True)


@dataclass(frozen=True)
class Run:
    """One run. `metrics` are the final values; `series` has `tick`, `time` and each metric."""

    seed: int
    ticks: int
    # A hash of the last state, which is the same whenever the run is repeated.
    digest: str
    metrics: dict[str, Any]
    series: Table = field(repr=False)
    # The warning that names the deadlock in which it ended, if it did.
    deadlock: Diagnostic | None = field(default=None, repr=False)

    def to_pandas(self) -> Any:
        """Return `series` as a pandas data frame."""
        return self.series.to_pandas()

    def to_polars(self) -> Any:
        """Return `series` as a polars data frame."""
        return self.series.to_polars()


class Runs(list[Run]):
    """A list with one run for each seed, in order."""

    @property
    def metrics(self) -> Table:
        """A table with a row for each run: its `seed`, its `ticks` and its final metrics."""
        own = {"seed": [run.seed for run in self], "ticks": [run.ticks for run in self]}
        names = {name: None for run in self for name in run.metrics}
        finals = {name: np.array([run.metrics.get(name) for run in self], float) for name in names}
        return Table(beside(own, finals))

    @property
    def series(self) -> Table:
        """All the series, one after another, with a `seed` column."""
        seeds = np.concatenate(
            [np.full(len(next(iter(run.series.values()))), run.seed) for run in self]
        )
        joined = {
            name: np.concatenate([run.series[name] for run in self]) for name in self[0].series
        }
        return Table(beside({"seed": seeds}, joined))

    def to_pandas(self) -> Any:
        """Return `metrics` as a pandas data frame."""
        return self.metrics.to_pandas()

    def to_polars(self) -> Any:
        """Return `metrics` as a polars data frame."""
        return self.metrics.to_polars()


def _table_of(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Return rows of JSON as a table. Where a row lacks a key, it has a missing value."""

    def column(key: str) -> Array:
        values = [row.get(key) for row in rows]
        if key in ("across", "variant", "name", "verdict", "rough", "shape", "moved"):
            return np.array(values, object)
        return np.array(values, bool if key in ("missing_differs", "special") else float)

    return Table({key: column(key) for key in {key: None for row in rows for key in row}})


class Measured(dict[str, dict[str, Any]]):
    """The estimate of each metric, or of each group of one, by name."""

    def _table(self) -> Table:
        return _table_of([{"name": name} | row for name, row in self.items()])

    def to_pandas(self) -> Any:
        """Return a pandas data frame with a row for each estimate."""
        return self._table().to_pandas()

    def to_polars(self) -> Any:
        """Return a polars data frame with a row for each estimate."""
        return self._table().to_polars()


def beside(own: Mapping[str, Any], users: Mapping[str, Any]) -> dict[str, Any]:
    """Return rulesim's `own` columns and then the user's, renaming the former if they clash."""
    return dict(zip(side_by_side(own, users), [*own.values(), *users.values()], strict=True))


@dataclass(frozen=True)
class Diff:
    """The result of a diff, whose fields are the keys of `rulesim diff --json`.

    Here `metrics`, `targets` and `variants` are dictionaries by name, and not lists. With `each`,
    all the findings are in `variants`, ranked with the highest first. With `across`, they are in
    `across`, which has a `Diff` for each value by its name.
    """

    seeds: int
    identical: bool
    edits: list[dict[str, Any]]
    metrics: dict[str, dict[str, Any]]
    first_divergence: dict[str, Any] | None
    blame: list[dict[str, Any]]
    markdown: str = field(repr=False)
    stopped: str | None = None
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)
    gates_failed: list[str] = field(default_factory=list)
    variants: dict[str, "Diff"] = field(default_factory=dict)
    blind_spots: list[str] = field(default_factory=list)
    across: dict[str, "Diff"] = field(default_factory=dict)
    agreement: dict[str, Any] | None = None
    first_seed: int = 1
    past_notes: list[str] = field(default_factory=list)
    draws: dict[str, Any] | None = None
    alerts: list[str] = field(default_factory=list)

    def _repr_markdown_(self) -> str:
        return self.markdown

    def _rows(self) -> list[dict[str, Any]]:
        """Return a row for each metric, of each variant, at each value of `across`."""
        rows = list(self.metrics.values())
        for key, parts in (("variant", self.variants), ("across", self.across)):
            rows += [{key: name} | row for name, part in parts.items() for row in part._rows()]
        return rows

    def _table(self) -> Table:
        return _table_of(self._rows())

    def to_pandas(self) -> Any:
        """Return a pandas data frame with a row for each metric, of each variant and value."""
        return self._table().to_pandas()

    def to_polars(self) -> Any:
        """Return a polars data frame with a row for each metric, of each variant and value."""
        return self._table().to_polars()


def diff_of(document: dict[str, Any], markdown: str) -> Diff:
    """Return the `Diff` for a diff's JSON report and its Markdown."""

    def by_name(key: str) -> dict[str, dict[str, Any]]:
        return {each["name"]: each for each in document.get(key, ())}

    shared: dict[str, Any] = {
        key: document.get(key) for key in ("seeds", "first_seed", "stopped", "draws")
    }
    variants = {name: diff_of(shared | each, "") for name, each in by_name("variants").items()}
    failed = [f"with {n}, {why}" for n, each in variants.items() for why in each.gates_failed]
    across = {name: diff_of(each, "") for name, each in by_name("across").items()}
    parts = [*variants.values(), *across.values()]
    return Diff(
        identical=document.get("identical", all(each.identical for each in parts)),
        edits=document.get("edits", []),
        metrics=by_name("metrics"),
        first_divergence=document.get("first_divergence"),
        blame=document.get("blame", []),
        markdown=markdown,
        targets=by_name("targets"),
        gates_failed=document.get("gates_failed", failed),
        variants=variants,
        blind_spots=document.get("blind_spots", []),
        across=across,
        agreement=document.get("agreement"),
        alerts=document.get("alerts", []),
        past_notes=document.get("past_notes", []),
        **shared,
    )
