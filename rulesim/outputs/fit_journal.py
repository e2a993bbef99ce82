"""Stores the outcome of each batch of a sampler's runs, in a tuning's `--out` folder.

A sampler is deterministic, so after a kill it is simply run again, and finds its batches here. The
file is an SQLite database, whose transactions leave it whole. It is only a cache: each key holds
the build, so another release makes its own runs.
"""

import io
import json
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.locations import build
from rulesim.study.tune.fit.runs import Outcome

JOURNAL = "sampler.sqlite"
_SAVE_EVERY_S = 0.5


class FitJournal:
    """A fit's `Journal` on disk. The file is made when it is first needed. Call `close` after."""

    def __init__(self, folder: Path) -> None:
        self.path, self._saved_at = folder / JOURNAL, time.monotonic()
        self._database: sqlite3.Connection | None = None

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self._database:
                self._database = sqlite3.connect(self.path)
                self._database.execute(
                    "create table if not exists batches "
                    "(build, key, numbers, failures, primary key (build, key))"
                )
            yield self._database
        except (sqlite3.Error, zlib.error, ValueError, TypeError) as error:
            message = f"cannot use `{self.path}`: {error}"
            help = "if it is damaged, delete it; the fit will then repeat those runs"
            raise InputError(Diagnostic(Code.FILE, message, help=help)) from None

    def recall(self, key: bytes) -> Outcome | None:
        with self._opened() as database:
            query = "select numbers, failures from batches where build = ? and key = ?"
            row = database.execute(query, (build(), key)).fetchone()
            return row and (np.load(io.BytesIO(zlib.decompress(row[0]))), json.loads(row[1]))

    def add(self, key: bytes, outcome: Outcome) -> None:
        np.save(numbers := io.BytesIO(), outcome[0])
        row = build(), key, zlib.compress(numbers.getvalue(), 1), json.dumps(outcome[1])
        with self._opened() as database:
            database.execute("insert into batches values (?, ?, ?, ?)", row)
            if time.monotonic() > self._saved_at + _SAVE_EVERY_S:
                database.commit()
                self._saved_at = time.monotonic()

    def close(self) -> None:
        if self._database:
            with self._opened() as database:
                database.commit()
                database.close()
