"""Reads users' files as text, from the disk or from wherever a subclass of `Files` keeps them.

Rules, scenarios and tables all come through `Files.read`, which returns a `Source` that messages
can point into, or raises an `InputError` that names the cause. A workbook comes as text too.
"""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, closest
from rulesim.files.encodings import GZIP_SIGNATURE, decode
from rulesim.files.lfs import NotFetched, is_pointer, not_fetched
from rulesim.locations import BUNDLED

# Rules have a lower limit, since parsing them takes some seconds a megabyte.
MAX_FILE_BYTES, MAX_RULES_BYTES = 64 * 2**20, 2 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
DOCUMENT_SUFFIXES = (".json", ".jsonc", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *WORKBOOK_SUFFIXES, *DOCUMENT_SUFFIXES)
MOST_MATCHES = 20_000
# The first bytes of a zip archive, and of the container that an `.xls` uses.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def absolute(path: str | Path) -> Path:
    """Return an absolute path with no `..` in it, without following symbolic links."""
    return Path(os.path.abspath(path))


def format_of(path: Path) -> str:
    """Return the suffix that tells a file's format, in lower case: `.csv` for `Units.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_pattern(path: Path) -> bool:
    """Tell whether a path stands for several files, as `units/*.json` does."""
    return "*" in str(path) and format_of(path) in DOCUMENT_SUFFIXES


def split_pattern(path: Path) -> tuple[Path, re.Pattern[str]]:
    """Return the folder in which a pattern starts, and what the paths below that must match.

    `*` stands for any part of a name, and `**` for any number of folders. Neither matches a
    hidden file or folder.
    """
    start = next(index for index, part in enumerate(path.parts) if "*" in part)
    names = (re.sub(r"(\\\*)+", "[^/]*", re.escape(part)) for part in path.parts[start:])
    parts = zip(path.parts[start:], names, strict=True)
    regex = "".join(
        r"(?:(?!\.)[^/]+/)*" if part == "**" else rf"(?!\.){name}/" for part, name in parts
    )
    return Path(*path.parts[:start]), re.compile(regex.removesuffix("/"))


def _unpacked(data: bytes, limit: int | None) -> bytes:
    """Return the content of a .gz file, up to one byte more than the limit."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(-1 if limit is None else limit + 1)
    except (OSError, EOFError, zlib.error):
        raise OSError("it is damaged, or is not compressed with gzip") from None


class Files:
    """A reader of files that remembers each one that it has read, in `sources`.

    This class reads from the disk. Subclasses override `fetch` to read from git, a manifest or an
    editor's buffers.
    """

    # Whether the files are held in a manifest or a saved world, where nobody can edit them.
    is_stored = False

    def __init__(self) -> None:
        self.sources: dict[Path, Source] = {}
        # Warnings about where the files came from.
        self.warnings: list[Diagnostic] = []

    def most_bytes(self, path: Path) -> int | None:
        """Return the limit on a file's size, if it has one."""
        return MAX_RULES_BYTES if path.suffix.lower() == ".rules" else MAX_FILE_BYTES

    def fetch(self, path: Path) -> bytes:
        """Return a file's bytes, up to one more than its limit, or raise `OSError`."""
        if path.is_fifo() or path.is_char_device():
            raise OSError("it is not an ordinary file")
        limit = self.most_bytes(path)
        with path.open("rb") as file:
            data = file.read(None if limit is None else limit + 1)
        if is_pointer(data):
            raise NotFetched("it is a Git LFS pointer")
        return data

    def identity(self, path: Path) -> Path:
        """Return a path that is the same for all paths to one file."""
        return Path(os.path.realpath(path))

    def name(self, path: Path) -> str:
        """Return what messages call a file: its path, from the current or bundled folder."""
        for base in (Path.cwd(), BUNDLED):
            if path.is_relative_to(base):
                return path.relative_to(base).as_posix()
        return str(path)

    def missing(self, path: Path, named_at: Span | None) -> Diagnostic:
        """Return the error for a file that is not there, with any similar name beside it."""
        diagnostic = Diagnostic(Code.FILE, f"there is no file `{self.name(path)}`", named_at)
        beside = [each.name for each in path.parent.glob("*")]
        if guess := closest(path.stem, (Path(n).stem for n in beside if n.endswith(path.suffix))):
            diagnostic.label = f"did you mean `{guess}{path.suffix}`?"
        return diagnostic

    def files_under(self, folder: Path, is_deep: bool) -> Iterable[str]:
        """Return the relative paths of a folder's files. With `is_deep`, enter its folders."""
        found = folder.rglob("*") if is_deep else folder.glob("*")
        return (each.relative_to(folder).as_posix() for each in found if each.is_file())

    def read(self, path: Path, named_at: Span | None = None, code_page: str = "") -> Source:
        """Return a file's text, reading it on the first call. `named_at` is where it was asked for.

        `code_page` is for text that is not Unicode. A workbook comes as the text that
        `workbook_format.py` defines, and a pattern as a line for each file that it matches.
        """
        path = absolute(path)
        if path not in self.sources:
            with self._explaining(path, named_at, code_page):
                self.sources[path] = self._source(path, named_at, code_page)
        return self.sources[path]

    def contents(self, path: Path, named_at: Span | None) -> dict[Path, bytes]:
        """Return the bytes of a file, or of each that a pattern matches. Raise `InputError`."""
        with self._explaining(path, named_at, ""):
            if not is_pattern(path):
                return {path: self.fetch(path)}
            members = (split_pattern(path)[0] / name for name in self._matches(path))
            return {path: b"", **{each: self.fetch(each) for each in members}}

    def _source(self, path: Path, named_at: Span | None, code_page: str) -> Source:
        """Fetch, unpack and decode a file."""
        if is_pattern(path):
            return Source(path, self.name(path), "\n".join(self._matches(path)), named_at)
        data, limit = self.fetch(path), self.most_bytes(path)
        is_packed = path.suffix.lower() == ".gz" and data.startswith(GZIP_SIGNATURE)
        if is_packed and (limit is None or len(data) <= limit):
            data = _unpacked(data, limit)
        if limit is not None and len(data) > limit:
            cause = f"it is larger than the limit of {limit // 2**20} MB"
            raise OSError(f"once unpacked, {cause}" if is_packed else cause)
        if format_of(path) in TABLE_SUFFIXES and data.startswith(_WORKBOOK_SIGNATURES):
            from rulesim.files.workbook_format import WorkbookSource
            from rulesim.files.workbooks.reading import read_workbook

            text, formulas, percentages = read_workbook(data)
            return WorkbookSource(
                path, self.name(path), text, named_at, formulas=formulas, percentages=percentages
            )
        return Source(path, self.name(path), decode(data, code_page), named_at)

    def _matches(self, pattern: Path) -> list[str]:
        """Return the paths that a pattern matches, from its folder and in order."""
        folder, regex = split_pattern(pattern)
        is_deep = len(pattern.relative_to(folder).parts) > 1
        matches = list(
            islice(filter(regex.fullmatch, self.files_under(folder, is_deep)), MOST_MATCHES + 1)
        )
        if not 0 < len(matches) <= MOST_MATCHES:
            many = f"it matches more files than the limit of {MOST_MATCHES:,}"
            raise OSError(many if matches else "no file matches it")
        return sorted(matches)

    @contextmanager
    def _explaining(self, path: Path, named_at: Span | None, code_page: str) -> Iterator[None]:
        """Turn any failure to read a file into an `InputError`."""
        help = ""
        try:
            yield
            return
        except FileNotFoundError:
            raise InputError(self.missing(path, named_at)) from None
        except NotFetched:
            raise InputError(not_fetched(self.name(path), named_at)) from None
        except UnicodeError:
            cause = f"it is not text in UTF-8, UTF-16 or {code_page or 'Windows-1252'}"
            if format_of(path) in WORKBOOK_SUFFIXES:
                cause = "it is damaged, or is not a workbook"
            elif format_of(path) in (".xlsb", ".numbers"):
                cause = "this kind of workbook cannot be read; save it as .xlsx"
            elif named_at and format_of(path) not in (".rules", ".toml"):
                key = "encoding =" if named_at.source.is_scenario else "encoding"
                help = (
                    f'save it as UTF-8, or name its encoding, as in `{key} "cp1251"` for Cyrillic; '
                    "other common encodings are gbk, big5, shift_jis, cp949, cp1250 and cp1252"
                )
            else:
                help = "save it as UTF-8"
        except ValueError:
            cause = "that is not a valid file name"
        except OSError as error:
            cause = error.strerror.lower() if error.strerror else str(error)
        message = f"cannot read `{self.name(path)}`: {cause}"
        raise InputError(Diagnostic(Code.FILE, message, named_at, help=help))
