"""Any document comes out whole in every medium, and its text stays text."""

import re
from html.parser import HTMLParser
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from markdown_it import MarkdownIt

from rulesim.report import console
from rulesim.report.document import (
    Block,
    ChartColumn,
    Column,
    Command,
    Document,
    Figures,
    Findings,
    Line,
    Paragraph,
    Section,
    Style,
    Styled,
    Table,
)
from rulesim.report.figures import (
    Figure,
    HeatMap,
    Histogram,
    Interval,
    IntervalChart,
    LineChart,
    Scene,
    Series,
)
from rulesim.report.render.html import html
from rulesim.report.render.markdown import MOST_BYTES, markdown
from rulesim.report.render.plots import plot
from rulesim.report.render.terminal import show_document, show_on_one_screen
from rulesim.runtime.blocks import Values
from rulesim.runtime.views.camera import Camera
from rulesim.study.stats.estimates import Estimate

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "[red]a[/red] [b](c) ![d](e) <http://f>",
    "**a** _b_ ~~c~~ $d$ &lt; \\",
    "a | b \\| c",
    "- a",
    "1. a",
    "# a",
    "a ` <b> `` c",
    "```<b>",
]


class Parsed(HTMLParser):
    """The tags of some HTML, and the text that a reader sees."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def as_github_shows(source):
    return Parsed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))


def everything(word):
    """Return a document with every kind of block. Each of its texts is a call of `word`."""
    kinds = ("text", "number", "name", "code")
    rows = [[word() for _ in kinds], [Styled(word(), "bad") for _ in kinds]]
    blocks = [
        Paragraph(word()),
        Paragraph([Styled(word(), style) for style in get_args(Style)]),
        Line(word()),
        Findings([(word(), word()), ("", word())]),
        Command(word(), "to copy"),
        Table([Column(word(), kind) for kind in kinds], rows, is_folded=True, key_columns=1),
        Figures(list),
    ]
    assert {type(each) for each in blocks} == set(get_args(Block))
    return Document("", [Section(word(), blocks, word(), True)], word(), word(), [word()])


@pytest.fixture
def printed(capsys, monkeypatch):
    def printed(document, width=200):
        monkeypatch.setattr(console, "_PIPED_WIDTH", width)
        show_document(document)
        return capsys.readouterr().out

    return printed


def test_every_text_is_shown_once_in_every_medium(printed):
    words = []
    document = everything(lambda: words.append(f"w{len(words):02}") or words[-1])
    media = printed(document), Parsed(html(document)).text, as_github_shows(markdown(document)).text
    for shown in media:
        assert sorted(re.findall(r"w\d\d", shown)) == words


@pytest.mark.parametrize("text", HOSTILE)
def test_a_users_text_makes_no_markup(printed, text):
    calls = []
    hostile, tame = everything(lambda: calls.append(text) or text), everything(lambda: "a")
    assert printed(hostile, 500).count(text) == len(calls)
    for read in (lambda each: Parsed(html(each)), lambda each: as_github_shows(markdown(each))):
        shown, expected = read(hostile), read(tame)
        # In a sentence, backticks mark code.
        assert [t for t in shown.tags if t != "code"] == [t for t in expected.tags if t != "code"]
        assert "`" in text or shown.text.count(text) == len(calls)


def test_control_characters_reach_no_terminal_and_break_no_line(printed):
    hostile, tame = everything(lambda: "a\x1b[2J\n\u202eb"), everything(lambda: "a")
    for render in (printed, markdown):
        shown = render(hostile)
        assert not re.search("[\x1b\u202e]", shown)
        assert shown.count("\n") == render(tame).count("\n")


def test_every_figure_is_drawn_wherever_figures_are(printed, model):
    x = np.arange(5.0)
    world = model("kind A\nsetup: spawn A").start()
    figures = [
        LineChart("f0", "x", [Series("a", x, x * x, band=(x, x * 5)), Series("b", x, x, 1)], 3),
        Histogram("f1", [("a", Values.of([1, 2, 2]), 0), ("b", Values.of([3, None]), 1)]),
        IntervalChart(
            "f2", "x", [Interval("a", 1, -1, 2, "", False), Interval("b", 3, 2, 4, "", True)]
        ),
        HeatMap("f3", "x", "y", ["a", "b"], ["c"], [[Estimate(1), None]]),
        Scene("f4", Camera(world._simulation).take()),
    ]
    assert {type(each) for each in figures} == set(get_args(Figure))
    document = Document("t", [Section("Drawn", [Figures(lambda: figures, "caption")])])
    for shown in (printed(document, 80), Parsed(html(document)).text):
        assert all(f"f{n}" in shown for n in range(5)) and "caption" in shown
    assert max(map(len, printed(document, 80).splitlines())) <= 80
    assert Parsed(html(document)).tags.count("figure") == 5
    assert re.findall(r"<!-- (f\d) -->", plot(document, "svg")[0].decode()) == [
        "f2",
        "f0",
        "f1",
        "f3",
    ]
    assert markdown(document) == "## t\n"


def test_a_section_with_nothing_in_it_is_left_out(printed):
    empty = [Table([Column("a")], []), Figures(list, "Undrawn"), Findings([])]
    document = Document("t", [Section("Empty", empty)])
    assert (printed(document), markdown(document)) == ("t\n", "## t\n")
    assert not re.search("Empty|Undrawn", html(document))


def test_a_table_gives_way_to_a_narrow_window(printed):
    columns = [Column(heading) for heading in ("key", "aaaa", "bbbb", "cccc")]
    chart = ChartColumn("cc", lambda width: ["#" * width], 3, 6)

    def lines(width, **options):
        table = Table(columns, [["k", "1", "2", "3"]], **options)
        return printed(Document("", [Section("", [table])]), width).splitlines()

    # With their gaps the four columns take 23 characters, and a chart takes 2 more than its width.
    assert [lines(w, charts=[chart])[1].count("#") for w in (40, 29, 28, 27)] == [6, 4, 3, 0]
    assert lines(22, droppable=["bbbb", "aaaa"]) == ["  key  aaaa  cccc", "  k    1     3"]
    split = ["  key  aaaa  bbbb", "  k    1     2", "", "  key  cccc", "  k    3"]
    assert lines(22, key_columns=1) == split


@pytest.mark.parametrize("key_columns", [0, 1, 6])
@pytest.mark.parametrize("last_kind", ["text", "number"])
def test_no_window_is_so_narrow_that_a_cell_is_cut_short(printed, key_columns, last_kind):
    rows = [[f"{row}{column}0000000" for column in range(8)] for row in (1, 2)]
    columns = [*(Column(f"heading{n}", "number") for n in range(7)), Column("heading7", last_kind)]
    document = Document("", [Section("", [Table(columns, rows, key_columns=key_columns)])])
    for width in (10, 24, 40, 80, 87, 88):
        shown = printed(document, width)
        assert {*rows[0], *rows[1], *(each.heading for each in columns)} <= set(shown.split())
        assert width < 24 or max(map(len, shown.splitlines())) <= width


def test_one_screen_gets_the_most_rows_that_fit(capsys):
    def build(rows):
        return Document("t", [Section("", [Line(f"row {n}") for n in range(rows)])])

    show_on_one_screen(build, range(30, 0, -1))
    assert capsys.readouterr().out.splitlines() == ["t", "", *(f"row {n}" for n in range(22))]


def test_markdown_of_any_size_fits_a_comment_and_says_what_it_leaves_out():
    long = "*" * 1000
    table = Table([Column(long)] * 5, [[long] * 5] * 3)
    blocks = [table, Findings([(long, long)] * 9), Paragraph(long)]
    shown = markdown(Document(long, [Section(long, blocks)] * 3, long, long, [long] * 4), long * 9)
    assert len(shown.encode()) <= MOST_BYTES
    left_out = set(re.findall(r"Not shown: \d+ more (\w+?)s?\.", shown))
    assert left_out == {"row", "column", "finding", "note", "section"}


@pytest.mark.parametrize(
    ("command", "cell"),
    [
        ("run", "| `y` | 3 |"),
        ("diff --change x=2", "| `y` | 3 | 6 | +3 |"),
        ("diff --each x=2,4", "| `x=4` | +9 |"),
        ("sweep --vary x=1,2", "| 2 | 6 |"),
        ("tune --vary x --target y=12..12", "| `x` | 1 | 4 |"),
    ],
)
def test_every_study_writes_markdown(write, cli, command, cell):
    verb, *flags = command.split()
    rules = write("m.rules", "param x = 1 in 0..9\nmetric y = 3 * x")
    assert cli(verb, rules, *flags, "--ticks=0", "--engine=closures", "--report=r.md").code == 0
    report = Path("r.md").read_text("utf-8")
    assert cell in report and f"rulesim {verb} m.rules" in report


def test_a_sweep_names_the_values_that_it_ran(write, cli):
    rules = write("m.rules", "param x = 1.0\nmetric y = x - 1000")
    shown = cli("sweep", rules, "--vary=x=1000.001..1000.003:0.001", "--ticks=0", "--seeds=2").out
    assert re.findall(r"(?:x=|^  )(1000[.\d]*\d)", shown, re.M) == [
        f"1000.00{n}" for n in (1, 2, 3, 1, 3)
    ]


def test_sobol_indices_claim_nothing_of_a_metric_with_no_values(write, cli):
    rules = write("m.rules", "param x = 1.0 in 0..1\nmetric y = none if x < 2 else x")
    shown = cli("sweep", rules, "--vary=x", "--sobol=16", "--ticks=0", "--seeds=1").out
    assert "y has too few values" in shown and "does not vary" not in shown


ROSTER = """
    table Card from "cards.csv":
        cost: int
    metric costs[c in Card] = c.cost if int(c) < 6 else 0
    metric total = sum(c.cost * (1 + int(c)) for c in Card where int(c) < 6)
"""


@pytest.fixture
def roster(write, cli):
    write("cards.csv", "name,cost\n" + "".join(f"card{n},1\n" for n in range(30)))
    flags = write("m.rules", ROSTER), "--ticks=0", "--seeds=32", "--engine=closures"
    return lambda *more: cli("diff", *flags, *more).out


def test_the_blame_of_many_edits_fits_one_screen_and_names_the_largest(roster):
    flags = "--change=Card.*.cost+=1", "--blame", "--metric=total"
    lines = roster(*flags).splitlines()
    # The rest are 26 edits, and their interaction.
    assert len(lines) <= 24 and "27 more" in lines[-1]
    assert [line.split() for line in lines[-3:-1]] == [
        ["card5", "card4", "card3", "card2"],
        ["total", "+6", "+5", "+4", "+3"],
    ]
    assert roster(*flags, "--all").count("card29") == 2


def test_variants_are_counted_over_all_metrics_and_idle_ones_are_folded(roster):
    shown = roster("--each=Card.*.cost+=1", "--report=r.md")
    assert shown.startswith("6 of 30 variants changed a metric.")
    assert "24 others are identical" in roster("--each=Card.*.cost+=1", "--metric=total")
    roster("--each=Card.*.cost+=1", "--all", "--report=r.md")
    assert "costs\\[card29" in Path("r.md").read_text("utf-8")


def test_a_shift_that_is_exact_but_for_rounding_is_not_rough(write, cli):
    rules = write("m.rules", "param x = 10.0\nvar noise = normal(0, 1)\nmetric y = x + noise")
    for shift in (11, 10.1, 17.3):
        flags = f"--change=x={shift}", "--ticks=0", "--engine=closures", "--seeds=64", "--json"
        assert cli("diff", rules, *flags).json["metrics"][0]["rough"] is None


@pytest.mark.parametrize("seeds", [8, 64])
def test_a_sweep_shows_the_estimate_and_the_warning_that_a_run_does(write, cli, seeds):
    rules = write("m.rules", "param x = 1\nvar draw = exponential(1)\nmetric y = x * pow(draw, 3)")
    flags = rules, "--seeds", seeds, "--ticks=0", "--engine=closures"
    ran, swept = cli("run", *flags).out, cli("sweep", *flags, "--vary=x=1").out
    (estimate,) = re.findall(r"y +(\S+) +(± \S+ \*)", ran)
    note = (
        "* marks a rough interval, which may be too narrow: fewer than 30 seeds."
        if seeds < 30
        else "* marks a rough interval, which may be too narrow: strong skew."
    )
    assert " ".join(estimate) in swept and note in ran and note in swept
