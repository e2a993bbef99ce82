"""Notices when a model's files are saved."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rulesim.files import TABLE_SUFFIXES

_Stamp = tuple[int, int, int] | None
_SUFFIXES = (".rules", ".toml", *TABLE_SUFFIXES)


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class Saves:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths, self._is_broken = set(paths), False
        self._loaded = self._latest = self._stamps()

    def _stamps(self) -> dict[Path, _Stamp]:
        paths = set(self._paths)
        # The mend may be in a file that has not been read yet, or does not exist.
        for folder in {path.parent for path in paths} if self._is_broken else ():
            with suppress(OSError):
                paths.update(
                    path for path in folder.iterdir() if path.suffix in _SUFFIXES or path.is_dir()
                )
        return {path: _stamp(path) for path in paths}

    def are_new(self) -> bool:
        """Only once two looks agree, since an editor may save in several steps."""
        earlier, self._latest = self._latest, self._stamps()
        return earlier == self._latest != self._loaded

    def loaded(self, paths: Iterable[Path], is_broken: bool) -> None:
        """The stamps from before the load stay, so that a save during it is not missed."""
        self._paths, self._is_broken = {*paths, *(self._paths if is_broken else ())}, is_broken
        self._loaded = {path: self._latest.get(path, now) for path, now in self._stamps().items()}
