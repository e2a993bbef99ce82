"""A real Dask scheduler and worker processes on loopback, against this machine's threads."""

import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from conftest import HELD, IS_WINE, ROOT, needs_signals, start, wait_until
from distributed import Client
from test_sweep_folder import LONG, RULES, contents, saved_runs

import rulesim
from rulesim.study.execution import cluster as connecting

pytestmark = [
    pytest.mark.xdist_group("cluster"),
    pytest.mark.skipif(IS_WINE, reason="Dask's processes stall under Wine"),
]


class Processes:
    """Their folder holds none of the model's files."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        card = folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", card)
        wait_until(lambda: card.exists() and card.read_text().strip().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start(self, *arguments, **environment):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local]
        self.started.append(
            subprocess.Popen(
                command, cwd=self.folder, env=os.environ | environment, stderr=subprocess.DEVNULL
            )
        )
        return self.started[-1]

    def workers(self):
        return self.client.scheduler_info()["n_workers"]

    def add_worker(self, *flags, **environment):
        before, alone = self.workers(), ["--no-nanny", "--nthreads", "1"]
        worker = self.start("worker", self.address, *alone, *flags, **environment)
        wait_until(lambda: self.workers() > before)
        return worker

    def kill(self, worker):
        before = self.workers()
        worker.kill()
        wait_until(lambda: self.workers() < before)

    def close(self):
        self.client.close()
        for process in self.started:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("cluster"))) as processes:
        processes.add_worker()
        yield processes


def test_a_sweep_outlives_a_worker_and_equals_a_local_one(tmp_path_factory, write, cli):
    write("m.rules", RULES)
    flags = ["m.rules", *LONG, "--vary", "work=1,120000", "--json"]
    flags.remove("--set"), flags.remove("work=120000")
    flags[flags.index("n=4..13")] = "n=3..12"
    local = cli("sweep", *flags, "--out", "local")
    with closing(Processes(tmp_path_factory.mktemp("doomed"))) as cluster:
        workers = [cluster.add_worker("--preload", HELD, HOLD_AFTER="200") for _ in range(2)]
        process = start("sweep", *flags, "--out", "remote", "--cluster", cluster.address)
        held = cluster.folder / "held"
        wait_until(lambda: held.exists() and held.read_text() and saved_runs("remote") > 0)
        assert saved_runs("remote") < 1200
        cluster.kill(next(each for each in workers if str(each.pid) == held.read_text()))
        out, errors = process.communicate(timeout=200)
    assert (process.returncode, errors) == (3, local.err)
    assert json.loads(out) == local.json and contents("remote") == contents("local")


def test_workers_need_no_shared_disk_for_rules_tables_or_the_library(cluster, write, cli):
    write("data/pots.csv", "name,size\nbig,5\nsmall,2\n")
    write("part.rules", 'use "std/steering"\nkind Pot:\n    size: float\nsetup: log "hi"')
    write(
        "m.rules", 'use "part"\nspace 5 by 5 wrap\nmetric m = sum(p.size * random() for p in Pot)'
    )
    write("m.toml", 'rules = "m.rules"\n[[spawn]]\nkind = "Pot"\ncsv = "data/pots.csv"')
    flags = ["run", "m.toml", "--seeds", 5, "--jobs", 1, "--set", "big.size=7"]
    local = cli(*flags, "--out", "local")
    original = connecting._packed

    def packed_and_gone(setup):
        shutil.rmtree("data")
        for path in Path().glob("*.*"):
            path.unlink()
        return original(setup)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connecting, "_packed", packed_and_gone)
        remote = cli(*flags, "--out", "remote", "--cluster", cluster.address)
    assert (remote.code, remote.err) == (0, local.err) and "[seed 5, tick 0] hi" in remote.err
    for name in ("series.csv", "metrics.csv", "entities/Pot.csv"):
        assert Path("remote", name).read_text() == Path("local", name).read_text()


def test_the_python_api_runs_on_a_cluster(cluster, model):
    loaded = model(RULES, ticks=3)
    here = [run.digest for run in loaded.run_many(5)]
    for given in (cluster.address, cluster.client):
        assert [run.digest for run in loaded.run_many(5, cluster=given)] == here
    found = rulesim.diff(loaded, loaded.set(n=2), seeds=4, cluster=cluster.client)
    assert found.metrics["n"]["change"] == 3 * (1 / (2 - 3) - 1 / (1 - 3))


def test_a_diff_with_blame_is_the_same_on_a_cluster(cluster, write, cli):
    write("more.rules", "override metric wolves = count(Wolf) + 1")
    flags = [
        "wolfsheep-small",
        "--change",
        "regrowth=9",
        "--with",
        "more.rules",
        "--blame",
        "--json",
    ]
    assert cli("diff", *flags, "--cluster", cluster.address).json == cli("diff", *flags).json


def test_pasts_saved_worlds_and_tunings_are_the_same_on_a_cluster(cluster, write, cli):
    for name in ("everything.rules", "everything.toml"):
        write(name, (ROOT / "tests/runtime" / name).read_bytes())
    cli("run", "everything.toml", "--ticks=20", "--save=w.world", "--engine=closures")
    for command in (
        "diff everything.toml --at=20s --change=gain=3 --change=first.food=9 --blame --seeds=3",
        "sweep w.world --vary=gain=1,2 --seeds=2",
        "tune w.world --ticks=21 --vary=gain --maximize=food --budget=20",
        "diff deck --change=Card.bash.cost=1 --seeds=3",
        "diff brawl --set=battles=2 --change=charges=1 --metric=duo --seeds=3",
    ):
        words = [*command.split(), "--engine=closures", "--json"]
        assert cli(*words, "--cluster", cluster.address).json == cli(*words).json


def test_workers_give_each_seed_its_draws(cluster, model, write):
    loaded = model("param a = 1.0\nparam b = 0.0\nmetric m = a + b", ticks=1)
    before = loaded.with_draws(write("d.csv", "a\n2\n4\n9\n"))
    after = before.set({"a*": 2, "b": 1})
    found = rulesim.diff(before, after, seeds=6, blame=True, cluster=cluster.client)
    assert [each["change"] for each in found.blame] == [5, 1]


def test_a_fit_on_workers_is_the_same(cluster, model, write):
    loaded = model("param rate = 5.0 in 1..60\nmetric n = poisson(rate)", ticks=4)
    given = {"fit": write("seen.csv", "tick,n\n1,18\n2,23\n3,20\n"), "noise": "poisson"}
    far, near = (rulesim.tune(loaded, "rate", **given, cluster=c) for c in (cluster.client, None))
    assert far.draws and (far.draws, far.forecast) == (near.draws, near.forecast)


def test_a_worker_on_another_version_is_refused(cluster, tmp_path, cli):
    shutil.copytree(ROOT / "rulesim", tmp_path / "rulesim")
    (tmp_path / "rulesim/version.py").write_text('__version__ = "0.0.1"\n')
    stranger = cluster.add_worker(PYTHONPATH=str(tmp_path))
    finished = cli("run", "loot", "--cluster", cluster.address)
    cluster.kill(stranger)
    assert finished.code == 2 and "a worker has rulesim 0.0.1+" in finished.err


def test_a_worker_on_another_python_is_refused_without_being_sent_bytecode(
    cluster, cli, monkeypatch
):
    monkeypatch.setattr(connecting, "_PYTHON", "Python 3.0")
    finished = cli("run", "loot", "--cluster", cluster.address)
    assert finished.code == 2 and "and this is Python 3.0" in finished.err
    # Plain pickle sends a function only by its name.
    assert pickle.loads(pickle.dumps(connecting._checked_call()))[0] is eval


def test_a_failure_on_a_worker_brings_no_path_of_its_platform(cluster, model):
    with pytest.raises(rulesim.RunError, match=r"main\.rules:1") as raised:
        model("metric m = 1 / (tick - 2)").run_many(2, cluster=cluster.client)
    assert b"Path" not in pickle.dumps(raised.value)


def test_a_local_cluster_is_started_and_stopped(cli):
    flags = ["sweep", "loot", "--vary", "players=5,9", "--seeds", 3, "--jobs", 2, "--json"]
    out, errors = start(*flags, "--cluster", "local").communicate(timeout=200)
    local = cli(*flags)
    assert (errors, json.loads(out)) == (local.err, local.json)


def test_an_address_that_nothing_answers_at(cli, monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        finished = cli("run", "loot", "--cluster", f"127.0.0.1:{silent.getsockname()[1]}")
    assert finished.code == 2 and "cannot reach a Dask scheduler" in finished.err


@needs_signals
def test_ctrl_c_stops_a_local_cluster_quietly(write):
    flags = [write("m.rules", RULES), *LONG, "--seeds", 9999, "--out", "runs", "--cluster", "local"]
    process = start("sweep", *flags, start_new_session=True)
    wait_until(lambda: saved_runs("runs") > 1)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert (
        errors.strip()
        == f"note: runs keeps {saved_runs('runs')} runs; run the same command again to resume"
    )


def test_a_lost_scheduler_is_a_message(cluster, write):
    """It ends the cluster, so it comes last."""
    flags = [write("m.rules", RULES), *LONG, "--seeds", 9999, "--out", "runs"]
    process = start("sweep", *flags, "--cluster", cluster.address)
    wait_until(lambda: saved_runs("runs") > 0)
    cluster.client.close()
    cluster.scheduler.kill()
    _, errors = process.communicate(timeout=100)
    assert process.returncode == 3 and "cluster is lost" in errors and "Traceback" not in errors
