"""The `--out` folder of a sweep or a tuning, from which a study that was cut off resumes.

Runs are appended in order, so the folder always holds the start of the whole study.
`manifest.json` says which study that is. `progress.json` says how many runs are safe, and how long
each table was then. It is replaced whole, after the tables have reached the disk.

The tables grow as CSV, whose layout is in `sweep_tables.py`. The final files are those that only
the end of a study writes: the table of points, and the Parquet copies. A build is the version of
rulesim with a hash of its code; the runs of two builds never share a table.
"""

import csv
import io
import json
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from rulesim.diagnostics import Code, Diagnostic, InputError, counted
from rulesim.files.writing import check_writable, replacing, write_atomically, writing
from rulesim.locations import build
from rulesim.outputs import parquet
from rulesim.outputs.answer_files import AnswerFiles
from rulesim.outputs.checksums import checksum_of
from rulesim.outputs.folder import MANIFEST, OUTPUT_NAME, PROGRESS, backup_names
from rulesim.outputs.growing_file import GrowingFile
from rulesim.outputs.staging import clear_leftovers
from rulesim.outputs.sweep_identity import difference
from rulesim.outputs.sweep_tables import (
    POINTS,
    POOLED,
    RUNS,
    SERIES,
    EstimatedPoints,
    Row,
    SweepTables,
)
from rulesim.scenario.scenario import Scenario
from rulesim.storage.manifest import FORMAT, kept_in, manifest_of
from rulesim.study.stats.measures import Measure
from rulesim.study.stats.records import RunRecord
from rulesim.study.sweep.running import Point
from rulesim.version import __version__

_LOCK = ".lock"
_SAVE_EVERY_S = 0.25
_RECALLED_AT_ONCE = 4096
_RESUME_HELP = "the finished runs are kept; run the same command again to resume"


class StartedAgain(Exception):
    """A tuning needs other runs than those that another build stored, which were set aside."""


class SweepFolder:
    """A sweep's `Store` on disk. Entering it locks the folder, and leaving it saves what is new."""

    def __init__(
        self,
        folder: Path,
        scenario: Scenario,
        study: dict[str, Any],
        values: Mapping[str, Sequence[Any]],
        measures: Sequence[Measure],
        with_series: bool,
        format: str,
    ) -> None:
        """`study` has the manifest's keys for the study, and `values` is as for `SweepTables`."""
        self.folder, self.with_series, self.format = folder, with_series, format
        # What messages call the study.
        self._noun = "tuning" if "tune" in study else "sweep"
        # A search chooses its points as it goes, so its manifest does not list them.
        self._is_search = "tune" in study or bool(study["sweep"]["goal"])
        self._manifest = manifest_of(scenario, 1) | study
        self._manifest |= {"build": build(), "tables": {"format": format, "series": with_series}}
        self._layout = SweepTables(scenario, values, measures)
        names = [RUNS, SERIES] if with_series else [RUNS]
        names += [POOLED] if self._layout.has_pools else []
        if study.get("tune", {}).get("noise"):
            # A fit by likelihood keeps all its runs in the sampler's journal.
            names = []
        self._tables = {name: GrowingFile(self._path(name)) for name in names}
        # How many runs have been added, and how many of them are on the disk.
        self.runs = self._saved_runs = 0
        self._saved_at = time.monotonic()
        # Whether the tables are in the middle of a change, and so must not be saved.
        self._is_changing = False
        self.is_finished = False
        # Whether the study has begun to write its final files, so that any that exist are its own.
        self._is_finishing = False
        # The checksums of the final files, by name, and the build that made the runs.
        self._checksums: dict[str, str] = {}
        self._build = build()
        # The checksums of the files of a tuning's answer, which outlast a new start.
        self._answer: dict[str, str] = {}
        # What was said of deadlocks in the runs.
        self.alerts: list[str] = []
        # The rows of the stored runs that have not been recalled yet.
        self._stored_rows: Iterator[Row] = iter(())
        self._pooled_rows: Iterator[Row] = iter(())
        # The pooled row that was read ahead, and belongs to a later run.
        self._next_pooled: list[Row] = []
        self._lock = ExitStack()
        # A notice for the user about what was found in the folder, or "".
        self.news = ""
        # Whether the search for a goal whose runs are here was allowed to add seeds.
        self.adds_seeds = True

    def _path(self, table: str, format: str = "csv") -> Path:
        return self.folder / f"{table}.{format}"

    def _refusal(self, cause: str, remedy: str = "") -> InputError:
        help = f"{remedy}give `--out` another folder; nothing in this one was changed"
        return InputError(Diagnostic(Code.FILE, f"`{self.folder}` {cause}", help=help))

    def __enter__(self) -> "SweepFolder":
        with writing(self.folder), ExitStack() as stack:
            clear_leftovers(self.folder, OUTPUT_NAME.fullmatch)
            self._check_owner()
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(self.folder / _LOCK, timeout=0))
            except Timeout:
                raise self._refusal("is in use by another command") from None
            # Another command may have used the folder between the first check and the lock.
            self._check_owner()
            if (self.folder / PROGRESS).exists():
                self._reopen()
            else:
                self._begin()
            self._lock = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            # Ctrl-C may have come between a run's rows.
            if self.runs > self._saved_runs and not self._is_changing:
                self._save()

    def _check_owner(self) -> None:
        """Raise if the folder holds another study, or a user's file under one of our names."""
        try:
            stored = json.loads((self.folder / MANIFEST).read_text(encoding="utf-8"))
            if self._manifest.get("sweep", {}).get("targets"):
                # Earlier releases had no `sweep --target`, and only stored keys are compared.
                stored.get("sweep", {}).setdefault("targets", [])
            cause = difference(stored, json.loads(json.dumps(self._manifest)))
            self.adds_seeds = bool(stored.get("sweep", {}).get("adds_seeds"))
        except FileNotFoundError:
            cause = ""
        except (ValueError, KeyError, TypeError, AttributeError):
            cause = f"has a `{MANIFEST}` that is not a {self._noun}'s, or is damaged"
        is_begun = all((self.folder / name).exists() for name in (MANIFEST, PROGRESS))
        tables = [name for name in self._layout.columns if name != POOLED or name in self._tables]
        ours = [self._path(name, format) for name in tables for format in ("csv", "parquet")]
        existing = [path for path in (*ours, self.folder / PROGRESS) if path.exists()]
        if not cause and existing and not is_begun:
            cause = f"has a `{existing[0].name}` that this {self._noun} did not write"
        if cause:
            raise self._refusal(cause)

    def _begin(self) -> None:
        """Write the manifest and the progress of a study that has no runs yet."""
        manifest = json.dumps(kept_in(self.folder, self._manifest), indent=1)
        write_atomically(self.folder / MANIFEST, manifest.encode())
        self.adds_seeds = True
        self._write_progress()
        self._add_headers()

    def _add_headers(self) -> None:
        for name, table in self._tables.items():
            if not table.size:
                table.add(self._layout.header(name))

    def _reopen(self) -> None:
        """Check what an earlier command left, and get ready to recall its runs."""
        made_by = self._read_progress()
        if self.is_finished:
            self._check_final_files()
        else:
            self._check_room_to_finish()
        if made_by != build() and not self.is_finished:
            self._start_again(made_by)
            return
        self._saved_runs = self.runs
        if self.runs:
            self.news = f"{self.folder} holds {counted(self.runs, 'finished run')} already"
            if made_by != build():
                self.news += f", made by rulesim {_build_name(made_by)}"
        if self.is_finished and self.format == "parquet":
            self._stored_rows = parquet.rows(self._path(RUNS, "parquet"))
            if POOLED in self._tables:
                self._pooled_rows = parquet.rows(self._path(POOLED, "parquet"))
            return
        for table in self._tables.values():
            if not (table.matches_exactly() if self.is_finished else table.is_intact()):
                raise self._refusal(f"has a `{table.path.name}` that was changed or removed")
        self._add_headers()
        self._stored_rows = _csv_rows(self._path(RUNS), self.runs)
        if POOLED in self._tables:
            # It has fewer rows than bytes, and `recall` reads only those of the stored runs.
            self._pooled_rows = _csv_rows(self._path(POOLED), self._tables[POOLED].size)

    def _read_progress(self) -> str:
        """Restore the state that `progress.json` holds, and return the build that wrote it."""
        try:
            progress = json.loads((self.folder / PROGRESS).read_text(encoding="utf-8"))
            self.runs, self.is_finished = int(progress["runs"]), bool(progress["finished"])
            self._tables = {
                name: GrowingFile(self._path(name), *map(int, progress["tables"][name]))
                for name in self._tables
            }
            made_by, self._is_finishing = str(progress["build"]), "finishing" in progress
            checksums = dict(progress.get("checksums", {}))
            self.alerts = list(map(str, progress.get("alerts", ())))
            self._answer = {
                str(name): each for name, each in dict(progress.get("answer", {})).items()
            }
        except (ValueError, KeyError, TypeError):
            raise self._refusal(f"has a damaged `{PROGRESS}`") from None
        if self.is_finished:
            self._checksums, self._build = checksums, made_by
        return made_by

    def _write_progress(self) -> None:
        progress: dict[str, Any] = {
            "format": FORMAT,
            "build": self._build,
            "runs": self.runs,
            "finished": self.is_finished,
            "tables": {name: [each.size, each.checksum] for name, each in self._tables.items()},
        }
        if self._is_finishing and not self.is_finished:
            progress["finishing"] = True
        if self._checksums:
            progress["checksums"] = self._checksums
        if self.alerts:
            progress["alerts"] = self.alerts
        if self._answer:
            progress["answer"] = self._answer
        write_atomically(self.folder / PROGRESS, json.dumps(progress).encode(), durably=True)

    def _final_files(self) -> list[Path]:
        """Return the files that only the end of the study writes."""
        paths = [self._path(POINTS, self.format)] if self._noun == "sweep" else []
        if self.format == "parquet":
            paths += [self._path(name, "parquet") for name in self._tables]
        return paths

    def _check_final_files(self) -> None:
        """Raise if a final file was edited. Earlier releases recorded no checksums of them."""
        for path in self._final_files():
            recorded = self._checksums.get(path.name)
            if recorded and path.is_file() and checksum_of(path) != recorded:
                remedy = (
                    "move that file away to have it written again, or "
                    if path.stem == POINTS
                    else ""
                )
                raise self._refusal(f"has a `{path.name}` that was changed", remedy)

    def _check_room_to_finish(self) -> None:
        """Raise if a user has taken the name of a final file, or made a file read-only."""
        for path in self._final_files():
            if path.exists() and not self._is_finishing:
                raise self._refusal(f"has a `{path.name}` that this {self._noun} did not write")
        for path in (self.folder / PROGRESS, *(table.path for table in self._tables.values())):
            with writing(path):
                check_writable(path)

    def _start_again(self, made_by: str) -> None:
        """Set aside the runs of another build, and begin anew. It is safe to cut off and repeat."""
        # Dropping the readers closes their files, which Windows cannot move while they are open.
        self._stored_rows, self._pooled_rows = iter(()), iter(())
        if self.runs:
            backup = self._set_aside(_build_name(made_by))
            self.news = (
                f"{self.folder} was begun by rulesim {_build_name(made_by)}, whose numbers may "
                f"differ, so the {self._noun} starts again; "
                f"its {counted(self.runs, 'finished run')} "
                f"{'is' if self.runs == 1 else 'are'} kept in {backup}"
            )
        self.is_finished = self._is_finishing = False
        self._checksums, self._build, self.alerts = {}, build(), []
        self._saved_runs = 0
        self.runs, self._tables = 0, {name: GrowingFile(self._path(name)) for name in self._tables}
        self._begin()

    def _set_aside(self, version: str) -> Path:
        """Move the tables to a sub-folder named after their version, and return it.

        A sub-folder that has the same `progress.json` is from an attempt that was cut off, and is
        used again.
        """
        progress = (self.folder / PROGRESS).read_bytes()
        for name in backup_names(version):
            backup = self.folder / name
            if not backup.exists() or (backup.is_dir() and not any(backup.iterdir())):
                backup.mkdir(exist_ok=True)
                write_atomically(backup / PROGRESS, progress, True, like=self.folder / PROGRESS)
            if (backup / PROGRESS).is_file() and (backup / PROGRESS).read_bytes() == progress:
                break
        if not (backup / MANIFEST).exists():
            manifest = self.folder / MANIFEST
            write_atomically(backup / MANIFEST, manifest.read_bytes(), True, like=manifest)
        for table in self._tables.values():
            if table.path.exists() and not (backup / table.path.name).exists():
                if table.is_intact():
                    # Saving cuts off a row that was being written.
                    table.save()
                table.path.replace(backup / table.path.name)
        return backup

    def recall(self, number: int, point: Point, seeds: range) -> RunRecord | None:
        """Return the next stored runs, or None after the last. Raise if they are not these runs."""
        rows = list(islice(self._stored_rows, min(len(seeds), _RECALLED_AT_ONCE)))
        if not rows and not self.is_finished:
            return None
        seeds = seeds[: len(rows)]
        is_in_order = bool(rows) and self._layout.are_runs_of(rows, number, seeds)
        if not is_in_order or (self._is_search and not self._layout.has_settings(rows[0], point)):
            if self._noun == "tuning" and self._build != build():
                with writing(self.folder):
                    self._start_again(self._build)
                raise StartedAgain
            raise self._refusal(f"holds runs that differ from those that this {self._noun} needs")
        pooled, ahead, self._next_pooled = [], self._next_pooled, []
        for row in chain(ahead, self._pooled_rows):
            if not self._layout.is_pooled_row_of(row, number, seeds):
                self._next_pooled = [row]
                break
            pooled.append(row)
        return self._layout.record_of(rows, pooled, seeds)

    def add(self, number: int, point: Point, record: RunRecord) -> None:
        """Append some new runs of a point. They stay in memory until the next save."""
        self._is_changing = True
        for table, lines in self._layout.lines(number, point, record):
            self._tables[table].add(lines)
        self.runs += len(record)
        self._is_changing = False

    def save_if_due(self) -> None:
        """Save the new runs, unless the last save was only a moment ago."""
        if self.runs > self._saved_runs and time.monotonic() > self._saved_at + _SAVE_EVERY_S:
            self._save()

    def _save(self) -> None:
        self._is_changing = True
        with writing(self.folder, _RESUME_HELP):
            for table in self._tables.values():
                table.save()
            self._write_progress()
        self._saved_runs, self._saved_at, self._is_changing = self.runs, time.monotonic(), False

    def finish(self, estimated: EstimatedPoints) -> None:
        """Write the final files, and mark the study as finished.

        With nothing `estimated`, there is no table of points. In a folder that was finished
        before, only a missing table of points is written again.
        """
        is_parquet = self.format == "parquet"
        with writing(self.folder, _RESUME_HELP):
            if not self.is_finished:
                self._check_room_to_finish()
                self._is_finishing = True
                self._save()
                if is_parquet:
                    for name, table in self._tables.items():
                        with table.path.open("rb") as source:
                            self._write_parquet(name, source, like=table.path)
            has_points = self.is_finished and self._path(POINTS, self.format).exists()
            writes_points = bool(estimated) and not has_points
            if writes_points:
                points = self._layout.points_table(estimated).encode()
                if is_parquet:
                    self._write_parquet(POINTS, io.BytesIO(points))
                else:
                    write_atomically(self._path(POINTS), points)
            if writes_points or not self.is_finished:
                self.is_finished = True
                self._checksums |= {
                    path.name: checksum_of(path) for path in self._final_files() if path.is_file()
                }
                self._write_progress()
            for table in self._tables.values():
                # Parquet replaces the CSV. But by now a file of that name may be the user's own.
                if is_parquet and table.matches_exactly():
                    table.path.unlink()

    @contextmanager
    def answering(self, inputs: Collection[Path]) -> Iterator[AnswerFiles]:
        """Yield the writer of a tuning's answer, which takes the place of any earlier one."""
        with writing(self.folder):
            files = AnswerFiles(self.folder, self._answer, inputs)
            try:
                yield files
                files.remove_stale()
            finally:
                if files.checksums != self._answer:
                    self._answer = files.checksums
                    self._write_progress()

    def _write_parquet(self, table: str, source: BinaryIO, like: Path | None = None) -> None:
        """Write a table as Parquet from its CSV, with the permissions of the file `like`."""
        with replacing(self._path(table, "parquet"), like=like) as target:
            parquet.convert(source, target, self._layout.columns[table])


def _build_name(other_build: str) -> str:
    """Return another build's version, with its hash only if the version is the same as ours."""
    version = other_build.partition("+")[0]
    return other_build if version == __version__ else version


def _csv_rows(path: Path, wanted: int) -> Iterator[Row]:
    """Yield the first `wanted` rows below the header. With none wanted, the file need not exist."""
    if wanted:
        with path.open(encoding="utf-8", newline="") as file:
            yield from islice(csv.reader(file), 1, wanted + 1)
