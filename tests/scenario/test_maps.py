"""Maps as people and other tools save them."""

import pytest
from workbooks import xlsx

import rulesim

RULES = """
    param w = 9
    param h = 9
    space w by h bounded
    cells:
        capacity: float = 7
    metric total = sum(c.capacity for c in Cell)
"""
LEGEND = 'legend = { "#" = { capacity = 1 }, "." = { capacity = 0 } }'
FIELD = 'field = "capacity"'


@pytest.fixture
def grid(model, write):
    def grid(content, keys):
        is_text = isinstance(content, str)
        name = write("m.txt" if is_text else "m.xlsx", content.encode() if is_text else content)
        world = model(RULES, scenario=f'[map]\nfile = "{name}"\n{keys}').start()
        return world.field("Cell", "capacity").reshape(world["h"], world["w"]).tolist()

    return grid


@pytest.mark.parametrize(
    "content",
    [
        "#.#  \n..#\t\n   ",
        "  #.#\n  ..#\n",
        "type octile\nheight 2\nwidth 3\nmap\n#.#\n..#\n",
        "# Level one\n\n#.#\n..#",
        "# . #\n. . #",
        "#,.,#\n.,.,#",
        xlsx({"Map": [[], [None, "#", ".", "#"], [None, ".", ".", "#"]]}),
    ],
    ids=range(7),
)
def test_a_map_of_symbols(grid, content):
    assert grid(content, LEGEND) == [[1, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("content", ["# #\n#  \n", "# #\n#\n", "# #\n#\n      "])
def test_a_space_may_be_a_symbol(grid, content):
    assert grid(content, LEGEND.replace('"."', '" "')) == [[1, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    "content",
    [
        "0 1.5 2\n3 NA 5",
        "  0   1.5   2 \n  3   -     5 \n  ",
        "0,1.5,2\n3,,5",
        "0, 1.5, 2,\n3, 7, 5",
        "0;1,5;2\n3;;5",
        "0\t1,5\t2\n3\t\t5",
        "0 1,5 2\n3 7 5",
        ",0,1,2\n0,0,1.5,2\n1,3,,5",
        '"","V1","V2","V3"\n"1",0,1.5,2\n"2",3,NA,5',
        "V1,V2,V3\n0,1.5,2\n3,7,5",
        "# sugar in 2 rows\n0 1.5 2\n3 7 5",
        "ncols 3\nnrows 2\ncellsize 1\nNODATA_value -9999\n0 1.5 2\n3 -9999 5",
        xlsx({"Map": [["Sugar"], [], [0, 1.5, 2], [3, None, 5]]}),
    ],
    ids=range(13),
)
def test_a_grid_of_numbers(grid, content):
    assert grid(content, FIELD) == [[0, 1.5, 2], [3, 7, 5]]


def test_a_grid_of_digits(grid):
    assert grid("012\n345", FIELD) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("content", "keys", "cause"),
    [
        ("~~~\n..#", LEGEND, 'm.txt:1: the legend has no "~"'),
        ("#.\n..#\n..#", LEGEND, "m.txt:1: the map is not a rectangle: this row has 2 cells"),
        ("1 2\n3\n4 5", FIELD, "not a rectangle at row 2, column 2"),
        ("l 2\n3 4", FIELD, "m.txt:1: `capacity` at row 1, column 1 of the map: expected a number"),
        ("#REF!,#REF!\n3,4", FIELD, "the spreadsheet's error"),
        ("1;1.234\n3;4", FIELD, "could be a decimal"),
        ("1 2", 'field = "capasity"', "did you mean `capacity`?"),
        ("1 2", "", "either `legend` or `field`"),
        (" \n", FIELD, "no cells"),
    ],
)
def test_a_mistake_in_a_map_is_named(grid, content, keys, cause):
    with pytest.raises(rulesim.InputError) as raised:
        grid(content, keys)
    assert cause in str(raised.value)


def test_a_diff_names_the_cell_of_a_grid(model, write):
    before, after = (
        model(RULES, scenario=f'ticks = 1\n[map]\nrows = ["1 2", "{row}"]\n{FIELD}')
        for row in ("3 4", "3.0 9")
    )
    assert "1 cell changed, the first at (1, 1)" in str(rulesim.diff(before, after, seeds=2))
