"""Splits a large CSV file into columns with NumPy, several times faster than the `csv` module.

No Python object is made for a cell, but only for each distinct text of a column. A file whose
quotes do not follow RFC 4180 is left to `sheets.py`, which tolerates them or reports the error.
"""

import csv
import re
from array import array
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from rulesim.tabular.categorical import Categorical

_QUOTED = re.compile(r' *"((?:[^"]|"")*+)"')
# Cells of up to this many words of 8 bytes are compared as numbers.
_MOST_WORDS = 6
# For each length up to 8, the mask that keeps so many bytes of a word.
_MASKS = np.array([256**length - 1 for length in range(9)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def split_large_csv(
    text: str, separator: str, most_cells: int, has_quotes: bool
) -> tuple[list[Categorical[str]], "array[int]"] | None:
    """Return the columns, and the line on which each row starts; or None if the file is unusual.

    Without `has_quotes`, a quote is a character like any other.
    """
    ending = b"" if text.endswith("\n") else b"\n"
    data = b"".join([b"\n", text.encode(), ending, bytes(8 * _MOST_WORDS)])
    octets = np.frombuffer(data, np.uint8)
    # Each cell lies between two edges.
    edges = np.flatnonzero((octets == ord(separator)) | (octets == ord("\n")))
    breaks = edges[octets.take(edges) == ord("\n")] if has_quotes else None
    if has_quotes:
        quotes = np.flatnonzero(octets == ord('"'))
        if len(quotes) % 2:
            return None
        edges = edges[np.searchsorted(quotes, edges) % 2 == 0]
    # For each row, the index of the edge before it; and last, that of the edge after all.
    bounds = np.flatnonzero(octets.take(edges) == ord("\n"))
    firsts, counts = bounds[:-1], np.diff(bounds)
    if counts.max() * len(counts) > most_cells or "\0" in text:
        return None
    columns, before, is_rectangle = [], edges.take(firsts), counts.min() == counts.max()
    for index in range(counts.max()):
        if is_rectangle:
            after = edges[index + 1 :: counts[0]].copy()
        else:
            after = edges.take(np.minimum(firsts + (index + 1), bounds[1:]))
        lengths = np.maximum(after - before - 1, 0)
        column, before = _column(data, before + 1, lengths), after
        if lengths.max() > csv.field_size_limit() or (has_quotes and not _unquote(column.values)):
            return None
        columns.append(Categorical(list(map(str.strip, column.values)), column.codes))
    lines = np.arange(len(firsts)) if breaks is None else np.searchsorted(breaks, edges[firsts])
    return columns, _int_array(lines + 1)


def _int_array(numbers: Any) -> "array[int]":
    return array("i", numbers.astype(np.intc, copy=False).tobytes())


def _unquote(texts: list[str]) -> bool:
    """Take the quotes off those texts that have them. Return False if any has them out of place."""
    for index, text in enumerate(texts):
        if '"' in text:
            if not (match := _QUOTED.fullmatch(text)):
                return False
            texts[index] = match[1].replace('""', '"')
    return True


def _column(data: bytes, starts: Any, lengths: Any) -> Categorical[str]:
    """Return the column of the cells that lie at these places in the data."""
    count = max(-(-int(lengths.max()) // 8), 1)
    if count > _MOST_WORDS:
        places = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return Categorical.of(data[start:end] for start, end in places).map(bytes.decode)
    # The 8 bytes that start at each offset.
    word_at = as_strided(np.frombuffer(data, "<u8", 1), (len(data) - 7,), (1,))
    words = [
        word_at[starts + at] & _MASKS.take(lengths - at, mode="clip")
        for at in range(0, 8 * count, 8)
    ]
    leaders = _leaders(words)
    examples = np.flatnonzero(leaders == np.arange(len(leaders), dtype=np.intc))
    code_of = np.empty(len(leaders), np.intc)
    code_of[examples] = np.arange(len(examples))
    # UTF-8 has no byte 255, so that can mark the end of each text. Zeros are padding.
    padded = np.stack([*(each[examples] for each in words), np.full(len(examples), 255, "<u8")], 1)
    joined = padded.tobytes().translate(None, b"\0").replace(b"\xff", b"\0")
    return Categorical(joined.decode().split("\0")[:-1], _int_array(code_of[leaders]))


def _leaders(words: list[Any], salt: int = 0) -> Any:
    """Return the leader of each row: one row that represents all those with the same words.

    Every row is put into a hash table. Rows that collide are hashed again with a new salt.
    """
    hashes = words[0] + np.uint64(salt)
    for each in words[1:]:
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(29)
        hashes += each
    hashes *= _MIXER
    hashes ^= hashes >> np.uint64(32)
    hashes *= _MIXER
    bits = len(hashes).bit_length()
    hashes >>= np.uint64(64 - bits)
    slots, table = hashes.view(np.int64), np.empty(2**bits, np.intc)
    table[slots] = np.arange(len(slots), dtype=np.intc)
    leaders = table[slots]
    displaced = np.flatnonzero(reduce(or_, (each[leaders] != each for each in words)))
    if len(displaced):
        leaders[displaced] = displaced[_leaders([each[displaced] for each in words], salt + 1)]
    return leaders
