"""Splits a large CSV file into columns with NumPy, several times faster than the `csv` module.

No Python object is made for a cell, but only for each distinct text of a column. A file whose
quotes are not as RFC 4180 has them is left to `sheets.py`, which forgives them or names the fault.
"""

import csv
import re
from array import array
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
    data = b"".join([b"\n", text.encode(), b"\n", bytes(8 * _MOST_WORDS)])
    octets = np.frombuffer(data, np.uint8)
    # Each cell lies between two edges.
    is_edge = octets == ord(separator)
    is_edge |= octets == ord("\n")
    edges = np.flatnonzero(is_edge).astype(np.intc)
    breaks = edges[octets.take(edges) == ord("\n")] if has_quotes else None
    if has_quotes:
        quotes = np.flatnonzero(octets == ord('"'))
        if len(quotes) % 2:
            return None
        edges = edges[np.searchsorted(quotes, edges) % 2 == 0]
    # For each row, the index of the edge before it; and last, that of the edge after all.
    bounds = np.flatnonzero(octets.take(edges) == ord("\n"))
    firsts, counts = bounds[:-1], np.diff(bounds)
    if counts.max() * len(counts) > most_cells:
        return None
    columns, before = [], edges.take(firsts)
    for index in range(counts.max()):
        after = edges.take(np.minimum(firsts + (index + 1), bounds[1:]))
        lengths = np.maximum(after - before - 1, 0)
        column, before = _column(data, before + 1, lengths), after
        if lengths.max() > csv.field_size_limit() or (has_quotes and not _unquote(column.values)):
            return None
        columns.append(Categorical(list(map(str.strip, column.values)), column.codes))
    lines = np.arange(len(firsts)) if breaks is None else np.searchsorted(breaks, edges[firsts])
    return columns, _int_array(lines + 1)


def _int_array(numbers: Any) -> "array[int]":
    return array("i", numbers.astype(np.intc).tobytes())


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
    order = _equal_together(words)
    is_first = np.zeros(len(order), bool)
    is_first[0] = True
    for each in words:
        in_order = each.take(order)
        is_first[1:] |= in_order[1:] != in_order[:-1]
    codes, examples = np.empty(len(order), np.intc), order[is_first]
    codes[order] = is_first.cumsum(dtype=np.intc) - 1
    # UTF-8 has no byte 255, so that can mark the end of each text. Zeros are padding.
    padded = np.stack([*(each[examples] for each in words), np.full(len(examples), 255, "<u8")], 1)
    joined = padded.tobytes().translate(None, b"\0").replace(b"\xff", b"\0")
    return Categorical(joined.decode().split("\0")[:-1], _int_array(codes))


def _equal_together(words: list[Any]) -> Any:
    """Return an order of the rows that nearly always keeps those with the same words together.

    It sorts a hash of each row with the row's number in its low bits, which is faster than
    `argsort`.
    """
    hashes = words[0] * _MIXER
    for each in words[1:]:
        hashes = (hashes ^ hashes >> np.uint64(29) ^ each) * _MIXER
    low_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    hashes &= ~low_bits
    hashes |= np.arange(len(hashes), dtype=np.uint64)
    hashes.sort()
    return (hashes & low_bits).view(np.int64)
