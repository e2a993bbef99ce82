"""A report as data: sections of sentences, tables and figures, with no layout.

Every string here is plain text, and may be a user's. Builders escape nothing, because each renderer
escapes for its own medium. In a sentence, `backticks` mark code.

A builder usually takes `for_file`. A report on the terminal is kept short, and is read beside the
command that made it. One in a file must stand alone, so it also has every row and figure.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    # Figures need NumPy, which the smallest commands start faster without.
    from rulesim.report.figures import Figure

# What a piece of text means. Each renderer chooses how that looks, and none may rely on colour.
Style = Literal[
    "plain", "strong", "quiet", "accent", "good", "bad", "caution", "alarm", "higher", "lower"
]


@dataclass(frozen=True)
class Styled:
    """A piece of text in one style."""

    text: str
    style: Style


# Text for one line or one cell, whose pieces may differ in style.
Phrase = str | Styled | list[str | Styled]


def strong(text: str) -> Styled:
    return Styled(text, "strong")


def quiet(text: str) -> Styled:
    return Styled(text, "quiet")


def pieces(phrase: Phrase, default: Style = "plain") -> list[Styled]:
    """Return a phrase's pieces that are not empty. Bare strings get the default style."""
    parts = phrase if isinstance(phrase, list) else [phrase]
    styled = (part if isinstance(part, Styled) else Styled(part, default) for part in parts)
    return [piece for piece in styled if piece.text]


def plain_text(phrase: Phrase) -> str:
    """Return a phrase's text without its styles."""
    return "".join(piece.text for piece in pieces(phrase))


@dataclass
class Paragraph:
    """A sentence or a few. The terminal indents and wraps it."""

    text: Phrase


def notes(sentences: Iterable[str]) -> list[Paragraph]:
    """Return a quiet paragraph for each sentence."""
    return [Paragraph(quiet(sentence)) for sentence in sentences]


@dataclass
class Line:
    """One line whose own spacing matters, such as a branch of a tree. It is never wrapped."""

    text: Phrase


@dataclass
class Findings:
    """What a reader who reads nothing else should know. Each item is a bold lead, and the rest."""

    items: Sequence[tuple[str, str]]


@dataclass
class Command:
    """A shell command to copy, and a few words that say what it is for."""

    text: str
    purpose: str = ""


@dataclass
class Column:
    """A table's column. A `name` is one that the user chose, and `code` is from their files."""

    heading: str = ""
    kind: Literal["text", "number", "name", "code"] = "text"
    # For the cells that have no style of their own.
    style: Style = "plain"


@dataclass
class ChartColumn:
    """A column of small charts made of characters, such as sparklines. A page leaves it out."""

    heading: str
    # Given a width in characters, this returns a chart for each row.
    draw: Callable[[int], Sequence[Phrase]]
    # The widths between which the renderer may choose.
    narrowest: int
    widest: int


@dataclass
class Table:
    """Rows of cells under columns. A table with no rows is left out."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Phrase]]
    # These follow the other columns, if there is room.
    charts: Sequence[ChartColumn] = ()
    # The terminal leaves out headings that the cells make obvious.
    needs_headings: bool = True
    # Whether a file shows it closed, for the reader to open.
    is_folded: bool = False
    # The headings of the columns to drop in a narrow window, in order. By default, the charts.
    droppable: Sequence[str] = ()
    # If it is too wide, it is split, and each part repeats this many first columns. With 0, its
    # last column wraps instead, if that is text and there is room.
    key_columns: int = 0
    # What a workbook calls its sheet, if not by its section's title.
    title: str = ""


@dataclass
class Figures:
    """Some figures and their caption, which are both left out if there are no figures."""

    # Computing a figure takes time, so only a renderer that draws it calls this.
    make: Callable[[], Sequence["Figure"]]
    caption: str = ""
    # The most figures that are drawn.
    most: int = 24

    def drawn(self) -> tuple[Sequence["Figure"], str]:
        """Return the figures to draw, and their caption, which says if there are more."""
        figures = self.make()
        if len(figures) <= self.most:
            return figures, self.caption
        more = f"{self.most} of {len(figures):,} charts are shown; choose others with `--metric`."
        return figures[: self.most], f"{self.caption} {more}".strip()


Block = Paragraph | Line | Findings | Command | Table | Figures


@dataclass
class Section:
    """Blocks under one title. A section that shows nothing is left out."""

    title: str
    blocks: Sequence[Block]
    # A few words beside the title.
    aside: str = ""
    # The terminal leaves out a title that the blocks make obvious. If this is set, the title and
    # the aside are shown everywhere, even with no blocks.
    needs_title: bool = False


@dataclass
class Document:
    """One whole report."""

    title: str
    sections: Sequence[Section]
    # What the report is based on, such as its seeds.
    subtitle: str = ""
    # The answer in one sentence. The terminal shows this in place of the title.
    headline: str = ""
    # What must be read before any number.
    alerts: Sequence[str] = ()
    # Whether the terminal saves lines, so that the report fits one screen.
    is_compact: bool = False
