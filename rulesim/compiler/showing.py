"""Lowers the `show` lines of a kind to a kernel that fills `sketch`, for `runtime/pictures.py`.

Each entity gets the rank of the line that draws it, or -1, then a glyph and a colour as hashes of
their text. All but cells then get where they are, where their line ends, and how far they reach.
"""

from rulesim.compiler.arithmetic import finite
from rulesim.compiler.frame import Frame, Unit, Value, Whose, blank, kernel_name, words_of
from rulesim.compiler.kernels import Effort
from rulesim.compiler.layout import Table
from rulesim.compiler.loops import each, everyone
from rulesim.compiler.references import field_in_place, tagged
from rulesim.language.model import Show
from rulesim.language.tree import Expr
from rulesim.language.types import FLOAT, VEC

CELL_WORDS, ENTITY_WORDS = 3, 8


def lower_shows(unit: Unit, shown: tuple[tuple[Show, ...], Table]) -> str:
    """The last line whose `where` holds is the one that draws."""
    shows, table = shown
    frame = Frame(unit, kernel_name("show", table.record), shows[0])
    frame.emit("world.sketch_size = 0")
    with each(frame, everyone(frame, table.record)) as (entity, key):
        subject = Value(entity.type, entity.parts, Whose.OWN)
        frame.emit(f"world.actor = {tagged(frame, subject)}", "world.fuel = world.max_loop_turns")
        for rank, show in reversed(list(enumerate(shows))):
            with (
                frame.using(routine=show, subject=subject, luck=f"chain(world.luck, {key})"),
                frame.block(f"if {frame.value(show.where).code if show.where else True}"),
            ):
                color = frame.pinned(show.color).code if show.color else "0"
                shape = [] if table.is_cell else words_of(_shape(frame, show, table, subject))
                frame.append_words(
                    "sketch", [str(rank), frame.pinned(show.glyph).code, color, *shape]
                )
                frame.emit("continue")
        frame.append_words(
            "sketch", ["-1", *"0" * ((CELL_WORDS if table.is_cell else ENTITY_WORDS) - 1)]
        )
    return frame.finish(effort=Effort.LIGHT)


def _shape(frame: Frame, show: Show, table: Table, subject: Value) -> list[Value]:
    def given(expr: Expr | None, otherwise: Value) -> Value:
        return finite(frame, frame.value(expr), expr.span) if expr else otherwise

    place = blank(VEC)
    if frame.layout.is_placed(table, "pos"):
        place = field_in_place(frame, subject, table.record.fields["pos"])
    start = given(show.start, place)
    return [start, given(show.end, start), given(show.reach, blank(FLOAT))]
