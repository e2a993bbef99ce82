"""Notices when a model's files are saved, by polling them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rulesim.files import TABLE_SUFFIXES, is_pattern, split_pattern

# A file's modification time, size and inode, or None if it is missing.
_Stamp = tuple[int, int, int] | None
_SUFFIXES = (".rules", ".gz", *TABLE_SUFFIXES)


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class FileWatcher:
    """Watches the files that a model was loaded from, and their neighbours if loading failed."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths, self._is_broken = set(paths), False
        # The stamps as of the last load, and as of the last poll.
        self._loaded = self._latest = self._stamps()

    def _stamps(self) -> dict[Path, _Stamp]:
        paths = set(self._paths)
        # A folder's own stamp changes when a file that a pattern would match comes or goes.
        paths.update(split_pattern(path)[0] for path in self._paths if is_pattern(path))
        # The fix may be in a file that has not been read yet, or does not exist.
        folders = {path.parent for path in paths} if self._is_broken else set()
        for folder in folders:
            with suppress(OSError):
                paths.update(
                    path for path in folder.iterdir() if path.suffix in _SUFFIXES or path.is_dir()
                )
        return {path: _stamp(path) for path in paths}

    def has_changed(self) -> bool:
        """Poll the files, and return whether any has changed since the last load.

        A change counts only once two polls agree, since an editor may save in several steps.
        """
        earlier, self._latest = self._latest, self._stamps()
        return earlier == self._latest != self._loaded

    def mark_loaded(self, paths: Iterable[Path], is_broken: bool) -> None:
        """Record a load that read these paths. If it failed, the earlier paths are watched too.

        The stamps from before the load are kept, so that a save during it is not missed.
        """
        self._paths, self._is_broken = {*paths, *(self._paths if is_broken else ())}, is_broken
        self._loaded = {path: self._latest.get(path, now) for path, now in self._stamps().items()}
