"""Decodes a file's bytes as text, and encodes an edited text as its original was."""

import gzip
import math
import re
import unicodedata
from itertools import chain, repeat

import charset_normalizer

GZIP_SIGNATURE = b"\x1f\x8b"
# The code page of text that is not Unicode, unless another is named.
_WESTERN = "cp1252"
# Matches what Western text never has: a word or run of non-ASCII bytes, Big5 pairs or Shift-JIS
# kana. The library's plausibility score rejects French, and accepts a long table with few names.
_OTHER_SCRIPT = re.compile(
    rb"(?<![A-Za-z])([\xc0-\xff])(?!\1)([\xc0-\xff])(?!\1|\2)[\xc0-\xff](?![A-Za-z])"
    rb"|([\xa1-\xff])(?!\3)[\xa1-\xff]{3}|(?:[\xa4-\xbf][@-~\xa1-\xfe]){3}"
    rb"|[\x82\x83].[\x82\x83]"
)


def _best_reading(data: bytes, code_page: str) -> charset_normalizer.CharsetMatch:
    """Return the bytes decoded, with their encoding. Raises `UnicodeError` if they are not text."""
    # How plausible a text looks must not count: whatever is valid UTF-8 is read as that.
    match = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", code_page or _WESTERN],
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise UnicodeError
    if not code_page and match.encoding == _WESTERN and _OTHER_SCRIPT.search(data):
        raise UnicodeError
    return match


def decode(data: bytes, code_page: str = "") -> str:
    """Decode UTF-8, UTF-16 or a code page, and normalize line ends and composed letters."""
    text = str(_best_reading(data, code_page))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def encoded_like(original: bytes, text: str, code_page: str = "") -> bytes:
    """Encode the edited text of a file with the original's encoding, line ends and compression."""
    if original.startswith(GZIP_SIGNATURE):
        return gzip.compress(encoded_like(gzip.decompress(original), text, code_page), mtime=0)
    match = _best_reading(original, code_page)
    ends = re.findall("\r\n|\r|\n", str(match))
    *lines, last = text.split("\n")
    text = "".join(map(str.__add__, lines, chain(ends, repeat("\n")))) + last
    has_bom = match.bom and match.encoding == "utf_8"
    return text.encode("utf_8_sig" if has_bom else match.encoding, errors="replace")
