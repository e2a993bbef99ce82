"""Writes every file that rulesim makes, so that a reader sees the old content or the new, whole.

The content goes to a temporary file beside the target, which then takes the target's place. Each
writer has a temporary file of its own, so writers need not wait for one another. Symbolic links are
followed, and a file that is replaced keeps its permissions.
"""

import errno
import io
import os
import re
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import BinaryIO

from rulesim.diagnostics import Code, Diagnostic, WriteError

TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{32}\.part")
_IS_WINDOWS = os.name == "nt"
_RETRIES = 60 if _IS_WINDOWS else 0

if sys.platform == "win32":

    def _mark_in_use(file: BinaryIO) -> None:
        """Do nothing, since Windows does not delete a file that is open."""

    def _remove_if_abandoned(path: Path) -> None:
        """Delete a temporary file if it is over a minute old."""
        # Being closed is not enough, since its writer closes it a moment before renaming it.
        if time.time() > path.stat().st_mtime + 60:
            path.unlink()

else:
    import fcntl

    def _mark_in_use(file: BinaryIO) -> None:
        """Lock a temporary file for as long as it is open."""
        # On a disk that has no locks, nobody can take the file for abandoned either.
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)

    def _remove_if_abandoned(path: Path) -> None:
        """Delete a temporary file, or raise `OSError` if its writer still has it locked."""
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()


@contextmanager
def writing(what: Path, help: str = "") -> Iterator[None]:
    """Report an `OSError` as a failure to write `what`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        message = f"cannot write `{what}`: {cause[:1].lower()}{cause[1:]}"
        raise WriteError(Diagnostic(Code.FILE, message, help=help)) from None


def numbered_suffixes() -> Iterator[str]:
    """Yield the endings to try on a name until it is free: "", then "-2", "-3" and so on."""
    yield ""
    yield from (f"-{number}" for number in count(2))


def real_path(path: Path) -> Path:
    """Return where a path leads, through any links, whether or not a file is there."""
    return Path(os.path.realpath(path))


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths name one file, or would once it is written."""
    with suppress(OSError):
        return first.samefile(second)
    return real_path(first) == real_path(second)


def check_writable(path: Path) -> None:
    """Raise the `OSError` that writing `path` would meet, as far as that can be foreseen."""
    if status := _status(path):
        if stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EISDIR, "it is a folder")
        if not os.access(path, os.W_OK):
            raise OSError(errno.EROFS, "it is read-only")
        if not stat.S_ISREG(status.st_mode):
            return
    folder = real_path(path).parent
    if not folder.is_dir():
        named = folder if path.is_symlink() else path.parent
        raise OSError(errno.ENOENT, f"there is no folder `{named}`")
    if not os.access(folder, os.W_OK):
        raise OSError(errno.EROFS, "its folder is read-only")


def move(source: Path, target: Path) -> None:
    """Rename a file. Windows refuses while either is open, so wait there for a brief reader."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the owner, group, mode and access list of `source`, as far as is allowed."""
    wanted, present = source.stat(), target.stat()
    if sys.platform != "win32":
        if present.st_gid != wanted.st_gid:
            with suppress(OSError):
                os.chown(target, -1, wanted.st_gid)
        if present.st_uid != wanted.st_uid:
            with suppress(OSError):
                os.chown(target, wanted.st_uid, -1)
    # Some disks, such as FAT, have no permissions to set.
    with suppress(OSError):
        if target.stat().st_gid == wanted.st_gid:
            shutil.copystat(source, target)
            os.utime(target)
        else:
            # Under another group, grant only what both the old group and everyone else had.
            common = wanted.st_mode >> 3 & wanted.st_mode & 0o7
            target.chmod(wanted.st_mode & 0o700 | common << 3 | common)


def remove_abandoned(folder: Path) -> None:
    """Delete the temporary files that killed writers left in a folder."""
    with suppress(OSError):
        for name in filter(TEMPORARY_NAME.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                _remove_if_abandoned(folder / name)


@contextmanager
def replacing(
    path: Path, durably: bool = False, like: Path | None = None, is_cache: bool = False
) -> Iterator[BinaryIO]:
    """Yield a file to write, whose content becomes that of `path` unless the block raises.

    `durably` waits until the content is on the disk. Where `path` is new, it takes the permissions
    of the file `like`. With `is_cache`, this neither waits for a reader on Windows nor searches the
    folder, which may be very large, for abandoned temporary files.
    """
    check_writable(path)
    status = _status(path)
    if status and (not stat.S_ISREG(status.st_mode) or _standard_stream(status)):
        yield (buffer := io.BytesIO())
        # A pipe, a device or our own output cannot be replaced, only written to.
        stream = _standard_stream(status)
        with open(stream or path, "wb", closefd=not stream) as output:
            output.write(buffer.getbuffer())
        return
    target = real_path(path)
    template = target if status else like
    if not is_cache:
        remove_abandoned(target.parent)
    with _temporary_file(target.parent, 0o600 if template else 0o666) as (temporary, file):
        if template:
            copy_permissions(template, temporary)
        yield file
        file.flush()
        if durably:
            os.fsync(file.fileno())
        if _IS_WINDOWS:
            file.close()
        (Path.replace if is_cache else move)(temporary, target)


def write_atomically(
    path: Path, data: bytes, durably: bool = False, like: Path | None = None
) -> None:
    """Replace a file's content with `data`. `replacing` explains the other arguments."""
    with replacing(path, durably, like) as file:
        file.write(data)


def _status(path: Path) -> os.stat_result | None:
    """Return a file's `stat`, or None if it is not there."""
    with suppress(FileNotFoundError):
        return path.stat()
    return None


def _standard_stream(status: os.stat_result) -> int | None:
    """Return the descriptor of standard output or error if it is that file, with both flushed."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                sys.stdout.flush()
                sys.stderr.flush()
                return descriptor
    return None


@contextmanager
def _temporary_file(folder: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """Create a file that `remove_abandoned` leaves alone for as long as it is open."""
    while True:
        path = folder / f".{uuid.uuid4().hex}.part"
        try:
            with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
                _mark_in_use(file)
                # Another writer may have removed it before it was marked.
                if path.exists():
                    yield path, file
                    return
        finally:
            path.unlink(missing_ok=True)
