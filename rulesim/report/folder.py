"""`--out`: a folder with the series, the final values, the final entities and a manifest."""

import csv
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulesim.config.manifest import FORMAT, manifest_of
from rulesim.diagnostics import Code, Diagnostic, InputError, WriteError
from rulesim.report.terminal import json_text
from rulesim.runtime.results import RunResult
from rulesim.runtime.simulation import Simulation
from rulesim.runtime.state import Row, State
from rulesim.runtime.values import EntityId, flattened, side_by_side, text_of
from rulesim.study.summary import RunSummary, summarise
from rulesim.version import __version__

if TYPE_CHECKING:
    from rulesim.study.diff.comparison import Comparison

MANIFEST = "manifest.json"
PROGRESS = "progress.json"
RUN_OUTPUTS = ("series.csv", "metrics.csv", "entities")
DIFF_OUTPUTS = ("pairs.csv", "before.json", "after.json", "diff.json")
# A header, and rows.
Sheet = tuple[list[str], list[list[Any]]]


def cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets a `'`, which keeps it text."""
    if isinstance(value, EntityId):
        return value.id
    if isinstance(value, list):
        return " ".join(text_of(cell(item), 17) for item in value)
    if isinstance(value, bool):
        return str(value).lower()
    return (
        f"'{value}"
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


def keep_run(
    span_ticks: int | None,
    points: int,
    with_sheets: bool,
    simulation: Simulation,
    result: RunResult,
) -> tuple[RunSummary, dict[str, Sheet]]:
    sheets = _sheets_of(simulation.state, result) if with_sheets else {}
    return summarise(result, span_ticks, points), sheets


def _sheets_of(state: State, result: RunResult) -> dict[str, Sheet]:
    seed, names, ticks = result.seed, list(result.columns), result.recorded_ticks.tolist()
    series = zip(ticks, *(result.values(name) for name in names), strict=True)
    a_second = state.world.units_a_second / state.world.units_a_tick
    sheets: dict[str, Sheet] = {
        "series.csv": (
            side_by_side(["seed", "tick", "time"], names),
            [[seed, tick, round(tick / a_second, 9), *values] for tick, *values in series],
        ),
        "metrics.csv": (
            side_by_side(["seed", "ticks", "digest"], names),
            [[seed, result.ticks, result.digest, *result.metrics.values()]],
        ),
    }
    for table in state.layout.entity_tables:
        if table.is_cell and not table.fields:
            continue
        fields = table.record.fields
        header = [
            column
            for name, each in fields.items()
            for column, _ in flattened(name, each.type, None)
        ]
        rows = []
        for slot in state.slots(table).tolist():
            row = Row(table, slot)
            entity = state.entity(row)
            values = [
                v
                for name, each in fields.items()
                for _, v in flattened(name, each.type, state.field(row, name))
            ]
            carried = [[behavior.table.record.name for behavior in state.behaviors(row)]] * bool(
                table.behaviors
            )
            rows.append(
                [seed, entity.id, None if table.is_cell else entity.name, *carried, *values]
            )
        own = ["seed", "id", "name", *["behaviors"] * bool(table.behaviors)]
        sheets[f"entities/{table.record.name}.csv"] = side_by_side(own, header), rows
    return sheets


@contextmanager
def writing(what: Path, help: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        message = f"cannot write `{what}`: {cause}"
        raise WriteError(Diagnostic(Code.FILE, message, help=help)) from None


class OutputFolder:
    """Files are written aside, and moved into place only when the whole run has succeeded."""

    def __init__(self, folder: Path, outputs: Iterable[str]) -> None:
        self.folder = folder
        self._open = ExitStack()
        self._writers: dict[str, Any] = {}
        with writing(folder):
            self._earlier = self._earlier_outputs()
            if taken := [
                n for n in (MANIFEST, *outputs) if (folder / n).exists() and not self._earlier
            ]:
                message = f"`{folder / taken[0]}` is there already, and rulesim did not write it"
                if (folder / PROGRESS).exists():
                    message = f"`{folder}` holds a sweep"
                raise InputError(Diagnostic(Code.FILE, message, help="give `--out` another folder"))
            folder.mkdir(parents=True, exist_ok=True)
            self._aside = Path(tempfile.mkdtemp(prefix=".part-", dir=folder))

    def _earlier_outputs(self) -> list[str]:
        try:
            listed = json.loads((self.folder / MANIFEST).read_text(encoding="utf-8"))["outputs"]
            inside = [
                n
                for n in listed
                if (self.folder / n).resolve().is_relative_to(self.folder.resolve())
            ]
        except (OSError, ValueError, KeyError, TypeError):
            return []
        return [MANIFEST, *inside]

    def __enter__(self) -> "OutputFolder":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._aside, ignore_errors=True)

    def add(self, sheets: dict[str, Sheet]) -> None:
        with writing(self.folder):
            for name, (header, rows) in sheets.items():
                if name not in self._writers:
                    (self._aside / name).parent.mkdir(exist_ok=True)
                    file = self._open.enter_context(
                        (self._aside / name).open("w", encoding="utf-8", newline="")
                    )
                    self._writers[name] = csv.writer(file, lineterminator="\n")
                    self._writers[name].writerow(map(cell, header))
                self._writers[name].writerows(map(cell, row) for row in rows)

    def finish(self, manifest: dict[str, Any], documents: dict[str, str] | None = None) -> None:
        names = [*self._writers, *(documents or {})]
        texts = {
            **(documents or {}),
            MANIFEST: json_text(manifest | {"outputs": names}),
        }
        with writing(self.folder):
            self._open.close()
            for name, content in texts.items():
                (self._aside / name).write_text(f"{content}\n", encoding="utf-8")
            for name in self._earlier:
                (self.folder / name).unlink(missing_ok=True)
            for name in [*names, MANIFEST]:
                (self.folder / name).parent.mkdir(exist_ok=True)
                (self._aside / name).replace(self.folder / name)


def write_comparison(
    folder: OutputFolder, comparison: "Comparison", document: dict[str, Any]
) -> None:
    """Each side's manifest can be run, and the two can be compared again."""
    nothing = [None] * len(comparison.seeds)
    rows = [
        [seed, name, *pair]
        for name, sides in comparison.samples.items()
        for seed, *pair in zip(comparison.seeds, *(side or nothing for side in sides), strict=True)
    ]
    folder.add({"pairs.csv": (["seed", "metric", "before", "after"], rows)})
    sides = {"before.json": comparison.before, "after.json": comparison.after}
    documents = {name: manifest_of(side, len(comparison.seeds)) for name, side in sides.items()}
    texts = {name: json_text(each) for name, each in (documents | {"diff.json": document}).items()}
    folder.finish({"format": FORMAT, "version": __version__, "diff": list(sides)}, texts)
