"""Defines the built-in `happens`, which turns a rate into a random outcome for one tick.

`define` takes a signature, a kernel expression and the text for the manual. `{rng_key}` is the hash
that identifies the draw.
"""

from rulesim.language.ir.builtins.registry import define

define(
    "happens(rate: float) -> bool",
    "happens({rng_key}, {rate})",
    "Whether something that occurs at random at this rate, such as `0.3 / 1d`, occurs in this "
    "tick. In a rule with `every`, the period is `elapsed`.",
)
