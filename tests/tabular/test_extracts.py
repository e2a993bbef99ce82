"""A stored file holds only the cells that the model reads, and gives the same model back.

Whatever must not be stored is marked `PRIVATE`.
"""

import io
import json
import pickle
import random
import shutil
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT
from workbooks import xlsx

import rulesim
from rulesim.diagnostics import InputError
from rulesim.files import absolute
from rulesim.scenario.loading import load
from rulesim.scenario.scenario import Request
from rulesim.storage.loading import load_any
from rulesim.storage.manifest import manifest_of, pickled
from rulesim.tabular.stored.extracts import joined_cells, row_ranges, rows_in, split_cells

CLOSURES = ("--engine", "closures")
SWEEP = ("sweep", "shop", "--vary", "markup=1,2,3", "--seeds", 2, *CLOSURES)
ITEMS = [["Name", "Supplier", "Price", "Weight"], ["Rope", "x", 3, 0.5], ["Lamp", "y", 10]]


@pytest.fixture
def shop(write):
    """Takes 16 in each of 4 ticks. What 0.2.0 stored of it lies beside it."""
    shutil.copytree(ROOT / "tests/stored/0.2.0", ".", dirs_exist_ok=True)


def unpacked(data):
    """The bytes, and those of each member of a zip archive that is among them."""
    start = data.find(b"PK\x03\x04")
    if start < 0:
        return data
    end = data.rindex(b"PK\x05\x06") + 22
    with zipfile.ZipFile(io.BytesIO(data[start:end])) as archive:
        # What is sent to a cluster has zeros in place of a member.
        held = [e for e in archive.filelist if data[start + e.header_offset :].startswith(b"PK")]
        return data + b"".join(map(archive.read, held))


def stored_bytes(name):
    paths = [Path(name)] if Path(name).is_file() else Path(name).rglob("*")
    return b"".join(unpacked(path.read_bytes()) for path in paths if path.is_file())


def scenario(name, *extra):
    return load_any(Request(absolute(name), [absolute(each) for each in extra]))[0]


def store(loaded, name="kept.json"):
    Path(name).write_text(json.dumps(manifest_of(loaded, 1)))
    assert "PRIVATE" not in Path(name).read_text()
    return name


def cells(loaded):
    return {table.name: table.under({}) for table in loaded.model.tables}


def spawned(loaded):
    return [
        (name, each.counts[row], each.at[row], each.given(row))
        for each in loaded.spawns
        for row, name in enumerate(each.names)
    ]


def places(loaded):
    tables = loaded.model.tables
    spans = [
        table.rows.place(row, column)
        for table in tables
        for column in [None, *table.columns.values()]
        for row in range(len(table.values))
    ]
    rows = [each.place(row).row for each in loaded.spawns for row in range(len(each))]
    return [span.place for span in spans], rows


@pytest.mark.parametrize(
    "command",
    [
        "run shop --out kept",
        "run shop --ticks 2 --save kept/a.world --report kept/a.html",
        "diff shop --change Item.rope.price=4 --at 1s --seeds 2 --out kept --report kept/a.html",
        "diff shop --each markup=2,3 --seeds 2 --out kept",
        "sweep shop --vary markup=1,2 --seeds 2 --at 1s --out kept --report kept/a.html",
        "tune shop --vary rent=0..40 --target profit=44..44 --budget 200 --out kept",
        "run run-0.2.0/manifest.json --out kept",
        "run diff-0.2.0-at/after.json --out kept",
        "run shop-0.2.0.world --ticks 3 --save kept/a.world",
    ],
)
def test_no_command_stores_what_is_not_read(shop, cli, command):
    Path("kept").mkdir()
    finished = cli(*command.split(), *CLOSURES)
    assert finished.code == 0, finished.err
    held = stored_bytes("kept")
    assert b"Rope|Lamp" in held and b"PRIVATE" not in held and b"Supplier" not in held


@pytest.mark.parametrize("name", ["shop", "shop-0.2.0.world", "diff-0.2.0-at/after.json"])
def test_a_cluster_is_sent_only_what_is_read(shop, name):
    loaded = scenario("shop/scenario.toml" if name == "shop" else name)
    sent = pickled(loaded)
    assert b"PRIVATE" not in unpacked(sent)
    assert cells(pickle.loads(sent)) == cells(loaded)


def test_a_pickled_model_of_an_earlier_world_goes_on_and_names_the_same_world(shop):
    model = pickle.loads(pickle.dumps(rulesim.load("shop-0.2.0.world", engine="closures")))
    assert model.set(ticks=5).run().metrics["profit"] == 5 * 16
    earlier = json.loads(Path("run-0.2.0-from-world/manifest.json").read_text())
    assert manifest_of(model._scenario, 1)["past"]["checksum"] == earlier["past"]["checksum"]


def test_a_manifest_is_the_same_model_as_its_source(shop, cli):
    first = cli("run", "shop", "--out", "kept", *CLOSURES, "--json").json["runs"]
    compared = cli("diff", "kept/manifest.json", "shop", "--seeds", 2, *CLOSURES, "--json").json
    assert compared["edits"] == []
    assert {metric["verdict"] for metric in compared["metrics"]} == {"identical"}
    shutil.rmtree("shop")
    again = cli("run", "kept/manifest.json", "--out", "again", *CLOSURES, "--json").json["runs"]
    assert again[0]["digest"] == first[0]["digest"] and first[0]["metrics"] == {
        "profit": 64,
        "load": 2,
    }
    old, new = (json.loads(Path(f"{n}/manifest.json").read_text()) for n in ("kept", "again"))
    assert old["data"] == new["data"] and old["format"] == 3


@pytest.mark.parametrize("folder", ["kept", "sweep-0.2.0", "sweep-0.2.0-unfinished"])
def test_only_an_edit_to_a_cell_that_is_read_makes_it_another_sweep(shop, write, cli, folder):
    if folder == "kept":
        assert cli(*SWEEP, "--out", folder).code == 0
    write("shop/stock.xlsx", xlsx({"Items": [*ITEMS[:2], ["Lamp", "y", 11]]}))
    assert "`stock.xlsx` differs" in " ".join(cli(*SWEEP, "--out", folder).err.split())
    write("shop/stock.xlsx", xlsx({"New": [["a"]], "Items": [["A title"], *ITEMS]}))
    write("shop/buyers.csv", "name,wants,amount\nann,Rope,2\nbob,Lamp,1\n")
    assert cli(*SWEEP, "--out", folder).code == 0


def test_sheets_that_were_replaced_or_only_tried_are_not_stored(write):
    write("cards.csv", "name,cost,art\nPRIVATE-old,1,x\n")
    write("relics.csv", "name,cost\nUrn,5\n")
    write("a.csv", "name,cost,art\nPRIVATE-tried,2,x\n")
    # Only its unread heading shows that it is for `Card`.
    write("b.csv", "name,cost,art\nBash,3,PRIVATE\n")
    rules = 'table Card from "cards.csv":\n cost: int\ntable Relic from "relics.csv":\n cost: int\n'
    kept = store(scenario(write("a.rules", rules), "a.csv", "b.csv"))
    assert cells(scenario(kept)) == {"Card": {"Bash": {"cost": 3}}, "Relic": {"Urn": {"cost": 5}}}
    write("c.csv", "name,cost\nUrn,6\n")
    assert cells(scenario(store(scenario(kept, "c.csv"))))["Relic"] == {"Urn": {"cost": 6}}
    assert '"5"' not in Path(kept).read_text()


def test_a_sheet_is_not_swapped_in_for_the_wrong_table_for_want_of_headings(write):
    write("cards.csv", "name,cost,damage,art,lore\nBash,1,2,x,y\n")
    write("relics.csv", "name,cost,damage\nUrn,5,0\n")
    write("new.csv", "name,cost,damage,art,lore\nZap,3,4,x,y\n")
    relics = 'table Relic from "relics.csv":\n cost: int\n damage: int\n'
    kept = store(scenario(write("a.rules", f'table Card from "cards.csv":\n cost: int\n{relics}')))
    assert list(cells(scenario("a.rules", "new.csv"))["Card"]) == ["Zap"]
    with pytest.raises(InputError, match="fits several tables"):
        scenario(kept, "new.csv")


def test_rows_above_a_repeat_of_a_header_that_starts_with_a_hash_are_kept(write):
    write("a.csv", "#,name,hp\n1,Rat,2\n#,name,hp\n2,Ogre,30\n")
    stored = scenario(store(scenario(write("a.rules", 'table Unit from "a.csv":\n hp: int\n'))))
    assert cells(stored) == {"Unit": {"Rat": {"hp": 2}, "Ogre": {"hp": 30}}}


def test_a_table_with_spaces_between_its_cells_is_stored(write):
    write("a.txt", '# name PRIVATE hp\n"Cave Rat" PRIVATE 2\n\nOgre "" 30\n')
    original = scenario(write("a.rules", 'table Unit from "a.txt":\n hp: int\n'))
    stored = scenario(store(original))
    assert cells(stored) == {"Unit": {"Cave Rat": {"hp": 2}, "Ogre": {"hp": 30}}}
    assert places(stored) == (["a.txt:2", "a.txt:4"] * 2, [])


def test_a_fit_and_a_table_of_points_keep_their_own_columns_and_stay_out_of_worlds(write, cli):
    write("a.rules", "param rate = 1.0\nmetric total = rate * tick\n")
    write("seen.csv", "PRIVATE ward\ntick,total,PRIVATE\n# PRIVATE\n1,2,PRIVATE\n2,4,\n3,6,\n")
    write("points.csv", "rate,notes\n2,PRIVATE\n3,\n")
    tune = '[tune]\nfit = "seen.csv"\nbudget = 200\nvary = { rate = "1..3" }\n'
    write("a.toml", f'rules = "a.rules"\nticks = 3\n{tune}')
    assert cli("tune", "a.toml", "--out", "kept/fit", *CLOSURES).code == 0
    assert cli("sweep", "a.toml", "--points", "points.csv", "--out", "kept/p", *CLOSURES).code == 0
    model = rulesim.load("a.toml", engine="closures")
    rulesim.tune(model)
    model.start().save("kept/a.world")
    assert b"PRIVATE" not in stored_bytes("kept") and b"2|4|6" in stored_bytes("kept/fit")
    assert b"2|4|6" not in stored_bytes("kept/a.world")
    Path("seen.csv").unlink()
    again = cli("tune", "kept/fit/manifest.json", *CLOSURES, "--json").json
    assert again["params"]["rate"] == pytest.approx(2, abs=0.01)


GRID = [[], [None, None, "PRIVATE-a", "PRIVATE-b"], [None, "PRIVATE-c", 1, 2.5], [None, "d", 3]]


@pytest.mark.parametrize(
    ("name", "content", "how", "heights"),
    [
        (
            "a.txt",
            "PRIVATE 7\nNODATA_value -9\n1 2.5 4\n3 -9 5\n",
            'field = "h"',
            [1, 2.5, 4, 3, None, 5],
        ),
        ("a.csv", ";PRIVATE;b\nPRIVATE;1;2,5\nd;1.200;\n", 'field = "h"', [1, 2.5, 1200, None]),
        (
            "a.xlsx",
            xlsx({"Map": GRID, "PRIVATE": [[1]]}),
            'sheet = "Map"\nfield = "h"',
            [1, 2.5, 3, None],
        ),
        (
            "a.map",
            "PRIVATE\n|\\\n\\|\n",
            "legend = { '|' = { h = 1 }, '\\' = {} }",
            [1, None, None, 1],
        ),
    ],
    ids=["esri", "labels", "workbook", "drawn"],
)
def test_a_map_is_stored_without_what_is_round_it(write, name, content, how, heights):
    write("a.rules", "space 3 by 2 bounded\ncells:\n    h: float\n")
    write("a.toml", f'rules = "a.rules"\n[map]\nfile = "{write(name, content)}"\n{how}\n')
    drawn = scenario(store(scenario(store(scenario("a.toml"))))).map
    assert [drawn.legend[cell].get("h") for row in drawn.rows for cell in row] == heights


def test_a_mistake_in_a_stored_map_has_its_original_place(write):
    write("a.rules", "space 2 by 2 bounded\ncells:\n    h: float\n")
    write("a.xlsx", xlsx({"Map": GRID}))
    kept = store(
        scenario(write("a.toml", 'rules = "a.rules"\nmap = { file = "a.xlsx", field = "h" }'))
    )
    with pytest.raises(InputError, match="xlsx:Map!D3"):
        scenario(kept, write("b.rules", "override cells:\n    h: int\n"))


BOOK = {
    "Units": [
        ["PRIVATE title"],
        ["Code", "Name", "HP", "hp", "Cost", "Speed", "Armour"],
        ["PRIVATE", "Rat", 2, "PRIVATE", 1.5, 7, 11],
        ["PRIVATE", "Ogre", 30, "PRIVATE", 9, 4, 12],
    ],
    "Spells": [["Name", "Mana"], ["Zap", 3]],
    "PRIVATE": [["Name", "Wage"], ["PRIVATE", 1]],
}
READS_THE_BOOK = """
table Unit from "a.xlsx":
    hp: int from "HP"
    cost: float
    luck: int = 1
table Runner from "a.xlsx" sheet "Units":
    speed: int
table Spell from "a.xlsx" sheet "Spells":
    mana: int
"""


@pytest.fixture
def book(write):
    write("a.xlsx", xlsx(BOOK))
    return store(scenario(write("a.rules", READS_THE_BOOK)))


@pytest.mark.parametrize(
    ("declared", "rows"),
    [
        ('sheet "Units":\n cost: float\n speed: int', {"Rat": [1.5, 7], "Ogre": [9, 4]}),
        (
            ':\n cost: float from 5\n luck: int = 2\n pay: float from "cost"',
            {"Rat": [1.5, 2, 1.5], "Ogre": [9, 2, 9]},
        ),
        # Nothing was left out of this sheet, so a column that it lacks was never there.
        ('sheet "spells":\n mana: float\n range: int = 5', {"Zap": [3, 5]}),
    ],
)
def test_later_rules_read_the_columns_that_were_stored(book, write, declared, rows):
    write("b.rules", f'table New from "a.xlsx" {declared}\n')
    from_disk = [scenario(name, "b.rules") for name in ("a.rules", book)]
    Path("a.xlsx").unlink()
    for loaded in [*from_disk, scenario(book, "b.rules")]:
        found = cells(loaded)["New"]
        assert {row: list(each.values()) for row, each in found.items()} == rows


@pytest.mark.parametrize(
    ("declared", "lacking"),
    [
        (":\n cost: float\n armour: int = 0", "a column `armour`"),
        (":\n cost: float\n armour: int?", "a column `armour`"),
        (":\n cost: float\n armour: int from 7 = 0", "column 7"),
        (":\n cost: float\n hp: int = 0", "a column `hp`"),
        (":\n wage: int = 0", "a column `wage`"),
        (' by "Code":\n cost: float', "a column `Code`"),
        (' sheet "Wages":\n wage: int = 0', "the sheet `Wages`"),
    ],
)
def test_later_rules_that_want_what_was_left_out_are_told_so(book, write, cli, declared, lacking):
    write("b.rules", f'table New from "a.xlsx"{declared}\n')
    Path("a.xlsx").unlink()
    finished = cli("run", book, "--with", "b.rules")
    said = " ".join(finished.err.split())
    assert finished.code == 2 and f"the stored copy of `a.xlsx` does not have {lacking}" in said
    assert "left out" in said and "b.rules:" in said


def test_a_mistake_under_later_rules_has_its_original_place(book, write):
    Path("a.xlsx").unlink()
    with pytest.raises(InputError, match="xlsx:Units!E3: `Cost` in row 3"):
        scenario(book, write("b.rules", 'override table Unit from "a.xlsx":\n cost: int\n'))


def test_one_side_of_a_diff_does_not_store_what_only_the_other_reads(shop, write, cli):
    write("shop/b.rules", 'table Supply from "stock.xlsx" sheet "Items":\n cost: int\n')
    cli(
        "diff",
        "shop-0.2.0.world",
        "--with",
        "shop/b.rules",
        "--seeds",
        2,
        "--out",
        "kept",
        *CLOSURES,
    )
    assert b'"1|7"' in stored_bytes("kept/after.json")
    assert b'"1|7"' not in stored_bytes("kept/before.json")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("other", ["notes", "wage", "Armour", "armour[fire]"])
def test_a_new_field_gets_its_default_only_if_no_column_could_have_been_for_it(write, name, other):
    write("a.rules", "kind Unit:\n    hp: int\n")
    write("a.csv", f"hp,{other}\n4,9\n")
    write("a.xlsx", xlsx({"Units": [["hp", other], [4, 9]]}))
    write("a.toml", f'rules = "a.rules"\n[[spawn]]\nkind = "Unit"\ncsv = "{name}"\ncolumns = {{}}')
    write("b.rules", "override kind Unit:\n    hp: int\n    armour: int = 1\n")
    kept = store(scenario("a.toml"))
    if other in ("notes", "wage"):
        assert spawned(scenario(kept, "b.rules")) == [(None, 1, 0, {"hp": 4})]
    else:
        with pytest.raises(InputError, match="does not have a column `armour`"):
            scenario(kept, "b.rules")


def test_a_decimal_comma_that_only_an_unread_column_showed_still_holds(write):
    write("a.csv", "name;hp;PRIVATE\nRat;1.200;2,5\nOgre;1,500;\n")
    kept = store(scenario(write("a.rules", 'table Unit from "a.csv":\n hp: float\n')))
    assert cells(scenario(kept)) == {"Unit": {"Rat": {"hp": 1200}, "Ogre": {"hp": 1.5}}}


@pytest.mark.parametrize(
    "damage",
    [
        {"rows": "3-99999999999"},
        {"rows": "3-3"},
        {"rows": "x"},
        {"naming_column": 99},
        {"sheet": ""},
        {"columns": None},
    ],
    ids=str,
)
def test_a_damaged_extract_is_refused(book, damage):
    manifest = json.loads(Path(book).read_text())
    manifest["data"]["a.xlsx"]["tables"][0] |= damage
    Path(book).write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        scenario(book)


def test_cells_and_rows_are_written_so_that_they_read_back():
    for texts in ([""], ["", ""], ["|"], ["a|b", "\\p", "\\", "\n", "\\\n|"]):
        assert split_cells(joined_cells(texts)) == texts
    assert row_ranges([2, 3, 4, 7, 9, 10]) == "2-4 7-7 9-10" and row_ranges([]) == ""
    assert list(rows_in("2-4 7-7")) == [2, 3, 4, 7]


def awkward_rows(rng):
    """A sheet with private titles, columns, remarks and totals round what is read."""
    height, mark = rng.randint(1, 6), rng.choice(".,")
    names = rng.sample(
        ["Rat", "Max", "Iron Wave", "a|b", "c\\p", 'The "Ogre"', "Né, 2", "7"], height
    )
    choices = {
        "hp": ["1", "25", "1.200", "1,200", "", "NA", f"2{mark}5", "15 %"],
        "drops": ["", "1 2", "[3, 4]", "1,5", "7"],
        "spot x": ["1", "2"],
        "spot y": ["3", f"0{mark}25"],
        "PRIVATE": ["PRIVATE", "PRIVATE\nlines", "", 'PRIVATE "a"; b, c'],
        "PRIVATE figure": [f"98765{mark}5"],
        "notes": ["PRIVATE", ""],
    }
    columns = [
        [heading, *rng.choices(rng.sample(texts, min(len(texts), 3)), k=height)]
        for heading, texts in choices.items()
        if heading == "hp" or rng.random() < 0.7
    ]
    rng.shuffle(columns)
    heading = rng.choice(["Name", "Unit"])
    columns.insert(rng.randint(0, len(columns)) if heading == "Name" else 0, [heading, *names])
    if rng.random() < 0.3:
        columns.insert(0, [rng.choice(["", "#"]), *map(str, range(1, height + 1))])
    rows = [list(row) for row in zip(*columns, strict=True)]
    for other in ([], ["# PRIVATE", "5"], rows[0]):
        if rng.random() < 0.3:
            rows.insert(rng.randint(1, len(rows)), other)
    if rng.random() < 0.3:
        rows.append(["Total", *["98765"] * (len(columns) - 1)])
    return rng.choice([[], [["PRIVATE title"], []]]) + rows


def write_awkward(write, rng):
    rows, separator = awkward_rows(rng), rng.choice([",", ";", "\t", "|", "workbook"])
    if separator == "workbook":
        name = write("a.xlsx", xlsx({"PRIVATE": [["PRIVATE"]], "Units": rows}))
    else:

        def quoted(cell):
            is_plain = cell and not {separator, '"', "\n"} & set(cell)
            return cell if is_plain else '"' + cell.replace('"', '""') + '"'

        name = write("a.csv", "\n".join(separator.join(map(quoted, row)) for row in rows).encode())
    others = ["drops: list[float] = []", "spot: vec = (0, 0)"]
    first, second = (
        "\n    ".join(["hp: float = 0", *rng.sample(others, rng.randint(0, 2))]) for _ in range(2)
    )
    write(
        "a.rules",
        f'table A from "{name}":\n    {first}\ntable B from "{name}":\n    {second}\n'
        f"kind Unit:\n    {second}\n",
    )
    spawn = f'spawn = [{{ kind = "Unit", csv = "{name}", columns = {{}} }}]'
    return write("a.toml", f'rules = "a.rules"\n{spawn if rng.random() < 0.5 else ""}')


def test_an_awkward_sheet_gives_the_same_model_when_it_is_stored(write, request):
    first, count = request.config.getoption("first_seed"), request.config.getoption("mutants") // 30
    readable = 0
    for seed in range(first, first + count):
        try:
            original = load(Request(absolute(write_awkward(write, random.Random(seed)))))
        except InputError:
            continue
        readable += 1
        text = Path(store(original)).read_text()
        assert "98765" not in text, seed
        stored = scenario("kept.json")
        assert cells(stored) == cells(original) and spawned(stored) == spawned(original), seed
        assert places(stored) == places(original), seed
        assert manifest_of(stored, 1)["data"] == json.loads(text)["data"], seed
    assert readable > count / 3
