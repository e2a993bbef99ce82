import pytest

import rulesim

BASE = """
    ## How much.
    param step = 1.0 in 0..9
    var trail: float
    kind A with B
    behavior B for A:
        rule inner:
            trail += 0.5
    setup:
        spawn A
    rule one:
        trail = 10 * trail + step
    rule two:
        trail = 10 * trail + 2
    metric trail = trail
"""


def trail(write, variant):
    write("base.rules", BASE)
    path = write("main.rules", f'use "base"\nuse "base.rules"\n{variant}')
    return rulesim.load(path, engine="closures").set(ticks=1).run().metrics["trail"]


def test_a_file_is_loaded_once(write):
    assert trail(write, "") == 62


def test_an_override_stands_in_place(write):
    assert trail(write, "override rule one:\n    trail = 7") == 72


def test_disable_drops_a_rule(write):
    assert trail(write, "disable two") == 6
    assert trail(write, "disable inner") == trail(write, "disable B.inner") == 12


def test_a_rule_in_a_behavior_can_be_overridden(write):
    assert trail(write, "override rule B.inner:\n    trail += 3") == 312
    assert trail(write, "override behavior B for A") == 12


def test_setups_add_up_unless_overridden(write):
    assert trail(write, "setup:\n    spawn A") == 112
    assert trail(write, "override setup:\n    trail = 4") == 412


def test_an_overridden_param_keeps_its_type_range_and_doc(write, cli):
    assert trail(write, "override param step = 3") == 82
    (param,) = cli("params", "main.rules", "--json").json["params"]
    assert (param["type"], param["high"], param["doc"]) == ("float", 9, "How much.")


@pytest.mark.parametrize("old, new", [("0.5", "-1"), ("-0.5", "1")])
def test_an_overridden_float_stays_a_float_whatever_the_signs(model, old, new):
    loaded = model(f"param p = {old}\noverride param p = {new}\nmetric m = p")
    assert loaded.set(p=0.25).run().metrics["m"] == 0.25
