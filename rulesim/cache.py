"""Keeps data on disk between runs, only to save time: parsed files and machine code.

Each entry is a file that begins with a checksum. One that is damaged counts as absent.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import platformdirs

from rulesim.files.writing import remove_abandoned, replacing

_DIGEST_BYTES = 16
T = TypeVar("T")


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


def _folder() -> Path:
    return Path(os.environ.get("RULESIM_CACHE") or platformdirs.user_cache_dir("rulesim"))


def recall(name: str) -> bytes | None:
    """Return the data that `remember` stored under a name, or None."""
    with suppress(OSError):
        data = (_folder() / name).read_bytes()
        if digest(name.encode() + data[_DIGEST_BYTES:]) == data[:_DIGEST_BYTES]:
            return data[_DIGEST_BYTES:]
    return None


def kept(
    place: str,
    inputs: bytes,
    make: Callable[[], T],
    update: Callable[[T], T] | None = None,
    code: bytes = b"",
) -> T:
    """Return the result of `make`, from the cache if `place` last had the same `inputs`.

    `place` names a slot, such as a file's path, which holds only its latest result. `code`
    identifies the code that computes it. If only the `inputs` differ, `update` is called with the
    earlier result, instead of `make`.
    """
    name = f"{digest(f'{sys.version} {place!a}'.encode()).hex()}.pickle"
    stamp = digest(code) + digest(inputs)
    saved = recall(name) or b""
    if saved.startswith(stamp):
        found: T = pickle.loads(saved[len(stamp) :])
        return found
    if update and saved.startswith(digest(code)):
        made = update(pickle.loads(saved[len(stamp) :]))
    else:
        made = make()
    with suppress(RecursionError):
        remember(name, stamp + pickle.dumps(made))
    return made


@cache
def code_digest(*paths: Path) -> bytes:
    """Return a hash of these files, and of the Python files in these folders."""
    files = (file for path in paths for file in (sorted(path.glob("*.py")) or [path]))
    return digest(b"".join(file.read_bytes() for file in files))


@cache
def _tidy_once(folder: Path) -> None:
    remove_abandoned(folder)


def remember(name: str, data: bytes) -> bytes:
    """Store data under a name, if the cache can be written. Return the data."""
    with suppress(OSError):
        # It holds code that will be run, so only this user may access it.
        _folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        _tidy_once(_folder())
        with replacing(_folder() / name, is_cache=True) as file:
            file.write(digest(name.encode() + data) + data)
    return data
