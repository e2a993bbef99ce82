"""`--out`: a folder with the series, the final values, the final entities and a manifest."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rulesim.config.manifest import FORMAT, kept_in, manifest_of
from rulesim.diagnostics import Code, Diagnostic, InputError, WriteError
from rulesim.storage.csv_files import CsvFile, cell, csv_file, csv_lines
from rulesim.storage.json_files import json_text
from rulesim.storage.staging import Staging, clear_leftovers
from rulesim.version import __version__

if TYPE_CHECKING:
    from rulesim.study.diff.comparison import Comparison

MANIFEST = "manifest.json"
PROGRESS = "progress.json"
RUN_OUTPUTS = ("series.csv", "metrics.csv", "entities")
DIFF_OUTPUTS = ("pairs.csv", "before.json", "after.json", "diff.json")
# No other file is ever replaced, whatever a manifest lists.
_OUTPUT = re.compile(
    r"(series|metrics|pairs|entities/[^/\\:]+)\.csv|(manifest|before|after|diff)\.json"
)
_RESERVED = re.compile(r"(?i)(?<=/)(con|prn|aux|nul|(com|lpt)[0-9¹²³])(?=\.)")
_HAS_RESERVED_NAMES = os.name == "nt"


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
        self._names: list[str] = []
        with writing(folder):
            clear_leftovers(folder, _OUTPUT.fullmatch)
            self._claim([MANIFEST, *filter(_OUTPUT.fullmatch, outputs)])
            folder.mkdir(parents=True, exist_ok=True)
            self._staging = Staging(folder)

    def _claim(self, names: list[str]) -> list[str]:
        """Refuses to replace a file that rulesim did not write. Gives those that it did."""
        folder, manifest = self.folder, self._earlier_manifest()
        listed = [MANIFEST, *manifest.get("outputs", ())] if manifest else []
        earlier = [
            name
            for name in dict.fromkeys(map(str, listed))
            if _OUTPUT.fullmatch(name) and (folder / name).is_file()
        ]

        def is_foreign(path: Path) -> bool:
            # Some disks do not tell `Rat.csv` from `rat.csv`.
            alike = (folder / n for n in earlier if Path(n).name.lower() == path.name.lower())
            return os.path.lexists(path) and not (path.exists() and any(map(path.samefile, alike)))

        if "sweep" in manifest:
            message = f"`{folder}` holds a sweep"
        elif manifest.get("format", FORMAT) > FORMAT:
            message = f"`{folder}` was written by a newer rulesim"
        elif taken := [name for name in names if is_foreign(folder / name)]:
            message = f"`{folder / taken[0]}` is there already, and rulesim did not write it"
        else:
            return earlier
        raise InputError(Diagnostic(Code.FILE, message, help="give `--out` another folder"))

    def _earlier_manifest(self) -> dict[str, Any]:
        """Nothing if there is none, or it is another program's."""
        with suppress(FileNotFoundError, IsADirectoryError, ValueError, RecursionError):
            match json.loads((self.folder / MANIFEST).read_bytes()):
                case (
                    {"format": int(), "version": str(), "sweep": _}
                    | {"format": int(), "version": str(), "outputs": list()}
                ) as manifest:
                    return dict(manifest)
        return {}

    def __enter__(self) -> "OutputFolder":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._open.close()
        self._staging.close()

    def _create(self, wanted: str) -> TextIO:
        """Under a name that this platform allows, and that no other kind's file has."""
        name = _RESERVED.sub(r"\g<0>_", wanted) if _HAS_RESERVED_NAMES else wanted
        while self._staging.path(name).exists():
            name = name.replace(".csv", "_.csv")
        self._claim([name])
        self._names.append(name)
        path = self._staging.path(name)
        return self._open.enter_context(path.open("w", encoding="utf-8", newline=""))

    def add(self, files: dict[str, CsvFile]) -> None:
        with writing(self.folder):
            for name, file in files.items():
                if name not in self._files:
                    self._files[name] = self._create(name)
                    self._files[name].write(csv_lines([map(cell, file.header)]))
                self._files[name].write(file.rows)

    def finish(self, manifest: dict[str, Any], documents: dict[str, str] | None = None) -> None:
        with writing(self.folder):
            for name, content in (documents or {}).items():
                self._create(name).write(f"{content}\n")
            whole = kept_in(self.folder, manifest) | {"outputs": list(self._names)}
            self._create(MANIFEST).write(f"{json_text(whole)}\n")
            self._open.close()
            try:
                # The old manifest goes first and the new comes last, so neither lists a mixture.
                self._staging.commit(self._claim(self._names), self._names)
            except PermissionError as error:
                paths = (Path(each) for each in (error.filename, error.filename2) if each)
                held = min(paths, key=lambda path: len(path.parts), default=self.folder)
                with writing(held, help="if another program has it open, close it there"):
                    raise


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
    documents = {
        name: kept_in(folder.folder, manifest_of(side, len(comparison.seeds)))
        for name, side in sides.items()
    }
    texts = {name: json_text(each) for name, each in (documents | {"diff.json": document}).items()}
    folder.finish({"format": FORMAT, "version": __version__, "diff": list(sides)}, texts)
