"""Sheets as people keep them give the clean sheet's entities, or a message that names the cause."""

import datetime
import re
import subprocess
import sys

import pytest
from conftest import ROOT, git
from workbooks import ods, rewritten, xlsx, zipped

import rulesim
from rulesim.files.workbooks import reading

RULES = """
    space 9 by 9 bounded
    enum Rarity: common, very_rare
    kind Unit:
        base_hp: float = 9
        level: int = 1
        flies: bool
        wait: timer
        rarity: Rarity
        drops: list[float]
        tiers: list[int]
        armour: float[Rarity]
        pos: vec
        friend: Unit?
    metric hp = sum(u.base_hp for u in Unit)
"""
CLEAN = {"rat": 2, "bat": 4}
ROWS = [["name", "base_hp"], ["rat", 2], ["bat", 4]]


@pytest.fixture
def load(model, write):
    def load(content, keys="", name="a.csv"):
        write(name, content.encode() if isinstance(content, str) else content)
        return model(RULES, scenario=f'ticks = 1\n[[spawn]]\nkind = "Unit"\ncsv = "{name}"\n{keys}')

    return load


def hit_points(loaded):
    return {unit.name: unit["base_hp"] for unit in loaded.start().entities("Unit")}


def odd_rows(loaded):
    return [str(each) for each in loaded.warnings if each.code == "W0710"]


def refusal(load, *given):
    with pytest.raises(rulesim.InputError) as raised:
        load(*given)
    return str(raised.value)


SAME = {
    "a column of numbers headed #": "#,name,base_hp\n1,rat,2\n2,bat,4",
    "a header that starts with #": "# name,base_hp\nrat,2\nbat,4",
    "a remark that names more columns": "# name,base_hp,level\nname,base_hp\nrat,2\nbat,4",
    "pandas": ",name,base_hp\n0,rat,2.0\n1,bat,4.0",
    "pandas, twice": ",Unnamed: 0,name,base_hp\n0,0,rat,2.0\n1,1,bat,4.0",
    "write.csv": '"","name","base_hp","level"\n"1","rat",2,NA\n"2","bat",4,NA',
    "write.table": '"name" "base_hp"\n"1" "rat" 2\n"2" "bat" 4',
    "savetxt": "# name base_hp\nrat 2.000e+00\nbat 4.000e+00",
    "aligned by spaces": "Our name and level list\nname   BaseHP \n rat      2\n bat      4  \n",
    "Markdown": "| Name | Base HP |\n|------|--------:|\n| rat | 2 |\n| bat | 4 |",
    "a hint of the separator": "sep=;\nname;base-hp\nrat;2\nbat;4",
    "a heading on two lines": 'name,"Base\nHP"\nrat,2\nbat,4',
    "a margin": ",,\n,Name,Base HP\n,rat,2\n,# later,\n,bat,4",
    "the header again": "name,base_hp\nrat,2\n\nname,base_hp\nbat,4",
    "text after a quote": 'name,base_hp,notes\nrat,2,"big" teeth\nbat,4,',
}


@pytest.mark.parametrize("form", SAME)
def test_a_sheet_in_any_form(load, form):
    loaded = load(SAME[form])
    assert hit_points(loaded) == CLEAN and not odd_rows(loaded)


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        *(("base_hp", text, 9) for text in ("NA", "N/A", "NULL", "-", "nan", "—")),
        *(("flies", text, True) for text in ("Y", "T", "yes", "x", "WAHR", "1")),
        *(("flies", text, False) for text in ("N", "F", "no", "-", "0")),
        *(("base_hp", text, 1200.5) for text in ("1,200.5", "1 200,5", "$1,200.50", "1.200,5 €")),
        *(("base_hp", text, 0.5) for text in ("50 %", ",5", "1/2", "½", "x0.5", "0.5×", "5E-01")),
        *(("base_hp", text, -3) for text in ("−3", "(3)", "-\uff13")),
        *(("wait", text, 90) for text in ("0:01:30", "1min 30s", "1m30s", "90 sec", "1,5 min")),
        ("level", "1,00,000", 100_000),
        ("rarity", "Very Rare", "very_rare"),
        ("friend", "NA", None),
        *(("pos", text, (1.5, 2)) for text in ("1,5 2", "(1.5, 2)", "1.5,2", "1,5; 2")),
        *(("drops", text, [1.5, 2]) for text in ("1,5 2", "1.5,2", "1,5; 2", "[1.5, 2]", "1.5|2")),
        *(("drops", text, [1, 5]) for text in ("1,5", "1, 5", "[1,5]", "100 % 500 %")),
        *(("tiers", text, [1000]) for text in ("1,000", "[1000]")),
        ("tiers", "1,2,3", [1, 2, 3]),
        ("tiers", "[100,200]", [100, 200]),
    ],
)
def test_a_cell(load, field, text, value):
    assert load(f'name,{field}\nrat,"{text}"').start().entity("rat")[field] == value


def test_a_comma_in_a_list_follows_the_other_columns_and_does_not_lead_them(load):
    rat = load("name;base_hp;drops\nrat;2,5;1,5").start().entity("rat")
    assert (rat["base_hp"], rat["drops"]) == (2.5, [1.5])
    rat = load('name,base_hp,drops\nrat,1.250,"1,5"').start().entity("rat")
    assert (rat["base_hp"], rat["drops"]) == (1.25, [1, 5])


def test_a_part_has_a_column(load):
    rat = load("name,Armour Very Rare,X,Y\nrat,3,1,2").start().entity("rat")
    assert (rat["armour"], rat["pos"]) == ({"common": 0, "very_rare": 3}, (1, 2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name;drops\nrat;1,5", "could be one number or several"),
        ('name,tiers\nrat,"100,200"', "could be one number or several"),
        ("name,wait\nrat,1:30", "could be hours and minutes, or minutes"),
        ("name,base_hp\nrat,03-Apr", "not the date"),
        ("name,base_hp\nrat,=B1*2", "not the formula"),
        ("name,base_hp\nrat,10²", "expected a number"),
        ("name,base_hp\n#REF!,2", "the spreadsheet's error #REF!"),
        ("name,level\nrat,2.5", "expected a whole number"),
        ("name,Health\nrat,2", 'columns = { FIELD = "Health" }'),
        ("", "has no rows"),
    ],
)
def test_what_is_unclear_is_named(load, text, cause):
    assert cause in refusal(load, text)


@pytest.mark.parametrize(
    ("rows", "left_out"),
    [
        ("rat,2\nbat,4\nTotal,6\nAverage,3", [4, 5]),
        ("rat,2\nbat,4\n\nAverage,3", [5]),
        ("rat,2\nbat,4\nTOTAL:,=SUM(B2:B3)", [4]),
        ("rat,2\nbat,4\nMin,2\nMax,4", [4, 5]),
        ("rat,2\nCaves total,2\nbat,4\nSubtotal,4\nGrand total,6", [3, 5, 6]),
    ],
)
def test_rows_that_sum_up_are_left_out_with_a_warning(load, rows, left_out):
    loaded = load(f"name,base_hp\n{rows}")
    assert hit_points(loaded) == CLEAN
    assert [int(each.split(":")[1]) for each in odd_rows(loaded) if "left out" in each] == left_out


def test_totals_without_a_label_are_left_out(load):
    loaded = load("name,base_hp,level\nrat,2,1\nbat,4,1\ncat,5,2\n,11,4")
    assert len(hit_points(loaded)) == 3 and "left out" in odd_rows(loaded)[0]


def test_a_row_with_such_a_name_stays_if_its_figures_are_its_own(load):
    loaded = load("name,base_hp\nrat,2\nMean Rat,3\nAverage,1\nbat,4\nMax,7")
    assert len(hit_points(loaded)) == 5 and not odd_rows(loaded)


UNCLEAR = {
    "Total": "rat,2\nbat,4\nTotal,99",
    "Average": "rat,2\nbat,4\nAverage,50",
    "Subtotal": "rat,2\nSubtotal,3\nbat,4",
    "#Blessed": "rat,2\n#Blessed,5\nbat,4",
    "Caves": "Caves,\nrat,2\nbat,4",
    "* before the patch": "rat,2\nbat,4\n* before the patch,",
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_a_row_that_may_not_be_data_is_an_error_whose_advice_settles_it(load, name):
    text = f"name,base_hp\n{UNCLEAR[name]}"
    keep, skip = re.findall(r"`((?:keep|skip) = .*?)`", told := refusal(load, text))
    assert f"`{name}`" in told
    assert hit_points(load(text, keep)).keys() == {*CLEAN, name}
    for keys in (skip, f'where = {{ name = {{ not = "{name}" }} }}'):
        assert hit_points(loaded := load(text, keys)) == CLEAN and not odd_rows(loaded)


def test_a_remark_is_passed_over_and_a_comma_that_shifts_a_row_is_not(load):
    assert hit_points(load("name,base_hp\n# cat,5\nrat,2\n#Later,maybe\n#Boss\nbat,4")) == CLEAN
    told = refusal(load, "name,base_hp,notes\nrat,1,200,big", "columns = {}")
    assert "a value with a `,` goes in quotes" in told


def test_a_heading_with_a_unit_does_not_leave_its_field_to_the_default(load):
    assert 'add `wait = "Wait (ms)"`' in refusal(load, "name,Wait (ms)\nrat,250", "columns = {}")


def test_columns_maps_headings_and_nothing_in_the_others_matters(load):
    text = (
        "Colour,Id,Name,Sp. Atk,East,Level,junk,junk,,\n"
        '#ff0000,rat,Rat,1.250,1,3,#REF!,"2,5",,a side note\n'
        '#00ff00,bat,Rat,4,2,,"open" end,,\n'
        ",,,,,,,,,another"
    )
    loaded = load(text, 'columns = { name = "id", base_hp = "Sp. Atk", pos.x = "East", pos.y = 5 }')
    assert hit_points(loaded) == {"rat": 1.25, "bat": 4} and not odd_rows(loaded)
    rat = loaded.set({"rat.flies": True}).start().entity("rat")
    assert (rat["pos"], rat["level"], rat["flies"]) == ((1, 1), 3, True)


@pytest.mark.parametrize("text", ["rat,2\nbat,4", "Who,Life\nrat,2\nbat,4", "# ours\nrat 2\nbat 4"])
def test_columns_by_position_with_a_header_or_without(load, text):
    assert hit_points(load(text, "columns = { name = 1, base_hp = 2 }")) == CLEAN


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('columns = { base_hp = "Helth" }', "did you mean `Health`?"),
        ('columns = { Health = "base_hp" }', 'the field comes first: `base_hp = "Health"`'),
        ("columns = { base_hp = 3 }", "has no column 3"),
        ("columns = { base_hp = 1.5 }", "expected a heading in quotes"),
    ],
)
def test_a_mistake_in_columns(load, keys, cause):
    assert cause in refusal(load, "name,Health\nrat,2", keys)


# Workbooks


def test_the_sheet_is_the_one_named_or_the_one_that_fits(load):
    book = xlsx({"Read me": [["Hello"]], "Units": [["Our units"], [], *ROWS]})
    assert hit_points(load(book, "", "a.xlsx")) == CLEAN
    book = xlsx({"Old": ROWS[:2], "New units": ROWS})
    assert hit_points(load(book, 'sheet = "new units"', "a.xlsx")) == CLEAN
    assert "several sheets that could hold this table" in refusal(load, book, "", "a.xlsx")
    assert "did you mean `New units`?" in refusal(load, book, 'sheet = "New unit"', "a.xlsx")


def test_a_workbook_gives_its_saved_values(load):
    def edit(book):
        book["U"]["B3"].number_format = "0%"
        book["U"].merge_cells("F2:F3")

    name = "a\tb\\n\nc"
    rows = [
        ["name", "base_hp", "level", "flies", "wait", "rarity", "notes"],
        [name, 1.234, "=100*1.1", True, datetime.time(0, 1, 30), "Very rare", "#N/A"],
        [7, 0.15, 1, False, "1,5", None, "=A1"],
    ]
    book = rewritten(xlsx({"U": rows}, edit), "*1.1</f><v />", "*1.1</f><v>110.00000000000001</v>")
    world = load(book, "", "a.xlsx").start()
    read = [[world.entity(each)[field] for field in rows[0][1:-1]] for each in (name, "7")]
    assert read == [[1.234, 110, True, 90, "very_rare"], [0.15, 1, False, 1.5, "very_rare"]]


def test_an_open_document(load):
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    gap = f'<table:table-row table:number-rows-repeated="1000000">{padding}</table:table-row>'
    assert hit_points(load(ods(*ROWS, gap), "", "a.ods")) == CLEAN


def test_a_merged_cell_of_an_open_document_holds_for_each_of_its_rows(load):
    merged = '<table:table-cell table:number-rows-spanned="2" office:value-type="float" '
    merged += 'office:value="7"/>'
    book = ods(ROWS[0], ["cat", merged], ["dog", "<table:covered-table-cell/>"])
    assert hit_points(load(book, "", "a.ods")) == {"cat": 7, "dog": 7}


def far_cell(book):
    book["Far"]["XFD1048576"] = 1


ERROR = (
    '<table:table-cell table:formula="of:=1/0" office:value-type="string" office:string-value="" '
    'calcext:value-type="error"><text:p>#DIV/0!</text:p></table:table-cell>'
)
REPEATED = (
    '<table:table-row table:number-rows-repeated="1000000"><table:table-cell office:value="1" '
    'office:value-type="float" table:number-columns-repeated="16000"/></table:table-row>'
)
BROKEN = {
    "a.xlsx:U!B4: `base_hp` in row 4: this cell holds the spreadsheet's error #DIV/0!": lambda: (
        xlsx({"U": [*ROWS, ["cat", "#DIV/0!"]]})
    ),
    "a.xlsx:U!B4: `base_hp` in row 4: this formula has no saved value": lambda: xlsx(
        {"U": [*ROWS, ["cat", "=MACRO(B3)"]]}
    ),
    "B4: `base_hp` in row 4: this formula": lambda: rewritten(
        xlsx({"U": [*ROWS, ["cat", "=MACRO(B3)"]]}), "<v />", "<v>0</v>"
    ),
    "is a date, but the column also has numbers": lambda: xlsx(
        {"U": [*ROWS, ["cat", datetime.date(2020, 1, 2)]]}
    ),
    "Units!B4: `base_hp` in row 4: this cell holds": lambda: ods(*ROWS, ["cat", ERROR]),
    "no saved value": lambda: ods(
        *ROWS, ["cat", '<table:table-cell table:formula="of:=MACRO()"/>']
    ),
    "reaches row 1,048,576 and column XFD": lambda: xlsx({"Far": ROWS}, far_cell),
    "reaches row 1,000,003": lambda: ods(*ROWS, REPEATED),
    "it is damaged": lambda: xlsx({"U": ROWS})[:-200],
    "save it again": lambda: rewritten(xlsx({"U": ROWS}), "</sheetData>", "<row"),
    "this kind of workbook cannot be read": lambda: zipped({"word/document.xml": "<w/>"}),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_what_is_wrong_with_a_workbook_is_named(load, cause):
    assert cause in refusal(load, BROKEN[cause](), "", "a.xlsx")


def test_a_sheet_that_is_too_large_does_not_bar_the_others(load):
    book = xlsx({"Far": [], "U": ROWS}, far_cell)
    assert hit_points(load(book, 'sheet = "U"', "a.xlsx")) == CLEAN


def test_a_workbook_that_unpacks_too_large_is_refused(load, monkeypatch):
    monkeypatch.setattr(reading, "MAX_UNPACKED_BYTES", 2**20)
    book = rewritten(xlsx({"U": ROWS}), "<sheetData>", " " * 2**20 + "<sheetData>")
    assert "unpacked, it is larger than the limit of 1 MB" in refusal(load, book, "", "a.xlsx")


def test_a_mistake_in_a_workbook_has_its_sheet_row_and_column(load, cli):
    book = xlsx({"First": [[1], [2]], "Units": [[], *ROWS, ["cat", "lots"]]})
    refusal(load, book, "", "a.xlsx")
    told = cli("check", "main.toml")
    assert "┌─ a.xlsx:Units!B5\n   │\n 5 │ cat │ lots\n   │       ^^^^" in told.out + told.err
    (found,) = cli("check", "main.toml", "--json").json["diagnostics"]
    assert [found[key] for key in ("file", "sheet", "line", "column")] == ["a.xlsx", "Units", 5, 2]


def test_a_workbook_travels_in_a_manifest(load, cli, tmp_path):
    load(xlsx({"U": [*ROWS, ["e\u0301\r\n\x85", 1]]}), "", "a.xlsx")
    first = cli("run", "main.toml", "--out", "out", "--json", "--engine=closures").json["runs"]
    (tmp_path / "a.xlsx").unlink()
    again = cli("run", "out/manifest.json", "--json", "--engine=closures").json["runs"]
    assert first[0]["digest"] == again[0]["digest"] and again[0]["metrics"] == {"hp": 7}


def test_the_reader_is_light_enough_for_the_checker():
    heavy = "{'numpy', 'pydantic', 'python_calamine', 'rulesim.language.check'}"
    code = f"import sys, rulesim.tabular.reader; sys.exit(sorted({heavy} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_diff_against_git_reads_the_workbook_of_then(load, cli):
    load(xlsx({"U": ROWS}), "", "a.xlsx")
    git("init"), git("add", "."), git("commit", "-m", "version")
    load(xlsx({"U": [*ROWS[:2], ["bat", 5]]}), "", "a.xlsx")
    told = cli("diff", "main.toml", "--seeds", 2, "--engine=closures").out
    assert "base_hp 4 → 5" in told and "a.xlsx:U!A3" in told


def test_a_workbook_of_the_old_format(load):
    book = (ROOT / "tests/tabular/units.xls").read_bytes()
    assert "Units!C2: `level` in row 2: this cell holds" in refusal(load, book, "", "a.xls")
    assert hit_points(load(book, "columns = { level = 2, base_hp = 2 }", "a.xls")) == CLEAN


def test_a_flood_of_mistakes_in_one_column_does_not_hide_its_cause(write, cli):
    write("m.rules", "kind P:\n    wait: float\nlink L between P")
    write("people.csv", "ID,wait\n" + "".join(f"p{n},1\n" for n in range(90)))
    write("edges.csv", "source,target\n" + "".join(f"p{n},p{n + 1}\n" for n in range(80)))
    spawns = [
        f'[[spawn]]\nkind = "{k}"\ncsv = "{f}.csv"' for k, f in (("P", "people"), ("L", "edges"))
    ]
    told = cli("run", write("m.toml", "\n".join(['rules = "m.rules"', *spawns]))).err
    assert 'columns = { name = "ID" }' in told and "more like these" in told
    assert told.count("no entity is named") == 2 * 3
    write("people.csv", "name,wait\np0,2m")
    assert "minutes are `2min`" in cli("run", "m.toml").err
