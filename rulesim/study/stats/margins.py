"""Margins. A margin is the size of change that does not matter, so that it is `equivalent`."""

from dataclasses import dataclass, field

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, misuse
from rulesim.scenario.settings.ranges import read_radius


@dataclass(frozen=True)
class Margin:
    """A size in its statistic's own unit, or a share of the value before."""

    size: float
    is_relative: bool = False
    written: str = field(default="", compare=False)

    def around(self, before: float) -> float:
        """Return its absolute size, for a statistic that had this value before the edit."""
        return self.size * abs(before) if self.is_relative else self.size

    def is_within(self, other: "Margin") -> bool:
        """Return whether it is sure to be no wider than another."""
        return self.is_relative == other.is_relative and self.size <= other.size

    def check_fits_a_share(self, label: str) -> None:
        """Raise `InputError` if it is so wide that every change in a share would lie within it."""
        if self.size >= 1 and not self.is_relative:
            size = f"{self.size:g}"
            raise misuse(
                f"`{label}` is a share, from 0 to 1, so a margin of {size} would allow any change",
                f"write `{self.size / 100:g}` for {size} percentage points, or `{size}%` for "
                f"{size}% of the value before the edit",
            )


def read_margin(metric: str, written: object, span: Span | None = None) -> Margin:
    """Parse a margin: a size such as `1`, or a share of the value before, such as `±5%`."""
    try:
        size, is_relative = read_radius(written)
    except ValueError:
        size, is_relative = -1, False
    if size < 0:
        message = f"the margin of `{metric}` must be a size such as 1 or 5%, not `{written}`"
        raise InputError(Diagnostic(Code.USAGE, message, span))
    return Margin(size, is_relative, str(written))
