"""The attributes of a `Diff` and a `Tuning` are the keys of their commands' JSON."""

import json
import shlex

import pytest

import rulesim

RULES = "param a = 1.0 in 0..9\nparam b = 0.0\nmetric m = a + b + random()"


@pytest.fixture
def game(write):
    write("m.rules", RULES)
    write("draws.csv", "b\n1\n2\n")
    return rulesim.load(write("m.toml", 'rules = "m.rules"\nticks = 4'))


def test_a_diff_has_every_key(game, cli):
    flags = "diff", "m.toml", "--seeds=8", "--seed=5", "--at=2s", "--draws=draws.csv", "--json"
    found = rulesim.diff(game, game.set(a=2), seeds=8, seed=5, at="2s", draws="draws.csv")
    printed = cli(*flags, "--change=a=2").json
    for key in ("first_seed", "past_notes", "draws"):
        assert getattr(found, key) == printed[key]
    many = cli(*flags, "--each=a=2,3").json, cli(*flags, "--change=a=2", "--across=b=1,2").json
    assert {*printed, *many[0], *many[1]} - {*vars(found)} == {"format"}


def test_a_tuning_has_every_key(game, cli):
    found = rulesim.tune(game.set(b=1), ["a"], targets={"m": "5..6"}, budget=2000, seed=9)
    flags = "--set=b=1", "--vary=a", "--target=m=5..6", "--budget=2000", "--seed=9", "--json"
    printed = cli("tune", "m.toml", *flags).json
    assert {*printed} - {*vars(found)} == {"format"}
    for key in {*printed} - {"format", "model", "targets", "draws", "diff"}:
        assert json.loads(json.dumps(getattr(found, key))) == printed[key]
    (metric,) = cli(*shlex.split(found.diff)[1:], "--metric=m", "--json").json["metrics"]
    assert metric["change"] == pytest.approx(found.params["a"] - 1)
    assert metric["before"] == pytest.approx(2.5, abs=0.2)
