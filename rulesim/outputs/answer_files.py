"""Names and writes the files of a tuning's answer, without destroying a file of the user's.

The answer in a folder can change, as when a fit goes on with a larger budget. A file of the earlier
answer is then replaced or removed, but only if its checksum shows that it has not been edited.
"""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from rulesim.files import absolute
from rulesim.files.writing import is_same_file, numbered_suffixes, real_path, write_atomically
from rulesim.outputs.checksums import checksum_of


class AnswerFiles:
    """The files of one answer in a folder. Write them all, and then call `remove_stale`."""

    def __init__(self, folder: Path, earlier: Mapping[str, str], inputs: Collection[Path]) -> None:
        """`earlier` has the last answer's checksums. The command's `inputs` are never replaced."""
        self.folder = absolute(folder)
        # The checksums of the files that rulesim wrote and nobody has edited, by name.
        self.checksums = {
            name: checksum
            for name, checksum in earlier.items()
            if (path := self.folder / name).is_file()
            and real_path(path).is_relative_to(real_path(self.folder))
            and not any(is_same_file(path, each) for each in inputs)
            and checksum_of(path) == checksum
        }
        self._stale = {self.folder / name for name in self.checksums}
        # The name that each file or sub-folder was given, and the name that was wanted for it.
        self.names: dict[str, str] = {}

    def write(self, name: str, data: bytes) -> Path:
        """Write a file and return its path. If the name is taken, it gets a number."""
        for suffix in numbered_suffixes():
            path = self.folder / re.sub(r"(?i)(?=\.\w+(\.gz)?$)", suffix, name, count=1)
            if self._is_free(path):
                self._put(path, data)
            if path.is_file() and path.read_bytes() == data:
                break
        self.names[path.name] = name
        return path

    def write_folder(self, name: str, files: Mapping[Path, bytes]) -> Path:
        """Write a sub-folder and return its path. If the name is taken, it gets a number."""
        paths = (self.folder / (name + suffix) for suffix in numbered_suffixes())
        folder = next(filter(self._is_free_folder, paths))
        # A pattern would match any file that was left over.
        inside = {each for each in self._stale if each.is_relative_to(folder)}
        self._remove(inside - {folder / inner for inner in files})
        for inner, data in files.items():
            (folder / inner).parent.mkdir(parents=True, exist_ok=True)
            self._put(folder / inner, data)
        self.names[folder.name] = name
        return folder

    def remove_stale(self) -> None:
        """Remove the unedited files of the earlier answer that this one does not have."""
        self._remove(set(self._stale))

    def _is_free(self, path: Path) -> bool:
        return path in self._stale or not os.path.lexists(path)

    def _is_free_folder(self, folder: Path) -> bool:
        held = {each for each in folder.rglob("*") if not each.is_dir()}
        return held <= self._stale if held else not os.path.lexists(folder)

    def _put(self, path: Path, data: bytes) -> None:
        if not (path.is_file() and path.read_bytes() == data):
            write_atomically(path, data)
        self._stale.discard(path)
        self.checksums[path.relative_to(self.folder).as_posix()] = checksum_of(path)

    def _remove(self, paths: set[Path]) -> None:
        """Remove stale files, and the sub-folders that this leaves empty."""
        for path in paths:
            path.unlink(missing_ok=True)
            self._stale.discard(path)
            name = path.relative_to(self.folder)
            self.checksums.pop(name.as_posix(), None)
            with suppress(OSError):
                for inner in name.parents[:-1]:
                    (self.folder / inner).rmdir()
