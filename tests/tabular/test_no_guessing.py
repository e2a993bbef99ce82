"""A table is read in the one way that it can be, or the message says what would settle it."""

import datetime
import gzip
import json
import re
from functools import partial
from pathlib import Path

import pytest
from workbooks import ods, xlsx

import rulesim

CLOSURES = "--engine=closures"
ENUMS = "\nenum Item: ore, iron_bar, wood\nenum Land: NA, EU"


@pytest.fixture
def load(model, write):
    def load(content, columns="v: float", options="", name="a.csv"):
        write(name, content.encode() if isinstance(content, str) else content)
        declared = "".join(f"\n    {each}" for each in columns.split("; "))
        return model(f'table T from "{name}" {options}:{declared}{ENUMS}')

    return load


def column(loaded, name="v"):
    return [row[name] for row in loaded.tables["T"].values()]


def refusal(action, *given, **more):
    with pytest.raises(rulesim.InputError) as raised:
        action(*given, **more)
    return str(raised.value)


RECIPE = {"ore": 3, "iron_bar": 0, "wood": 1}
TEXTS = [
    *(("int[Item]", text, RECIPE) for text in ("3 ore, 1 wood", "ore:3|wood:1", "ore=3; wood=1")),
    *(("int[Item]", text, RECIPE) for text in ("ore x3, wood", "3x Ore + 1x Wood", "ore:3,wood:1")),
    ("int[Item]", "ore, wood, ore, ore", RECIPE),
    ("float[Item]", "iron_bar: 1.5K; wood: -50%", {"ore": 0, "iron_bar": 1500, "wood": -0.5}),
    ("bool[Item]", "ore, wood", {"ore": True, "iron_bar": False, "wood": True}),
    *(("dice", text, "1d8+2d6-1") for text in ("1d8 + 2d6 - 1", "-1+D6+d8+1d6")),
    *(
        ("dice", *pair)
        for pair in [("d20", "1d20"), ("4", "4"), ("d%", "1d100"), ("1d6-1d4", "1d6-1d4")]
    ),
    ("list[dice]", "1d6+1, 2d4", ["1d6+1", "2d4"]),
    *(
        ("int", *pair)
        for pair in [("1.5K", 1500), ("20M", 20_000_000), ("3B", 3 * 10**9), ("2T", 2 * 10**12)]
    ),
    ("float", "1/4", 0.25),
    *((type, "3005/3008", [3005, 3008]) for type in ("list[float]", "list[int]")),
    *(("list[int]", text, [100, 50]) for text in ("100/50", "100|50", "100 / 50")),
    *(
        ("list[float]", *pair)
        for pair in [("1/4", [0.25]), ("1/4 1/2", [0.25, 0.5]), ("1/2/4", [1, 2, 4])]
    ),
    ("list[Item]", "ore/wood", ["ore", "wood"]),
    ("list[Land]", "NA", ["NA"]),
]


@pytest.mark.parametrize(("type", "text", "value"), TEXTS)
def test_one_text_means_one_thing_wherever_it_is_written(model, write, type, text, value):
    (
        write("a.csv", f'name,v\na,"{text}"'),
        write("a.xlsx", xlsx({"S": [["name", "v"], ["a", text]]})),
    )
    write("a.json", json.dumps([{"name": "a", "v": text}])), write("a.yaml", f"a:\n  v: {text!r}")
    tables = "".join(
        f'table T{n} from "a.{n}":\n    v: {type}\n' for n in ("csv", "xlsx", "json", "yaml")
    )
    params = "".join(
        f"param {name}: {type} = {'[]' if 'list' in type else 'false' if 'bool' in type else 0}\n"
        for name in "pq"
    )
    loaded = model(tables + params + ENUMS, scenario=f'[params]\np = "{text}"', q=text)
    assert [*(each["a"]["v"] for each in loaded.tables.values()), *loaded.params.values()] == [
        value
    ] * 6


def test_the_items_that_a_cell_leaves_out_have_the_default(load):
    assert column(load("name,v\na,2 Iron Bar", "v: int[Item] = 7")) == [
        {"ore": 7, "iron_bar": 2, "wood": 7}
    ]


@pytest.mark.parametrize(
    ("type", "text", "cause"),
    [
        ("float", "20/60", "could be a fraction or two numbers"),
        ("list[float]", "5/8", "could be one fraction or two items"),
        ("int", "2d6", "make the type `dice`"),
        ("int", "10/20/40", "make the type a list"),
        ("float", "5k", "write `5K`"),
        ("int[Item]", "3 oar", "is not a value of `Item`"),
        ("int[Item]", "3 ore, 2 ore", "`ore` is given twice"),
        ("int[Item]", "1.5 ore", "expected a whole number"),
        ("float[Item]", "ore", "needs an amount"),
        ("dice", "2d0", "at least one side"),
        ("dice", "d2+d3+d4+d5+d6+d7+d8+d9+d10", "at most 8 sizes"),
    ],
)
def test_a_cell_with_two_readings_or_none_is_an_error(load, type, text, cause):
    assert cause in refusal(load, f'name,v\na,"{text}"', f"v: {type}")


def test_the_other_cells_of_a_list_show_that_its_slashes_part_items(load):
    assert column(load("name,v\na,1/4\nb,20/60", "v: list[float]")) == [[1, 4], [20, 60]]


def test_dice_are_set_added_to_logged_and_written_as_their_text(model, cli):
    loaded = model(
        "param d = 2d6\nkind A:\n    own: dice = d\n    spare: dice?\n"
        "setup:\n    spawn A\n    log d + 1"
    )
    assert loaded.set({"d+": "1d4 + 1"}).start().entities("A")[0]["own"] == "2d6+1d4+1"
    told = cli("run", "main.rules", "--ticks=1", "--out=o", CLOSURES)
    assert "2d6+1" in told.out + told.err
    assert next(Path("o/entities").iterdir()).read_text().split()[1].endswith(",2d6,")


@pytest.mark.parametrize(
    "statement",
    [
        "let n = roll(1000d6, times = 1000)",
        "for i in range(2000): d += d6",
        "d = 9 * 10_000_000 * 1_000_000_000",
    ],
)
def test_too_many_dice_stop_a_run(model, engine, statement):
    with pytest.raises(rulesim.RunError, match="at most"):
        model(f"var d: dice\nsetup:\n    {statement}", engine).run()
    assert "1,000 dice of each" in refusal(model, "param d = 1000000d6")


def test_one_more_die_leaves_the_others_as_they_fell(model):
    loaded = model("param d = 2d6\nmetric thrown = roll(d)")
    before, after = (each.run().series["thrown"] for each in (loaded, loaded.set(d="3d6")))
    assert set((after - before).tolist()) == {1, 2, 3, 4, 5, 6}


# Columns and rows


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ("hp: int; cooldown: float = 1", 'write `from "Cooldown (ms)"`'),
        ("hp: int; speed: float = 1", 'write `from "Move Speed"`'),
        ("hp: int; movesped: float = 1", 'write `from "Move Speed"`'),
        (
            'hp: int; wait: float from "Delay" = 1',
            "its columns are: Cooldown (ms), HP, Move Speed, Name",
        ),
        ("wait: float = 1; range: int = 2", "its columns are: Cooldown (ms), HP, Move Speed, Name"),
    ],
)
def test_a_default_does_not_hide_a_column_that_may_be_there(load, columns, advice):
    sheet = "Name,HP,Cooldown (ms),Move Speed\na,5,250,3"
    assert advice in (told := refusal(load, sheet, columns)) and "`from none`" in told
    assert load(sheet, re.sub(r'( from ".*")? =', " from none =", columns)).tables["T"]["a"]
    assert column(load(sheet, "hp: int; v: int = 4")) == [4]


HEADERS = {
    "types": "name,v,w\nstring,int,float\na,5,1",
    "comments, then types": "name,v,w\nwho,life,\nstring,int,Weight\na,5,1",
    "comments above": "Title,,\n名字,血量,重量\nname,v,w\nstring,int,int\na,5,1",
    "marked": "##,name,v\n##type,string,int\n##,who,life\nyes,a,5",
    "a heading in the second row": "name,stats,\n,v,w\na,5,1",
    "a heading in the first row": "id,v,w\nname,life,weight\na,5,1",
}


@pytest.mark.parametrize("form", HEADERS)
def test_a_header_of_several_rows(load, form):
    loaded = load(HEADERS[form])
    assert loaded.tables["T"] == {"a": {"v": 5}} and not loaded.warnings


def test_a_group_heading_goes_before_its_columns_own(load):
    sheet = "name,Attack,,Defence,\n,Min,Max,Min,Max\na,1,2,3,4"
    found = load(sheet, "attack_max: int; defence_min: int").tables["T"]
    assert found == {"a": {"attack_max": 2, "defence_min": 3}}


def test_comments_under_the_header_are_told_from_a_slip(load):
    sheet = "name,v\nIts name,Hit points\na,5"
    (warning,) = load(sheet).warnings
    assert "`header 1..2`" in str(warning) and not load(sheet, options="header 1..2").warnings
    assert "expected a number" in refusal(load, "name,v,w\nb,TBD,TBD\na,5,1", "v: float; w: float")


def test_header_says_where_the_search_would_go_wrong(load):
    assert column(load("name,v\nold,1\n\nname,v,w\na,5,1", options="header 4")) == [5]
    assert column(load("who,2020\na,5", "v: int from 2", "header 1")) == [5]
    assert column(load("who,2020\na,5", "v: int from 2", "header 0")) == [2020, 5]
    assert "has no header in row 9" in refusal(load, "name,v\na,5", options="header 9")


CHOSEN = """name,v,land,live,day
a,1,EU,yes,2020-01-01
b,2.0,eu,,2020-02-01
c,3,Asia,no,
d,,NA,x,2020-03-01"""


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        ('"land" == "EU"', "ab"),
        ('"land" != "EU" and "live" == true', "d"),
        ('"land" in Land', "abd"),
        ('"land" not in ["Asia", "NA"]', "ab"),
        ('"v" == 2', "b"),
        ('"v" >= 2', "bc"),
        ('"v" != none', "abc"),
        ('"day" > "2020-01-31"', "bd"),
    ],
)
def test_where_chooses_rows(load, condition, names):
    assert "".join(load(CHOSEN, "v: int?", f"where {condition}").tables["T"]) == names


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            'where "land" == "BE"',
            "no rows are left after this condition; its column has: Asia, EU, NA, eu",
        ),
        ('where "country" == "EU"', "has no column `country`"),
        ('where "land" == EU', "expected a text"),
        ('where "land" > 3', "`land` in row 2: expected a number"),
        ('where "land" in Lands', "did you mean `Land`?"),
        ('encoding "klingon"', "there is no encoding named"),
        ('decimal ";"', '`decimal` must be "," or "."'),
        ("header 1 header 2", "`header` is given twice"),
    ],
)
def test_a_mistake_in_an_option(load, options, cause):
    assert cause in refusal(load, CHOSEN, "v: int?", options)


def test_rules_laid_over_a_manifest_cannot_choose_rows_that_it_lacks(load, write, cli):
    load(CHOSEN, "v: int?", 'where "land" in Land')
    cli("run", "main.rules", "--out=o", CLOSURES)
    write("more.rules", "override enum Land: NA, EU, Asia")
    assert (
        "the rows that these options choose"
        in cli("run", "o/manifest.json", "--with=more.rules").err
    )


@pytest.mark.parametrize(
    ("sheet", "line", "value"),
    [
        ("name;v\na;1.200", 'decimal ","', 1200),
        ("name,v\na,1:30", 'times "m:s"', 90),
        ("name,v\na,1:30", 'times "h:m"', 5400),
    ],
)
def test_the_message_about_a_cell_gives_the_line_that_settles_it(load, sheet, line, value):
    assert f"`{line}`" in refusal(load, sheet) and column(load(sheet, options=line)) == [value]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1251", "Меч"),
        ("gbk", "长剑"),
        ("shift_jis", "スライム"),
        ("cp949", "장검"),
        ("big5", "弓箭手"),
    ],
)
def test_another_code_page_is_refused_until_it_is_named(load, encoding, name):
    sheet = "name,v\n" + "".join(f"unit{n},{n}\n" for n in range(2000)) + f"{name},6"
    assert '`encoding "cp1251"`' in refusal(load, sheet.encode(encoding))
    for data in (sheet.encode(encoding), sheet.encode()):
        assert load(data, options=f'encoding "{encoding}"').tables["T"][name] == {"v": 6}


def test_western_text_needs_no_encoding(load):
    names = ["Épée", "Élève", "Été", "Jää", "Yö", "Poção", "«Fée»", "Þýðing", "5 €"]
    assert (
        list(load("\n".join(["name,v", *(f"{n},1" for n in names)]).encode("cp1252")).tables["T"])
        == names
    )


def test_a_stored_run_settles_its_doubts_as_it_did(write, cli):
    """Earlier releases stored whole files, and guessed."""
    write("main.rules", "metric n = 1")
    cli("run", "main.rules", "--out=o", CLOSURES)
    manifest = json.loads(Path("o/manifest.json").read_text())
    manifest["files"] = {
        "main.rules": 'table T from "a.csv":\n    v: float = 1\n    w: int = 2',
        "a.csv": "name,v,w (kg)\nCaves,,\na,20/80,1\n#b,5,1\nTotal,99,",
    }
    write("old.json", json.dumps(manifest))
    cli("run", "old.json", "--out=again", CLOSURES)
    for name in ("old.json", "again/manifest.json"):
        assert rulesim.load(name).tables["T"] == {
            "Caves": {"v": 1, "w": 2},
            "a": {"v": 0.25, "w": 2},
        }


# Workbooks and maps


def formatted(value, code):
    def edit(book):
        book["S"]["B2"].number_format = code

    return xlsx({"S": [["name", "v"], ["a", value]]}, edit)


def in_ods(attributes, shown):
    return ods(
        ["name", "v"],
        ["a", f"<table:table-cell {attributes}><text:p>{shown}</text:p></table:table-cell>"],
    )


@pytest.mark.parametrize(
    ("value", "code", "meant"),
    [
        (250, '0" ms"', 0.25),
        (1.5, "0.0\\ \\m\\i\\n_)", 90),
        (15, '0"%"', 0.15),
        (0.15, "0%", 0.15),
        (15, '[Blue]0"K";[Red]-0"K"', 15_000),
        (1500, '0.0,"K"', 1500),
        (15, '0" kg"', 15),
        (90 / 86400, "mm:ss", 90),
        (datetime.timedelta(hours=25), "[h]:mm:ss", 90_000),
    ],
)
def test_a_number_has_the_unit_that_its_format_shows(load, value, code, meant):
    assert column(load(formatted(value, code))) == [meant]


def test_an_open_document_shows_units_and_long_durations(load):
    time = 'office:value-type="time" office:time-value="PT{}M00S"'
    assert column(load(in_ods('office:value-type="float" office:value="250"', "250 ms"))) == [0.25]
    assert column(load(in_ods(time.format("24H00"), "24:00:00"))) == [86400]
    for book in (in_ods(time.format("01H30"), "1:30"), formatted(0.0625, "h:mm")):
        assert "1:30 could be hours and minutes, or minutes" in refusal(load, book)


def test_a_text_in_a_workbook_is_not_taken_for_the_number_that_it_looks_like(load):
    def book(*values):
        return xlsx({"S": [["name", "v"], *enumerate(values)]})

    assert column(load(book("2,5", "1.200", 1.125))) == [2.5, 1200, 1.125]
    assert column(load(book("2.5", "1.200"))) == [2.5, 1.2]
    assert "thousands separator" in refusal(load, book(3, "1.200"))


def test_a_merged_cell_holds_for_all_that_it_covers_but_a_label_does_not(load):
    def book(*ranges):
        rows = [["name", "lo", "v", None], ["a", 5], ["b", 7], ["c"], ["Caves"]]
        return xlsx({"S": rows}, lambda book: [book["S"].merge_cells(each) for each in ranges])

    merged = book("B2:C2", "B3:C4", "A5:C5", "C1:D1")
    assert "`Caves` has a name but no values" in refusal(load, merged, "v: int = 0")
    assert column(load(merged, "v: int = 0", 'skip "Caves"')) == [5, 7, 7]


def test_a_workbook_with_a_password_says_so(load):
    container = b"\xd0\xcf\x11\xe0" + bytes(2000) + "EncryptedPackage".encode("utf-16-le")
    assert "it has a password" in refusal(load, container)


def test_a_packed_map(model, write):
    write("m.asc.gz", gzip.compress(b"ncols 3\nnrows 1\nNODATA_value -9\n3 -9 0\n"))
    rules = (
        "space 3 by 1 bounded\ncells:\n    high: int = 1\nmetric total = sum(c.high for c in Cell)"
    )
    assert (
        model(rules, scenario='[map]\nfile = "m.asc.gz"\nfield = "high"').run().metrics["total"]
        == 4
    )


@pytest.mark.parametrize("units", [",-,-", ",kg,", ",[m],%"])
def test_a_row_of_units_is_part_of_the_header(load, units):
    assert column(load(f"name,v,w\n{units}\na,1,2\nb,3,4")) == [1, 3]


@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", "- name:\xa0a\n  v: 1"), ("a.json", '[{"v":\xa01}]')]
)
def test_a_non_breaking_space_in_a_document_is_named(model, write, name, text):
    write(name, text.encode())
    assert "non-breaking space" in refusal(model, f'table T from "{name}":\n    v: int')


STACKED = "name,v,w\na,1,2\nb,3,4\n\n{}level,cost,gain\nx,5,6\ny,7,8"


@pytest.mark.parametrize(("title", "first"), [("", "level"), ("Upgrades,,\n", "Upgrades")])
def test_a_second_table_on_the_sheet_is_named_with_the_line_that_ends_the_first(load, title, first):
    text, line = STACKED.format(title), f'until "{first}"'
    assert line in refusal(load, text)
    assert column(load(text, options=line)) == [1, 3]


def test_skip_goes_by_the_column_that_names_the_rows_and_warns_if_it_finds_none(load):
    text = "mod,weapon,v\nCore,Bow,1\nCore,Axe,2"
    assert column(load(text, options='by "weapon" skip "Bow"')) == [2]
    missed = load(text, options='by "weapon" skip "Bo"')
    assert '`skip "Bo"` matches no row' in str(missed.warnings)


def test_a_file_of_a_pattern_with_none_of_the_keys_is_named(model, write):
    write("u/bow.json", '{"name": "Bow", "v": 1}')
    write("u/notes.json", '{"about": 1}')
    rules = 'table T from "u/*.json" {}:\n    v: int = 0'
    assert 'skip "notes"' in refusal(model, rules.format(""))
    assert column(model(rules.format('skip "notes"'))) == [1]


@pytest.mark.parametrize(
    ("text", "options", "items"),
    [
        ("1,5/2,5", 'decimal ","', [1.5, 2.5]),
        ("1,000/2,000", 'decimal "."', [1000, 2000]),
        ("1/2,1/4", 'decimal "."', [0.5, 0.25]),
        ("10%/20%", "", [0.1, 0.2]),
        ("0/20%", "", [0, 0.2]),
    ],
)
def test_items_between_slashes_keep_their_marks_and_units(load, text, options, items):
    assert column(load(f"name;v\na;{text}", "v: list[float]", options)) == [items]


@pytest.mark.parametrize(
    ("type", "text", "advice"),
    [
        ("list[float]", "1,5/2,5", 'decimal ","'),
        ("list[float]", "10/20/30%", "10%/20%/30%"),
        ("list[int]", "1/2/3K", "1K/2K/3K"),
        ("dice", "1-6", "write 1d6"),
        ("dice", "3–12", "write 1d10+2"),
        ("float", "1,200K", "write 1200K, or 1,2000K"),
    ],
)
def test_a_cell_that_may_mean_something_else_gets_advice(load, type, text, advice):
    assert advice in refusal(load, f"name;v\na;{text}", f"v: {type}")


def test_a_footnote_that_is_skipped_takes_no_other_row_with_it(load):
    text = "name,v\nFire nerfed,1\nIce,2\n* nerfed,"
    assert column(load(text, options='skip "* nerfed"')) == [1, 2]


@pytest.fixture
def document(load):
    return partial(load, name="a.yaml")


def test_no_row_of_a_document_is_dropped_in_silence(document):
    groups = "melee: [{name: a, v: 1}]\nranged: [{name: b, v: 2, w: 3}]"
    assert 'sheet "*[]"' in refusal(document, groups, "v: int; w: int = 0")
    assert column(document(groups, "v: int; w: int = 0", 'sheet "*[]"')) == [1, 2]
    assert column(document("imp: {v: 1}\nslime:\nversion: 3", "v: int = 7")) == [1, 7]
    assert "are all empty" in refusal(document, "[{}, {}]")
    assert "must be an object" in refusal(document, "[imp]\nv = 1\n[[troll]]\nv = 2", name="a.toml")


def test_keys_inside_a_row_match_as_headings_do(document):
    rows = "a: {stats: {base_hp: 1}}\nb: {Stats: {baseHP: 2}}"
    assert column(document(rows, 'v: int from "stats.base_hp" = 0')) == [1, 2]
    rows = "a: {max_v: 1, MaxV: 9}\nb: {maxV: 2}"
    assert column(document(rows, "max_v: int = 0"), "max_v") == [1, 2]


def test_an_amount_in_an_object_is_found_by_its_key(document):
    recipe = "a: {v: [{type: item, name: ore, amount: 3, id: 40}, {item: wood, count: 1}]}"
    assert column(document(recipe, "v: int[Item] = 0")) == [RECIPE]
    loot = "a: {v: [{item: ore, chance: 3}, {item: wood, chance: 1}]}"
    assert "[].[item, chance]" in refusal(document, loot, "v: int[Item] = 0")
    assert column(document(loot, 'v: int[Item] from "v[].[item, chance]" = 0')) == [RECIPE]


def test_a_column_that_only_where_reads_is_not_stored(load, cli):
    load("name,v,mail\na,1,private\nb,2,", options='where "mail" != none')
    cli("run", "main.rules", "--out=kept", CLOSURES)
    Path("a.csv").unlink()
    assert "private" not in Path("kept/manifest.json").read_text("utf-8")
    assert column(rulesim.load("kept/manifest.json")) == [1]


def test_a_spawn_may_choose_its_rows_by_a_column_that_is_no_field(model, write, cli):
    write("a.csv", "hp,zone\n1,Caves\n2,Swamp\n4,Swamp")
    keys = '[[spawn]]\nkind = "M"\ncsv = "a.csv"\nwhere = { zone = "Swamp" }'
    model("kind M:\n    hp: int\nmetric hp = sum(m.hp for m in M)", scenario=keys)
    assert cli("run", "main.toml", "--out=kept", CLOSURES).code == 0
    Path("a.csv").unlink()
    assert rulesim.load("kept/manifest.json", engine="closures").run().metrics["hp"] == 6


def test_dice_that_are_too_long_are_refused_and_not_cut_short(load):
    assert "expected dice" in refusal(load, f"name,v\na,1d6 + -1{' ' * 400}+9", "v: dice")


def test_advice_to_read_a_heading_with_a_unit_says_that_the_unit_is_lost(load):
    text = "Step,Run (min)\nSaw,8"
    assert "multiply them by `1min` in the rules" in refusal(load, text, "run: float")
    assert column(load(text, 'v: float from "Run (min)"')) == [8]
    assert "multiply" not in refusal(load, f"{text}min", "run: float")


@pytest.mark.parametrize(
    "heading, advice",
    [
        ("Step", "add `by item, step`"),
        ("Cost", "add `by COLUMN, COLUMN`"),
        ("Route ID", "add `by item, route_id`"),
    ],
)
def test_repeated_names_are_never_told_apart_by_a_measurement(load, heading, advice):
    text = f"Item,Run (min),{heading}\nore,8,10\nore,35,20\nwood,9,10"
    assert advice in refusal(load, text, 'v: float from "Run (min)"')


def test_repeated_names_are_told_apart_by_an_id(load):
    assert 'add `by "ID"`' in refusal(load, "name,v,ID\na,1,7\na,2,8")


@pytest.mark.parametrize("text", ["<5", "< 5", ">=100", "≤0.1"])
def test_a_suppressed_count(load, text):
    assert "write a number, or leave the cell empty" in refusal(load, f"name,v\na,{text}")


@pytest.mark.parametrize(
    "rest",
    [
        "header 1d4:\n    v: int",
        "header 1..2d6:\n    v: int",
        "by 1d4:\n    v: int",
        "where 1d4 == 1:\n    v: int",
        ":\n    v: int from 1d4",
    ],
)
def test_dice_are_no_number_of_a_row_or_a_column(write, cli, rest):
    write("t.csv", "name,v\na,1\n")
    finished = cli("check", write("a.rules", f'table T from "t.csv" {rest}'))
    assert finished.code == 2 and "a row or a column, but this is dice" in finished.err
