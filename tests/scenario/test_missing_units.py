"""A bare number for a duration counts seconds, with a warning where that looks unintended."""

import pytest

WARNING = "has no unit, so it is read as"


@pytest.fixture(autouse=True)
def rules(write):
    write("m.rules", "param ill = 7d\nparam wait = 5min\nparam n = 1e6\nmetric m = ill + wait + n")


@pytest.mark.parametrize(
    "setting, warns",
    [
        ("ill=7", True),
        ("ill=365", True),
        ("ill+=1", True),
        ("wait=4", True),
        ("ill=7s", False),
        ("ill=3d", False),
        ("ill=0", False),
        ("ill=86400", False),
        ("ill*=0.001", False),
        ("wait=240", False),
        ("n=7", False),
    ],
)
def test_a_setting(cli, setting, warns):
    done = cli("run", "m.rules", "--set", setting, "--engine", "closures")
    assert done.code == 0 and (WARNING in done.err) == warns


@pytest.mark.parametrize("table", ["[params]\nill = 7", "[[change]]\nat = 1\nparams = { ill = 7 }"])
def test_a_scenario(write, cli, table):
    done = cli("check", write("s.toml", f'rules = "m.rules"\n{table}'))
    assert "write `7d`, or `7s` if you do mean seconds" in done.err


@pytest.mark.parametrize("rows, count", [("7\n8.5", 1), ("604800.0\n7", 0), ("7d\n8s", 0)])
def test_a_column_of_draws(write, cli, rows, count):
    done = cli("check", "m.rules", "--draws", write("d.csv", f"ill\n{rows}\n"))
    assert done.code == 0 and done.err.count(WARNING) == count


@pytest.mark.parametrize("values, count", [("3..9:3", 1), ("3,9", 1), ("0..9d:3d", 0)])
@pytest.mark.parametrize(
    "command",
    [
        ["sweep", "--vary"],
        ["diff", "--each"],
        ["tune", "--maximize=m", "--vary"],
    ],
)
def test_values_to_try(cli, command, values, count):
    done = cli(command[0], "m.rules", "--ticks=1", *command[1:], f"ill={values}")
    assert done.code == 0 and done.err.count(WARNING) == count


@pytest.mark.parametrize(
    "heading, cell, flags, advised",
    [
        ("MTBF (h)", "40", ["run", "--set=M.saw.v=40h"], "40"),
        ("MTBF [hours]", "40", ["run", "--set=M.*.v+=90min"], "1.5"),
        ("mtbf_min", "40", ["sweep", "--vary=M.saw.v=2h,3h"], "120"),
        ("MTBF (h)", "40", ["diff", "--change=M.saw.v=2d"], "48"),
        ("MTBF (h)", "40", ["run", "--set=M.saw.v=50"], None),
        ("MTBF (h)", "40h", ["run", "--set=M.saw.v=50h"], None),
        ("Rush (%)", "10", ["run", "--set=M.saw.v=20%"], "20"),
        ("Rush %", "10", ["sweep", "--vary=M.saw.v=0%,7%"], "7"),
        ("Rush (%)", "10%", ["run", "--set=M.saw.v=20%"], None),
        ("Rush (%)", "10", ["run", "--set=M.saw.v*=120%"], None),
        ("Rush (%)", "10", ["sweep", "--vary=M.saw.v=10±20%:1"], None),
        ("MTBF (s)", "40", ["run", "--set=M.saw.v=50h"], None),
        ("Downtime per day", "40", ["run", "--set=M.saw.v=1h"], None),
    ],
)
def test_a_unit_for_a_cell_that_counts_its_headings_unit(write, cli, heading, cell, flags, advised):
    write("m.csv", f"name,{heading}\nSaw,{cell}")
    write("m.rules", f'table M from "m.csv":\n    v: float from "{heading}"\nmetric m = M.saw.v')
    done = cli(flags[0], "m.rules", *flags[1:], "--ticks=1", "--engine=closures")
    assert done.code == 0
    assert f"write `{advised}`, with no unit" in done.err if advised else "W0712" not in done.err
