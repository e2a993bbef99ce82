"""Reads users' files as text, from the disk or from wherever a subclass of `Files` keeps them.

Rules, scenarios and tables all come through `Files.read`, which gives a `Source` that messages can
point into, or raises an `InputError` that names the cause. A workbook comes as text too.
"""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, closest
from rulesim.files.lfs import NotFetched, is_pointer, not_fetched
from rulesim.locations import BUNDLED

# Rules have a lower limit, since parsing them takes some seconds a megabyte.
MAX_FILE_BYTES, MAX_RULES_BYTES = 64 * 2**20, 2 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *WORKBOOK_SUFFIXES)
# The first bytes of a zip archive, and of the container that an `.xls` uses.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def absolute(path: str | Path) -> Path:
    """Return an absolute path with no `..` in it, without following symbolic links."""
    return Path(os.path.abspath(path))


def _best_reading(data: bytes) -> charset_normalizer.CharsetMatch:
    """Return the bytes decoded, with their encoding. Raises `UnicodeError` if they are not text."""
    # How plausible a text looks must not count: whatever is valid UTF-8 is read as that.
    match = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise UnicodeError
    return match


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, and normalize line ends and composed letters."""
    text = str(_best_reading(data))
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def encoded_like(original: bytes, lines: Sequence[str]) -> bytes:
    """Encode the edited lines of a file with the original's encoding and line ends."""
    match = _best_reading(original)
    ends = [*re.findall("\r\n|\r|\n", str(match)), ""]
    text = "".join(line + end for line, end in zip(lines, ends, strict=False))
    has_bom = match.bom and match.encoding == "utf_8"
    return text.encode("utf_8_sig" if has_bom else match.encoding, errors="replace")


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

    def read(self, path: Path, named_at: Span | None = None) -> Source:
        """Return a file's text, reading it on the first call. `named_at` is where it was asked for.

        A workbook comes as the text that `workbook_format.py` defines.
        """
        path = absolute(path)
        if path not in self.sources:
            text = self._text(path, named_at)
            self.sources[path] = Source(path, self.name(path), text, named_at)
        return self.sources[path]

    def _text(self, path: Path, named_at: Span | None) -> str:
        """Fetch and decode a file, and turn any failure into an `InputError`."""
        try:
            data = self.fetch(path)
            limit = self.most_bytes(path)
            if limit is not None and len(data) > limit:
                cause = f"it is larger than the limit of {limit // 2**20} MB"
            elif path.suffix.lower() in TABLE_SUFFIXES and data.startswith(_WORKBOOK_SIGNATURES):
                from rulesim.files.workbooks import workbook_text

                return workbook_text(data)
            else:
                return decode(data)
        except FileNotFoundError:
            raise InputError(self.missing(path, named_at)) from None
        except NotFetched:
            raise InputError(not_fetched(self.name(path), named_at)) from None
        except UnicodeError:
            cause = "it is not text in UTF-8, UTF-16 or Windows-1252"
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                cause = "it is damaged, or is not a workbook"
            elif path.suffix.lower() in (".xlsb", ".numbers"):
                cause = "this kind of workbook cannot be read; save it as .xlsx"
        except ValueError:
            cause = "that is not a name that a file can have"
        except OSError as error:
            cause = error.strerror.lower() if error.strerror else str(error)
        message = f"cannot read `{self.name(path)}`: {cause}"
        raise InputError(Diagnostic(Code.FILE, message, named_at))
