"""Defines `roll`, and the members of dice: `mean`, `min` and `max`.

In the kernel expressions, the five ints of the argument `d` are `{d.constant}` and `{d.a}` to
`{d.d}`. See `ir.nodes.Builtin` for the options.
"""

from rulesim.kernel.lib.core.dice import MOST_ROLLED
from rulesim.language.ir.builtins.registry import define
from rulesim.language.ir.nodes import Builtin
from rulesim.language.ir.types import DICE, FLOAT, INT

_TERMS = "{d.a}, {d.b}, {d.c}, {d.d}"
_DICE = f"{{d.constant}}, {_TERMS}"

define(
    "roll(d: dice, times: int) -> int",
    f"dice_roll({{rng_key}}, {_DICE}, {{times}})",
    "The total of a roll of the dice. With `times`, the dice are rolled that many times, and the "
    "constant is added once.",
    defaults={"times": 1},
    needs=(
        f"{{times}} == 1 or {{times}} >= 0 and {{times}} <= {MOST_ROLLED} and "
        f"{{times}} * dice_count({_TERMS}) <= {MOST_ROLLED}",
        f"`times` to be 0 or more, and at most {MOST_ROLLED:,} dice in all",
    ),
)

DICE_MEMBERS = {
    "mean": Builtin("mean", {"d": DICE}, FLOAT, f"dice_mean({_DICE})", always_finite=True),
    "min": Builtin("min", {"d": DICE}, INT, f"dice_end({_DICE}, -1)"),
    "max": Builtin("max", {"d": DICE}, INT, f"dice_end({_DICE}, 1)"),
}
