"""The grammar of lists and ranges, for every flag, scenario key and API call that takes one.

    list   = item ("," item)*           1,2,3   1..3,10   (1,2),(3,4)
    item   = range | value
    range  = (ends | around) [":" step]
    ends   = [number] ".." [number]     1..3    ..180     2min..
    around = [number] "±" number        4±1     4+-25%    ±40%

A number may have a unit, and `language/value_readers.py` reads it. This module knows nothing of
what the range is for: `domains.py` fits it to a setting, and a target takes it through
`read_interval`. Every function raises `ValueError` with a message for the user.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rulesim.language.value_readers import read_numeric, shown

_DOTS = re.compile(r"\.\.+|…")
_PLUS_MINUS = re.compile(r"±|\+/?-")
_UNIT = re.compile(r"[\d.]\s*(%|[a-z]+)$")
_INFINITY = Decimal("Infinity")


@dataclass(frozen=True)
class Range:
    """The numbers from `start` to `end`, both included. It may go down, and open ends are infinite.

    It holds decimals, so that `0.1..0.3:0.1` passes through 0.2 exactly.
    """

    start: Decimal
    end: Decimal
    step: Decimal | None = None
    # Whether it counts in degrees, which `number` then turns into radians.
    in_degrees: bool = False
    # Whether it was written with `±`, so that its ends were not chosen and may be moved inward.
    is_centred: bool = False
    # As it was written, for messages.
    text: str = ""

    @property
    def is_open(self) -> bool:
        return self.start.is_infinite() or self.end.is_infinite()

    def number(self, position: Decimal) -> float:
        """Return the value at a position in this range, such as its `start`."""
        return math.radians(position) if self.in_degrees else float(position)

    @property
    def step_count(self) -> int:
        """How many steps lead from the start to the end. The step is 1 unless it is given."""
        return math.ceil(abs((self.end - self.start) / (self.step or 1)))

    def positions(self) -> Iterator[Decimal]:
        """Yield the position of each step. The end comes last, even after a shorter step."""
        step = (self.step or Decimal(1)).copy_sign(self.end - self.start)
        yield from (self.start + rank * step for rank in range(self.step_count))
        yield self.end

    def check_rises(self) -> None:
        """Raise if the range goes down, for those uses in which it has no direction."""
        if self.start > self.end:
            raise ValueError(f"{shown(self.text)} ends before it starts")


def split_list(text: str) -> list[str]:
    """Split text at each comma that is outside brackets, and strip the items."""
    items, start, depth = [], 0, 0
    for at, character in enumerate(text):
        if character in "([":
            depth += 1
        elif character in ")]":
            depth = max(depth - 1, 0)
        elif character == "," and depth == 0:
            items.append(text[start:at].strip())
            start = at + 1
    return [*items, text[start:].strip()]


def is_range(written: Any) -> bool:
    """Return whether an item is written as a range, rightly or not."""
    return isinstance(written, str) and bool(_DOTS.search(written) or _PLUS_MINUS.search(written))


def read_range(text: str, default_centre: Callable[[], float]) -> Range:
    """Read one range. `default_centre` gives the centre of `±5`, or raises if there is none."""
    body, colon, step_text = (each.strip() for each in text.partition(":"))
    is_centred = bool(_PLUS_MINUS.search(body))
    sides = [each.strip() for each in (_PLUS_MINUS if is_centred else _DOTS).split(body)]
    is_complete = len(sides) == 2 and (sides[1] if is_centred else any(sides))
    if not is_complete or (colon and not step_text):
        raise ValueError(f"expected a range, written `from..to:step`, not {shown(text)}")
    left, right = sides
    # A percentage is a share of the centre, unless the centre is one too: `50% ± 5%` ends at 55%.
    is_relative = is_centred and right.endswith("%") and not left.endswith("%")
    numbers = [left] if is_relative else [left, right]
    numbers += [step_text] if colon else []
    if is_centred or colon or not _is_share_up_to_number(left, right):
        _check_units(numbers)
    in_degrees = all(each.endswith("deg") or each == "0" for each in numbers)

    def decimal(written: str) -> Decimal:
        return to_decimal(read_numeric(written.removesuffix("deg") if in_degrees else written))

    if is_centred:
        centre = decimal(left) if left else to_decimal(default_centre())
        radius = abs(decimal(right) * centre if is_relative else decimal(right))
        start, end = centre - radius, centre + radius
    else:
        start = decimal(left) if left else -_INFINITY
        end = decimal(right) if right else _INFINITY
    step = decimal(step_text) if colon else None
    if step == 0:
        raise ValueError("the step of a range cannot be 0")
    if step and step < 0 and start < end and not is_centred:
        raise ValueError("this range goes up, so its step cannot be negative")
    return Range(start, end, step and abs(step), in_degrees, is_centred, text.strip())


def _is_share_up_to_number(start: str, end: str) -> bool:
    """Return whether a range is like `50%..1.2`, whose end cannot be meant as a percentage."""
    if not (start.endswith("%") and end[-1:].isdigit()):
        return False
    return read_numeric(end) / 100 < read_numeric(start) <= read_numeric(end)


def _check_units(numbers: list[str]) -> None:
    """Raise if one of a range's numbers has a unit and another has none, as in `1..2min`.

    The bare one may be meant in that unit, or in seconds or as a fraction. Zero is both.
    """
    units = {each: match[1] for each in numbers if (match := _UNIT.search(each))}
    unit = next((each for each in units.values() if each != "s"), None)
    for bare in numbers if unit else ():
        if bare and bare not in units and read_numeric(bare):
            plain = "" if unit in ("%", "deg") else f", or {bare}s for seconds"
            raise ValueError(
                f"{bare} needs a unit, because another number in the range has one: write "
                f"{bare}{unit}{plain}"
            )


def read_interval(written: Any) -> tuple[float, float]:
    """Return the least and greatest value of one range that has no step, such as a target's."""

    def no_centre() -> float:
        raise ValueError(f"{shown(written)} has no value to start from; write one before the ±")

    if isinstance(written, str):
        is_list = len(split_list(written)) > 1 or written.strip().startswith("[")
    else:
        is_list = isinstance(written, Sequence)
    if is_list:
        raise ValueError("expected a range, not a list")
    if not is_range(written):
        raise ValueError(f"expected a range, not {shown(written)}")
    found = read_range(written, no_centre)
    if found.step:
        raise ValueError(f"expected a range with no step, not {shown(written)}")
    found.check_rises()
    return found.number(found.start), found.number(found.end)


def read_radius(written: Any) -> tuple[float, bool]:
    """Read a distance to either side: `1`, `5%` or `±5%`. Return it, and whether it is a share."""
    if isinstance(written, str) and (sign := _PLUS_MINUS.match(written.strip())):
        written = written.strip()[sign.end() :]
    return float(read_numeric(written)), str(written).strip().endswith("%")


def to_decimal(number: float) -> Decimal:
    """Return the shortest decimal that stands for a number, so that 0.1 is a tenth."""
    return Decimal(repr(number))
