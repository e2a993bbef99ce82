"""A table is read by column, and must give what its rows would give one by one."""

import pytest

import rulesim
from rulesim.runtime import arrivals
from rulesim.tabular import sheet_tables, sheets

RULES = """
    space 9 by 9 bounded
    kind A:
        pos: vec
        hp: float = random()
        friend: A?
        pals: list[A]
        rest: timer
    behavior Glow for A:
        level: float = random()
    behavior Dim for A:
        left: timer = 2s
    metric n = count(A)
"""
TABLE = 'ticks = 3\n[[spawn]]\nkind = "A"\ncsv = "a.csv"\n'
CSV = """name,x,y,hp,friend,pals,rest,at,count,behaviors,notes
a,1,2.5,0,b,b a,3s,,,Glow Dim,"two
lines"
,,,,a,,,,3,Dim Glow(level = 2) Glow

# a remark
late,0,0,-1.25,a,late,1s,2s,,Glow
b,,,,none
,,,7,late,,,2s,2
,,,,,,,,2,Glow
"""
ROWS = [
    'name = "a"\nbehaviors = ["Glow", "Dim"]\n'
    'fields = { pos = [1, 2.5], hp = 0, friend = "b", pals = ["b", "a"], rest = 3 }',
    'count = 3\nfields = { friend = "a" }\n'
    'behaviors = ["Dim", { name = "Glow", level = 2 }, "Glow"]',
    'name = "late"\nat = 2\nbehaviors = ["Glow"]\n'
    'fields = { pos = [0, 0], hp = -1.25, friend = "a", pals = ["late"], rest = 1 }',
    'name = "b"\nfields = { friend = "none" }',
    'count = 2\nat = 2\nfields = { hp = 7, friend = "late" }',
    'behaviors = ["Glow"]',
    'behaviors = ["Glow"]',
]


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr(sheets, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(arrivals, "_BATCH", 2)


@pytest.mark.parametrize("settings", [{}, {"a.pos.y": 4, "b.hp": 3}])
def test_a_table_spawns_what_its_rows_do(model, write, engine, settings):
    write("a.csv", CSV)
    by_row = "ticks = 3\n" + "".join(f'[[spawn]]\nkind = "A"\n{row}\n' for row in ROWS)
    expected = model(RULES, engine, by_row, **settings).run().digest
    world = model(RULES, engine, TABLE, **settings).start()
    assert world.run().digest == expected and world.result().series["n"].tolist() == [7, 7, 10, 10]
    late = world.entity("late")
    assert (late["friend"].name, late["pals"], late["hp"]) == ("a", [late], -1.25)


@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        (",,,lots", 4, "`hp` in row 11: expected a number"),
        (",,,,late", 5, "`late` has not been spawned yet"),
        ("b,,,1", 1, "two entities are named `b`"),
        (',,,"open', 1, "never closed"),
    ],
)
def test_a_mistake_far_down_has_its_place(model, write, row, column, cause):
    write("a.csv", CSV + row)
    with pytest.raises(rulesim.InputError) as raised:
        model(RULES, scenario=TABLE)
    (found,) = raised.value.diagnostics
    assert (found.span.line, found.span.column) == (11, column) and cause in found.message


def test_of_many_mistakes_the_first_are_shown(model, write):
    write("a.csv", "hp,friend\n" + "".join(f"{n}z,-\n,y{n}\n" for n in range(100)))
    with pytest.raises(rulesim.InputError) as raised:
        model(RULES, scenario=TABLE)
    assert [each.span.line for each in raised.value.diagnostics] == list(range(2, 52))


def test_a_table_is_read_and_packed_once(model, write, monkeypatch):
    write("a.csv", CSV)
    loaded = model(f"    param p = 1{RULES}", scenario=TABLE)
    loaded.run()
    monkeypatch.setattr(sheet_tables, "read_csv", lambda *_: pytest.fail("read again"))
    assert loaded.set({"a.hp": 5}).start().entity("a")["hp"] == 5
    monkeypatch.setattr(arrivals, "Arrivals", lambda *_: pytest.fail("packed again"))
    assert rulesim.diff(loaded, loaded.set(p=2), seeds=3).identical


@pytest.mark.parametrize("spawn", [TABLE, 'ticks = 1\n[[spawn]]\nkind = "A"\nname = "a"'])
def test_a_vec_that_is_set_in_part_keeps_the_rest_of_its_default(model, write, spawn):
    write("a.csv", "name,hp\na,1")
    rules = "param p = 2.0\nkind A:\n    hp: int\n    aim: vec = (1, p)\n    push: vec"
    loaded = model(rules, scenario=spawn).set({"a.aim.x": 3, "a.push.y": 4})
    a = loaded.set(p=5).start().entity("a")
    assert (a["aim"], a["push"]) == ((3, 5), (0, 4))


def test_a_part_is_headed_in_the_same_ways_for_a_spawn_and_a_table(model, write):
    rules = """
        enum Element: fire, ice
        table Row from "a.csv":
            armour: float[Element]
        kind A:
            armour: float[Element]
        metric in_table = Row.a.armour[ice]
        metric spawned = sum(a.armour[ice] for a in A)
    """
    for form in ("armour.{}", "Armour {}", "armour[{}]", "{} armour"):
        write("a.csv", f"name,{form.format('fire')},{form.format('ice')}\na,1,2")
        assert model(rules, scenario=TABLE).run().metrics == {"in_table": 2, "spawned": 2}


def test_a_bad_part_is_one_mistake_and_a_mapped_part_is_laid_over_its_whole(model, write):
    write("a.csv", "x,y\nlots,1")
    with pytest.raises(rulesim.InputError) as raised:
        model(RULES, scenario=TABLE)
    assert [each.message for each in raised.value.diagnostics] == [
        '`pos` in row 2: expected a number, not "lots"'
    ]
    write("a.csv", "name,at home,east\na,1 2,5")
    loaded = model(RULES, scenario=TABLE + 'columns = { pos = "at home", x = "east" }')
    assert loaded.start().entity("a")["pos"] == (5, 2)
