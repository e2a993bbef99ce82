"""Lowers a `show` line to a kernel that fills `sketch`. `runtime/pictures.py` reads it.

Each entity gets a glyph and a colour, as hashes of their text. All but cells then get where they
are, where their line ends, and how far they reach.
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


def lower_show(unit: Unit, shown: tuple[Show, Table]) -> str:
    show, table = shown
    frame = Frame(unit, kernel_name("show", show.title, table.record), show)
    frame.emit("world.sketch_size = 0")
    with each(frame, everyone(frame, table.record)) as (entity, key):
        subject = Value(entity.type, entity.parts, Whose.OWN)
        frame.emit(f"world.actor = {tagged(frame, subject)}", "world.fuel = world.max_loop_turns")
        with frame.using(subject=subject, luck=f"chain(world.luck, {key})"):
            words = [
                frame.pinned(show.glyph).code,
                frame.pinned(show.color).code if show.color else "0",
            ]
            if not table.is_cell:
                words += words_of(_shape(frame, show, table, subject))
            frame.append_words("sketch", words)
    return frame.finish(effort=Effort.LIGHT)


def _shape(frame: Frame, show: Show, table: Table, subject: Value) -> list[Value]:
    def given(expr: Expr | None, otherwise: Value) -> Value:
        return finite(frame, frame.value(expr), expr.span) if expr else otherwise

    place = blank(VEC)
    if frame.layout.is_placed(table, "pos"):
        place = field_in_place(frame, subject, table.record.fields["pos"])
    start = given(show.start, place)
    return [start, given(show.end, start), given(show.reach, blank(FLOAT))]
