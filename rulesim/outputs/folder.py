"""The `--out` folder of a run or a diff, which never destroys a file of the user's.

Its `manifest.json` describes the run, and lists the files that rulesim wrote there, with their
checksums. A later command replaces only files that are listed and have not been edited, and refuses
the folder if anything else is in the way. Sweeps and tunings have `sweep_store.py` instead.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, TextIO

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.files.writing import check_writable, is_same_file, numbered_suffixes, writing
from rulesim.outputs.checksums import checksum_of, has_own_checksum, with_own_checksum
from rulesim.outputs.csv_files import CsvFile, cell, csv_lines
from rulesim.outputs.staging import Staging
from rulesim.storage.manifest import FORMAT, NEWEST_FORMAT, kept_in

MANIFEST = "manifest.json"
PROGRESS = "progress.json"
DIFF_OUTPUTS = ("pairs.csv", "before.json", "after.json", "diff.json")
# No other file is ever replaced, whatever a manifest lists.
OUTPUT_NAME = re.compile(
    r"(series|metrics|over-time|pooled|pairs|(entities|events)/[^/\\:]+)\.csv"
    r"|(manifest|before|after|diff)\.json"
)
# Windows does not allow files with the names of these devices.
_RESERVED = re.compile(r"(?i)(?<=/)(con|prn|aux|nul|(com|lpt)[0-9¹²³])(?=\.)")
_HAS_RESERVED_NAMES = os.name == "nt"
# A run closes its files together, so one that is this much newer than its manifest was edited.
_CLOSING_S = 1


def backup_names(version: str) -> Iterator[str]:
    """Yield the names to try for the sub-folder that keeps another version's output."""
    stem = "rulesim-" + re.sub(r"[^\w.+-]", "_", version)[:40]
    return (stem + suffix for suffix in numbered_suffixes())


class OutputFolder:
    """An output folder whose files are written aside, and moved into place only by `finish`."""

    def __init__(self, folder: Path, outputs: Iterable[str], inputs: Collection[Path] = ()) -> None:
        """Raise if writing `outputs` would lose a user's file, or one of the command's `inputs`."""
        self.folder, self._inputs = folder, inputs
        self._open = ExitStack()
        self._files: dict[str, TextIO] = {}
        self._names: list[str] = []
        names = [MANIFEST, *outputs]
        self._is_diff = "diff.json" in names
        with writing(folder), ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            self._staging = Staging(folder, OUTPUT_NAME.fullmatch)
            stack.callback(self._staging.close)
            self._claim(names)
            backup = self._backup_folder()
            stack.pop_all()
        # A notice for the user about what was found in the folder, or "".
        self.news = ""
        if backup:
            self.news = (
                f"{folder} was written by an earlier rulesim, so there is no way to tell whether "
                f"you have edited its files; they will be kept in {folder / backup}"
            )

    def _refusal(self, message: str, help: str = "give `--out` another folder") -> InputError:
        return InputError(Diagnostic(Code.FILE, message, help=help))

    def _claim(self, names: list[str]) -> list[str]:
        """Return the earlier output that `names` will replace. Raise if more would be lost."""
        folder, manifest = self.folder, self._earlier_manifest()
        self._check_command(manifest)
        listed = [MANIFEST, *manifest["outputs"]] if manifest else []
        earlier = [
            name
            for name in dict.fromkeys(map(str, listed))
            if OUTPUT_NAME.fullmatch(name) and (folder / name).is_file()
        ]
        touched = [name for name in dict.fromkeys([*earlier, *names]) if (folder / name).exists()]
        causes: dict[str, str] = {}
        for name in touched:
            path = folder / name
            # Some disks do not tell `Rat.csv` from `rat.csv`.
            alike = (folder / each for each in earlier if each.lower() == name.lower())
            if any(is_same_file(path, each) for each in self._inputs):
                raise self._refusal(f"`--out` would replace `{path}`, which this command reads")
            if not any(map(path.samefile, alike)):
                causes[name] = "already exists, and there is no record that rulesim wrote it"
            elif name in earlier and self._was_edited(name, manifest):
                causes[name] = "was changed after rulesim wrote it"
        if causes:
            # Once the manifest is gone, nothing shows that the other files are rulesim's.
            in_the_way = ", ".join(f"`{n}`" for n in (touched if MANIFEST in causes else causes))
            name, cause = next(iter(causes.items()))
            help = f"give `--out` another folder, or move away {in_the_way}"
            raise self._refusal(f"`{folder / name}` {cause}", help)
        for path in (folder / name for name in dict.fromkeys([*earlier, *names])):
            if os.path.lexists(path.parent):
                with writing(path):
                    check_writable(path)
        return earlier

    def _check_command(self, manifest: dict[str, Any]) -> None:
        """Raise unless the folder is free, or was written by the same command."""
        if manifest.get("format", FORMAT) > NEWEST_FORMAT:
            raise self._refusal(f"`{self.folder}` was written by a newer rulesim")
        commands = {"sweep": "sweep", "tune": "tuning", "diff": "diff", "outputs": "run"}
        wanted = "diff" if self._is_diff else "run"
        found = next((word for key, word in commands.items() if key in manifest), wanted)
        if found != wanted:
            raise self._refusal(f"`{self.folder}` holds a {found}, not a {wanted}")

    def _was_edited(self, name: str, manifest: dict[str, Any]) -> bool:
        """Return whether a listed file was changed: by its checksum, or without one by its time."""
        path = self.folder / name
        if not isinstance(checksums := manifest.get("checksums"), dict):
            return path.stat().st_mtime > (self.folder / MANIFEST).stat().st_mtime + _CLOSING_S
        if name == MANIFEST:
            return not has_own_checksum(path.read_bytes(), manifest.get("checksum"))
        return checksum_of(path) != checksums.get(name)

    def _backup_folder(self) -> str | None:
        """Return a free sub-folder for the earlier output, if it has no checksums to show edits."""
        manifest = self._earlier_manifest()
        if not manifest or isinstance(manifest.get("checksums"), dict):
            return None
        names = backup_names(manifest["version"])
        return next(name for name in names if not os.path.lexists(self.folder / name))

    def _earlier_manifest(self) -> dict[str, Any]:
        """Return the folder's manifest, or an empty one if it has none that rulesim wrote."""
        with suppress(FileNotFoundError, IsADirectoryError, ValueError, RecursionError):
            match json.loads((self.folder / MANIFEST).read_bytes()):
                case (
                    {"format": int(), "version": str(), "sweep": _}
                    | {"format": int(), "version": str(), "tune": _}
                    | {"format": int(), "version": str(), "outputs": list()}
                ) as manifest:
                    return dict(manifest)
        return {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._open.close()
        self._staging.close()

    def _create(self, wanted: str) -> TextIO:
        """Open a new file, under a name that this platform allows and that no other file has."""
        name = _RESERVED.sub(r"\g<0>_", wanted) if _HAS_RESERVED_NAMES else wanted
        while self._staging.path(name).exists():
            name = name.replace(".csv", "_.csv")
        self._names.append(name)
        path = self._staging.path(name)
        return self._open.enter_context(path.open("w", encoding="utf-8", newline=""))

    def add(self, files: dict[str, CsvFile]) -> None:
        """Append rows to CSV files, by name. A file's header is written with its first rows."""
        with writing(self.folder):
            for name, file in files.items():
                if name not in self._files:
                    self._files[name] = self._create(name)
                    self._files[name].write(csv_lines([map(cell, file.header)]))
                self._files[name].writelines(file.pieces())

    def finish(self, manifest: dict[str, Any], documents: dict[str, str] | None = None) -> None:
        """Write the text of `documents` by name, and the manifest, and move all into place."""
        with writing(self.folder):
            for name, content in (documents or {}).items():
                self._create(name).write(f"{content}\n")
            self._open.close()
            checksums = {name: checksum_of(self._staging.path(name)) for name in self._names}
            whole = kept_in(self.folder, manifest) | {
                "outputs": self._names,
                "checksums": checksums,
            }
            self._staging.path(MANIFEST).write_bytes(with_own_checksum(whole))
            names = [*self._names, MANIFEST]
            try:
                # The old manifest goes first and the new comes last, so neither lists a mixture.
                self._staging.commit(self._claim(names), names, self._backup_folder())
            except PermissionError as error:
                paths = (Path(each) for each in (error.filename, error.filename2) if each)
                busy = min(paths, key=lambda path: len(path.parts), default=self.folder)
                with writing(busy, help="if another program has it open, close it there"):
                    raise
