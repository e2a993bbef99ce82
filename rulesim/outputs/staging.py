"""Replaces some files of a folder all together, or not at all.

The new files are written in a hidden folder within it. A plan is saved there; then the old files
are moved into it, and the new ones out. Until the last has moved, the plan is enough to undo it
all, which the next run does if this one is killed.

A file behind a symbolic link may lie on another disk, so it is copied to its place instead, once
the others have moved.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.files.writing import (
    TEMPORARY_NAME,
    copy_permissions,
    is_same_file,
    move,
    real_path,
    replacing,
    write_atomically,
)

FORMAT = 1
_PREFIX, _LOCK, _PLAN = ".part-", "rulesim.lock", "plan.json"


class Staging:
    """The hidden folder in which one command writes its files, until it commits them."""

    def __init__(self, folder: Path, is_output: Callable[[str], object]) -> None:
        """Clear what killed runs left in the folder. Raise if another run is writing there.

        `is_output` says whether a file's name is one that rulesim writes, and so may delete.
        """
        self._hidden = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
        # Another command that can take this lock knows that this one has died.
        self._lock = FileLock(self._hidden / _LOCK, timeout=0)
        try:
            self._lock.acquire()
            # The lock comes first, so that of two runs that start together, one sees the other.
            clear_leftovers(folder, is_output, but=self._hidden)
        except BaseException:
            self.close()
            raise

    def path(self, name: str) -> Path:
        """Return where to write the new file of this name."""
        path = self._hidden / "new" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def commit(self, old: list[str], new: list[str], keeps_old_in: str | None = None) -> None:
        """Replace the files `old` with `new`. `keeps_old_in` names a sub-folder for the old."""
        hidden, folder = self._hidden, self._hidden.parent
        linked = [n for n in {*old, *new} if real_path(folder / n) != real_path(folder) / n]
        leaving, coming = ([name for name in each if name not in linked] for each in (old, new))
        for name in coming:
            if (folder / name).exists():
                copy_permissions(folder / name, self.path(name))
        (hidden / "old").mkdir(mode=0o700)
        with ExitStack() as copies:
            for name in linked:
                if name in old and keeps_old_in:
                    (hidden / "old" / name).parent.mkdir(exist_ok=True)
                    shutil.copy2(folder / name, hidden / "old" / name)
                if name in new:
                    copy = copies.enter_context(replacing(folder / name))
                    with self.path(name).open("rb") as file:
                        shutil.copyfileobj(file, copy)
                    copy.flush()
            stamps = {name: _stamp(self.path(name)) for name in coming}
            plan = {"format": FORMAT, "old": leaving, "new": stamps, "keep": keeps_old_in}
            write_atomically(hidden / _PLAN, json.dumps(plan).encode())
            for name in leaving:
                _move(folder / name, hidden / "old" / name)
            for name in coming:
                _move(hidden / "new" / name, folder / name)
        for name in linked:
            # On a disk that ignores case, an old name may now be that of a new file.
            if name not in new and not any(is_same_file(folder / name, folder / n) for n in new):
                (folder / name).unlink()

    def close(self) -> None:
        """Undo an unfinished commit, and remove the hidden folder. What fails is left for later."""
        with suppress(OSError):
            try:
                _recover(self._hidden)
            finally:
                self._lock.release()
            shutil.rmtree(self._hidden)


def _stamp(path: Path) -> list[int]:
    """Return a file's size and time, by which it can be recognised after a move."""
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    move(source, target)


def _recover(hidden: Path) -> None:
    """Undo a commit that did not finish, or keep the old files of one that did, if so planned.

    It may itself be cut off, and run again.
    """
    folder = hidden.parent
    try:
        plan = json.loads((hidden / _PLAN).read_bytes())
        old, new, keep = list(plan["old"]), dict(plan["new"]), plan.get("keep")
        names = [*old, *new, *([keep] if keep else [])]
        if not all(re.fullmatch(r"(\w+/)?\w[^/\\:]*", name) for name in names):
            return
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return
    if any(os.path.lexists(hidden / "new" / name) for name in new):
        for name in new:
            is_moved = os.path.lexists(folder / name) and not (hidden / "new" / name).exists()
            # A user may have put another file there since.
            if is_moved and _stamp(folder / name) == new[name]:
                _move(folder / name, hidden / "new" / name)
        for name in reversed(old):
            if os.path.lexists(hidden / "old" / name) and not os.path.lexists(folder / name):
                _move(hidden / "old" / name, folder / name)
    elif keep and (hidden / "old").exists():
        move(hidden / "old", folder / keep)
    for inner in {(folder / name).parent for name in [*old, *new]} - {folder}:
        with suppress(OSError):
            inner.rmdir()
    (hidden / _PLAN).unlink()


def clear_leftovers(
    folder: Path, is_output: Callable[[str], object], but: Path | None = None
) -> None:
    """Undo and remove what killed runs left. Raise if another run is still writing.

    `but` is the caller's own hidden folder. One with no lock and no plan is removed only if all its
    files have names that rulesim writes, since it may be the user's.
    """
    for hidden in folder.glob(f"{_PREFIX}{'?' * 8}"):
        if hidden.is_symlink() or not hidden.is_dir() or (but and hidden.name == but.name):
            continue
        if (hidden / _LOCK).exists() or (hidden / _PLAN).exists():
            try:
                with FileLock(hidden / _LOCK, timeout=0):
                    _recover(hidden)
            except Timeout:
                message = f"another rulesim is writing to `{folder}`"
                help = "wait for it, or give `--out` another folder"
                raise InputError(Diagnostic(Code.FILE, message, help=help)) from None
        else:
            files = (path.relative_to(hidden) for path in hidden.rglob("*") if not path.is_dir())
            names = (re.sub("^(old|new)/", "", each.as_posix()) for each in files)
            # Windows removes the lock's file, so a half-written plan may be here without it.
            if not all(is_output(name) or TEMPORARY_NAME.fullmatch(name) for name in names):
                continue
        shutil.rmtree(hidden, ignore_errors=True)
