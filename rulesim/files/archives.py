"""Writes and reads the file of a saved world: a zip archive of NumPy arrays and JSON documents.

`numpy.load` opens it as an `.npz`. The arrays are not compressed, for speed. An archive may come
from anyone, so sizes are checked before anything is unpacked, only arrays of plain numbers are
read, and every failure is raised as `Damaged`.
"""

import io
import json
import os
import sys
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy.typing as npt

# A document is compressed, so a small archive could otherwise fill the memory.
MAX_DOCUMENT_BYTES = 256 * 2**20
# An archive up to this size is read into memory at once. A larger one is held open.
_HELD_BYTES = 32 * 2**20
# An array is read this many bytes at a time.
_PIECE = 2**20
# Arrays above this size are prefetched, this many at a time.
_LARGE_BYTES, _PREFETCHED_ARRAYS = 2**20, 2
_FAILURES = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


class Damaged(ValueError):
    """An archive, or what it holds, is not as it should be. The message says how."""


def document_text(name: str, document: Any) -> str:
    """Return a document as JSON. Raises `OSError` if it would be too large to read back."""
    text = json.dumps(document, indent=1)
    if len(text) > MAX_DOCUMENT_BYTES:
        raise OSError(f"its {name} is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MB")
    return text


def write_archive(
    file: IO[bytes], arrays: "Iterable[tuple[str, npt.NDArray[Any]]]", documents: Mapping[str, Any]
) -> None:
    """Write each array as `NAME.npy`, and then each document as `NAME.json`.

    The arrays are taken one at a time, so the code that makes them may still add to the documents.
    """
    import numpy as np

    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                header = np.lib.format.header_data_from_array_1_0(array)
                np.lib.format.write_array_header_1_0(member, header)
                member.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        for name, document in documents.items():
            text = document_text(name, document)
            archive.writestr(zipfile.ZipInfo(f"{name}.json"), text, zipfile.ZIP_DEFLATED)


class _OpenFile:
    """A file that stays open, and so keeps its content when another file takes its name."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self.descriptor)


class _Reader(io.RawIOBase):
    """A stream over an open file with a position of its own, so threads and forks can share it."""

    def __init__(self, file: _OpenFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        size = os.fstat(self._file.descriptor).st_size
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: size}[whence]
        if offset < 0:
            raise OSError("it is cut short")
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        assert sys.platform != "win32"
        count = os.preadv(self._file.descriptor, [buffer], self._position)
        self._position += count
        return count


def _pinned_content(path: Path) -> bytes | _OpenFile:
    """Return a file's present content, in a form that a later save to its path cannot change."""
    with path.open("rb") as file:
        # On Windows, a file that is held open could not be replaced.
        if os.name == "nt" or os.fstat(file.fileno()).st_size <= _HELD_BYTES:
            return file.read()
        return _OpenFile(file.fileno())


class Archive:
    """An archive for reading, as it was when it was opened. Pickling one copies its bytes.

    `checksum` identifies the content, by the names, sizes and CRCs of the members.
    """

    def __init__(self, source: Path | bytes, is_ours: bool = False) -> None:
        """Open a file, or its bytes. `is_ours` promises that nothing will replace the file."""
        self._source = (
            _pinned_content(source) if isinstance(source, Path) and not is_ours else source
        )
        self._arrays: dict[str, npt.NDArray[Any]] = {}
        self.checksum = ""
        with self.opened() as archive:
            self.checksum = _checksum(archive)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._file() as file:
            return Archive, (file.read(),)

    def _file(self) -> io.BufferedIOBase:
        """Return a new stream over the archive's bytes."""
        source = self._source
        if isinstance(source, _OpenFile):
            return io.BufferedReader(_Reader(source))
        return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")

    @contextmanager
    def opened(self) -> Iterator[zipfile.ZipFile]:
        """Open the zip file, and raise any failure within the block as `Damaged`."""
        try:
            with self._file() as file, zipfile.ZipFile(file) as archive:
                if self.checksum not in ("", _checksum(archive)):
                    raise Damaged("it was overwritten while it was in use")
                yield archive
        except Damaged:
            raise
        except (*_FAILURES, OSError, ValueError, OverflowError) as error:
            cause = str(error).removeprefix("File ") or "it is cut short"
            raise Damaged(cause[0].lower() + cause[1:]) from None

    def has_document(self, name: str) -> bool:
        """Tell whether the archive has `NAME.json`."""
        with self.opened() as archive:
            return f"{name}.json" in archive.namelist()

    def document(self, name: str) -> Any:
        """Return the parsed content of `NAME.json`."""
        with self.opened() as archive:
            if (info := _member(archive, f"{name}.json")).file_size > MAX_DOCUMENT_BYTES:
                raise Damaged(f"`{info.filename}` is too large")
            return json.loads(archive.read(info))

    def with_document_erased(self, name: str) -> "Archive":
        """Return a copy with zeros in place of a document.

        The list of members is untouched, so the checksum stays the same.
        """
        with self.opened() as archive, self._file() as file:
            start = _member(archive, f"{name}.json").header_offset
            # The document's bytes end where the next member starts, or else the list of members.
            offsets = [each.header_offset for each in archive.filelist] + [archive.start_dir]
            end = min(offset for offset in offsets if offset > start)
            before = file.read(start)
            file.seek(end)
            return Archive(b"".join([before, bytes(end - start), file.read()]))

    @contextmanager
    def arrays(self, most_bytes: int) -> "Iterator[Callable[[str], npt.NDArray[Any]]]":
        """Yield a function that returns an array by name. The arrays must not be written to.

        None may be larger than `most_bytes`. While a large one is in use, threads prefetch the
        large ones that follow it in the archive.
        """
        with self.opened() as archive, ThreadPoolExecutor(_PREFETCHED_ARRAYS) as pool:
            members = (each for each in archive.filelist if each.file_size > _LARGE_BYTES)
            large = [each.filename.removesuffix(".npy") for each in members]
            read = partial(self._array, archive, most_bytes=most_bytes)
            prefetched: dict[str, Future[npt.NDArray[Any]]] = {}

            def fetch(name: str) -> "npt.NDArray[Any]":
                nonlocal prefetched
                if name not in large:
                    return read(name)
                upcoming = large[large.index(name) :][: 1 + _PREFETCHED_ARRAYS]
                prefetched = {
                    each: prefetched.get(each) or pool.submit(read, each) for each in upcoming
                }
                return prefetched.pop(name).result()

            yield fetch

    def _array(self, archive: zipfile.ZipFile, name: str, most_bytes: int) -> "npt.NDArray[Any]":
        """Read and check one array. A small archive's uncompressed arrays are cached."""
        if name in self._arrays:
            return self._arrays[name]
        import numpy as np

        with archive.open(info := _member(archive, f"{name}.npy")) as member:
            # The array's header may take up to 4096 bytes more.
            if info.file_size > most_bytes + 4096:
                raise Damaged(f"`{name}` is too large for this world")
            shape, dtype = _array_header(member, name)
            size = dtype.itemsize * int(np.prod(shape, dtype=object))
            if size != info.file_size - member.tell():
                raise Damaged(f"`{name}` does not have the size that its header states")
            data = np.empty(size, np.uint8)
            _fill(data.data, member, info.filename)
        found: npt.NDArray[Any] = data.view(dtype).reshape(shape)
        if isinstance(self._source, bytes) and info.compress_type == zipfile.ZIP_STORED:
            self._arrays[name] = found
        return found


def _fill(buffer: memoryview, member: IO[bytes], filename: str) -> None:
    """Read the rest of a member into `buffer`, by pieces, so that it is never in memory twice."""
    for start in range(0, len(buffer), _PIECE):
        piece = buffer[start : start + _PIECE]
        try:
            content = member.read(len(piece))
        except zipfile.BadZipFile:
            # `zipfile` checks the CRC when it reaches the member's end.
            raise Damaged(f"`{filename}` fails its checksum") from None
        if len(content) != len(piece):
            raise Damaged("it is cut short")
        piece[:] = content


def _array_header(member: IO[bytes], name: str) -> tuple[tuple[int, ...], Any]:
    """Read the header of an `.npy` member, and return the array's shape and dtype."""
    from tokenize import TokenError

    from numpy.lib import format

    try:
        is_version_1 = format.read_magic(member) == (1, 0)
        read = format.read_array_header_1_0 if is_version_1 else format.read_array_header_2_0
        shape, is_fortran_order, dtype = read(member)
    except (TokenError, SyntaxError, TypeError, ValueError):
        raise Damaged(f"`{name}` is not an array") from None
    if (
        dtype.kind not in "bif"
        or (is_fortran_order and len(shape) > 1)
        or min(shape, default=0) < 0
    ):
        raise Damaged(f"`{name}` is not an array of numbers")
    return shape, dtype


def _member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Return a member's entry in the archive's list, or raise `Damaged`."""
    try:
        return archive.getinfo(name)
    except KeyError:
        raise Damaged(f"it lacks `{name}`") from None


def _checksum(archive: zipfile.ZipFile) -> str:
    """Return a CRC of the members' names, sizes and own CRCs, which reads none of their data."""
    listing = "".join(f"{each.filename}:{each.CRC}:{each.file_size}," for each in archive.filelist)
    return f"{zlib.crc32(listing.encode(errors='replace')):08x}"
