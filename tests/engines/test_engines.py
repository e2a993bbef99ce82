"""One meaning on both engines, on any threads, in any process; and the cache of machine code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import SMALLER, start

import rulesim
from rulesim.locations import bundled_scenarios

# Long enough for deaths, kills and jobs, and short enough for closures.
TICKS = {
    "pandemic": 330,
    "tower-defense": 3000,
    "colony": 1500,
    "colony-sociable": 300,
    "ants": 25,
    "loot": 15,
    "emergency": 48,
}
SCENARIOS = [name for name in bundled_scenarios() if not name.endswith("huge")]


@pytest.mark.parametrize("name", SCENARIOS)
def test_both_engines_give_the_same_bits(name):
    ticks = TICKS.get(name, 3 if name.endswith("large") else 20)
    closures, native = (
        rulesim.load(name, engine=engine).set(SMALLER.get(name, {}), ticks=ticks).run(seed=5)
        for engine in ("closures", "native")
    )
    if name == "pandemic":
        assert all(native.metrics[each] for each in ("infections", "cures", "births", "deaths"))
    assert (closures.digest, closures.metrics) == (native.digest, native.metrics)
    assert all(closures.series[k].tobytes() == native.series[k].tobytes() for k in native.series)


def in_fresh_process(*arguments, before="", **environment):
    program = f"{before}\nfrom rulesim.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def outcomes(finished):
    return [
        (run["seed"], run["digest"], run["metrics"]) for run in json.loads(finished.stdout)["runs"]
    ]


def test_results_depend_on_neither_hash_seed_nor_jobs():
    command = ["run", "tower-defense", "--seeds", "5", "--ticks", "2000", "--json"]
    first = outcomes(in_fresh_process(*command, "--jobs", "1", PYTHONHASHSEED="1"))
    assert first == outcomes(in_fresh_process(*command, "--jobs", "3", PYTHONHASHSEED="2"))
    assert [seed for seed, _, _ in first] == [1, 2, 3, 4, 5]
    assert len({digest for _, digest, _ in first}) == 5


@pytest.mark.parametrize("name", ["colony", "tower-defense", "wolfsheep-small", "sir", "pandemic"])
def test_a_world_that_is_used_again_remembers_nothing(name):
    loaded = rulesim.load(name).set(SMALLER.get(name, {}))
    assert loaded.run_many(3, jobs=1)[2].digest == loaded.run(seed=3).digest


def test_what_is_recorded_or_counted_does_not_change_the_run(cli):
    flags = [[], ["--coverage"], ["--set", "record_every=7s"]]
    runs = [cli("run", "tower-defense", "--json", *each).json["runs"][0] for each in flags]
    assert len({run["digest"] for run in runs}) == 1


def test_auto_falls_back_to_closures_with_a_notice():
    no_llvm = "import sys; sys.modules['llvmlite.binding'] = None"
    fallen = in_fresh_process("run", "sir", "--json", before=no_llvm)
    assert json.loads(fallen.stdout)["engine"] == "closures" and "LLVM cannot load" in fallen.stderr
    assert outcomes(fallen) == outcomes(in_fresh_process("run", "sir", "--json"))
    assert in_fresh_process("run", "sir", "--engine", "native", before=no_llvm).returncode == 2


def test_the_cache_holds_each_rule_and_survives_damage(write):
    rules = (
        "param p = 1.0\nvar a: float\nvar b = 1e-300\nrule one:\n    a += p\nrule two:\n"
        "    b += {}\nmetric m = a / b"
    )

    def run(text, *flags):
        finished = in_fresh_process(
            "run", write("a.rules", text), "--json", *flags, RULESIM_CACHE="cache"
        )
        return outcomes(finished)[0][2]["m"], {
            path: path.stat().st_mtime_ns for path in Path("cache").glob("*.o")
        }

    value, first = run(rules.format(2))
    assert value == 0.5
    assert run("# moved down\n\n" + rules.format(2), "--set", "p=3") == (1.5, first)
    value, edited = run(rules.format(4))
    assert value == 0.25 and len(edited.items() - first.items()) == 1
    for rank, path in enumerate(Path("cache").iterdir()):
        path.write_bytes(path.read_bytes()[:-9] if rank % 2 else b"")
    assert run(rules.format(4))[0] == 0.25


def test_a_cache_that_cannot_be_made_only_costs_time(write):
    finished = in_fresh_process(
        "run", write("a.rules", "metric m = tick"), "--json", RULESIM_CACHE="a.rules/cache"
    )
    assert outcomes(finished)[0][2] == {"m": 100}


def test_names_and_text_never_become_code(model, engine):
    rules = """
        kind world:
            stack: int = 1
            __import__: int = 2
        fn chain(luck: int) -> int:
            return luck + 1
        setup:
            let top = spawn world
            log "\\"); fail(1) #{0} %s [red]", chain(top.stack + top.__import__)
    """
    assert model(rules, engine).start().logs == ['"); fail(1) #{0} %s [red] 4']


CROWD = """
    space 150 by 150 wrap
    kind A:
        pos: vec = random_pos()
        heat: float = random()
    var total: float
    setup:
        for i in range(30000):
            spawn A
    rule mix for A:
        heat = mean(a.heat for a in near(A, 1.5)) else heat
        pos += random_direction()
        total += heat
        if let other = pick(here(A)):
            other.heat = heat / 2
        if chance(1%):
            destroy self
    rule risk for A where tick == 9 and chance(0.02%):
        heat = 1 / count(near(A, 0))
"""


def test_a_rule_split_over_threads_gives_the_same_bits_and_the_same_fault(write, cli):
    write("a.rules", CROWD)
    runs = [cli("run", "a.rules", "--ticks", 8, "--jobs", n, "--json").json for n in (1, 2, 5)]
    assert len({report["runs"][0]["digest"] for report in runs}) == 1
    (message,) = {cli("run", "a.rules", "--jobs", n).err for n in (1, 2, 5)}
    assert "divides by zero" in message


def test_processes_share_a_cold_cache_and_survive_its_damage(tmp_path):
    def digests(count):
        environment = os.environ | {"RULESIM_CACHE": str(tmp_path)}
        processes = [start("run", "sir", "--json", env=environment) for _ in range(count)]
        outputs = [process.communicate() for process in processes]
        assert [errors for _, errors in outputs] == [""] * count
        return {json.loads(out)["runs"][0]["digest"] for out, _ in outputs}

    expected = {rulesim.load("sir", engine="closures").run().digest}
    assert digests(3) == expected
    for damage in (
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"NAME", b"NAMF"),
    ):
        for path in tmp_path.iterdir():
            path.write_bytes(damage(path.read_bytes()))
        assert digests(1) == expected
    # Nothing can be written where a folder has the name.
    for path in list(tmp_path.iterdir()):
        path.unlink()
        path.mkdir()
    assert digests(1) == expected
