import textwrap

import pytest

import rulesim

RULES = """
    ## How fast.
    param speed = 2.0 in 0..10
    param count = 3
    param mood = calm
    param odds: float[Mood] = 1
    param side = 4
    space side by 3 bounded
    enum Mood: calm, cross
    cells:
        open: bool = true
    kind A:
        pos: vec
        max_hp: float = 10
        hp: float = max_hp
        flying: bool
        armour: float[Mood] = 5
        friend: A?
        rest: timer
        route: list[int]
    kind B:
        pos: vec
    behavior Glow for A:
        level: int = 1
    var total: float
    rule add:
        total += speed
    metric total = total
    metric hp[a in A] = a.hp
"""
SPAWN = '[[spawn]]\nkind = "A"\n'
TABLE = SPAWN + 'csv = "a.csv"\n'


def test_a_rules_file_runs_alone_with_the_defaults(model):
    run = model(RULES).run()
    assert (run.seed, run.ticks, run.metrics, run.series["time"][-1]) == (
        1,
        100,
        {"total": 200},
        100,
    )


def test_the_config_is_made_from_the_params(model):
    config = model(RULES, scenario='[params]\nspeed = 1\nodds = { cross = "50%" }').config
    assert repr(config.params.speed) == "1.0" and config.params.odds == {"calm": 1, "cross": 0.5}
    speed = type(config).model_json_schema()["$defs"]["Params"]["properties"]["speed"]
    assert (speed["description"], speed["minimum"], speed["maximum"]) == ("How fast.", 0, 10)


def test_a_param_may_have_any_name(model):
    rules = (
        "param copy = 1\nparam _x = 2\nparam ticks = 3\nparam model_config = 4\n"
        "metric m = copy + _x + ticks + model_config"
    )
    assert model(rules, copy=10, _x=20, ticks=30).run().metrics == {"m": 64}


def test_spawns_with_names_references_and_behaviors(model, engine):
    scenario = f"""{SPAWN}name = "first"
fields = {{ max_hp = 7, friend = "second", armour = {{ cross = 1 }}, rest = "3s", route = [4, 5] }}
behaviors = ["Glow", {{ name = "Glow", level = 4 }}]
{SPAWN}count = 3
{SPAWN}name = "second"
"""
    world = model(RULES, engine, scenario, **{"second.hp": 1}).start()
    first = world.entity("first")
    assert (first["hp"], first["friend"]["hp"], first["rest"], first["route"]) == (7, 1, 3, [4, 5])
    assert first["armour"] == {"calm": 5, "cross": 1} and len(world.entities("A")) == 5
    assert first.behaviors == [("Glow", {"level": 1}), ("Glow", {"level": 4})]


def test_what_is_timed_happens_at_the_end_of_the_first_tick_that_reaches_it(model, engine):
    scenario = (
        f'dt = "0.4s"\nticks = 5\n{SPAWN}name = "late"\nat = "1s"\n[[change]]\nat = "0.8s"\n'
        f"params = {{ speed = 10 }}"
    )
    runs = model(RULES, engine, scenario).run_many(2, jobs=1)
    for series in (run.series for run in runs):
        assert series["total"].tolist() == [0, 2, 4, 14, 24, 34]
        assert (series["hp[late]"] == 10).tolist() == [False, False, False, True, True, True]


def test_the_last_tick_is_recorded_too(model, engine):
    series = model("metric n = tick", engine, "ticks = 3\nrecord_every = 2").run().series
    assert list(zip(series["tick"], series["n"], strict=True)) == [(0, 0), (2, 2), (3, 3)]


def test_extends_merges_and_paths_start_from_their_own_file(write):
    write("base/main.rules", RULES)
    write(
        "base/base.toml",
        'rules = "main.rules"\nticks = 9\n[params]\nspeed = 1\ncount = 8\n'
        f'{SPAWN}name = "a"\nfields = {{ hp = 1, flying = true }}',
    )
    write(
        "my variant.toml",
        'extends = "base/base.toml"\nduration = "2s"\n[params]\nspeed = 5\n[[spawn]]\n'
        'name = "a"\nfields = { hp = 2 }',
    )
    loaded = rulesim.load("my variant.toml", engine="closures")
    assert loaded.run().metrics == {"total": 10, "hp[a]": 2} and loaded.params["count"] == 8
    assert loaded.start().entity("a")["flying"]


def test_a_map_sets_cells_spawns_and_sizes_the_space(model, engine):
    scenario = (
        '[map]\nrows = ["#.", "b.", ".#"]\n'
        'legend = { "#" = { open = false }, "." = {}, "b" = { spawn = "B" } }'
    )
    world = model(RULES, engine, scenario).start()
    assert world.field("Cell", "open").tolist() == [False, True, True, True, True, False]
    assert world.field("B", "pos").tolist() == [[0.5, 1.5]] and world["side"] == 2


CLEAN = "name,x,y,max_hp,flying,armour.cross\nJosé,1.5,2,1200.5,true,0.2\nb,0,0,,false,\n"
SAVED = {
    "byte-order mark and CRLF": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "semicolons and decimal commas": (
        "name;x;y;max_hp;flying;armour.cross\nJosé;1,5;2;1.200,5;true;0,2\nb;0;0;;false;"
    ),
    "title, gaps, case and units": (
        "Our units\n\nName, X, Y, Max HP, Flying, armour[cross]\n\n"
        ' José , 1.5, 2, "1,200.5", TRUE, 20%\n,,,\nb,0,0,,FALSE\n'
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_spreadsheets_save_them(model, write, form):
    write("a.csv", SAVED[form])
    world = model(RULES, scenario=TABLE).start()
    first, second = world.entity("José"), world.entity("b")
    assert (first["pos"], first["hp"], first["flying"]) == ((1.5, 2), 1200.5, True)
    assert (first["armour"]["cross"], second["armour"]["cross"], second["hp"]) == (0.2, 5, 10)


MISTAKES = {
    "[params]\ncount = 9.5": ("main.toml:3:9", "expected a whole number, not 9.5"),
    "[params]\nspeed = 11": ("main.toml:3:9", "expected a value in 0..10"),
    "[params]\nspeed = true": ("main.toml:3:9", "expected a number, not true"),
    "[params]\nspeed = nan": ("main.toml:3:9", "expected a number"),
    "[params]\nsped = 1": ("main.toml:3:1", "did you mean `speed`?"),
    '[params]\nmood = "cros"': ("main.toml:3:8", "did you mean `cross`?"),
    "tiks = 5": ("main.toml:2:1", "did you mean `ticks`?"),
    "speed = 5": ("main.toml:2:1", "put it under `[params]`"),
    "dt = 1/60s": ("main.toml:2:", 'a number with a unit: "1/60s"'),
    'dt = "0s"': ("main.toml:2:6", "a tick must last from"),
    'ticks = 1\nduration = "1s"': ("main.toml:3:1", "not both"),
    'extends = "main.toml"': ("main.toml:2:11", "extend each other"),
    '[[spawn]]\nkind = "B"\n[[spawn]]\nkind = "Z"': ("main.toml:5:8", "no kind named `Z`"),
    SPAWN + "hp = 3": ("main.toml:4:1", "fields = { hp = … }"),
    SPAWN + "fields = { pos = [1, 2], flyng = true }": ("main.toml:4:26", "did you mean `flying`?"),
    SPAWN + 'behaviors = [\n  "Glow",\n  "Glo",\n]': ("main.toml:6:3", "did you mean `Glow`?"),
    SPAWN + 'behaviors = [{ name = "Glow", levl = 2 }]': (
        "main.toml:4:31",
        "did you mean `level`?",
    ),
    SPAWN + 'fields = { friend = "ghost" }': ("main.toml:4:21", 'no entity is named "ghost"'),
    '[[spawn]]\nkind = "B"\nbehaviors = ["Glow"]': ("main.toml:4:14", "cannot be attached to `B`"),
    '[[change]]\nat = "1s"\nparams = { side = 9 }': ("main.toml:4:12", "sizes the space"),
    '[map]\nrows = ["..", ".", ".."]\nlegend = { "." = {} }': ("main.toml:3:", "row 2, column 2"),
    '[map]\nrows = ["..", "..", ".x"]\nlegend = { "." = {} }': (
        "main.toml:3:23",
        "row 3, column 2",
    ),
    '[map]\nrows = [".", ".", ".", "."]\nlegend = { "." = {} }': (
        "main.toml:2:",
        "the map is 1 by 4",
    ),
}
TABLE_MISTAKES = {
    "hp,name\n#DIV/0!,a": ("a.csv:2:1", "the spreadsheet's error"),
    "hp,name\n#N/A,a": ("a.csv:2:1", "the spreadsheet's error"),
    "name,flyng\na,true": ("a.csv:1:6", "did you mean `flying`?"),
    "name,hp\na,1\nb,lots": ("a.csv:3:3", "`hp` in row 3: expected a number"),
    "name,behaviors\na,Glow\nb,Glow Glo": ("a.csv:3:8", "did you mean `Glow`?"),
    "name,hp\na,1,5": ("a.csv:2:5", "no heading above it"),
    "name;hp\na;1.234": ("a.csv:2:3", "could be a decimal mark or a thousands separator"),
    "name,hp\na,1\na,2": ("a.csv:3:1", "two entities are named `a`"),
    'name,hp\n"a,1\nb,2': ("a.csv:2:1", "never closed"),
    "name,,hp\na,0,1": ("a.csv:2:3", "name this column"),
    "hp,HP\n1,2": ("a.csv:1:4", "two columns"),
}


@pytest.mark.parametrize("text", [*MISTAKES, *TABLE_MISTAKES])
def test_a_mistake_is_named_with_its_place(write, cli, text):
    write("main.rules", textwrap.dedent(RULES))
    write("a.csv", text)
    write("main.toml", f'rules = "main.rules"\n{text if text in MISTAKES else TABLE}')
    finished = cli("run", "main.toml")
    place, cause = (MISTAKES | TABLE_MISTAKES)[text]
    assert (finished.code, finished.out) == (2, "")
    assert place in finished.err and cause in finished.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "p_cur=1"], "did you mean `p_cure`?"),
        (["--set", "p_cure=2"], "expected a value in 0..1"),
        (["--set", "p_cure"], "is not NAME=VALUE"),
        (["--set", "deaths=1"], "only a `param` can be set"),
        (["--duration", "soon"], "expected a duration"),
        (["--ticks", "1", "--duration", "1s"], "not both"),
        (["--seeds", "0"], "--seeds"),
        (["--with", "nowhere.rules"], "there is no file"),
    ],
)
def test_a_bad_flag_exits_2(cli, flags, cause):
    finished = cli("run", "pandemic", *flags)
    assert finished.code == 2 and cause in finished.err


def test_a_small_map_fills_the_first_rows_and_columns(model):
    scenario = (
        '[params]\nside = 3\n[map]\nrows = [".#", "#."]\n'
        'legend = { "#" = { open = false }, "." = {} }'
    )
    is_open = model(RULES, scenario=scenario).start().field("Cell", "open")
    assert is_open.reshape(3, 3).tolist() == [[1, 0, 1], [0, 1, 1], [1, 1, 1]]


def test_what_is_timed_after_the_end_is_warned_of(model):
    loaded = model(RULES, scenario='[[change]]\nat = "500s"\nparams = { speed = 1 }')
    assert [w.span.line for w in loaded.warnings if "ends before" in w.message] == [3]


@pytest.mark.parametrize("name", ["ticks", "warm_up", "limits.entities"])
def test_a_run_setting_that_cannot_be_varied_is_named(write, cli, name):
    done = cli("sweep", write("m.rules", "metric one = 1"), "--vary", f"{name}=1,2")
    assert done.code == 2 and f"`{name}` cannot be varied" in done.err
