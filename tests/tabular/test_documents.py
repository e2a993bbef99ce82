"""JSON, YAML and TOML give the table that a sheet would, or a message with a line and a path."""

import gzip
import json
from pathlib import Path

import pytest
from conftest import git

import rulesim

CLOSURES = "--engine=closures"
COLUMNS = """
    attack: int
    armor: float from "armor[0].value" = 0
    bite: dice?
    drops: int[Item] = 0
    tags: list[Item]
enum Item: ore, rare_herb
metric attack = sum(p.attack for p in Pet)
"""
PETS = {
    "Cave Rat": {
        "attack": 2,
        "armor": 1.125,
        "bite": "2d6+1",
        "drops": {"ore": 3, "rare_herb": 0},
        "tags": ["rare_herb", "ore"],
    },
    "Bat": {"attack": 4, "armor": 0, "bite": None, "drops": {"ore": 0, "rare_herb": 0}, "tags": []},
}
RAT = {
    "Attack": 2,
    "armor": [{"value": 1.125}],
    "bite": "2d6 + 1",
    "drops": {"Ore": 3},
    "tags": ["Rare Herb", "ore"],
}
BAT = {"attack": "4", "armor": [], "bite": None}
LIST = [{"name": "Cave Rat", **RAT}, {"name": "Bat", **BAT}]
JSON = json.dumps({"version": 3, "foods": [{"name": "Pear", "cost": 1}], "pets": LIST}, indent=1)
YAML = """\
base: &base {armor: [{value: 1.125}], attack: 9}  # a comment
pets:
  Cave Rat:
    <<: *base
    attack: 2
    bite: 2d6+1
    drops: 3 ore
    tags: [rare herb, ore]
  Bat: !unit
    attack: 4
    bite: ~
"""
TOML = """\
[[pets]]
name = "Cave Rat"
attack = 2  # a comment
armor = [{ value = 1.125 }]
bite = "2d6+1"
drops.ore = 3
tags = "rare_herb|ore"

[[pets]]
name = "Bat"
attack = 4
"""
SAME = {
    "list.json": json.dumps(LIST),
    "wrapped.json": JSON,
    "keyed.json": json.dumps({"$schema": "x", "Cave Rat": RAT | {"name": "A rat"}, "Bat": BAT}),
    "with-null.json": json.dumps([None, *LIST]),
    "comments.json": "// ours\n"
    + json.dumps(LIST).replace("}]}", '}], /* "a" */}').removesuffix("]")
    + ",\n]",
    "pairs.json": json.dumps([LIST[0] | {"drops": [{"count": 3, "item": "ore"}]}, LIST[1]]),
    "lines.jsonl": "\n".join(map(json.dumps, LIST)),
    "utf-16.json": json.dumps(LIST).encode("utf-16"),
    "packed.json.gz": gzip.compress(JSON.encode()),
    "merged.yaml": YAML,
    "documents.yml": "\n---\n".join(map(json.dumps, LIST)),
    "array.toml": TOML,
}


@pytest.fixture
def load(model, write):
    def load(content, name="a.json", options="", columns=COLUMNS):
        if content is not None:
            write(name, content.encode() if isinstance(content, str) else content)
        return model(f'table Pet from "{name}" {options}:{columns}')

    return load


def refusal(load, *given, **more):
    with pytest.raises(rulesim.InputError) as raised:
        load(*given, **more)
    return str(raised.value)


@pytest.mark.parametrize("name", SAME)
def test_a_document_in_any_form(load, name):
    loaded = load(SAME[name], name, 'sheet "pets"' if name == "merged.yaml" else "")
    assert loaded.tables["Pet"] == PETS and not loaded.warnings


def test_a_pattern_makes_a_row_of_each_file(load, write):
    write("units/Cave Rat.json", json.dumps(RAT)), write("units/air/Bat.json", json.dumps(BAT))
    write("units/.draft.json", "{")
    assert load(None, "units/**/*.json").tables["Pet"] == PETS
    assert list(load(None, "units/*.json").tables["Pet"]) == ["Cave Rat"]
    assert "no file matches it" in refusal(load, None, "unit/*.json")


def test_paths_are_jmespath_in_every_format(load):
    columns = """
        most: int from "max(hits[?kind == 'bite'].damage)"
        many: int from "length(hits)"
    """
    hits = "hits: [{kind: bite, damage: 9}, {kind: bite, damage: 10}, {kind: claw, damage: 50}]"
    text = f"pets:\n- {{name: a, tier: 10, {hits}}}\n- {{name: b, tier: 9, {hits}}}"
    loaded = load(text, "a.yaml", 'sheet "pets[?tier > `9`]"', columns)
    assert loaded.tables["Pet"] == {"a": {"most": 10, "many": 3}}


def test_a_scalar_of_yaml_means_what_it_does_in_a_sheet(load):
    columns = "\n    land: Land\n    level: int\n    wait: float\nenum Land: no, se"
    text = "- {name: a, land: no, level: 010, wait: 1.500}"
    assert load(text, "a.yaml", "", columns).tables["Pet"]["a"] == {
        "land": "no",
        "level": 10,
        "wait": 1.5,
    }
    assert "could be hours and minutes, or minutes" in refusal(
        load, text.replace("1.500", "1:30"), "a.yaml", "", columns
    )
    assert "thousands separator" in refusal(
        load, text.replace("1.500", '"1.500"'), "a.yaml", "", columns
    )


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        (
            "a.json",
            JSON.replace("1.125", '"thick"'),
            "a.json:15: `pets[0].armor[0].value`: expected a number",
        ),
        (
            "a.yaml",
            YAML.replace("attack: 4", "attack: lots"),
            "a.yaml:10: `pets.Bat.attack`: expected a whole",
        ),
        ("a.toml", TOML.replace("2d6+1", "2d"), "a.toml:5: `pets[0].bite`: expected dice"),
        ("a.json", JSON.replace('"attack": "4",', ""), "`pets[1].Attack`: `Bat` has no value here"),
        ("a.json", JSON.replace('"4",', '4, "attack": 5,'), "its key is given twice"),
        ("a.json", JSON.replace('"4",', '{"base": 4},'), "add a step such as `.base` to its path"),
        ("a.json", JSON.replace("value", "worth"), "has no column `armor[0].value`"),
        (
            "a.json",
            '{"pets": {"a": {"attack": 1}, "a": {"attack": 2}}}',
            "two rows have the key `a`",
        ),
        ("a.json", '{"pets": [{"attack": 1},\n 7]}', "a.json:2: a row must be an object"),
        ("a.json", '{"pets": [1, 2]}', "has no rows at `pets`"),
        ("a.json", "{\n'pets': []}", "a.json:2: this is not valid JSON"),
        ("a.yaml", "pets:\n- a: [1\n- b: 2", "a.yaml:3: this is not valid YAML"),
        ("a.yaml", "pets: &a [*a]", "the anchor `&a` is not defined before"),
        ("a.toml", "[[pets]]\nname = Rat", "a.toml:2: this is not valid TOML"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_mistake_has_its_file_line_and_path(load, name, text, told):
    assert told in refusal(load, text, name, 'sheet "pets"')


def test_two_lists_that_fit_are_an_error_whose_advice_settles_it(load):
    text = json.dumps({"live": LIST, "next patch": LIST[:1]})
    assert 'name one, as in `sheet "live"`' in refusal(load, text)
    assert len(load(text, options='sheet "next patch"').tables["Pet"]) == 1


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60)
)
HOSTILE = {
    "deep.json": (
        lambda: '["]]]", ' * 200_000 + "]" * 200_000,
        "nested deeper than the limit of 100",
    ),
    "deep.yaml": (lambda: "- " * 200_000 + "a", "nested deeper than the limit of 100"),
    "flow.yaml": (lambda: "[" * 200_000, "nest"),
    "deep.toml": (lambda: "a = " + "[" * 200_000, "nests too deeply"),
    "aliases.yaml": (lambda: BOMB, "aliases repeat more than the limit"),
    "number.json": (lambda: f"[{'9' * 100_000}]", "a number that is too long"),
    "bomb.json.gz": (
        lambda: gzip.compress(b" " * 2**20) * 5000,
        "unpacked, it is larger than the limit",
    ),
    "cut.json.gz": (lambda: gzip.compress(JSON.encode())[:-30], "it is damaged"),
    "dice.json": (lambda: JSON.replace("2d6", "1000000d6"), "1,000 dice of each"),
}


@pytest.mark.timeout(60)
@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_is_refused(load, name):
    make, cause = HOSTILE[name]
    assert cause in refusal(load, make(), name)


def test_a_path_that_would_multiply_is_refused(load):
    assert "may copy a value at most" in refusal(
        load, SAME["list.json"], columns=f'\n    a: int from "{"[@,@]|" * 40}@"'
    )


@pytest.mark.parametrize("name", ["wrapped.json", "packed.json.gz", "merged.yaml", "array.toml"])
def test_a_tuned_copy_differs_only_in_the_tuned_value(load, cli, name):
    load(SAME[name], name, 'sheet "pets"')
    flags = ["--vary=Pet.cave_rat.attack=1..30", "--target=attack=21..21", "--ticks=1", "--out=o"]
    assert cli("tune", "main.rules", *flags, CLOSURES).code == 0
    old, new = (Path(folder, name).read_bytes() for folder in (".", "o"))
    old, new = map(gzip.decompress if name.endswith(".gz") else bytes, (old, new))
    assert (
        new
        == old.replace(b'k": 2', b'k": 17').replace(b"k: 2", b"k: 17").replace(b"k = 2", b"k = 17")
        != old
    )
    assert "params" not in Path("o/tuned.toml").read_text()


def test_a_pattern_is_tuned_stored_and_compared_with_git(load, write, cli):
    (
        write("units/rat.json", json.dumps(RAT | {"lore": "secret"})),
        write("units/bat.json", json.dumps(BAT)),
    )
    load(None, "units/*.json")
    git("init"), git("add", "."), git("commit", "-m", "version")
    flags = ["--vary=Pet.rat.attack=1..30", "--target=attack=21..21", "--ticks=1", "--out=o"]
    cli("tune", "main.rules", *flags, CLOSURES)
    assert json.loads(Path("o/units/rat.json").read_text())["Attack"] == 17
    assert rulesim.load("o/tuned.toml").tables["Pet"]["rat"]["attack"] == 17
    Path("units/bat.json").rename("units/cat.json")
    write("units/rat.json", json.dumps(RAT | {"Attack": 3, "lore": "secret"}, indent=1))
    edits = cli("diff", "main.rules", "--seeds=2", "--json", "--out=d", CLOSURES).json["edits"]
    assert [each["summary"] for each in edits] == [
        "cat: added",
        "rat: attack 2 → 3",
        "bat: removed",
    ]
    assert (edits[1]["file"], edits[1]["line"]) == ("rat.json", 2)
    assert "secret" not in Path("d/after.json").read_text()
    assert rulesim.load("d/after.json").tables == rulesim.load("main.rules").tables


def test_a_manifest_holds_only_what_is_read_of_a_toml_table(load, cli):
    loaded = load(TOML + 'lore = "secret"', "pets.toml")
    cli("run", "main.rules", "--out=o", CLOSURES)
    assert "secret" not in Path("o/manifest.json").read_text()
    assert rulesim.load("o/manifest.json").tables == loaded.tables


def test_a_spawn_reads_a_document(model, write):
    write(
        "a.yaml",
        "rat: {hp: 2, pos: {x: 1, y: 2}, bag: 2 ore}\nbat: {hp: 4, stats: {speed: 3}}\n"
        "imp: {hp: 0}",
    )
    rules = """
        enum Item: ore, wood
        kind A:
            hp: int
            speed: int
            pos: vec
            bag: int[Item] = 1
    """
    keys = 'csv = "a.yaml"\ncolumns = { speed = "stats.speed" }\nwhere = { hp = { from = 1 } }'
    world = model(rules, scenario=f'[[spawn]]\nkind = "A"\n{keys}').start()
    found = {a.name: (a["hp"], a["speed"], a["pos"], a["bag"]) for a in world.entities("A")}
    assert found == {
        "rat": (2, 0, (1, 2), {"ore": 2, "wood": 1}),
        "bat": (4, 3, (0, 0), {"ore": 1, "wood": 1}),
    }


SETTINGS = {
    "setup.json": '{"rounds": 2, "market": {"size": 3}, "seats": [{"name": "a", "coins": 5}]}',
    "setup.yaml": "rounds: 2\nmarket: {size: 3}\nseats: [{name: a, coins: 5}]\nrules: {x: 1}",
    "setup.toml": 'rounds = 2\n[market]\nsize = 3\n[[seats]]\nname = "a"\ncoins = 5',
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_lone_object_is_one_row_that_can_be_tuned_and_stored(load, cli, name):
    columns = f"""
    rounds: int
    size: int from "market.size"
table Seat from "{name}":
    coins: int
metric m = Pet.setup.rounds * Pet.setup.size + Seat.a.coins
"""
    tables = load(SETTINGS[name], name, "", columns).tables
    assert tables == {"Pet": {"setup": {"rounds": 2, "size": 3}}, "Seat": {"a": {"coins": 5}}}
    assert "No errors in 2 files." in cli("check", ".").out
    flags = ["--vary=Pet.setup.rounds=1..30", "--target=m=26..26", "--ticks=1", "--out=o"]
    assert cli("tune", "main.rules", *flags, CLOSURES).code == 0
    assert Path("o", name).read_text() == SETTINGS[name].replace("2", "7")
    assert cli("run", "main.rules", "--ticks=1", "--out=r", CLOSURES).code == 0
    Path(name).unlink()
    assert rulesim.load("r/manifest.json").tables == tables


def test_an_object_that_shares_a_key_with_its_rows_is_one_row_only_on_request(load):
    text, columns = '{"n": 8, "coins": 1, "seats": [{"coins": 5}]}', "\n    n: int\n    coins: int"
    assert 'add `sheet "@"`' in refusal(load, text, columns=columns)
    assert load(text, "a.json", 'sheet "@"', columns).tables["Pet"] == {"a": {"n": 8, "coins": 1}}


@pytest.mark.parametrize(
    "first, second, path, warns",
    [
        ({"s": {"points": 2}}, {"s": {"point": 2}}, "s.points", True),
        ({"score": {"n": 2}}, {"scroe": {"n": 2}}, "score.n", True),
        ({"s": [{"points": 2}]}, {"s": [{"ponts": 2}]}, "s[0].points", True),
        ({"points": 2}, {"Pionts": 2}, "points", True),
        ({"points": 2}, {"point": 2, "points": None}, "points", False),
        ({"points": 2, "point": 1}, {"point": 2}, "points", False),
        ({"slot1": 2}, {"slot2": 2}, "slot1", False),
        ({"min_damage": 2}, {"max_damage": 2}, "min_damage", False),
        ({"cast": 2}, {"cost": 2}, "cast", False),
    ],
)
def test_a_default_that_hides_a_misspelt_key(load, first, second, path, warns):
    text = (
        f"[{json.dumps({'name': 'A', 'cost': 1} | first)},\n{json.dumps({'name': 'B'} | second)}]"
    )
    loaded = load(text, columns=f'\n    v: int from "{path}" = 0\n    cost: int = 0')
    assert [row["v"] for row in loaded.tables["Pet"].values()] == [2, 0]
    assert ["a.json:2: this row has" in str(each) for each in loaded.warnings] == [True] * warns


@pytest.mark.parametrize(
    "type, path, advised, values",
    [
        ("int = 0", "fx[?is=='pay'].n", "fx[?is=='pay'].n | [0]", [0, 2, 3]),
        ("int = 0", "fx[?is=='pay']", "fx[?is=='pay'] | [0].n", [0, 2, 3]),
        ("int = 0", "fx", "fx[0].n", [1, 2, 4]),
        ("int = 0", "cost", "cost.coins", [7, 8, 9]),
        ("list[int] = []", "fx", "fx[].n", [[1], [2], [4, 3]]),
    ],
)
def test_a_wrong_shape_is_one_error_whose_advice_works(load, type, path, advised, values):
    effects = [[("draw", 1)], [("pay", 2)], [("draw", 4), ("pay", 3)]]
    rows = [
        {"id": n, "cost": {"of": "x", "coins": n}, "fx": [{"is": k, "n": v} for k, v in each]}
        for n, each in enumerate(effects, 7)
    ]
    column = "\n    v: " + type.replace(" =", ' from "{}" =')
    with pytest.raises(rulesim.InputError) as raised:
        load(json.dumps(rows), columns=column.format(path))
    (error,) = raised.value.diagnostics
    assert f'as in `"{advised}"`' in error.message and "in 2 more rows" in error.message
    table = load(None, columns=column.format(advised)).tables["Pet"]
    assert [row["v"] for row in table.values()] == values
