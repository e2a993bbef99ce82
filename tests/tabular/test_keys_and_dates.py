"""Tables that are looked up by their keys, and dates wherever a time can stand."""

import datetime
import random
from pathlib import Path

import numpy as np
import pytest
from workbooks import xlsx

import rulesim

CLOSURES = "--engine=closures"
LEVELS = """
    table Level from "levels.csv" by need:
        need: int
        hp: int
    param xp = 0.0
    metric hp = Level[xp]?.hp else -1
"""
MOBILITY = """
    table Mobility from "a.csv" where "region" in Region{} by region, date:
        region: Region
        date: float
        change: float
    enum Region: north, south
    param from_day = 1d
    var total: float
    rule add where now >= from_day:
        total += Mobility[north, now]?.change else 0
    metric total = total
    metric seen[r in Region] = Mobility[r, now]?.change else -1
"""
ROWS = "region,date,change\nNorth,{},2\nWest,{},9\nNorth,{},1\nSouth,{},5\n"
DAYS = 'start = 2020-02-28\ndt = "1d"\nticks = 4\n'


def refusal(action, *given, **more):
    with pytest.raises(rulesim.InputError) as raised:
        action(*given, **more)
    return str(raised.value)


@pytest.fixture
def dated(model, write):
    def dated(form="%Y-%m-%d", options="", scenario=DAYS, **more):
        days = (datetime.datetime(2020, *each) for each in [(3, 2), (2, 28), (2, 29), (3, 1)])
        write("a.csv", ROWS.format(*(each.strftime(form) for each in days)))
        return model(MOBILITY.format(options), scenario=scenario, **more)

    return dated


def test_a_lookup_finds_what_a_scan_does(model, write, engine):
    luck = random.Random(1)
    rows = {
        (luck.choice("ab"), luck.random() < 0.5, luck.randrange(3), luck.randrange(-9, 9) / 2)
        for _ in range(90)
    }
    rows = {keys: value for value, keys in enumerate(sorted(rows, key=lambda _: luck.random()))}
    write(
        "a.csv",
        "e,b,n,x,value\n" + "".join(f"{','.join(map(str, k))},{v}\n" for k, v in rows.items()),
    )
    rules = """
        enum E: a, b, c
        table T from "a.csv" by e, b, n, x:
            e: E
            b: bool
            n: int
            x: float
            value: int
        var found: list[int]
        setup:
            for e in E:
                for i in range(8 * 48):
                    found += T[e, i mod 2 == 1, i div 2 mod 4, (i div 8 - 24) / 4]?.value else -1
    """
    expected = []
    for e in "abc":
        for i in range(8 * 48):
            below = [
                k
                for k in rows
                if k[:3] == (e, i % 2 == 1, i // 2 % 4) and k[3] <= (i // 8 - 24) / 4
            ]
            expected.append(rows[max(below)] if below else -1)
    assert model(rules, engine).start()["found"] == expected and len(set(expected)) > 50


def test_a_key_can_be_set_before_a_run_but_not_during_one(model, write, engine):
    write("levels.csv", "need,hp\n0,10\n300,30\n100,20")
    loaded = model(LEVELS, engine)
    assert [loaded.set(xp=xp).run().metrics["hp"] for xp in (-0.5, 0, 99.9, 100, 1e9)] == [
        -1,
        10,
        10,
        20,
        30,
    ]
    assert loaded.set({"Level.300.need": 50, "xp": 60}).run().metrics["hp"] == 30
    assert loaded.set({"Level.*.need*": 2, "xp": 150}).run().metrics["hp"] == 10
    assert "would have the same `need`" in refusal(loaded.set, {"Level.300.need": 100})
    change = '[[change]]\nat = "1s"\nparams = { "Level.100.need" = 5 }'
    assert "is a key of its table" in refusal(model, LEVELS, scenario=change)
    assert "is a key of its table" in refusal(loaded.start().__setitem__, "Level.100.need", 5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("by need", "by hp", "levels.csv:3: two rows of `Level` have the same `hp`"),
        ("by need", "by xp", "declares no column named `xp`"),
        ("need: int", "need: int?", "a key column must hold a number, a bool or an enum value"),
        ("Level[xp]", "Level[xp, 1]", "is looked up by 1 key, not 2"),
        ("Level[xp]?.hp", "Level[xp].hp", "none"),
        ("by need", 'where "need" in Level by need', "depend on themselves"),
    ],
)
def test_a_mistake_with_keys(model, write, old, new, cause):
    write("levels.csv", "need,hp\n0,10\n100,10.0")
    assert cause in refusal(model, LEVELS.replace(old, new))


def test_a_row_beyond_the_limit_of_an_enum_is_held_in_a_field_and_saved(model, write, engine):
    write("levels.csv", "need,hp\n" + "".join(f"{n},{2 * n}\n" for n in range(40_000)))
    rules = f"""{LEVELS}
    kind A:
        level: Level? = Level[39_999]
    setup:
        spawn A
    metric held = first(A)?.level?.hp
    """
    model(rules, engine).start().save("a.world")
    write("levels.csv", "need,hp\n" + "".join(f"{n},{3 * n}\n" for n in reversed(range(40_000))))
    assert rulesim.load("a.world").run().metrics["held"] == 79_998


@pytest.mark.parametrize(
    ("form", "options"),
    [
        *(
            (form, "")
            for form in ("%Y-%m-%d", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 00:00-03:00", "%Y/%m/%d")
        ),
        *((form, "") for form in ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y")),
        ("%m/%d/%y", ' dates "m/d/y"'),
    ],
)
def test_a_date_is_the_time_since_the_start(dated, form, options):
    series = dated(form, options).run().series
    assert series["seen[north]"].tolist() == [-1, 1, 1, 2, 2]
    assert series["seen[south]"].tolist() == [-1, -1, 5, 5, 5]


def test_a_workbook_has_dates_too(model, write):
    rows = [["region", "date", "change"], ["north", datetime.datetime(2020, 3, 1, 12), 7]]
    write("a.csv", xlsx({"S": rows}))
    assert model(MOBILITY.format(""), scenario=DAYS).run().series["total"].tolist() == [
        0,
        0,
        0,
        7,
        14,
    ]


def test_a_date_that_could_be_read_in_two_ways_is_an_error(dated, model, write):
    assert "needs a `start` to count from" in refusal(dated, scenario="")
    assert '`dates "d/m/y"` or `dates "m/d/y"`' in refusal(dated, "%m/%d/%y")
    write("a.csv", "region,date,change\nnorth,2020-03-01T00:00Z,1\nsouth,2020-03-01T00:00-08:00,1")
    assert "several time zones" in refusal(model, MOBILITY.format(""), scenario=DAYS)
    zoned = model(MOBILITY.format(""), scenario="start = 2020-03-01T00:00:00+01:00")
    assert [row["date"] for row in zoned.tables["Mobility"].values()] == [3600, 9 * 3600]
    assert "dates cannot be written in rules" in refusal(model, "param day = 2020-03-01")


def test_a_time_may_be_a_date_in_scenarios_and_flags(dated, cli):
    loaded = dated(
        scenario=DAYS + "[[change]]\nat = 2020-03-01\nparams = { from_day = 2020-03-03 }"
    )
    assert loaded.run().series["total"].tolist() == [0, 1, 2, 2, 4]
    assert dated().set(from_day=datetime.date(2020, 3, 2)).run().metrics["total"] == 4
    flags = ["--set=from_day=2020-03-01", "--duration=2020-03-02", "--json", CLOSURES]
    assert cli("run", "main.toml", *flags).json["runs"][0]["metrics"]["total"] == 3
    flags = ["--change=from_day=9d", "--at=2020-03-01", "--metric=total@2020-03-02", "--seeds=2"]
    (metric,) = cli("diff", "main.toml", *flags, "--json", CLOSURES).json["metrics"]
    assert (metric["before"], metric["after"]) == (4, 2)
    swept = cli(
        "sweep",
        "main.toml",
        "--vary=from_day=2020-03-01..2020-03-03:1d",
        "--seeds=1",
        "--json",
        CLOSURES,
    )
    assert [each["params"]["from_day"] / 86400 for each in swept.json["points"]] == [2, 3, 4]
    assert "is before `start`" in cli("run", "main.toml", "--duration=2019-01-01").err


def test_another_start_reads_the_tables_again_and_is_stored(dated, cli):
    dated()
    flags = [
        "--change=start=2020-02-29",
        "--metric=total",
        "--seeds=2",
        "--out=o",
        "--json",
        CLOSURES,
    ]
    (metric,) = cli("diff", "main.toml", *flags).json["metrics"]
    assert (metric["before"], metric["after"]) == (6, 7)
    assert rulesim.load("o/after.json").run().metrics["total"] == 7
    assert "West" not in Path("o/after.json").read_text()


def test_charts_show_dates_and_tests_find_the_start(dated, write, cli):
    dated()
    cli("run", "main.toml", "--report=r.html", CLOSURES)
    assert ">2020-02-28<" in Path("r.html").read_text("utf-8")
    write("tests.rules", 'use "main.rules"\ntest "t":\n    expect Mobility[north, 1d]?.change == 1')
    assert cli("test", ".", CLOSURES).code == cli("check", ".").code == 0


def test_a_fit_reads_a_long_table(model, write, cli):
    rules = """
        enum Region: north, south
        param rate: float[Region] = 1 in 0..9
        metric cases[r in Region] = rate[r] * tick
    """
    model(rules, scenario=DAYS)
    rates, first = {"North": 2, "South": 5, "West": 7}, datetime.date(2020, 2, 28)
    lines = [
        f"{r},{first + datetime.timedelta(day)},{rate * day}"
        for r, rate in rates.items()
        for day in range(-2, 7)
    ]
    extra = [f"x{rank}" for rank in range(15)]
    write("seen.csv", "\n".join([",".join(["State,DateRep,Cases", *extra]), *lines]))
    fitted = cli("tune", "main.toml", "--vary=rate.*", "--fit=seen.csv", "--json", CLOSURES)
    assert fitted.json["params"] == pytest.approx({"rate.north": 2, "rate.south": 5}, rel=1e-3)
    assert fitted.err.count("warning") == 3 and "West" in fitted.err and "8 rows" in fitted.err
    write("seen.csv", "\n".join(["region,date,cases", *lines, lines[3]]))
    assert (
        "`cases[north]` already has a value at this time"
        in cli("tune", "main.toml", "--vary=rate.*", "--fit=seen.csv").err
    )


@pytest.mark.parametrize("form", ["%Y%m%d", "439%d", "15829344%d"])
def test_a_date_that_is_written_as_a_number_is_not_taken_for_seconds(dated, form):
    assert "would be read as seconds" in refusal(dated, form)


@pytest.mark.parametrize(
    ("text", "hours"),
    [("2020-03-01 13:00 UTC", 61), ("2/29/2020 1:00 PM", 37), ("29-Feb-20 12:00 am", 24)],
)
def test_timestamps_as_databases_and_spreadsheets_write_them(model, write, text, hours):
    write("a.csv", f"name,at,all\na,{text},2/29/2020")
    loaded = model('table T from "a.csv":\n    at: float\n    all: list[float]', scenario=DAYS)
    assert dict(loaded.tables["T"]["a"]) == {"at": hours * 3600, "all": [86400]}


def test_a_column_cannot_have_both_orders_of_day_and_month(model, write):
    write("a.csv", "name,at\na,13/03/2020\nb,03/14/2020")
    assert "day first" in refusal(model, 'table T from "a.csv":\n    at: float', scenario=DAYS)


@pytest.mark.parametrize(
    "value",
    [
        np.datetime64("2020-03-01", "ns"),
        np.timedelta64(2 * 86400 * 10**9, "ns"),
        datetime.timedelta(2),
    ],
)
def test_times_from_python_and_numpy_are_seconds(dated, value):
    assert dated().set(from_day=value).params["from_day"] == 2 * 86400
