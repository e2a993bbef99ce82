"""Splits the lists in one column into items, with its other cells as clues."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from rulesim.language.dates import is_date
from rulesim.language.ir import types
from rulesim.language.ir.types import Enum, Struct, Type
from rulesim.language.notations import proves_slashed_items, slashed_items
from rulesim.language.value_readers import read_value
from rulesim.tabular.numerals import decimal_mark, is_numeral, numeral
from rulesim.tabular.options import Options

_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# What comes between the items in a cell. A space before a unit does not, as in `5 %` or `2 s`.
ITEM_SEPARATOR = re.compile(r"\s*[;|\n]\s*|,\s+|\s+,\s*|[ \t]+(?![%a-z\s])")


class ListCells:
    """The lists among a column's texts. Its methods raise `ValueError` with words for the user."""

    def __init__(
        self,
        texts: Collection[str],
        marks: Callable[[], Collection[str]],
        options: Options,
        choice: Callable[[Enum, str], str | None],
    ) -> None:
        """`marks` returns the table's decimal marks, and `choice` the value that a text names."""
        self._texts, self._marks, self._options, self._choice = texts, marks, options, choice
        self._has_slashed_lists = cache(lambda: any(map(proves_slashed_items, texts)))
        self._has_comma_lists = cache(self._shows_commas_between_items)

    def items(self, item: Type, text: str) -> list[str]:
        """Split a list's cell into the texts of its items, whose type is `item`."""
        item = types.required(item)
        if isinstance(item, Struct) and not _BRACKETED.sub("", text).strip(" ,;()[]"):
            return [each for each in _BRACKETED.findall(text) if each.strip()]
        inner = text[1:-1].strip() if text[0] + text[-1] in ("[]", "()") else text
        if item in (*types.NUMBERS, types.TIMER):
            if item is not types.INT and self._options.start and is_date(inner):
                return [inner]
            with suppress(*[ValueError] if self._options.is_stored else []):
                if slashed := slashed_items(item, inner, self._has_slashed_lists, self._has_marks):
                    return slashed
            words = [each for word in ITEM_SEPARATOR.split(inner) if (each := word.strip(', "'))]
            if (
                len(words) == 1
                and "," in inner
                and (inner != text or self._commas_separate_items(item, inner))
            ):
                words = words[0].split(",")
            items: list[str] = []
            for word in words:
                items += [word] if _is_one_number(word) else filter(None, word.split(","))
            return items
        if isinstance(item, Enum) and self._choice(item, inner):
            return [inner]
        if re.search("[,;|\n]", inner):
            parts = re.split("[,;|\n]", inner)
        elif "/" in inner and not (
            isinstance(item, Enum) and all(self._choice(item, each) for each in inner.split())
        ):
            parts = inner.split("/")
        else:
            # The spaces in `2d6 + 3` do not separate items.
            parts = (re.sub(r"\s*([-+])\s+", r"\1", inner) if item is types.DICE else inner).split()
        return [each for part in parts if (each := part.strip().strip("\"'"))]

    def _has_marks(self, items: list[str]) -> bool:
        """Tell whether the commas between slashes, as in `1,5/2,5`, belong to numbers."""
        if not all(map(_is_one_number, items)):
            return False
        if set(self._marks()) == {","} or not any(map(decimal_mark, items)):
            return True
        if set(self._marks()) == {"."}:
            return False
        advice = self._options.choice("decimal")
        raise ValueError(
            f"the commas in {'/'.join(items)} could be decimal marks, or separate items{advice}"
        )

    def _commas_separate_items(self, item: Type, text: str) -> bool:
        """Tell whether the commas in a list's cell, such as `1,5` or `1,000`, separate items.

        They may also be decimal marks or thousands separators. Raises `ValueError` if the other
        cells do not decide it.
        """
        if not _is_one_number(text):
            return True
        if re.search(",0[0-9]", text) or "." in text:
            return False
        if self._has_comma_lists():
            return True
        marks = set(self._marks())
        if decimal_mark(text) and (item is types.INT or marks == {"."}):
            return True
        if marks == {","} and item is not types.INT:
            return False
        raise ValueError(
            f"{text} could be one number or several; write `{text.replace(',', ' ')}` for several, "
            "or the one number without a comma"
        )

    def _shows_commas_between_items(self) -> bool:
        """Tell whether some cell, such as `1,2,3`, can only be items between commas."""
        words = (text for text in self._texts if "," in text and not ITEM_SEPARATOR.search(text))
        return any(not _is_one_number(word) for word in words)


def _is_one_number(text: str) -> bool:
    """Tell whether a text could be a single number, as `1,5` could and `1,2,3` could not."""
    if not is_numeral(text):
        return False
    with suppress(ValueError):
        return read_value(types.FLOAT, numeral(text, lambda: ".")) is not None
    return False
