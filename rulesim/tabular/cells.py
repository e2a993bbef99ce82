"""Parses the text of a column's cells as values of a type, in the forms that spreadsheets use.

The values are plain Python: a number, a bool, an enum value's name, a tuple for a vec, a list, or a
dict for `float[Element]`, which lacks the items that its cell does not name. A cell with no value
gives `EMPTY`. The forms of numbers are in `numerals.py`, and `docs/spreadsheets.md` lists all that
is accepted.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from functools import cache, partial
from string import ascii_lowercase
from typing import Any

from rulesim.files.documents.json_text import json_in_cell
from rulesim.files.documents.values import REPEATED
from rulesim.files.workbook_format import (
    CIRCULAR_FORMULA,
    SPREADSHEET_ERROR,
    TEXT_MARK,
    UNSAVED_FORMULA,
)
from rulesim.language.dates import is_date
from rulesim.language.ir import types
from rulesim.language.ir.types import Entity, Enum, ListOf, PerEnum, Struct, Type
from rulesim.language.notations import read_fraction
from rulesim.language.value_readers import (
    about_units,
    names_items,
    read_choice,
    read_named_items,
    read_numeric,
    read_value,
    shown,
)
from rulesim.tabular.dated_cells import DatedCells
from rulesim.tabular.headers import loose
from rulesim.tabular.list_cells import ITEM_SEPARATOR, ListCells
from rulesim.tabular.numerals import Ambiguous, is_missing, is_numeral, looks_like_dice, numeral
from rulesim.tabular.options import HOURS_FIRST, Options

# What a cell starts with if the path to it has failed. The cause follows.
FAILED_PATH = "#PATH! "
_TRUE = "true yes y t on x 1 1.0 ✓ ✔ ☑ ✅ wahr ja vrai oui verdadero sí verdadeiro sim vero waar"
_FALSE = "false no n f off 0 0.0 ✗ ✘ ☐ ❌ falsch nein faux non falso não onwaar nee"
_TRUTHS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
# What a spreadsheet may have made of a number that was typed, such as `03-Apr` for `3/4`.
_DATE = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}.*|[0-9]{1,2}[-. ]+[A-Z][a-zä]{2}|[A-Z][a-z]{2}-[0-9]{1,2}"
    r"|[0-9]{1,2}[./][0-9]{1,2}[./][0-9]{4}"
)
_AMOUNT_KEYS = ("amount", "count", "quantity", "qty", "n", "num", "number", "value")
_PLAIN_INT = re.compile(r"-?[0-9]{1,18}+")
_PLAIN_FLOAT = re.compile(r"-?[0-9]{1,18}+(?:\.[0-9]{1,30}+)?+")


class _Empty:
    """The type of `EMPTY`."""

    def __repr__(self) -> str:
        return "EMPTY"


# The value of a cell that gives none.
EMPTY: Any = _Empty()


def is_multivalued(type: Type) -> bool:
    """Tell whether a cell of this type holds several values: a list or a vec."""
    return isinstance(types.required(type), ListOf | Struct)


def check_for_error(text: str) -> None:
    """Raise `ValueError` if the cell shows a spreadsheet's own error, such as `#REF!`."""
    if text == UNSAVED_FORMULA:
        raise ValueError(
            "this formula has no saved value, and rulesim cannot compute it; open the workbook in "
            "a spreadsheet and save it"
        )
    if text == CIRCULAR_FORMULA:
        raise ValueError("this formula depends on a circular reference")
    if text == REPEATED:
        raise ValueError("its key is given twice, with different values")
    if text.startswith(FAILED_PATH):
        raise ValueError(f"its path fails here: {text.removeprefix(FAILED_PATH)[:200]}")
    if text[:1] in "#E" and SPREADSHEET_ERROR.fullmatch(text):
        raise ValueError(f"this cell holds the spreadsheet's error {text}")


class Cells:
    """The parser for one column's cells. Its methods raise `ValueError` with words for the user.

    It belongs to a column since `1.200` or `1,5` can be understood only from the other cells.
    """

    def __init__(
        self,
        texts: Collection[str],
        marks: Callable[[], Collection[str]],
        has_points: bool,
        options: Options | None = None,
    ) -> None:
        """Prepare to parse a column whose distinct texts are `texts`.

        `marks` returns the decimal marks that the table is seen to use, and is called only if they
        matter. With `has_points`, a point is a decimal mark unless its cell is marked as text.
        """
        self._marks, self._has_points = cache(marks), has_points
        self._options = options or Options()
        self._dates = DatedCells(texts, self._options)
        self._lists = ListCells(texts, self._marks, self._options, self._choice)
        # For each enum: its values, and those values by their normalized names.
        self._spellings: dict[Enum, tuple[set[str], dict[str, list[str]]]] = {}
        # A suggestion looks at every name, so only the first errors get one.
        self._suggestions_left = 50

    def number(self, text: str) -> str:
        """Rewrite a cell's number as the rules would write it: `1.200,5` gives `1200.5`."""
        check_for_error(text)
        if _DATE.fullmatch(text):
            raise ValueError(
                f"expected a number, not the date {shown(text)}; a spreadsheet may have converted "
                "what was typed into a date"
            )
        if text.startswith("="):
            raise ValueError(
                f"expected a number, not the formula {shown(text)}; save its value instead"
            )
        if self._options.times and re.fullmatch(r"[0-9]{1,9}:[0-5][0-9]", text):
            larger, smaller = map(int, text.split(":"))
            return f"{(larger * 60 + smaller) * (60 if self._options.times == HOURS_FIRST else 1)}s"
        has_point = self._has_points and "." in text and not text.startswith(TEXT_MARK)
        try:
            return numeral(text, (lambda: ".") if has_point else self._marks)
        except Ambiguous as error:
            raise ValueError(f"{error}{self._options.choice(error.option)}") from None

    def date(self, text: str) -> datetime:
        """Parse a cell as a date."""
        check_for_error(text)
        return self._dates.date(text)

    def value(self, type: Type, text: str) -> Any:
        """Parse a cell as a value of `type`, or return `EMPTY` if it gives none.

        A reference to an entity, or a `TEXT`, stays as its text.
        """
        if not text:
            return EMPTY
        if type is types.FLOAT and self._is_plain_float(text):
            return float(text)
        if type is types.INT and _PLAIN_INT.fullmatch(text):
            return int(text)
        check_for_error(text)
        inner = types.required(type)
        if isinstance(inner, Enum) and (name := self._choice(inner, text)):
            return name
        # A row may well be called `NA`.
        of_names = inner.item if isinstance(inner, ListOf) else None
        if isinstance(of_names, Enum) and (name := self._choice(of_names, text)):
            return [name]
        if inner is not types.TEXT and (nested := _nested(text)) is not None:
            return self._from_json(inner, nested)
        if isinstance(inner, PerEnum):
            return self._per_enum(inner, text)
        if inner is not type and text.lower() == "none":
            return None
        if inner is types.TEXT or isinstance(inner, Entity):
            return text
        if is_missing(text) or (text == "None" and not isinstance(inner, Enum)):
            return EMPTY
        if isinstance(inner, Enum):
            self._suggestions_left -= 1
            # More than 16 choices are listed as "and N more", so 17 are enough to show that.
            choices = inner.values if self._suggestions_left >= 0 else inner.values[:17]
            return read_choice(text, choices, f"a value of `{inner}`")
        if isinstance(inner, ListOf):
            return [self._item(inner.item, each) for each in self._lists.items(inner.item, text)]
        if isinstance(inner, Struct):
            return self._struct(inner, text)
        if inner is types.BOOL:
            return read_value(inner, _TRUTHS.get(text.lower().rstrip("\ufe0f"), text))
        return read_value(inner, text) if inner is types.DICE else self._quantity(inner, text)

    def item_texts(self, type: Type, text: str) -> list[str]:
        """Return the text of each item of a list's cell, or else just the cell's."""
        with suppress(ValueError):
            if text and isinstance(type, ListOf):
                return self._lists.items(type.item, text)
        return [text]

    def unit_in(self, text: str) -> str | None:
        """Return the unit of a number, or "" if it is bare. Zero or any other text gives None."""
        if _PLAIN_FLOAT.fullmatch(text):
            return "" if float(text) else None
        with suppress(ValueError):
            if read_numeric(number := self.number(text)):
                return number[len(number.rstrip(ascii_lowercase + "%")) :]
        return None

    def _quantity(self, type: Type, text: str) -> Any:
        """Parse a cell as an int, a float or a timer's duration."""
        could_be_list = (
            bool(re.fullmatch("[0-9]+/[0-9]+/[0-9]{1,3}", text)) and not self._options.start
        )
        if type not in types.WHOLES and is_date(text) and not could_be_list:
            return self._dates.time(text)
        number = self.number(text)
        try:
            fraction = read_fraction(number)
        except ValueError:
            if not self._options.is_stored:
                raise
            fraction = float(Fraction(number.replace(" ", "")))
        with suppress(ValueError):
            return read_value(type, number if fraction is None else fraction)
        wanted = "a whole number" if type in types.WHOLES else "a number"
        raise ValueError(f"expected {wanted}, not {shown(text)}{_hint(text) or about_units(text)}")

    def _per_enum(self, type: PerEnum, text: str) -> Any:
        """Parse a cell that has one value for all the items, or names some, as `3 ore` does."""
        try:
            item = self.value(type.item, text)
            return item if item is EMPTY else dict.fromkeys(type.enum.values, item)
        except ValueError:
            if is_numeral(text) or not names_items(type, text):
                raise
        items = read_named_items(type, text, partial(self._choice, type.enum))
        return {name: self._item(type.item, each) for name, each in items.items()}

    def _from_json(self, type: Type, nested: dict[str, Any] | list[Any]) -> Any:
        """Parse a list or an object from a document as a list, a vec or a `float[Element]`."""
        if isinstance(type, ListOf) and isinstance(nested, list):
            return [self._item(type.item, _json_text(each)) for each in nested]
        if isinstance(type, Struct):
            parts = nested
            if isinstance(nested, dict):
                named = {loose(key): each for key, each in nested.items()}
                if named.keys() == type.members.keys():
                    parts = [named[name] for name in type.members]
            if isinstance(parts, list) and len(parts) == len(type.members):
                return tuple(map(self._item, type.members.values(), map(_json_text, parts)))
        if isinstance(type, PerEnum) and isinstance(nested, list):
            amounts = "|".join(self._amount_text(type.enum, each) for each in nested)
            return self._per_enum(type, amounts) if nested else {}
        if isinstance(type, PerEnum) and isinstance(nested, dict):
            items = {
                self._item(type.enum, key): self.value(type.item, _json_text(each))
                for key, each in nested.items()
            }
            if len(items) == len(nested):
                return {name: item for name, item in items.items() if item is not EMPTY}
        raise ValueError(wrong_shape(type, nested))

    def _amount_text(self, enum: Enum, item: Any) -> str:
        """Return an item such as `{"item": "ore", "count": 3}` or `["ore", 3]` as `ore: 3`."""
        if isinstance(item, str):
            return item
        parts = item if isinstance(item, list) else []
        if isinstance(item, dict):
            parts = [
                each for each in item.values() if isinstance(each, str) and self._choice(enum, each)
            ]
            parts += [each for key, each in item.items() if loose(key) in _AMOUNT_KEYS]
        texts = sorted(map(_json_text, parts), key=is_numeral)
        if [is_numeral(each) for each in texts] != [False, True]:
            raise ValueError(
                f"expected a value of `{enum}` with its `count` or `amount`, not {shown(item)}; "
                "for other keys, name them in the path, as in `[].[item, chance]`"
            )
        return ": ".join(texts)

    def _is_plain_float(self, text: str) -> bool:
        """Tell whether Python's `float` would parse a text as the table means it."""
        return bool(_PLAIN_FLOAT.fullmatch(text)) and (text[-4:-3] != "." or self._reads_points())

    def _reads_points(self) -> bool:
        """Tell whether the point in `1.234` is a decimal mark, and not a thousands separator."""
        return self._has_points or self._marks() == {"."}

    def parse_in_bulk(self, type: Type, texts: list[str]) -> list[Any] | None:
        """Return what `value` would for each text, if all are plain numbers, names or empty.

        This is much faster for a long column. It returns None if any text needs a closer look.
        """
        is_optional, type = isinstance(type, types.Optional), types.required(type)
        joined = "\n".join([*texts, ""])
        if type is types.TEXT or isinstance(type, Entity):
            if joined.startswith(("#", "Err:")) or "\n#" in joined or "\nErr:" in joined:
                return None
            if is_optional:
                return [None if text.lower() == "none" else text or EMPTY for text in texts]
            return [text or EMPTY for text in texts]
        if type not in types.NUMBERS or joined.count("\n") != len(texts):
            return None
        if type is types.FLOAT and (times := self._dates.times_in_bulk(texts, joined, EMPTY)):
            return times
        plain, read = (_PLAIN_INT, int) if type is types.INT else (_PLAIN_FLOAT, float)
        if not re.fullmatch(f"(?:(?:{plain.pattern})?\n)*+", joined):
            return None
        if re.search(r"\.[0-9]{3}\n", joined) and not self._reads_points():
            return None
        return [read(text) if text else EMPTY for text in texts]

    def _choice(self, enum: Enum, text: str) -> str | None:
        """Return the enum's value that a text names, exactly or else loosely, if just one fits."""
        if enum not in self._spellings:
            by_loose_name = defaultdict(list)
            for name in enum.values:
                by_loose_name[loose(name)].append(name)
            self._spellings[enum] = set(enum.values), by_loose_name
        exact, similar = self._spellings[enum]
        if text in exact:
            return text
        # A number must match exactly: `1.5` is not the row `15`.
        fitting = [] if _PLAIN_FLOAT.fullmatch(text) else similar.get(loose(text), [])
        if not fitting and text.startswith(TEXT_MARK):
            return self._choice(enum, text[1:])
        return fitting[0] if len(fitting) == 1 else None

    def _item(self, type: Type, text: str) -> Any:
        """Parse one item of a list or a vec, which must not be empty."""
        if (value := self.value(type, text)) is EMPTY:
            raise ValueError(f"every item needs a value, but one is {shown(text)}")
        return value

    def _struct(self, type: Struct, text: str) -> tuple[Any, ...]:
        """Parse a cell that holds all the members of a vec, such as `(1.5, 2)` or `1,5 2`."""
        inner = text.strip("()[] ")
        for parts in (ITEM_SEPARATOR.split(inner), inner.split(",")):
            if len(parts) == len(type.members):
                return tuple(map(self._item, type.members.values(), map(str.strip, parts)))
        value: tuple[Any, ...] = read_value(type, text)
        return value


def wrong_shape(type: Type, nested: dict[str, Any] | list[Any]) -> str:
    """Return the message for a list or an object that cannot be a value of a type."""
    sort = "an object" if isinstance(nested, dict) else "a list"
    return f"expected {types.described(type)}, not {sort}, {shown(nested)}"


def _nested(text: str) -> dict[str, Any] | list[Any] | None:
    """Return the list or object that a cell has as JSON, or None. A plain list needs no JSON."""
    if text[0] == "{" or (text[0] == "[" and ('"' in text or text == "[]")):
        with suppress(json.JSONDecodeError):
            nested: dict[str, Any] | list[Any] = json_in_cell(text)
            return nested
    return None


def _json_text(value: Any) -> str:
    """Return a value inside a cell's JSON as the text of a cell of its own."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        # With a fourth decimal, its point cannot be taken for a thousands separator.
        return re.sub(r"(\.[0-9]{3})$", r"\g<1>0", repr(value))
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _hint(text: str) -> str:
    """Return a hint to append to a message if a text that is no number has a known cause."""
    if text[0] in "<>≤≥" and is_numeral(text[1:].lstrip("= ")):
        return "; this is only a limit, so write a number, or leave the cell empty"
    if looks_like_dice(text):
        return "; for dice, make the type `dice`"
    is_list = re.fullmatch(r"\[.*\]|[0-9.]+([/|][0-9.]+)+", text)
    return "; for several values, make the type a list, such as `list[int]`" if is_list else ""
