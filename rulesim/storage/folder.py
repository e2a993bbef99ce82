"""`--out`: a folder with the series, the final values, the final entities and a manifest."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rulesim.config.manifest import FORMAT, manifest_of
from rulesim.config.scenario import Scenario
from rulesim.diagnostics import Code, Diagnostic, InputError, WriteError
from rulesim.runtime.blocks import Block
from rulesim.runtime.results import RunResult
from rulesim.runtime.simulation import Simulation
from rulesim.storage.csv_files import CsvFile, cell, csv_file, csv_lines, files_of_run
from rulesim.storage.json_files import json_text
from rulesim.study.summary import Summary, summarise
from rulesim.version import __version__

if TYPE_CHECKING:
    from rulesim.study.diff.comparison import Comparison

MANIFEST = "manifest.json"
PROGRESS = "progress.json"
RUN_OUTPUTS = ("series.csv", "metrics.csv", "entities")
DIFF_OUTPUTS = ("pairs.csv", "before.json", "after.json", "diff.json")


def keep_runs(
    seeds: range, points: int, block: Block, scenario: Scenario
) -> tuple[Summary, list[dict[str, CsvFile]]]:
    return summarise(block, seeds, scenario.config.last_tick, points), block.readings


def read_files(simulation: Simulation, result: RunResult) -> dict[str, CsvFile]:
    return files_of_run(simulation.state, result)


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
        self._files: dict[str, TextIO] = {}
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

    def add(self, files: dict[str, CsvFile]) -> None:
        with writing(self.folder):
            for name, file in files.items():
                if name not in self._files:
                    (self._aside / name).parent.mkdir(exist_ok=True)
                    self._files[name] = self._open.enter_context(
                        (self._aside / name).open("w", encoding="utf-8", newline="")
                    )
                    self._files[name].write(csv_lines([map(cell, file.header)]))
                self._files[name].write(file.rows)

    def finish(self, manifest: dict[str, Any], documents: dict[str, str] | None = None) -> None:
        names = [*self._files, *(documents or {})]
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
    rows = (
        [seed, name, *pair]
        for name, sides in comparison.samples.items()
        for seed, *pair in zip(
            comparison.seeds, *(side.tolist() if side else nothing for side in sides), strict=True
        )
    )
    folder.add({"pairs.csv": csv_file(["seed", "metric", "before", "after"], rows)})
    sides = {"before.json": comparison.before, "after.json": comparison.after}
    documents = {name: manifest_of(side, len(comparison.seeds)) for name, side in sides.items()}
    texts = {name: json_text(each) for name, each in (documents | {"diff.json": document}).items()}
    folder.finish({"format": FORMAT, "version": __version__, "diff": list(sides)}, texts)
