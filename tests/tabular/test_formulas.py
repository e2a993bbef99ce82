"""A workbook's formulas follow the cells that are set, as they would in a spreadsheet."""

import html
import json
from pathlib import Path

import pytest
from conftest import ROOT
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula
from openpyxl.worksheet.table import Table
from workbooks import ods, rewritten, xlsx

import rulesim

CLOSURES = "--engine=closures"
RULES = """
    table Monster from "m.xlsx" sheet "Monsters":
        level: int
        hp: float
    metric hp[m in Monster] = m.hp
    metric total = sum(m.hp for m in Monster)
"""
MONSTERS = [["Name", "Level", "HP"], ["Ogre", 3, "=B2*20"], ["Imp", 1, "=B3*20+C2/10"]]


@pytest.fixture
def load(model, write):
    def load(
        rows=MONSTERS,
        rules=RULES,
        edit=lambda book: None,
        scenario="",
        saved=(),
        engine="closures",
        **sheets,
    ):
        """`saved` has the end of each formula that has a saved value, and that value."""
        book = xlsx({"Monsters": rows, **sheets}, edit)
        for end, value in saved:
            book = rewritten(book, f"{end}</f><v />", f"{end}</f><v>{value}</v>")
        write("m.xlsx", book)
        return model(rules, engine, scenario=f"ticks = 2\n{scenario}")

    return load


def column(loaded, name="hp"):
    return [row[name] for row in loaded.tables["Monster"].values()]


def refusal(action):
    with pytest.raises(rulesim.InputError) as raised:
        action()
    return str(raised.value)


def test_the_cells_that_depend_on_a_set_one_follow_it(load, engine):
    loaded = load(saved=[("B2*20", 60), ("C2/10", 26)], engine=engine)
    changed = loaded.set({"Monster.ogre.level": 6})
    assert (column(loaded), column(changed)) == ([60, 26], [120, 32])
    assert changed.run().metrics["total"] == 152
    assert column(changed.set({"Monster.ogre.level": 3})) == [60, 26]


def test_a_formula_that_is_set_holds_its_value_and_others_follow_that(load):
    assert column(load().set({"Monster.ogre.hp": 500, "Monster.ogre.level": 9})) == [500, 70]
    assert column(load().set({"Monster.ogre.level": 5, "Monster.ogre.hp+": 1})) == [101, 30.1]


def test_a_diff_tells_the_edited_cell_from_those_that_followed(load, cli):
    load()
    command = ["diff", "main.toml", "--change=Monster.ogre.level=6", "--seeds=2", CLOSURES]
    told = " ".join(cli(*command).out.split())
    assert "Ogre: level 3 → 6 by formula, hp 60 → 120, Imp: hp 26 → 32" in told
    (edit,) = cli(*command, "--json").json["edits"]
    assert edit["cells"] == [{"column": "level", "before": 3, "after": 6}]
    assert [(each["row"], each["after"]) for each in edit["followed"]] == [
        ("Ogre", 120),
        ("Imp", 32),
    ]


def test_blame_gives_each_edit_all_that_follows_from_it(load, write, cli):
    load()
    write(
        "new.xlsx",
        xlsx({"Monsters": [MONSTERS[0], ["Ogre", 6, "=B2*20"], ["Imp", 2, MONSTERS[2][2]]]}),
    )
    flags = ["--change=Monster.ogre.level=6", "--change=Monster.imp.level=2"]
    for second in (flags, ["--with=new.xlsx"]):
        found = cli(
            "diff",
            "main.toml",
            *second,
            "--blame",
            "--metric=total",
            "--seeds=2",
            "--json",
            CLOSURES,
        ).json
        assert [each["row"] for each in found["edits"]] == ["Ogre", "Imp"]
        assert [each["change"] for each in found["blame"]][:2] == pytest.approx([66, 20])


def test_an_edited_formula_is_an_edit_of_its_own(load, write, cli):
    load()
    write("new.xlsx", xlsx({"Monsters": [MONSTERS[0], ["Ogre", 6, "=B2*25"], MONSTERS[2]]}))
    (edit,) = cli("diff", "main.toml", "--with=new.xlsx", "--seeds=2", "--json", CLOSURES).json[
        "edits"
    ]
    assert [each["column"] for each in edit["cells"]] == ["level", "hp"]
    assert [each["after"] for each in edit["followed"]] == [35]


def test_a_sweep_and_a_tuning_follow_formulas(load, cli):
    load()
    swept = cli(
        "sweep", "main.toml", "--vary=Monster.ogre.level=1,2", "--seeds=1", "--json", CLOSURES
    )
    assert [each["metrics"]["total"]["mean"] for each in swept.json["points"]] == [42, 64]
    tune = ["--vary=Monster.ogre.level=1..20", "--target=total=239..241", "--out=tuned"]
    assert cli("tune", "main.toml", *tune, CLOSURES).code == 0
    tuned = rulesim.load("tuned/tuned.toml")
    assert column(tuned) == [200, 40] and column(tuned.set({"Monster.ogre.level": 1})) == [20, 22]


def test_formulas_follow_changes_during_a_run_and_after_a_save(load, cli, engine):
    change = '[[change]]\nat = "{}s"\nparams = {{ Monster.{} }}\n'
    loaded = load(
        scenario=change.format(1, "ogre.level = 5") + change.format(2, "imp.level = 2"),
        engine=engine,
    )
    assert loaded.run().series["total"].tolist() == [86, 130, 150]
    world = loaded.start()
    world.step()
    world.save("one.world")
    world["Monster.ogre.level"] = 10
    assert (world["Monster.ogre.hp"], world["Monster.imp.hp"]) == (200, 40)
    world["Monster.ogre.level"] = 3
    assert (world["Monster.ogre.hp"], world["Monster.imp.hp"]) == (60, 26)
    Path("m.xlsx").unlink()
    resumed = cli("run", "one.world", "--set=Monster.ogre.level=1", "--json", CLOSURES)
    assert resumed.json["runs"][0]["metrics"]["total"] == 20 + 42


def test_a_test_sets_such_a_cell_only_at_its_top(load, cli):
    test = '\n    test "t":\n        {}\n        {}\n        expect Monster.imp.hp == 22'
    load(rules=RULES + test.format("set Monster.ogre.level = 1", "run 1 tick"))
    assert cli("test", "main.rules", CLOSURES).code == 0
    load(rules=RULES + test.format("run 1 tick", "set Monster.ogre.level = 1"))
    assert "set the cell at the top of the test" in cli("test", "main.rules", CLOSURES).err


def test_spawns_and_maps_follow_and_a_spawned_cell_leads(load):
    rules = f"""{RULES}
    space 2 by 1 bounded
    cells:
        gold: int
    kind Boss:
        rank: int
        hp: float
    metric gold = sum(c.gold for c in Cell)
    """
    keys = '[[spawn]]\nkind = "Boss"\ncsv = "m.xlsx"\nsheet = "Bosses"\n'
    keys += '[map]\nfile = "m.xlsx"\nsheet = "Map"\nfield = "gold"'
    bosses = [["name", "rank", "hp"], ["king", 2, "=B2*Monsters!C2"]]
    loaded = load(
        rules=rules, scenario=keys, Bosses=bosses, Map=[["=Monsters!B2", "=Bosses!B2*100"]]
    )
    for settings, hp, gold in [
        ({}, 120, 203),
        ({"Monster.ogre.level": 4}, 160, 204),
        ({"king.rank": 5}, 300, 503),
        ({"king.rank": 5, "Monster.ogre.level": 1, "king.hp+": 1}, 101, 501),
    ]:
        world = loaded.set(settings).start()
        assert (world.entity("king")["hp"], world.metrics["gold"]) == (hp, gold)


def test_a_value_is_written_as_its_sheet_would_have_it(load):
    rules = """
    enum Rarity: common, very_rare
    table Monster from "m.xlsx" sheet "Monsters":
        rarity: Rarity
        flies: bool
        wait: float
        hp: float
        attack: dice
    """
    formula = '=IF(B2="Very Rare",1000,0)+IF(C2="Y",100,0)+D2'
    rows = [
        ["Name", "Rarity", "Flies", "Wait", "HP", "Attack"],
        ["Ogre", "Common", "N", 250, formula, '=D2/50&"d6"'],
    ]

    def edit(book):
        book["Monsters"]["D2"].number_format = '0" ms"'

    changes = {"rarity": "very_rare", "flies": True, "wait": "0.4s"}
    changed = load(rows, rules, edit).set({f"Monster.ogre.{k}": v for k, v in changes.items()})
    assert (column(changed), column(changed, "attack")) == ([1500], ["8d6"])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("B2*21", "rulesim computes 63, but it was saved as 60"),
        ("IFERROR(MYMACRO(B2),60)", "the function `MYMACRO` is not supported"),
        ("RANDBETWEEN(B2*20,B2*20)", "it is random"),
        ('INDIRECT("B2")*20', "it may read any cell"),
        ("OFFSET(A2,0,1)*20", "it may read any cell"),
        ("B2*[1]Prices!A1", "it reads another file"),
        ('B2*WEBSERVICE("prices")', "the function `WEBSERVICE` is not supported"),
        ("B2+C2", "it has a circular reference"),
        ("SUM(SEQUENCE(B2*9999,9999))", "it can make an array of any size"),
        ("B2+SUMPRODUCT(D1:D60000*E1:ZZ1)", "limit of 5,000,000 values"),
        ("ABS(" * 99 + "B2*20" + ")" * 99, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_change_that_reaches_a_formula_that_cannot_be_trusted_is_refused(load, formula, cause):
    rows = [MONSTERS[0], ["Ogre", 3, f"={formula}"], ["Imp", 1, 20]]
    loaded = load(rows, saved=[(formula, 60)])
    told = refusal(lambda: loaded.set({"Monster.ogre.level": 6}))
    assert (
        "`Monster.ogre.level` cannot be changed" in told and "Monsters!C2" in told and cause in told
    )
    assert column(loaded) == [60, 20] and column(loaded.set({"Monster.ogre.hp": 1})) == [1, 20]


def test_a_formula_that_no_change_reaches_keeps_its_saved_value(load):
    rows = [MONSTERS[0], ["Ogre", 3, "=B2*D2", "=RAND()"]]
    loaded = load(rows, saved=[("B2*D2", 1.5), ("RAND()", 0.5)])
    assert column(loaded.set({"Monster.ogre.level": 6})) == [3]


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        (["Ogre", 3, "=60/(B2-6)"], "", "the spreadsheet's error #DIV/0!"),
        (['="Ogre "&B2', 3, 1], "", "would rename its row"),
        (["Ogre 3", 3, "=B2*20"], ' where "HP" < 100', "would change which rows `where` chooses"),
    ],
)
def test_a_result_that_the_table_cannot_take_is_refused(load, row, options, cause):
    loaded = load([MONSTERS[0], row], RULES.replace('"Monsters"', f'"Monsters"{options}'))
    assert cause in refusal(lambda: loaded.set({"Monster.*.level": 6}))


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        (["=C3", "=IFERROR(C2,1)"], "a circular reference"),
        (["=IFERROR(C3,1)", "=MYMACRO(1)"], "has no saved value, and rulesim cannot compute it"),
        (['=LEN(REPT("ab",30000)&REPT("ab",30000))/0', 1], "#"),
    ],
)
def test_an_unsaved_formula_with_no_answer_is_an_error(load, formulas, cause):
    told = refusal(lambda: load([MONSTERS[0], ["Ogre", 3, formulas[0]], ["Imp", 1, formulas[1]]]))
    assert "Monsters!C2" in told and cause in told


def test_a_text_formula_with_no_value_at_all_is_worked_out(model, write):
    book = rewritten(xlsx({"Monsters": MONSTERS[:2]}), "<f>B2*20</f><v />", "<f>B2*20</f>")
    write("m.xlsx", rewritten(book, '<c r="C2"', '<c r="C2" t="str"'))
    assert column(model(RULES.replace("hp: float", "hp: float = 0"))) == [60]


def test_a_formula_that_was_filled_down_moves_with_its_row(model, write):
    book = xlsx({"Monsters": [MONSTERS[0], ["Ogre", 3, "=B2*$B$2"], ["Imp", 2, "=0"]]})
    book = rewritten(book, "<f>B2*", '<f t="shared" si="0" ref="C2:C3">B2*')
    write("m.xlsx", rewritten(book, "<f>0</f>", '<f t="shared" si="0"/>'))
    assert column(model(RULES).set({"Monster.ogre.level": 5})) == [25, 10]


def test_a_manifest_holds_what_the_formulas_read_and_nothing_else(load, cli):
    rows = [[*MONSTERS[0], "Notes"], ["Ogre", 3, "=B2*Rates!B1", '=B2&"private"']]
    load(rows, Rates=[["secret", "=B2+1"], ["hidden", 19, 777]], Salaries=[[888]])
    cli("run", "main.toml", "--out=kept", CLOSURES)
    stored = json.dumps(json.loads(Path("kept/manifest.json").read_text())["data"])
    assert not any(each in stored for each in ("private", "secret", "hidden", "777", "Salaries"))
    Path("m.xlsx").unlink()
    cli("run", "kept/manifest.json", "--set=Monster.ogre.level=4", "--out=again", CLOSURES)
    assert column(rulesim.load("again/manifest.json")) == [80]
    assert column(rulesim.load("again/manifest.json").set({"Monster.ogre.level": 5})) == [100]


# Against LibreOffice. `formulas.xlsx`, `.ods` and `.xls` are `balance(FIRST)` as it saved them, and
# `formulas.csv` is its result for `balance(SECOND)`.

FORMULAS = [
    "VLOOKUP(B#,'XP Curve'!$A$2:$C$6,2)",
    "VLOOKUP(D#,'XP Curve'!$E$2:$F$4,2,FALSE)*B#",
    "INDEX('XP Curve'!C:C,MATCH(B#,'XP Curve'!A:A,1))",
    "HLOOKUP(MIN(B#,3),'XP Curve'!$H$1:$J$2,2)",
    "SUMIF($D$2:$D$5,D#,$B$2:$B$5)",
    'COUNTIF($B$2:$B$5,">"&B#)',
    "SUM($B$2:B#)+SUM(Bronze:Gold!A1:A2)",
    "SUMPRODUCT(($B$2:$B$5>=B#)*$C$2:$C$5)",
    "AVERAGE(levels)*growth",
    "ROUND(10*growth^B#,1)",
    "ROUND(C#*100,0)+ROUNDUP(C#*3,1)+ROUNDDOWN(C#*100,0)",
    "INT(C#*100)",
    "FLOOR(C#,0.05)+CEILING(C#*3,0.05)",
    "MOD(B#,3)+MOD(C#*100,5)",
    "IF(C#*3>=0.9,1,2)+IF(C#+0.2=0.3,10,20)",
    "IFERROR(1/(B#-4),-1)",
    "-B#^2+2^-B#*50%",
    'CHOOSE(MIN(B#,3),5,6,7)+LEN(D#&"-"&C#*3)',
    "doubled+MAX(0,B#-2)",
    "SQRT(B#)+LN(B#)+EXP(C#)+POWER(2,C#)",
]
# Each row's level, rate and rarity.
FIRST = [(1, 0.5, "Common"), (3, 0.25, "Rare"), (7, 1.5, "Common"), (2, 2, "Very Rare")]
SECOND = [(4, 4.35, "Very Rare"), (12, 0.3, "Rare"), (1, 0.1, "Rare"), (20, 0.29, "Common")]
WIDE = """
enum Rarity: common, rare, very_rare
table Monster from "{}" sheet "Monsters":
    level: int
    rate: float
    rarity: Rarity
    spilled: float
""" + "".join(f"    f{rank}: float\n" for rank in range(len(FORMULAS)))


def balance(inputs):
    rows = [
        ["Name", "Level", "Rate", "Rarity", "Spilled", *(f"f{n}" for n in range(len(FORMULAS)))]
    ]
    for row, given in enumerate(inputs, 2):
        rows.append(
            [f"m{row}", *given, None, *(f"={each}".replace("#", str(row)) for each in FORMULAS)]
        )
    curve = [
        ["From", "HP", "XP", None, "Rarity", "Factor", None, 1, 2, 3],
        [1, 10, 0, None, "Common", 1, None, 0.5, 0.7, 0.9],
        [3, 25, 100, None, "Rare", 1.5],
        [5, "=B3*2", 250, None, "Very Rare", "=F3*Monsters!B2"],
        [10, 90, 900],
        [20, 200, 4000],
    ]

    def edit(book):
        book["Monsters"]["E2"] = ArrayFormula("E2:E5", "=B2:B5*C2:C5")
        for name, meaning in {
            "levels": "Monsters!$B$2:$B$5",
            "growth": "Bronze!$B$1",
            "doubled": "Monsters!$B$3*2",
        }.items():
            book.defined_names[name] = DefinedName(name, attr_text=meaning)

    tiers = {"Bronze": [[1, 1.15], ["=Monsters!B4"]], "Gold": [["=Monsters!B5*2"], [4]]}
    return xlsx({"Monsters": rows, "XP Curve": curve, **tiers}, edit)


def assert_follows(model, book, expected):
    settings = {
        f"Monster.m{row}.{name}": value
        for row, given in enumerate(SECOND, 2)
        for name, value in zip(
            ("level", "rate", "rarity"),
            (*given[:2], given[2].lower().replace(" ", "_")),
            strict=True,
        )
    }
    ours = model(WIDE.format(book)).set(settings).tables["Monster"]
    theirs = model(WIDE.format(expected)).tables["Monster"]
    assert [row.pop("rarity") for row in ours.values()] == [
        r.pop("rarity") for r in theirs.values()
    ]
    assert len(ours) == 4 and ours == {
        name: pytest.approx(row, rel=1e-12) for name, row in theirs.items()
    }


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "xls", "unsaved"])
def test_formulas_come_to_what_libreoffice_gave(model, write, suffix):
    here = ROOT / "tests/tabular"
    data = balance(FIRST) if suffix == "unsaved" else (here / f"formulas.{suffix}").read_bytes()
    write("m.xlsx", data), write("expected.csv", (here / "formulas.csv").read_bytes())
    assert_follows(model, "m.xlsx", "expected.csv")


def test_a_formula_may_name_the_parts_of_a_table(load):
    rows = [
        MONSTERS[0],
        *(
            [n, v, "=Units[[#This Row],[Level]]*SUM(Units[Level])"]
            for n, v in [("Ogre", 3), ("Imp", 1)]
        ),
    ]
    loaded = load(
        rows, edit=lambda book: book["Monsters"].add_table(Table(displayName="Units", ref="A1:C3"))
    )
    assert (column(loaded), column(loaded.set({"Monster.imp.level": 2}))) == ([12, 4], [15, 10])


def test_a_merged_formula_holds_for_all_its_rows(load):
    rows = [MONSTERS[0], ["Ogre", 3, "=B2*20"], ["Imp", 1]]
    loaded = load(rows, edit=lambda book: book["Monsters"].merge_cells("C2:C3"))
    assert column(loaded.set({"Monster.ogre.level": 4})) == [80, 80]


@pytest.mark.parametrize(("name", "after"), [("ROUNDUP", 2), ("ROUNDDOWN", 1), ("ROUND", 2)])
def test_rounding_may_leave_out_its_digits(load, name, after):
    formula = f"{name}(B2/3)"
    loaded = load([MONSTERS[0], ["Ogre", 3, f"={formula}"]], saved=[(formula, 1)])
    assert column(loaded.set({"Monster.ogre.level": 5})) == [after]


def with_level(load, formula, saved, old=2, level="float", others=(), edit=lambda book: None):
    """The sheet `L` holds 1, 2, 3 beside 10, 20, 30, and then a formula that shows nothing."""
    rows = [MONSTERS[0], ["Ogre", old, f"={formula}"], *others]
    rules = RULES.replace("level: int", f"level: {level}")
    numbers = [[1, 10], [2, 20], [3, 30], ['=""']]
    return load(rows, rules, edit, saved=[(html.escape(formula, False), saved)], L=numbers)


@pytest.mark.parametrize(
    ("formula", "saved", "after"),
    [
        ('SUMIF(L!A1:A3,"<="&B2,L!B1)', 30, 60),
        ("B:B*2", 4, 6),
        ("ROWS(C$1:C2)*B2+ROW()", 6, 8),
        ("SUM(L!B1:INDEX(L!B1:B3,B2))", 30, 60),
        ("IF(B2>2,COUNTA(L!A1:A9),0)", 0, 4),
        ("COUNTIF(L!A1:A3,B2*0.1*10)", 1, 1),
        ("IF(B2>2,SUMPRODUCT(ROW(L!A1:A3)),0)", 0, 6),
    ],
)
def test_ranges_mean_what_they_do_in_a_spreadsheet(load, formula, saved, after):
    assert column(with_level(load, formula, saved).set({"Monster.ogre.level": 3})) == [after]


@pytest.mark.parametrize("hidden", ["SUMPRODUCT(LEN(L!B1:B3))", "SUBTOTAL(109,L!B1:B3)"])
def test_what_the_engine_gets_wrong_is_refused_in_a_branch_that_was_not_taken(load, hidden):
    loaded = with_level(load, f"IF(B2>2,{hidden},1)", 1)
    assert "cannot be recalculated" in refusal(lambda: loaded.set({"Monster.ogre.level": 3}))


@pytest.mark.parametrize(
    ("level", "old", "other", "formula", "saved", "new", "after"),
    [
        ("bool = false", None, "x", 'IF(B2="x",10,1)', 1, True, 10),
        ("bool = false", "x", None, 'IF(B2<>"",10,1)', 10, False, 1),
        ("bool = false", None, True, "IF(B2=TRUE,10,1)", 1, True, 10),
        ("float?", 5, "-", 'IF(B2="-",1,10)', 10, None, 1),
    ],
)
def test_a_set_cell_is_spelt_as_its_column_is(load, level, old, other, formula, saved, new, after):
    loaded = with_level(load, formula, saved, old, level, [["Imp", other, 0]])
    assert column(loaded.set({"Monster.ogre.level": new})) == [after, 0]


def test_an_empty_cell_that_is_set_takes_the_unit_of_its_format(load):
    def edit(book):
        book["Monsters"]["B2"].number_format = '0" ms"'

    loaded = with_level(load, "B2*2+1", 1, None, "float = 0", edit=edit)
    assert column(loaded.set({"Monster.ogre.level": "250ms"})) == [501]


def test_an_empty_cell_of_an_ods_file_has_the_unit_of_its_style(model, write):
    doubled = (
        '<table:table-cell table:formula="of:=[.B2]*2" office:value-type="float" office:value="0"/>'
    )
    book = ods(MONSTERS[0], ["Ogre", '<table:table-cell table:style-name="ce1"/>', doubled])
    styles = (
        '<office:automatic-styles xmlns:n="urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0" '
        'xmlns:s="urn:oasis:names:tc:opendocument:xmlns:style:1.0"><n:number-style s:name="N1">'
        '<n:number/><n:text> ms</n:text></n:number-style><s:style s:name="ce1" '
        's:data-style-name="N1"/></office:automatic-styles><office:body>'
    )
    write("m.ods", rewritten(book, "<office:body>", styles))
    loaded = model('table Monster from "m.ods":\n    level: float = 0\n    hp: float')
    assert column(loaded.set({"Monster.ogre.level": "250ms"})) == [500]


@pytest.mark.parametrize("epoch", [1900, 1904])
@pytest.mark.parametrize("hours", [12, 24, 36, 2400])
def test_a_time_of_more_than_a_day_is_read_whatever_its_format(load, epoch, hours):
    def edit(book):
        book.epoch = {1900: WINDOWS_EPOCH, 1904: MAC_EPOCH}[epoch]
        book["Monsters"]["C2"].number_format = "hh:mm:ss"

    assert column(load([MONSTERS[0], ["Ogre", 1, hours / 24]], edit=edit)) == [hours * 3600]


def test_another_table_of_the_same_cells_sees_the_edit_with_what_follows(load):
    rules = RULES + '\n    table Twin from "m.xlsx":\n        level: float\n        hp: float'
    twin = load(rules=rules).set({"Monster.ogre.level": 6}).tables["Twin"]["Ogre"]
    assert (twin["level"], twin["hp"]) == (6, 120)


@pytest.fixture
def bosses(load):
    rules = RULES + "\n    kind Boss:\n        rank: int\n        life: float"
    rules += "\n    metric life = sum(b.life for b in Boss)"
    keys = '[[spawn]]\nkind = "Boss"\ncsv = "m.xlsx"\nsheet = "Bosses"\n'
    sheet = [["name", "rank", "life"], ["king", 1, "=Monsters!B2*B2"]]
    return lambda more="": load(rules=rules, scenario=keys + more, Bosses=sheet)


def test_a_cell_that_a_spawn_follows_can_be_set_only_before_the_run(bosses, cli):
    words = "only before the run"
    assert words in refusal(lambda: bosses("[[change]]\nat = 1\nparams.Monster.ogre.level = 6"))
    world = bosses().start()
    with pytest.raises(rulesim.RulesimError, match=words):
        world["Monster.ogre.level"] = 6
    for command in (
        ["diff", "--change=Monster.ogre.level=6"],
        ["tune", "--vary=Monster.ogre.level=1..9", "--maximize=life"],
    ):
        finished = cli(*command, "main.toml", "--at=1", CLOSURES)
        assert finished.code == 2 and words in " ".join(finished.err.split())


def test_no_formula_follows_the_field_of_a_living_entity(bosses, cli):
    bosses()
    command = ["diff", "main.toml", "--change=king.rank=2", "--metric=life", "--json", CLOSURES]
    changes = (cli(*command, "--seeds=2", *at).json["metrics"][0] for at in ([], ["--at=1"]))
    assert [each["after"] for each in changes] == [6, 3]


def test_blame_keeps_an_edit_together_with_the_spawns_that_follow_it(bosses, cli):
    bosses()
    changes = ["--change=Monster.ogre.level=6", "--change=Monster.imp.hp=1", "--metric=life"]
    found = cli("diff", "main.toml", *changes, "--blame", "--seeds=8", "--json", CLOSURES).json
    assert [(each["edits"], each["change"]) for each in found["blame"]] == [([1, 3], 3), ([2], 0)]


def test_a_world_resumes_past_a_change_that_formulas_followed_with_no_warning(load, cli):
    load(scenario="[[change]]\nat = 1\nparams.Monster.ogre.level = 6")
    cli("run", "main.toml", "--save=a.world", CLOSURES)
    assert "warning" not in cli("run", "a.world", "--ticks=4", CLOSURES).err
