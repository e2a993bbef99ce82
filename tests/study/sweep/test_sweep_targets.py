"""`sweep --target` ranks the points as a scenario's `[targets]` do."""

import pytest

import rulesim


@pytest.fixture
def sweep(write, cli):
    write("m.rules", "param a = 1 in 0..9\nmetric twice = 2 * a\nmetric square = a * a")
    write("m.toml", 'rules = "m.rules"\nticks = 0\n[targets]\nsquare = "1..1"')
    return lambda *flags: cli("sweep", "m.toml", "--vary=a=1..5:1", *flags)


def test_a_target_replaces_its_namesake_and_is_measured_whatever_the_metrics(sweep):
    assert sweep("--json").json["best"] == {"a": 1}
    found = sweep("--target=square=8..10", "--metric=twice", "--json").json
    assert (found["best"], found["worst"]) == ({"a": 3}, {"a": 5})
    assert rulesim.sweep("m.toml", {"a": [1, 3, 5]}, targets={"square": "8..10"})["best"] == {
        "a": 3
    }


def test_a_folder_keeps_its_targets(sweep, cli):
    assert sweep("--target=square=8..10", "--out=o").code == 0
    assert cli("sweep", "o/manifest.json", "--json").json["best"] == {"a": 3}
    assert "other targets" in sweep("--out=o").err


def test_a_target_is_refused_with_a_goal(sweep):
    finished = sweep("--target=square=8..10", "--goal=twice=4")
    assert finished.code == 2 and "cannot be combined with a goal" in finished.err
