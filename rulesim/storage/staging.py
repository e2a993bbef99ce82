"""Replaces some files of a folder all together, or not at all.

The new files are written in a hidden folder within it. A plan is saved there; then the old files
are moved into it, and the new ones out. Until the last has moved, the plan is enough to undo it
all, which the next run does if this one is killed.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.files.writing import move, write_atomically

FORMAT = 1
_PREFIX, _LOCK, _PLAN = ".part-", "rulesim.lock", "plan.json"


class Staging:
    def __init__(self, folder: Path) -> None:
        self._aside = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
        # Whoever can take it knows that its owner has died.
        self._lock = FileLock(self._aside / _LOCK, timeout=0)
        try:
            self._lock.acquire()
        except OSError:
            self.close()
            raise

    def path(self, name: str) -> Path:
        """Where to write a new file."""
        path = self._aside / "new" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def commit(self, old: list[str], new: list[str]) -> None:
        aside, folder = self._aside, self._aside.parent
        plan = {"format": FORMAT, "old": old, "new": {n: _stamp(self.path(n)) for n in new}}
        write_atomically(aside / _PLAN, json.dumps(plan).encode())
        for name in old:
            _move(folder / name, aside / "old" / name)
        for name in new:
            _move(aside / "new" / name, folder / name)

    def close(self) -> None:
        """What cannot be undone or removed now is left for the next run."""
        with suppress(OSError):
            try:
                _settle(self._aside)
            finally:
                self._lock.release()
            shutil.rmtree(self._aside)


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    move(source, target)


def _settle(aside: Path) -> None:
    """Undoes a commit that did not finish. It may itself be cut off, and run again."""
    folder = aside.parent
    try:
        plan = json.loads((aside / _PLAN).read_bytes())
        old, new = list(plan["old"]), dict(plan["new"])
        if not all(re.fullmatch(r"(\w+/)?\w[^/\\:]*", name) for name in [*old, *new]):
            return
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return
    if any(os.path.lexists(aside / "new" / name) for name in new):
        for name in new:
            is_moved = os.path.lexists(folder / name) and not (aside / "new" / name).exists()
            # A user may have put another file there since.
            if is_moved and _stamp(folder / name) == new[name]:
                _move(folder / name, aside / "new" / name)
        for name in reversed(old):
            if os.path.lexists(aside / "old" / name) and not os.path.lexists(folder / name):
                _move(aside / "old" / name, folder / name)
    for inner in {(folder / name).parent for name in [*old, *new]} - {folder}:
        with suppress(OSError):
            inner.rmdir()
    (aside / _PLAN).unlink()


def clear_leftovers(folder: Path, is_output: Callable[[str], object]) -> None:
    """Of runs that were killed. Raises if one is still at work."""
    for aside in folder.glob(f"{_PREFIX}{'?' * 8}"):
        if aside.is_symlink() or not aside.is_dir():
            continue
        if (aside / _LOCK).exists() or (aside / _PLAN).exists():
            try:
                with FileLock(aside / _LOCK, timeout=0):
                    _settle(aside)
            except Timeout:
                message = f"another rulesim is writing to `{folder}`"
                help = "wait for it, or give `--out` another folder"
                raise InputError(Diagnostic(Code.FILE, message, help=help)) from None
        else:
            files = (path.relative_to(aside) for path in aside.rglob("*") if not path.is_dir())
            names = (re.sub("^(old|new)/", "", each.as_posix()) for each in files)
            # Windows removes the lock's file, so a half-written plan may be here without it.
            if not all(is_output(name) or re.fullmatch(r"\.\w{32}\.part", name) for name in names):
                continue
        shutil.rmtree(aside, ignore_errors=True)
