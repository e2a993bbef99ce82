"""Edits at the end of a past start from what is there, and keep their place among timed changes."""

import pytest

RULES = """
param rate = 1.0
var total: float
kind Hero:
    gold: int = 10
    wage: int = 5
    purse: float[Coin] = 2
enum Coin: copper, silver
rule add: total += rate
rule earn for Hero:
    gold += wage
    purse[silver] += 1
metric total = total
metric gold = sum(h.gold for h in Hero)
metric silver = sum(h.purse[silver] for h in Hero)
"""
SCENARIO = """
ticks = 20
spawn = [{ kind = "Hero", name = "hero" }]
change = [{ at = "10s", params = { rate = 3 } }]
"""
QUICK = ["--engine", "closures", "--json"]


@pytest.fixture(autouse=True)
def files(model):
    model(RULES, scenario=SCENARIO)


@pytest.fixture
def final(cli):
    return lambda *words: cli("run", *words, *QUICK).json["runs"][0]["metrics"]


@pytest.fixture
def sides(cli):
    def sides(metric, *words):
        (row,) = cli("diff", *words, "--metric", metric, "--seeds", 2, *QUICK).json["metrics"]
        return row["before"], row["after"]

    return sides


def test_the_stored_sides_of_a_diff_differ_as_they_did(sides):
    expected = 10 + 10 * 3, 10 + 2 * 3 + 8 * 7
    assert (
        sides("total", "main.toml", "--at", "12s", "--change", "rate=7", "--out", "o") == expected
    )
    assert sides("total", "o/before.json", "o/after.json") == expected
    assert sides("total", "main.toml", "o/after.json", "--at", "12s") == expected


def test_a_change_later_in_the_tick_follows_the_edit(cli, sides, final):
    edit = ["main.toml", "--change", "rate=10"]
    assert sides("total", *edit, "--at", "10s") == (40, 110)
    assert sides("total", *edit, "--at", "9.5s", "--out", "o") == (40, 40)
    assert final("o/after.json")["total"] == 40
    assert "replaces the edit to `rate`" in cli("diff", *edit, "--at", "9.5s", "--seeds", 2).err


def test_a_field_is_adjusted_from_its_saved_value(final):
    final("main.toml", "--ticks", 10, "--save", "x.world")
    longer = ["x.world", "--ticks", 20, "--set"]
    assert final(*longer, "hero.gold+=1")["gold"] == 10 + 20 * 5 + 1
    assert final(*longer, "hero.gold=0", "--set", "hero.gold+=1")["gold"] == 1 + 10 * 5
    assert final(*longer, "hero.purse.silver*=2")["silver"] == (2 + 10) * 2 + 10


def test_a_field_is_adjusted_at_a_time_only_if_no_rule_writes_it(cli, sides):
    assert sides("gold", "main.toml", "--at", "10s", "--change", "hero.wage*=2") == (110, 160)
    for words in (
        ["diff", "--change", "hero.gold+=1"],
        ["tune", "--vary", "hero.gold=±50%", "--target", "gold=120..125"],
    ):
        refused = cli(*words, "main.toml", "--at", "10s")
        assert refused.code == 2 and "may have changed it by then" in refused.err


def test_worlds_that_parted_in_a_past_are_said_to_have(cli, final):
    final("main.toml", "--ticks", 5, "--save", "a.world")
    final("a.world", "--ticks", 8, "--set", "rate=2", "--save", "b.world")
    finished = cli("diff", "a.world", "b.world", "--seeds", 2, "--engine", "closures")
    assert "already differ at the time" in " ".join(finished.out.split())


def test_the_targets_of_a_world_are_judged_at_its_scenarios_end(cli, final):
    final("main.toml", "--ticks", 11, "--save", "x.world")
    assert cli("test", "x.world", "--target", "total=39..41", "--engine", "closures").code == 0
