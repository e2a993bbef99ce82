"""Tries each form of a setting's name, and of a list or a range, in each place that takes one."""

import json
import math

import numpy as np
import pytest

import rulesim
from rulesim import InputError
from rulesim.api.model import listed_setting
from rulesim.cli.options import assignments
from rulesim.scenario.current_values import current_value
from rulesim.scenario.loading import find_model, load, with_settings
from rulesim.scenario.scenario import Request
from rulesim.scenario.settings.domains import vary_flags, vary_table
from rulesim.scenario.settings.varying import varied
from rulesim.study.across.points import read_points
from rulesim.study.across.sides import Sides
from rulesim.study.diff.variants import read_variants
from rulesim.study.stats.targets import read_targets
from rulesim.study.sweep.spec import SweepSpec, read_design
from rulesim.study.tune.bounds import read_bounds

RULES = """
    enum Mode: calm, wild
    table Card from "cards.csv":
        cost: int
        bonus: float[Mode] = 1
    param x = 4.0
    param n = 10 in 0..12
    param level = 2 in 1..3
    param mode = calm
    param on = false
    param place = (1, 2)
    param weights: float[Mode] = 2
    kind Tower:
        pos: vec
        reach: float = 3
        hp: float = 9
    kind Rock:
        pos: vec
    rule wear for Tower:
        hp -= 1
    metric m = x
    metric reach = sum(t.reach for t in Tower)
    metric age = tick
"""
SPAWNS = """
[[spawn]]
kind = "Tower"
name = "north"
fields = { pos = [5, 6], reach = 7 }
[[spawn]]
kind = "Tower"
name = "south"
fields = { pos = [8, 9] }
[[spawn]]
kind = "Rock"
name = "rock"
"""


@pytest.fixture
def scenario(write):
    """Return a function that loads the scenario, with more TOML after its spawns."""
    write("m.rules", RULES)
    write("cards.csv", "name,cost\nBash,2\nIron Wave,6\n")

    def scenario(more=""):
        text = f'rules = "m.rules"\nticks = 4\n{SPAWNS}{more}'
        return load(Request(find_model(write("m.toml", text))))

    return scenario


def value(scenario, name):
    return current_value(scenario, scenario.paths.one(name))


def toml_pair(key, written):
    return f'"{key}" = {json.dumps(written, ensure_ascii=False)}\n'


def as_flag(key, written):
    return f"{key}={written}" if written != "" else key


def messages(function, *arguments):
    with pytest.raises(InputError) as error:
        function(*arguments)
    return [each.message for each in error.value.diagnostics]


# Each place that takes a list gives the values of each path that it varies.


def swept(loaded, settings=()):
    design = read_design(loaded, SweepSpec(settings))
    points = [varied(loaded, point) for point in design]
    return {name: list(dict.fromkeys(value(p, name) for p in points)) for name in design.values}


def tuned(loaded, settings):
    found = read_bounds(loaded, settings, pytest.fail)
    return {
        each.name: list(each.choices or each.levels or range(int(each.low), int(each.high) + 1))
        for each in found
    }


def ranked(loaded, written):
    found = {}
    for name, variant in read_variants(loaded, [written], pytest.fail, pytest.fail).items():
        path = name.partition("=")[0].rstrip("+-*")
        found.setdefault(path, []).append(value(variant, path))
    return found


def repeated(loaded, settings=()):
    sides = Sides(loaded, {"": loaded})
    asked = read_points(sides, settings, [], False, pytest.fail)
    afters = [sides.with_settings(point.settings).after for point in asked.points]
    paths = loaded.paths.resolve(*asked.names)
    return {path.name: [value(each, path.name) for each in afters] for path in paths}


def tuned_by_table(scenario, key, written):
    loaded = scenario("[tune.vary]\n" + toml_pair(key, written))
    return tuned(loaded, vary_table(loaded.document.at(["tune", "vary"])))


FROM_FLAGS = {
    "sweep --vary": lambda s, *given: swept(s(), vary_flags([as_flag(*given)])),
    "tune --vary": lambda s, *given: tuned(s(), vary_flags([as_flag(*given)])),
    "diff --each": lambda s, *given: ranked(s(), as_flag(*given)),
    "--across": lambda s, *given: repeated(s(), vary_flags([as_flag(*given)], "--across")),
}
FROM_TOML = {
    "[sweep.vary]": lambda s, *given: swept(s("[sweep.vary]\n" + toml_pair(*given))),
    "[tune.vary]": tuned_by_table,
    "across in TOML": lambda s, *given: repeated(s("[diff.across]\n" + toml_pair(*given))),
}
FROM_PYTHON = {
    "sweep()": lambda s, *given: swept(s(), [listed_setting(*given, "--vary")]),
    "tune()": lambda s, *given: tuned(s(), [listed_setting(*given, "--vary")]),
    "diff()": lambda s, *given: ranked(s(), listed_setting(*given, "--each")),
    "across=": lambda s, *given: repeated(s(), [listed_setting(*given, "--across")]),
}
LIST_PLACES = FROM_FLAGS | FROM_TOML | FROM_PYTHON


def in_each_place(places, scenario, key, written):
    """Return what each place makes of a list. It shares one scenario among those that can."""
    plain = scenario()
    loader = lambda more="": scenario(more) if more else plain  # noqa: E731
    return {name: read(loader, key, written) for name, read in places.items()}


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("x", "1,2, 3", [1, 2, 3]),
        ("x", "[1, 2]", [1, 2]),
        ("n", "1..3", [1, 2, 3]),
        ("n", "1…3", [1, 2, 3]),
        ("x", "1..3:1", [1, 2, 3]),
        ("x", "0.1..0.35:0.1", [0.1, 0.2, 0.3, 0.35]),
        ("n", "1..2, 5, 8±1", [1, 2, 5, 7, 8, 9]),
        ("n", "4±1", [3, 4, 5]),
        ("n", "4+-1", [3, 4, 5]),
        ("x", "4 +/- 1:0.5", [3, 3.5, 4, 4.5, 5]),
        ("n", "4±25%", [3, 4, 5]),
        ("x", "±50%:2", [2, 4, 6]),
        ("n", "±40%", [6, 7, 8, 9, 10, 11, 12]),
        ("x", "50%±10%:10%", [0.4, 0.5, 0.6]),
        ("x", "1min..2min:30s", [60, 90, 120]),
        ("x", "0..90deg:45deg", [0, math.pi / 4, math.pi / 2]),
        ("x", "90deg±45deg:45deg", [math.radians(each) for each in (45, 90, 135)]),
        ("mode", "calm,wild", ["calm", "wild"]),
        ("on", "false,true", [False, True]),
        ("place", "(1,2),(3,4)", [(1, 2), (3, 4)]),
        ("x+", "1,2", [5, 6]),
        ("n+", "1..2", [11, 12]),
        ("x*", "50%..150%:50%", [2, 4, 6]),
        ("n*", "0.25,0.5", [3, 5]),
    ],
)
def test_a_list_means_the_same_everywhere(scenario, key, written, expected):
    found = in_each_place(LIST_PLACES, scenario, key, written)
    assert found == {place: {key.rstrip("+*"): expected} for place in LIST_PLACES}


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("n", [1, "3..4"], [1, 3, 4]),
        ("place", [[1, 2], "(3,4)"], [(1, 2), (3, 4)]),
        ("n", (1, 3), [1, 3]),
        ("n", range(1, 8, 3), [1, 4, 7]),
        ("x", np.linspace(0, 1, 3), [0, 0.5, 1]),
    ],
)
def test_so_does_a_collection(scenario, key, written, expected):
    places = FROM_PYTHON | (FROM_TOML if isinstance(written, list) else {})
    found = in_each_place(places, scenario, key, written)
    assert found == {place: {key: expected} for place in places}


@pytest.mark.parametrize(
    ("name", "expected", "current"),
    [("mode", ["calm", "wild"], "calm"), ("on", [False, True], False), ("level", [1, 2, 3], 2)],
)
def test_a_bare_name_is_all_its_values_and_a_diff_skips_the_baseline(
    scenario, name, expected, current
):
    others = [each for each in expected if each != current]
    found = in_each_place(LIST_PLACES, scenario, name, "")
    assert found == {
        place: {name: others if "diff" in place else expected} for place in LIST_PLACES
    }


@pytest.mark.parametrize(
    ("key", "written", "message"),
    [
        ("x", "..3", '`x`: expected a range with both ends, not "..3"'),
        ("n", "1..", '`n`: expected a range with both ends, not "1.."'),
        ("x", "1..3:0", "`x`: the step of a range cannot be 0"),
        ("x", "1..3:-1", "`x`: this range goes up, so its step cannot be negative"),
        ("x", "1:3", '`x`: expected a range, written `from..to:step`, not "1:3"'),
        ("x", "1.5±0.2:1", '`x`: no multiple of 1 lies within "1.5±0.2:1"'),
        ("n", "20±1", "`n`: expected a value in 0..12, not 20.0"),
        ("x+", "±1:1", "`x`: `+=` needs a number before the ±"),
        ("mode", "calm..wild", "`mode`: a `Mode` cannot take a range; list its values"),
        (
            "weights",
            "1..9",
            "`weights`: a `float[Mode]` cannot take a range; to give each of its parts that range, "
            "write `'weights.*=1..9'`",
        ),
        ("place*", "1,2", "`place`: `*=` is for numbers, and this is a `vec`"),
    ],
)
def test_a_bad_list_gets_one_refusal(scenario, key, written, message):
    places = {name: lambda *a, read=read: messages(read, *a) for name, read in LIST_PLACES.items()}
    assert in_each_place(places, scenario, key, written) == {name: [message] for name in places}


def test_an_operator_moves_a_continuous_range(scenario):
    found = read_bounds(scenario(), vary_flags(["x-=1..3", "n*=50%..1.2"]), pytest.fail)
    assert [(each.low, each.high) for each in found] == [(4 - 3, 4 - 1), (5, 12)]


TARGET_PLACES = {
    "--target": lambda s, written: read_targets(s(), [f"m={written}"]),
    "[targets]": lambda s, written: read_targets(s("[targets]\n" + toml_pair("m", written))),
    "Python": lambda s, written: read_targets(s(), {"m": written}),
}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1..3", (1, 3)),
        ("..3", (-math.inf, 3)),
        ("1min..", (60, math.inf)),
        ("0.3±0.1", (0.2, 0.4)),
        ("4+-25%", (3, 5)),
        ("50%±10%", (0.4, 0.6)),
        ("0..90deg", (0, math.pi / 2)),
    ],
)
def test_a_target_takes_the_same_ranges(scenario, written, expected):
    for read in TARGET_PLACES.values():
        assert [(each.least, each.most) for each in read(scenario, written)] == [expected]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("1,2,3", "expected a range, not a list"),
        ([1, 3], "expected a range, not a list"),
        ("1..3:1", 'expected a range with no step, not "1..3:1"'),
        ("±5", '"±5" has no value to start from; write one before the ±'),
    ],
)
def test_a_target_refuses_what_is_not_one_range(scenario, written, message):
    for read in TARGET_PLACES.values():
        assert messages(read, scenario, written) == [f"the target `m`: {message}"]


@pytest.mark.parametrize(
    ("written", "size"), [("1", 1), ("±1", 1), ("2min", 120), ("25%", 1), ("+-50%", 2)]
)
def test_a_margin_is_written_as_the_reach_of_a_range_is(scenario, cli, written, size):
    flags = (
        "diff",
        "m.toml",
        "--change=n=1",
        "--metric=m",
        "--seeds=2",
        "--engine=closures",
        "--json",
    )
    model = rulesim.Model(scenario(), "closures")
    by_flag = cli(*flags, f"--margin=m={written}").json["metrics"][0]
    in_python = rulesim.diff(model, model.set(n=1), margins={"m": written}, seeds=2).metrics["m"]
    scenario("[diff.margins]\n" + toml_pair("m", written))
    in_toml = cli(*flags).json["metrics"][0]
    assert [each["margin"] for each in (by_flag, in_python, in_toml)] == [size] * 3


# Each place that takes one value gives the values of the paths that are asked for.


def changed(scenario, key, written, names):
    changes = scenario("[[change]]\nat = 1\n[change.params]\n" + toml_pair(key, written)).changes
    parts = {
        f"{each.label}.{part}".rstrip("."): new
        for each in changes
        for part, new in each.parts.items()
    }
    assert len(parts) == len(names)
    return parts


def read_from(load):
    def read(scenario, key, written, names):
        loaded = load(scenario, key, written)
        return {name: value(loaded, name) for name in names}

    return read


VALUE_PLACES = {
    "--set": read_from(lambda s, k, w: with_settings(s(), assignments([f"{k}={w}"], "--set"))),
    "[params]": read_from(lambda s, *given: s("[params]\n" + toml_pair(*given))),
    "[[change]]": changed,
    "Model.set": read_from(lambda s, k, w: rulesim.Model(s(), "closures").set({k: w})._scenario),
}
# For each pattern, the paths that it matches and the values that they start with.
PATTERNS = {
    "x": {"x": 4},
    "place.y": {"place.y": 2},
    "place.*": {"place.x": 1, "place.y": 2},
    "weights.*": {"weights.calm": 2, "weights.wild": 2},
    "north.reach": {"north.reach": 7},
    "south.pos.x": {"south.pos.x": 8},
    "north.pos.*": {"north.pos.x": 5, "north.pos.y": 6},
    "*.reach": {"north.reach": 7, "south.reach": 3},
    "Card.Iron Wave.cost": {"Card.iron_wave.cost": 6},
    "Card.*.cost": {"Card.bash.cost": 2, "Card.iron_wave.cost": 6},
    "Card.*.bonus.wild": {"Card.bash.bonus.wild": 1, "Card.iron_wave.bonus.wild": 1},
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_name_means_the_same_everywhere(scenario, pattern):
    old, plain = PATTERNS[pattern], scenario()
    loader = lambda more="": scenario(more) if more else plain  # noqa: E731
    for operator, new in (("", lambda _: 3), ("-", lambda v: v - 3), ("*", lambda v: v * 3)):
        for place, read in VALUE_PLACES.items():
            found = read(loader, pattern + operator, 3, old)
            assert found == {name: new(old[name]) for name in old}, (place, operator)
    expected = {name: [old[name] + 1, old[name] + 2] for name in old}
    found = in_each_place(LIST_PLACES, scenario, f"{pattern}+", "1,2")
    assert found == dict.fromkeys(LIST_PLACES, expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nothing", "there is no param named `nothing`"),
        ("west.reach", "there is no param named `west`, and no entity or table with that name"),
        ("rock.reach", "`Rock` has no field named `reach`"),
        ("*.range", "none of the scenario's named entities has a field `range`"),
        ("north.pos.z", "`north.pos` has no part named `z`"),
        ("x.*", "`x` has no parts, so it can only be set as a whole"),
        ("Card.hit.cost", "`Card` has no row named `hit`"),
    ],
)
def test_a_bad_name_gets_one_refusal(scenario, name, message):
    for read in VALUE_PLACES.values():
        assert messages(read, scenario, name, 1, [name]) == [message]
    for read in LIST_PLACES.values():
        assert messages(read, scenario, name, "1,2") == [message]


@pytest.mark.parametrize("written", ["1,2", "1..3", "4±1"])
def test_a_place_for_one_value_refuses_several(scenario, written):
    for read in VALUE_PLACES.values():
        assert messages(read, scenario, "x", written, ["x"]) == [
            f'`x`: expected a number, not "{written}"'
        ]


@pytest.mark.parametrize(("name", "old"), [("dt", 1), ("ticks", 4), ("limits.cells", 10**8)])
def test_the_settings_of_the_run(scenario, name, old):
    for place in ("--set", "[params]", "Model.set"):
        assert VALUE_PLACES[place](scenario, f"{name}*", 2, [name]) == {name: 2 * old}
    for place, read in LIST_PLACES.items():
        if "tune" in place:
            assert "cannot be tuned" in messages(read, scenario, name, "1,2")[0]
        elif "diff" in place or "across" in place or name == "dt":
            assert read(scenario, f"{name}*", "2,3") == {name: [2 * old, 3 * old]}
    assert "is fixed for the whole run" in messages(changed, scenario, name, 2, [name])[0]


def test_a_wildcard_replaces_what_came_before_it_and_takes_exceptions_after(scenario):
    loaded = scenario("[params]\nweights = { calm = 9 }\nnorth.reach = 1")
    settings = assignments(["weights.*=5", "*.reach=2", "south.reach=4"], "--set")
    loaded = with_settings(loaded, settings)
    assert value(loaded, "weights") == {"calm": 5, "wild": 5}
    assert (value(loaded, "north.reach"), value(loaded, "south.reach")) == (2, 4)
    assert swept(loaded, vary_flags(["north.reach=5,6"])) == {"north.reach": [5, 6]}


def test_the_file_that_extends_comes_later_wherever_it_gives_a_value(scenario, write):
    scenario('[params]\nx = 1\n"x*" = 2\nn = 3\nticks = 9\n"*.reach" = 1\nweights."wild+" = 1')
    text = 'extends = "m.toml"\nduration = 2\n[params]\nx = 7\n"n+" = 2\n'
    text += '[[spawn]]\nname = "south"\nfields.reach = 5'
    loaded = load(Request(find_model(write("child.toml", text))))
    expected = {"x": 7, "n": 5, "ticks": 2, "north.reach": 1, "south.reach": 5, "weights.wild": 3}
    assert {name: value(loaded, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("weights = 7", "weights.calm = 5", {"weights": {"calm": 5, "wild": 7}}),
        ("weights = 7", "weights = { calm = 5 }", {"weights": {"calm": 5, "wild": 7}}),
        ('"weights.wild" = 9', "weights.calm = 5", {"weights": {"calm": 5, "wild": 9}}),
        (
            "weights.wild = 9",
            'weights = { calm = 5, "*" = 1 }',
            {"weights": {"calm": 5, "wild": 1}},
        ),
        ("place = [7, 8]", "place.x = 5", {"place": (5, 8)}),
        ("north.pos = [7, 8]", "north.pos.x = 5", {"north.pos": (5, 8)}),
        ("Card.bash.bonus = 7", "Card.bash.bonus.calm = 5", {"Card.bash.bonus.wild": 7}),
        ('"x+" = 2', '"x+" = 3', {"x": 4 + 2 + 3}),
        ('"Card.*.cost*" = 2', '"Card.*.cost*" = 3', {"Card.bash.cost": 2 * 2 * 3}),
        ('"*.reach+" = 1', '"*.reach+" = 2', {"north.reach": 7 + 1 + 2}),
    ],
)
def test_an_extending_file_goes_on_from_what_its_base_set(scenario, write, first, second, expected):
    scenario(f"[params]\n{first}")
    write("between.toml", 'extends = "m.toml"')
    child = write("child.toml", f'extends = "between.toml"\n[params]\n{second}')
    loaded = load(Request(find_model(child)))
    assert {name: value(loaded, name) for name in expected} == expected


def test_tables_of_tables_merge_with_those_of_the_base(write):
    write("m.rules", "enum E: a, b\nparam odds: float[E][E] = 0")
    write("base.toml", 'rules = "m.rules"\n[params]\nodds.a.a = 1\nodds.b.a = 2')
    loaded = rulesim.load(write("m.toml", 'extends = "base.toml"\n[params]\nodds.a.b = 3'))
    assert loaded.params["odds"] == {"a": {"a": 1, "b": 3}, "b": {"a": 2, "b": 0}}


@pytest.mark.parametrize(
    ("one", "both", "other"),
    [
        ("Card.bash.cost", "Card.*.cost", "Card.iron_wave.cost"),
        ("weights.calm", "weights.*", "weights.wild"),
        ("north.pos.x", "north.pos.*", "north.pos.y"),
    ],
)
def test_dotted_keys_apply_in_the_order_written(scenario, one, both, other):
    loaded = scenario(f'[params]\n{one} = 1\n"{both}" = 2\n{other} = 3')
    assert (value(loaded, one), value(loaded, other)) == (2, 3)


@pytest.mark.parametrize("name", ["x", "place", "Card", "limits"])
def test_an_entity_may_share_its_name_with_a_param_or_a_table(scenario, name):
    spawn = f'[[spawn]]\nkind = "Tower"\nname = "{name}"\n'
    for read in VALUE_PLACES.values():
        found = read(lambda more="": scenario(spawn + more), f"{name}.reach+", 2, [f"{name}.reach"])
        assert found == {f"{name}.reach": 3 + 2}
    loaded = with_settings(scenario(spawn), assignments(["*.reach=9"], "--set"))
    assert (value(loaded, f"{name}.reach"), value(loaded, "x")) == (9, 4)


def test_a_row_whose_name_ends_like_an_operator_is_still_a_part(model, write):
    write("blood.csv", "name,age\nA+,1\nO-,2\n")
    rules = 'table Blood from "blood.csv":\n    age: int\nparam share: float[Blood] = 1'
    loaded = model(rules, scenario='[params]\nshare = { "A+" = 5 }')
    assert loaded.params["share"] == {"A+": 5, "O-": 1}


STEPS = """
[[change]]
at = 3
params = { "x*" = 2, north."reach*" = 2 }
[[change]]
at = 1
params = { "x+" = 1, "*.reach+" = 1 }
"""


def test_a_relative_change_starts_from_the_value_at_its_time(scenario):
    model = rulesim.Model(scenario(STEPS), "closures")
    series = model.run().series
    assert series["m"].tolist() == [4, 5, 5, 10, 10]
    assert series["reach"].tolist() == [7 + 3, 8 + 4, 8 + 4, 16 + 4, 16 + 4]

    def means(name, metric, **options):
        found = rulesim.sweep(model, {name: [4, 7]}, metrics=metric, seeds=1, **options)
        return [point["metrics"][metric]["mean"] for point in found["points"]]

    assert means("x", "m") == [(4 + 1) * 2, (7 + 1) * 2]
    assert means("x", "m", at=2) == [4 * 2, 7 * 2]
    assert means("north.reach", "reach", at=2) == [4 * 2 + 4, 7 * 2 + 4]
    assert means("n", "reach", at=2) == [20, 20]


def test_a_relative_change_refuses_a_field_that_the_rules_write(scenario):
    assert messages(changed, scenario, "north.hp+", 1, ["north.hp"]) == [
        "`north.hp`: the run may have changed it by then, so its value is not known; "
        "set it with `=`"
    ]


def test_the_commands_and_the_api_take_these_forms(scenario, cli):
    model = rulesim.Model(scenario(), "closures")
    options = "m.toml", "--engine=closures", "--seeds=1", "--metric=reach", "--json"
    found = cli("sweep", *options, "--set=*.reach=2", "--vary=north.reach=4±1:1").json
    assert [each["metrics"]["reach"]["mean"] for each in found["points"]] == [5, 6, 7]
    gates = "--fail-on=reach:lower,reach:removed"
    found = cli("diff", *options, "--change=*.reach*=2", gates, "--seeds=8")
    assert (found.code, found.json["metrics"][0]["change"]) == (0, 10)
    found = rulesim.diff(model, each={"x+": range(1, 3)}, metrics="m", seeds=1).variants
    assert sorted(found) == ["x+=1", "x+=2"]


@pytest.mark.parametrize(
    "rows, key, advised",
    [
        ("Base,1,1", "", ["Card.base.cost"]),
        ("Iron Wave,1,1\nBash,2,1", "", ["Card.iron_wave.cost", "Card.*.cost"]),
        ("a,1,1\na,2,2", "by name, level", ['Card["a 1"].cost', "Card.*.cost"]),
    ],
)
def test_a_column_alone_is_answered_with_names_that_work(write, cli, rows, key, advised):
    write("c.csv", f"name,cost,level\n{rows}")
    columns = "".join(f"\n    {each}: int" for each in ("cost", "level"))
    named = "\n    name: Suit\nenum Suit: a, b" if key else ""
    write("c.rules", f'table Card from "c.csv" {key}:{columns}{named}')
    error = cli("check", "c.rules", "--set=cost=3").err
    for name in advised:
        assert f"`{name}`" in error and cli("check", "c.rules", f"--set={name}=3").code == 0
