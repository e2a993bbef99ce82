"""What a pooled metric gives, on both engines. The expected values are worked out by hand."""

from itertools import combinations

import numpy as np
import pytest

import rulesim

CLINIC = """
    enum Acuity: mild, urgent, grave
    kind Doctor:
        grade: int
    event Seen for Doctor:
        acuity: Acuity
        waited: float
        extra: float fold old + new
    on Seen for Doctor as seen:
        give 100 to seen.extra
    setup:
        spawn Doctor(grade = 7)
    rule see for Doctor:
        let seen = raise Seen(acuity = urgent if tick mod 3 == 0 else mild, waited = tick * 1min)
    metric wait in min = s.waited for s in Seen by s.acuity
    metric extra = s.extra + grade for s in Seen where now > 4s
"""


def rows(table):
    return list(zip(*(column.tolist() for column in table.values()), strict=True))


def test_an_event_gives_a_value_once_its_hooks_have_run(model, engine):
    clinic = model(CLINIC, engine, ticks=6)
    assert rows(clinic.values("extra")) == [(1, 107.0), (1, 107.0)]
    assert rows(clinic.values("wait")) == [
        (1, "mild" if tick % 3 else "urgent", 60.0 * tick) for tick in range(1, 7)
    ]
    means = {"wait": 210, "wait[mild]": 180, "wait[urgent]": 270, "extra": 107}
    assert clinic.run().metrics == means


def test_a_list_counts_each_distinct_item_and_twice_gives_each_pair(model, engine):
    rules = """
        enum Unit: ant, bee, cat, dog
        kind Team:
            members: list[Unit]
            won: bool
        setup:
            spawn Team(members = [cat, ant, cat, bee], won = true)
            spawn Team(members = [ant, cat])
            spawn Team
        metric rate = t.won for t in Team by t.members
        metric duo = t.won for t in Team by t.members, t.members
    """
    assert model(rules, engine, ticks=0).run().metrics == {
        **{"rate[ant]": 0.5, "rate[bee]": 1, "rate[cat]": 0.5},
        **{"duo[ant,bee]": 1, "duo[ant,cat]": 0.5, "duo[bee,cat]": 1},
    }


def test_many_groups_of_ints_and_triples(model, engine):
    rules = """
        var xs = [n * n - 50 for n in range(12)]
        metric m = 2 for i in range(3) by xs, xs, xs, i > 0
    """
    found = model(rules, engine, ticks=0).measure("count(m)", seeds=2)
    triples = combinations([n * n - 50 for n in range(12)], 3)
    assert {name: each["value"] for name, each in found.items()} == {
        f"count(m[{a},{b},{c},{flag}])": count
        for a, b, c in triples
        for flag, count in (("false", 1), ("true", 2))
    }


def test_none_is_left_out_as_a_value_and_is_a_group_as_a_key(model):
    rules = "metric m = (i if i > 0 else none) for i in range(4) by (i if i < 2 else none)"
    assert model(rules, ticks=0).run().metrics == {"m": 2, "m[none]": 2.5, "m[1]": 1}


def test_never_is_later_than_any_other_value(model):
    game = model("metric day = (i if i < 7 else never) for i in range(10)", ticks=0)
    found = game.measure(["day", "median(day)", "p90(day)", "share(day <= 5)"], seeds=3)
    assert [each["value"] for each in found.values()] == [None, 4.5, None, 0.6]
    assert found["p90(day)"]["reached"] == 0.7


def test_a_warm_up_leaves_out_earlier_events_and_ticks(model):
    clinic = model(CLINIC + "    metric late = tick\n", ticks=6, warm_up="4s")
    found = clinic.measure(["wait[]", "count(wait[])", "mean(late)", "min(late)"], seeds=2)
    assert [each["value"] for each in found.values()] == [300, 3, 5, 4]


def test_it_changes_no_run(model):
    rules = "event E\nvar x: float\nrule r: send E\non E: x += random()\n"
    pooled = model(rules + "metric m = random() for e in E where chance(50%)", ticks=9).run()
    assert pooled.digest == model(rules, ticks=9).run().digest


def test_a_metric_that_is_wanted_only_at_the_end_is_worked_out_once(write, cli):
    rules = 'fn f() -> int:\n    log "asked"\n    return tick\nmetric m = f()'
    asked = ["run", write("m.rules", rules), "--ticks", 50, "--engine", "closures", "--json"]
    assert cli(*asked).err.count("asked") == 1
    assert cli(*asked, "--metric", "max(m)").err.count("asked") == 51


NOISY = """
    param slow = 1.0
    enum Acuity: mild, urgent, grave
    kind Patient:
        acuity: Acuity = pick(Acuity)
    event Seen for Patient:
        waited: float
    setup:
        for i in range(40): spawn Patient
    rule see for Patient where chance(30%):
        send Seen(waited = exponential(slow)) to self
    metric wait = s.waited for s in Seen by acuity
"""
STATISTICS = ["wait", "p90(wait)", "share(wait > 1)", "sum(wait)"]


def test_threads_and_the_loop_over_seeds_change_no_bit(model, cli, as_if_large):
    plain, native = (model(NOISY, engine, ticks=5) for engine in ("closures", "native"))
    one_by_one = [row for seed in range(1, 41) for row in rows(plain.values("wait", seed=seed))]
    assert rows(native.values("wait", seeds=40, jobs=2)) == one_by_one
    (threaded,) = cli("run", "main.rules", "--ticks", 5, "--jobs", 3, "--json").json["runs"]
    assert threaded["metrics"] == plain.run().metrics
    assert native.measure(STATISTICS, seeds=40, jobs=2) == plain.measure(STATISTICS, seeds=40)


def test_a_saved_world_keeps_its_values_for_any_later_question(write, cli):
    given = [write("m.rules", NOISY), "--engine", "closures"]
    asked = ["--ticks", 9, "--json", *(f"--metric={each}" for each in STATISTICS)]
    assert cli("run", *given, "--ticks", 4, "--save", "w.world").code == 0
    whole = cli("run", *given, *asked).json["metrics"]
    assert cli("run", "w.world", "--engine", "closures", *asked).json["metrics"] == whole


def test_a_future_pools_its_past_too(write, cli):
    rules = "param p = 1\nevent E\nrule r: send E\nmetric m = p for e in E"
    flags = ["--change", "p=4", "--at", "6s", "--ticks", 10, "--seeds", 4, "--json"]
    row = cli("diff", write("m.rules", rules), *flags, "--metric", "m").json["metrics"][0]
    assert (row["before"], row["after"]) == (1, (6 * 1 + 4 * 4) / 10)


def test_explain_shows_each_value_that_an_entity_gives(write, cli):
    shown = cli("explain", write("m.rules", CLINIC), "--entity", 1, "--tick", 3).out
    assert "gives 3min to wait[urgent]" in shown


def test_values_and_estimates_become_data_frames(model):
    clinic = model(CLINIC, ticks=6)
    frame = clinic.values("wait", seeds=2).to_pandas()
    assert frame.groupby("acuity")["value"].mean().to_dict() == {"mild": 180, "urgent": 270}
    table = clinic.measure("wait", seeds=2).to_polars()
    assert table.select("name", "value", "values").rows() == [
        ("wait", 210, 12),
        ("wait[mild]", 180, 8),
        ("wait[urgent]", 270, 4),
    ]


def wide(count, name="E"):
    return f"enum {name}: {', '.join(f'{name.lower()}{rank}' for rank in range(count))}\n"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("metric m = 1 for i in range(3) by i / 2", "cannot group by a `float`"),
        ("metric m = 1 for i in range(3) by i, i, i, i, i", "at most four keys"),
        ("metric m = 1 for i in range(3)\nstop when m > 1", "pooled"),
        ("metric m in km = 1", "km"),
        ("metric m = (1, 2) for i in range(3)", "vec"),
        (wide(300) + "metric m = 1 for e in E by e, pick(E), pick(E)", "27,000,000"),
        (wide(600) + "metric m[a in E, b in E] = 1", "360,000"),
        (wide(20) + "kind A\nvar v: A?[E][E]", "256"),
    ],
)
def test_mistakes_are_refused_by_check(write, cli, rules, message):
    refused = cli("check", write("m.rules", rules))
    assert refused.code == 2 and message in refused.err


GRID = """
    kind A:
        seen: int[E][E]
    var wins: float[E][E] = 0.5
    setup:
        let a = spawn A
        for x in E:
            for y in E:
                wins[x][y] += 1000 * int(x) + int(y)
        let copy = wins
        copy[e1][e2] = 0
        a.seen[e3] = 2
    rule r for A:
        seen[e3][e4] += 1
        wins[e2][e1] -= 1
    metric total = sum(sum(wins[x][y] for y in E) for x in E)
    metric corner = wins[e1][e2] + wins[e2][e1]
    metric seen = sum(sum(a.seen[e3][y] + a.seen[e4][y] for y in E) for a in A)
"""


@pytest.mark.parametrize("size", [16, 17, 60])
def test_a_value_for_each_pair_may_be_large(model, engine, size):
    ranks = np.arange(size)
    assert model(GRID + "    " + wide(size), engine, ticks=3).run().metrics == {
        "total": (0.5 + 1000 * ranks[:, None] + ranks).sum() - 3,
        "corner": 1002.5 + 2001.5 - 3,
        "seen": 2 * size + 3,
    }


@pytest.mark.parametrize(("before", "after"), [(16, 18), (18, 16), (18, 20)])
def test_its_items_keep_their_names_when_the_enum_changes_across_a_save(write, cli, before, after):
    write("m.rules", GRID + "    " + wide(before))
    assert cli("run", "m.rules", "--ticks", 1, "--save", "w.world").code == 0
    names = ", ".join(f"e{rank}" for rank in reversed(range(after)))
    write("edit.rules", f"override enum E: {names}")
    found = cli("run", "w.world", "--with", "edit.rules", "--ticks", 2, "--json")
    metrics = found.json["runs"][0]["metrics"]
    assert (metrics["corner"], metrics["seen"]) == (3002, 2 * min(before, after) + 2)


def test_a_table_has_a_column_for_each_of_its_rows(write, cli, engine):
    names = [f"u{rank}" for rank in range(300)]
    lines = [
        ",".join([name, *(str(at - rank) for at in range(300))]) for rank, name in enumerate(names)
    ]
    write("units.csv", "\n".join([",".join(["Name", *names]), *lines]))
    rules = """
        table Unit from "units.csv":
            against: int[Unit]
        metric m = Unit.u7.against[u299]
        test "a cell can be set":
            set Unit.u7.against = [u299 = 5]
            expect Unit.u7.against[u299] == 5 and Unit.u7.against[u298] == 0
            expect Unit.u8.against[u299] == 291
    """
    game = rulesim.load(write("m.rules", rules), engine=engine).set(ticks=0)
    assert game.run().metrics == {"m": 292}
    assert game.set({"Unit.u7.against.u299": 3}).run().metrics == {"m": 3}
    assert cli("test", "m.rules", "--engine", engine, "--json").json["passed"] == 1


def test_a_row_named_none_is_not_the_group_of_no_key(model, write):
    write("armor.csv", "Name\nNone\nIron Plate")
    rules = """
        table Armor from "armor.csv"
        metric m = i for i in range(3) by (first(a in Armor where int(a) == i))
    """
    game = model(rules, ticks=0)
    assert game.run().metrics == {"m": 1, "m[none]": 0, "m[iron_plate]": 1, "m[(none)]": 2}
    assert [row[1] for row in rows(game.values("m"))] == ["None", "Iron Plate", None]


def test_a_saved_value_is_not_dropped_with_its_key(write, cli):
    assert cli("run", write("m.rules", CLINIC), "--ticks", 3, "--save", "w.world").code == 0
    edited = CLINIC.replace("mild", "slight")
    refused = cli("diff", "w.world", write("new.rules", edited), "--ticks", 6, "--seeds", 2)
    assert refused.code != 0 and "`mild` has been removed" in refused.err
