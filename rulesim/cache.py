"""What is kept between runs only to save time. An entry that is damaged counts as absent."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from rulesim.files import write_atomically

_DIGEST_BYTES = 16


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


def _folder() -> Path:
    return Path(os.environ.get("RULESIM_CACHE") or platformdirs.user_cache_dir("rulesim"))


def recall(name: str) -> bytes | None:
    with suppress(OSError):
        data = (_folder() / name).read_bytes()
        if digest(name.encode() + data[_DIGEST_BYTES:]) == data[:_DIGEST_BYTES]:
            return data[_DIGEST_BYTES:]
    return None


def remember(name: str, data: bytes) -> bytes:
    with suppress(OSError):
        # It holds code that will be run, so it is this user's alone.
        _folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(_folder() / name, digest(name.encode() + data) + data)
    return data
