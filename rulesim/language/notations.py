"""Splits the texts in which people write several values at once, for cells and settings alike.

Those are amounts, such as `3 ore, 1 wood`, and items between slashes, such as `10/20/40`. Each
function raises `ValueError` with a message for the user.
"""

import math
import re
from collections.abc import Callable, Iterator

from rulesim.language.ir import types

_FRACTION = re.compile(r"(-?[0-9]{1,9}) ?/ ?([1-9][0-9]{0,8})")
_SLASHED = re.compile(r"[^\s/,;|]+(?:\s*/\s*[^\s/,;|]+)+")
# A fraction with a unit, as in `1/60s`, is one duration.
_DURATION = re.compile(r"[0-9.]+/[0-9]+[a-z]+")
# Above this, nobody means a lone `a/b` in a list as a fraction, unless `a` is 1.
_LARGEST_DENOMINATOR = 100
# A comma separates two amounts, unless it stands between two digits.
_BETWEEN_AMOUNTS = re.compile(r"[;|\n]|(?<![0-9]),|,(?![0-9])|\s\+\s")
# The ways to write one amount, in order of preference. A name may itself hold spaces and digits.
_AMOUNT_FORMS = [
    re.compile(form)
    for form in (
        r"(?P<name>.+?)\s*[:=]\s*(?P<amount>[^:=]+)",
        r"(?P<amount>[-+−.0-9][^\sx×*]*)\s*[x×*]\s*(?P<name>.+)",
        r"(?P<amount>[-+−.0-9]\S*(?: %)?)\s+(?P<name>.+)",
        r"(?P<name>.+?)(?:\s+x|\s*[×*])\s*(?P<amount>[-+−.0-9]\S*)",
        r"(?P<name>.+?)\s*\((?P<amount>[^()]+)\)",
        r"(?P<name>.+)\s(?P<amount>[-+−.0-9]\S*(?: %)?)",
    )
]
_LONGEST_AMOUNT = 200


def read_fraction(text: str) -> float | None:
    """Return the value of a fraction such as `1/4`, or None if the text has another form.

    One that is not in its lowest terms, such as `20/60`, is more likely a range or two levels.
    """
    if not (match := _FRACTION.fullmatch(text)):
        return None
    above, below = int(match[1]), int(match[2])
    if math.gcd(above, below) > 1 or below == 1:
        raise ValueError(
            f"{text} could be a fraction or two numbers; write {above / below:.6g} for the "
            "fraction, or make the type a list, such as `list[float]`"
        )
    return above / below


def proves_slashed_items(text: str) -> bool:
    """Return whether a text can only be items between slashes, as `1/2/3` and `20/60` can."""
    if not _SLASHED.fullmatch(text) or _DURATION.fullmatch(text):
        return False
    if not (match := _FRACTION.fullmatch(text)):
        return True
    above, below = abs(int(match[1])), int(match[2])
    is_large = above > 1 and below > _LARGEST_DENOMINATOR
    return above >= below or math.gcd(above, below) > 1 or is_large


def slashed_items(
    item: types.Type,
    text: str,
    others_prove: Callable[[], bool] = lambda: False,
    has_marks: Callable[[list[str]], bool] = lambda items: False,
) -> list[str]:
    """Return a list's items if only slashes separate them, and otherwise nothing.

    Among floats, `1/4` is a fraction. `others_prove` tells whether the other cells of its column
    have items between slashes, which overrules that. `has_marks` tells whether the commas in some
    items belong to their numbers.
    """
    if not _SLASHED.fullmatch(text.replace(",", ".")) or _DURATION.fullmatch(text):
        return []
    items = [each.strip() for each in text.split("/")]
    if "," in text and not has_marks(items):
        return []
    unit = re.fullmatch(r"[-+0-9.,]+(%|[A-Za-z]+)", items[-1])
    if unit and all(each[-1].isdigit() for each in items[:-1]) and {*items[:-1]} != {"0"}:
        each_with_it = "/".join([*(each + unit[1] for each in items[:-1]), items[-1]])
        raise ValueError(f"only the last item of {text} has a unit; write {each_with_it}")
    if item is not types.FLOAT or "," in text or proves_slashed_items(text) or others_prove():
        return items
    if items[0] == "1":
        return []
    raise ValueError(
        f"{text} could be one fraction or two items; write `{' '.join(items)}` for two, or the "
        "fraction as a decimal"
    )


def read_amounts(text: str, name_of: Callable[[str], str | None]) -> list[tuple[str, str]]:
    """Return each name and the text of its amount, from `3 ore, 1 wood`, `ore:3|wood:1` and so on.

    `name_of` gives the value of an enum that a text names, or None. A name that stands alone has
    the amount "". An unknown name is returned as it is written, for the caller to report.
    """
    inner = text[1:-1] if text[:1] + text[-1:] in ("[]", "{}") else text
    parts = filter(None, map(str.strip, _BETWEEN_AMOUNTS.split(inner)))
    return [amount for part in parts for amount in _amounts_in(part, name_of)]


def _amounts_in(text: str, name_of: Callable[[str], str | None]) -> Iterator[tuple[str, str]]:
    """Yield the amount in a text, or the several that only spaces or slashes separate."""
    if name := name_of(text):
        yield name, ""
        return
    matches = [
        (match["name"].strip("\"' "), match["amount"].strip())
        for form in _AMOUNT_FORMS
        if len(text) < _LONGEST_AMOUNT and (match := form.fullmatch(text))
    ]
    if known := [(name, amount) for written, amount in matches if (name := name_of(written))]:
        yield known[0]
    elif len(words := re.split(r"[\s/]+", text)) > 1 and all(
        name_of(re.split("[:=]", word)[0]) for word in words
    ):
        for word in words:
            yield from _amounts_in(word, name_of)
    else:
        yield matches[0] if matches else (text, "")
