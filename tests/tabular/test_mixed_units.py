"""Under a heading that names a unit, bare numbers and numbers with units must not be mixed."""

import json
from pathlib import Path

import pytest
from workbooks import ods, xlsx

import rulesim

TWO_WAYS = "so it can be read in two ways"


@pytest.fixture
def load(model, write):
    def load(heading, cells, type="float", name="a.csv", content=None):
        rows = [["name", heading], *([f"r{n}", cell] for n, cell in enumerate(cells))]
        forms = {
            ".csv": lambda: "\n".join(f"{a};{b}" for a, b in rows).encode(),
            ".json": lambda: json.dumps([{"name": a, heading: b} for a, b in rows[1:]]).encode(),
            ".xlsx": lambda: xlsx({"S": rows}),
            ".ods": lambda: ods(*rows),
        }
        write(name, content or forms[Path(name).suffix]())
        loaded = model(f'table T from "{name}":\n    v: {type} from "{heading}"')
        return [row["v"] for row in loaded.tables["T"].values()]

    return load


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.xlsx", "a.ods"])
def test_every_format_refuses_a_mix(load, name):
    with pytest.raises(rulesim.InputError, match=f"this cell has a unit.*{TWO_WAYS}"):
        load("Setup (min)", [5, "10min", 15], name=name)


@pytest.mark.parametrize(
    "heading, cells, type, words",
    [
        ("Rush (%)", [5, "20%", 15], "float", "row 3: this cell has a unit"),
        ("rush_pct", ["5%", "10 %", 15], "float", "row 4: this cell has no unit"),
        ("Setup (min/job)", [5, 6, "0:10:00"], "float?", "row 4: this cell has a unit"),
        ("Hours per day", ["1,5", "90 mins", 2], "float", "row 3: this cell has a unit"),
        ("Turn (°)", [90, "45deg"], "float", "row 3: this cell has a unit"),
        ("Steps (min)", ["1|2", "3|4min"], "list[float]", "row 3: this cell has a unit"),
    ],
)
def test_the_rarer_form_is_named(load, heading, cells, type, words):
    with pytest.raises(rulesim.InputError, match=words):
        load(heading, cells, type)


@pytest.mark.parametrize(
    "heading, cells, values",
    [
        ("Setup (min)", [0, "10min", "1h", "-"], [0, 600, 3600, None]),
        ("Setup (min)", [5, "0min", "1.5K", "1/4"], [5, 0, 1500, 0.25]),
        ("Setup (s)", [5, "10min"], [5, 600]),
        ("Setup", [5, "10min"], [5, 600]),
        ("Downtime per day", [5, "10min"], [5, 600]),
        ("crit_min", [0.1, "20%"], [0.1, 0.2]),
    ],
)
def test_a_column_with_one_reading_is_read(load, heading, cells, values):
    assert load(heading, cells, "float?") == values


def with_percentages(values, cells, code="0%", merged=None):
    def edit(book):
        for cell in cells:
            book["S"][cell].number_format = code
        if merged:
            book["S"].merge_cells(merged)

    return xlsx({"S": [["name", "Rush (%)"], *zip("abc", values, strict=True)]}, edit)


def test_a_cell_that_is_formatted_as_a_percentage_has_a_unit(load):
    cell = (
        '<table:table-cell office:value-type="percentage" office:value="0.2">'
        "<text:p>20%</text:p></table:table-cell>"
    )
    for name, content in [
        ("a.xlsx", with_percentages([5, 0.2, 15], ["B3"])),
        ("a.xlsx", with_percentages([5, 0.2, 15], ["B3"], "0.0%")),
        ("a.ods", ods(["name", "Rush (%)"], ["a", 5], ["b", cell], ["c", 15])),
    ]:
        with pytest.raises(rulesim.InputError, match="row 3: this cell has a unit"):
            load("Rush (%)", [], name=name, content=content)
    content = with_percentages(["5%", 0.2, None], ["B3"], merged="B3:B4")
    assert load("Rush (%)", [], name="a.xlsx", content=content) == [0.05, 0.2, 0.2]


@pytest.mark.parametrize("formatted", [[], ["B2", "B3", "B4"]])
def test_only_bare_numbers_get_advice_on_percentages(write, cli, formatted):
    write("a.xlsx", with_percentages([0.1, 0.2, 1.5], formatted))
    write("m.rules", 'table T from "a.xlsx":\n    rush: float')
    assert ("`1%`" in cli("check", "m.rules").err) == (not formatted)
    write("m.rules", 'table T from "a.xlsx":\n    rush: float from "Rush (%)"')
    assert ("W0712" in cli("check", "m.rules", "--set=T.a.rush=20%").err) == (not formatted)


@pytest.mark.parametrize("key", ["setup", "at"])
def test_a_spawn_refuses_a_mix(write, cli, key):
    write("a.csv", "Time (min)\n5\n10min\n15")
    write("m.rules", "kind Job:\n    setup: float = 0")
    spawn = f'[[spawn]]\nkind = "Job"\ncsv = "a.csv"\ncolumns = {{ {key} = "Time (min)" }}'
    done = cli("check", write("s.toml", f'rules = "m.rules"\n{spawn}'))
    assert done.code == 2 and "in row 3: this cell has a unit" in done.err


def test_a_stored_mix_is_read_as_it_was(write, cli):
    write("main.rules", "metric n = 1")
    cli("run", "main.rules", "--out=o", "--engine=closures")
    manifest = json.loads(Path("o/manifest.json").read_text())
    manifest["files"] = {
        "main.rules": 'table T from "a.csv":\n    v: float from "Setup (min)"',
        "a.csv": "name,Setup (min)\na,5\nb,10min",
    }
    write("old.json", json.dumps(manifest))
    assert cli("run", "old.json", "--out=again", "--engine=closures").code == 0
    for name in ("old.json", "again/manifest.json"):
        assert rulesim.load(name).tables["T"] == {"a": {"v": 5}, "b": {"v": 600}}


@pytest.mark.parametrize(("value", "warns"), [("7", True), ("7min", False), ("420", False)])
def test_a_bare_number_for_a_cell_that_has_a_unit_gets_a_warning(write, cli, value, warns):
    write("t.csv", "name,setup\na,5min\nb,10min\n")
    write("a.rules", 'table T from "t.csv":\n    setup: float\nmetric m = T.a.setup')
    message = cli("run", "a.rules", f"--set=T.a.setup={value}", "--engine=closures").err
    assert ("write `7min`, or `7s`" in message) == warns
