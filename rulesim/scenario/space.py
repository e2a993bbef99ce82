"""Computes the size of the space, from params or from a map, and checks its limits."""

import math
from collections.abc import Sequence
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError, Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.const_eval import evaluate
from rulesim.language.ir.model import CheckedModel
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.schema import SimConfig


def size_by_map(document: Entry, model: CheckedModel, width: int, height: int) -> None:
    """Set the params that are the sides of the space to a map's size, unless they are given."""
    params = document.value.setdefault("params", entry_at({}, document.span)).value
    for side, size in (
        ((model.space.width, width), (model.space.height, height)) if model.space else ()
    ):
        side = side.value if isinstance(side, t.Convert) else side
        if (
            isinstance(side, t.GlobalRead)
            and side.variable.word == "param"
            and isinstance(params, dict)
        ):
            params.setdefault(side.variable.name, entry_at(size, document.at(["map"]).span))


def space_size(
    model: CheckedModel, params: dict[str, Any], most_cells: int | None = None
) -> tuple[float, float]:
    """Return the space's width and height. `most_cells` is the limit, for a world with a grid."""
    if model.space is None:
        return 1.0, 1.0
    width, height = (evaluate(side, params) for side in (model.space.width, model.space.height))
    size = f"{width:g} by {height:g}"
    if not (1e-9 <= width <= 1e15 and 1e-9 <= height <= 1e15):
        message = f"the space is {size}, but each side must be from 1e-9 to 1e15"
        raise InputError(Diagnostic(Code.SETTING, message, model.space.span))
    if model.is_hex and (width % 1 or height % (2 if model.space.edges == "wrap" else 1)):
        need = (
            "a whole number for each side"
            if width % 1 or height % 1
            else "an even number of rows to wrap"
        )
        message = f"the space is {size}, but a hex grid needs {need}"
        raise InputError(Diagnostic(Code.SETTING, message, model.space.span))
    if most_cells is not None and math.ceil(width) * math.ceil(height) > most_cells:
        message = f"a grid of {size} has more than the limit of {most_cells:,} cells"
        raise InputError(
            Diagnostic(Code.LIMIT, message, model.space.span, help="raise `cells` under `[limits]`")
        )
    return width, height


def check_space(
    model: CheckedModel,
    config: SimConfig,
    drawn: Entry | None,
    rows: Sequence[tuple[Sequence[str], Span]],
) -> None:
    """Raise if the space is beyond its limits, or the map `drawn` does not fit in it."""
    most_cells = config.limits.cells if model.uses_cells or drawn else None
    width, height = space_size(model, config.param_values, most_cells)
    if drawn and not (model.space and model.cell):
        raise InputError(Diagnostic(Code.SETTING, "a map needs a `space` in the rules", drawn.span))
    if drawn and model.space and rows and (len(rows[0][0]) > width or len(rows) > height):
        message = (
            f"the map is {len(rows[0][0])} by {len(rows)}, but the space is only {width:g} "
            f"by {height:g}"
        )
        raise InputError(
            Diagnostic(Code.SETTING, message, drawn.span, related=[(model.space.span, "the space")])
        )
