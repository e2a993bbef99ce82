"""Reading draws, and how a seed's row combines with every other way to set a param."""

import csv
import json
import pickle
from pathlib import Path

import pytest
from conftest import git

import rulesim
from rulesim.scenario import draws_file

RULES = """
    enum Age: young, old
    param a = 100.0 in 0..1000
    param b = 1.0
    param n = 1
    param rate: float[Age] = 0
    kind Hero:
        hp: float = 10 * a
    var sum: float
    rule add:
        sum += a * b
    metric a = a
    metric sum = sum
    metric hp = mean(h.hp for h in Hero)
    metric old = rate[old]
"""
HERO = '[[spawn]]\nkind = "Hero"\nname = "hero"\n'
FAST = ("--engine", "closures")


@pytest.fixture(autouse=True)
def files(write):
    write("m.rules", RULES)
    write("d.csv", "a\n2\n4\n8\n")
    write("s.toml", f'rules = "m.rules"\nticks = 4\ndraws = "d.csv"\n[params]\na = 50\n{HERO}')


def load(name="s.toml", **more):
    return rulesim.load(name, engine="closures", **more)


def finals(model, metric):
    return sorted(model.run_many().metrics[metric].tolist())


def by_seed(cli, *words, metric="sum"):
    found = cli("run", *words, "--json", *FAST).json
    return {run["seed"]: run["metrics"][metric] for run in found["runs"]}


def test_any_stretch_of_seeds_takes_each_row_once_in_a_shuffled_order(write, cli):
    model = load(draws=write("sorted.csv", "a\n" + "\n".join(map(str, range(100)))))
    taken = [model.drawn(seed)["a"] for seed in range(37, 137)]
    assert sorted(taken) == list(range(100)) and 25 < sum(taken[:20]) / 20 < 75
    every = by_seed(cli, "s.toml")
    assert sorted(every.values()) == [8, 16, 32]
    assert by_seed(cli, "s.toml", "--seed", 17) == {17: every[2]}


def test_a_file_is_read_as_people_and_samplers_write_it(write):
    text = ",chain,draw,a,B,rate[old],hero.hp,dispersion_of_x,dispersion_of_y[old]\n"
    path = write("e.csv", text + "0,0,0,0.30000000000000004,3d,15%,7,1,2\n")
    expected = {"a": 0.1 + 0.2, "b": 3 * 86400, "rate.old": 0.15, "hero.hp": 7}
    assert load(draws=path).drawn(1) == expected
    assert load(draws=write("e.json", '[{"a": 3}]')).drawn(5) == {"a": 3}
    write("own.rules", "param draws = 1\nparam dispersion_of_x = 1.0\nparam weight = 1")
    own = load("own.rules", draws=write("f.csv", "draws,dispersion_of_x,weight\n2,3,4"))
    assert own.set({"draws+": 1}).drawn(1) == {"draws": 3, "dispersion_of_x": 3, "weight": 4}


@pytest.mark.parametrize(
    "text, words",
    [
        ("a\n1\nx\n", "e.csv:3"),
        ("a,b\n1,2\n3,\n", "has no value"),
        ("a\n1\n1001\n", "expected a value in 0..1000"),
        ("a,rat\n1,2\n", "did you mean `rate`"),
        ("a,b,a\n1,2,3\n", "two columns for `a`"),
        ("rate,rate.old\n1,2\n", "two columns for `rate.old`"),
        ("a\n", "no draws"),
        ("a,weight\n1,2\n", "cannot have weights"),
        ("a,dt\n1,2\n", "cannot be drawn"),
        ("chain,draw\n1,2\n", "names a param"),
        ("a\n1\n2\n3\n4\n5\n", "the limit is 4"),
    ],
)
def test_a_mistake_in_the_file_is_named(write, cli, monkeypatch, text, words):
    monkeypatch.setattr(draws_file, "MOST_ROWS", 4)
    done = cli("check", "s.toml", "--draws", write("e.csv", text))
    assert done.code == 2 and words in done.err


def test_settings_start_from_the_drawn_value_or_replace_it(write, cli):
    assert finals(load().set({"a*": 0.5}).set({"a+": 1}), "a") == [2, 3, 5]
    assert finals(load().set({"hero.hp+": 1}), "hp") == [21, 41, 81]
    parts = load(draws=write("e.csv", "rate,hero.hp\n1,5\n2,6\n"))
    assert finals(parts.set({"rate.old*": 3}), "old") == [3, 6]
    assert finals(parts.set({"*.hp*": 2}).set(b=2), "hp") == [10, 12]
    done = cli("run", "s.toml", "--set", "a=3", "--json", *FAST)
    assert "replaces the draws of `a`" in done.err and done.json["params"]["a"] == 3
    assert load().params["a"] is None
    assert "d.csv:4" in cli("check", "s.toml", "--set", "a*=200").err
    assert "draws its own" in cli("diff", "s.toml", "--each", "a=±1").err


def test_rounding_is_refused_only_if_it_undoes_every_row(write, cli):
    for rows, code in (("1\n2\n20\n", 0), ("1\n2\n", 2)):
        write("e.csv", f"n\n{rows}")
        assert cli("check", "s.toml", "--draws", "e.csv", "--set", "n*=1.1").code == code


def test_a_file_that_extends_the_draws_comes_after_them(write):
    write("half.toml", 'extends = "s.toml"\n[params]\n"a*" = 0.5')
    write("fixed.toml", 'extends = "s.toml"\n[params]\na = 7')
    write("none.toml", 'extends = "s.toml"\ndraws = ""')
    write("later.toml", 'extends = "s.toml"\n[[change]]\nat = 1\nparams = { "a*" = 0.5 }')
    assert (
        finals(load("half.toml"), "a") == finals(load("half.toml", draws="d.csv"), "a") == [1, 2, 4]
    )
    assert finals(load("fixed.toml"), "a") == [7, 7, 7]
    assert finals(load("fixed.toml", draws="d.csv"), "a") == [2, 4, 8]
    assert load("none.toml").params["a"] == 50
    assert finals(load("later.toml"), "sum") == [5, 10, 20]


def pairs(cli, *words, metric="sum"):
    """Return each seed's values before and after, from the least before."""
    done = cli("diff", *words, "--seeds", 3, "--out", "out", *FAST)
    assert done.code == 0, done.err
    rows = csv.DictReader(Path("out/pairs.csv").read_text().splitlines())
    return sorted((float(r["before"]), float(r["after"])) for r in rows if r["metric"] == metric)


def test_a_future_goes_on_from_its_own_seeds_past(write, cli):
    write("later.toml", 'extends = "s.toml"\n[[change]]\nat = 1\nparams = { "a*" = 0.5 }')
    flags = ["--at", 2, "--set", "a*=2", "--set", "hero.hp+=1", "--change", "a*=3"]
    # With `a` doubled: 2a + a + a + a before, and 2a + a + 3a + 3a after.
    expected = [(5 * a, 9 * a) for a in (2, 4, 8)]
    assert pairs(cli, "later.toml", *flags, "--change", "hero.hp*=2") == expected
    assert sorted(by_seed(cli, "out/after.json").values()) == [18, 36, 72]
    assert sorted(by_seed(cli, "out/after.json", metric="hp").values()) == [82, 162, 322]
    assert pairs(cli, "s.toml", "--at", 2, "--change", "a=0") == [(8, 4), (16, 8), (32, 16)]


def test_an_operator_after_a_timed_change_is_checked_against_the_value_by_then(write, cli):
    write("later.toml", 'extends = "s.toml"\n[[change]]\nat = 1\nparams = { "a*" = 0.5 }')
    found = pairs(cli, "later.toml", "--at", 2, "--change", "a*=200", metric="a")
    assert found == [(1, 200), (2, 400), (4, 800)]
    assert (
        "with the draw of seed"
        in cli(
            "run",
            write("big.toml", 'extends = "s.toml"\n[[change]]\nat = 1\nparams = { "a-" = 3 }'),
            *FAST,
        ).err
    )


def test_each_and_across_apply_to_every_row(cli):
    assert pairs(cli, "s.toml", "--each", "a*=0.5") == [(8, 4), (16, 8), (32, 16)]
    found = pairs(cli, "s.toml", "--across", "a*=3", "--change", "a+=1")
    assert found == [(24, 28), (48, 52), (96, 100)]


def test_an_edit_is_found_whichever_row_shows_it(cli):
    for value in (2, 4, 8):
        found = rulesim.diff(load(), load().set(a=value), seeds=3)
        assert [each["summary"] for each in found.edits] == [f"drawn, 2 to 8 → {value}"]


def test_sides_must_share_their_draws_and_say_what_those_hide(write, cli):
    write("m2.rules", "override param a = 9.0")
    hidden = cli("diff", "m.rules", "--with", "m2.rules", "--draws", "d.csv", "--json", *FAST).json
    assert "the draws replace both" in hidden["blind_spots"][0]
    write("lacks.rules", "param b = 1.0")
    assert "version after" in cli("diff", "m.rules", "lacks.rules", "--draws", "d.csv").err
    git("init"), git("add", "."), git("commit", "-m", "first")
    write("d.csv", "a\n1\n2\n3\n")
    done = cli("diff", "s.toml")
    assert done.code == 2 and "different draws" in done.err
    found = pairs(cli, "s.toml", "--rev", "HEAD", "--draws", "d.csv", "--change", "b=2")
    assert found == [(4, 8), (8, 16), (12, 24)]


def test_the_command_that_looks_closer_has_the_same_row(cli):
    flags = ["--draws", "d.csv", "--change", "a*=0.5", "--seed", 2, "--seeds", 1, "--json"]
    found = cli("diff", "m.rules", *flags, *FAST).json["first_divergence"]
    words = found["explain"].replace("'", "").replace('"', "").split()[1:]
    assert found["after"] == load().drawn(2)["a"] / 2
    assert f"{found['after']:g}" in cli(*words, *FAST).out


def test_a_manifest_repeats_without_the_file_and_takes_another(write, cli):
    flags = ["--draws", write("e.csv", ",a\n0,1\n1,3\n"), "--set", "a*=2"]
    first = by_seed(cli, "s.toml", *flags, "--out", "out")
    rows = list(csv.DictReader(Path("out/metrics.csv").read_text().splitlines()))
    assert sorted((float(r["_a"]), float(r["sum"])) for r in rows) == [(2, 8), (6, 24)]
    Path("e.csv").unlink()
    assert by_seed(cli, "out/manifest.json") == first
    other = by_seed(cli, "out/manifest.json", "--draws", "d.csv", "--out", "again")
    assert sorted(other.values()) == [16, 32, 64] and by_seed(cli, "again/manifest.json") == other
    assert finals(pickle.loads(pickle.dumps(load("out/manifest.json"))), "a") == [2, 6]
    assert json.loads(Path("out/manifest.json").read_text())["format"] == 5


def test_a_saved_world_keeps_its_row_until_it_is_given_draws(cli):
    a = load().drawn(2)["a"]
    for _ in range(2):
        flags = ["--seed", 2, "--ticks", 1, "--save", "w.world", "--save-every", 1]
        done = cli("run", "s.toml", *flags, *FAST)
    assert "holds this run" in done.err
    longer = ["w.world", "--ticks", 4]
    assert set(by_seed(cli, *longer, "--seeds", 3).values()) == {4 * a}
    found = by_seed(cli, *longer, "--draws", "d.csv")
    assert sorted(found.values()) == [a + 6, a + 12, a + 24]
    world = load().start(2)
    assert world["a"] == a and pickle.loads(pickle.dumps(world)).run().metrics["sum"] == 4 * a


def test_edited_files_go_on_from_a_saved_worlds_row(write, cli):
    a = load().drawn(2)["a"]
    cli("run", "s.toml", "--seed", 2, "--ticks", 1, "--save", "w.world", *FAST)
    write("half.toml", 'extends = "s.toml"\n[params]\n"a*" = 0.5')
    assert pairs(cli, "w.world", "half.toml") == [(4 * a, 2.5 * a)] * 3
    found = pairs(cli, "w.world", "half.toml", "--draws", "d.csv")
    assert found == [(a + 3 * own, a + 1.5 * own) for own in (2, 4, 8)]


def test_blame_after_a_shared_past_keeps_each_row():
    after = load().set({"a*": 3, "b": 2})
    found = rulesim.diff(load(), after, at=2, seeds=3, blame=True, metrics=["sum"])
    # Two ticks are left, and the mean of `a` is 14/3. Shapley's shares of 5a are 3a and 2a.
    assert [each["change"] for each in found.blame if each["metric"] == "sum"] == pytest.approx(
        [28, 56 / 3]
    )


def test_the_space_follows_each_row(write):
    write(
        "space.rules",
        "param w = 1\nspace w by 2 wrap\ncells:\n    food: int\nmetric n = count(Cell)",
    )
    assert finals(load("space.rules", draws=write("e.csv", "w\n3\n50\n7\n")), "n") == [6, 14, 100]


def saved_at_tick_2(model, added_by_python=0):
    world = model.start(1)
    world.step(2)
    world["hero.hp+"] = added_by_python
    world.save("w.world")


@pytest.mark.parametrize(
    "scenario, rules, added_by_python",
    [
        ('[[change]]\nat = 1\nparams = { "hero.hp+" = 1 }', "", 0),
        ("", "    rule heal for Hero:\n        hp += 1\n", 0),
        ("", "", 1),
    ],
)
def test_draws_cannot_overwrite_a_field_that_a_saved_run_has_changed(
    write, cli, scenario, rules, added_by_python
):
    write("m.rules", RULES + rules)
    write("hp.csv", "hero.hp\n100\n200\n")
    changing = write("changing.toml", f'extends = "s.toml"\ndraws = "hp.csv"\n{scenario}')
    saved_at_tick_2(load(changing), added_by_python)
    done = cli("run", "w.world", "--draws", "hp.csv", *FAST)
    assert done.code == 2 and "`hero.hp` cannot be drawn" in done.err and "hp.csv:1" in done.err
    assert cli("run", "w.world", *FAST).code == 0


def test_a_saved_field_that_has_not_changed_takes_each_row_with_its_settings(write):
    write("hp.csv", "hero.hp\n100\n200\n")
    saved_at_tick_2(load(draws="hp.csv").set({"hero.hp+": 1}))
    assert finals(load("w.world", draws="hp.csv"), "hp") == [101, 201]


def test_a_saved_field_is_not_set_again_from_a_default_that_reads_a_drawn_param():
    saved_at_tick_2(load().set({"hero.hp+": 1}), added_by_python=1000)
    hp = 10 * load().drawn(1)["a"] + 1001
    assert finals(load("w.world", draws="d.csv"), "hp") == [hp] * 3
    assert finals(load("w.world", draws="d.csv").set({"hero.hp+": 5}), "hp") == [hp + 5] * 3
