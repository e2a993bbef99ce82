"""Writes files whole, so that a reader never sees a part of one."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RETRIES = 60 if os.name == "nt" else 0


def move(source: Path, target: Path) -> None:
    """Windows refuses while any program has either file open, so it waits for a brief reader."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


@contextmanager
def replacing(path: Path, waits: bool = True) -> Iterator[Path]:
    """Gives a place to write. A reader of `path` sees the old file or the new one, never a part."""
    aside = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield aside
        (move if waits else Path.replace)(aside, path)
    finally:
        aside.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, durably: bool = False) -> None:
    with replacing(path) as aside, aside.open("wb") as file:
        file.write(data)
        if durably:
            file.flush()
            os.fsync(file.fileno())
