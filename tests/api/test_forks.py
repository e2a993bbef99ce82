"""Worlds and models work in a child process, whatever the parent's threads were doing."""

import multiprocessing
import os
import threading

import pytest
from conftest import wait_until

from rulesim import fork_safety
from rulesim.engines.llvm import object_cache
from rulesim.runtime import memory
from rulesim.runtime.compiled import compile_scenario
from rulesim.study.execution import execution

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]
# Each of the 50 gains 0 + 1 + 2 in a tick.
COUNTING = """
kind A:
    n: int
setup:
    for i in range(50): spawn A
rule count_up for A:
    for i in range(3): n += i
metric total = sum(a.n for a in A)
"""
A_TICK = 150


def in_a_child(work):
    """Return what `work` returns in a forked process, of the sort that a `Pool` has."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(work()), daemon=True)
    child.start()
    theirs.close()
    try:
        assert ours.poll(60), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


def test_a_world_that_was_stepped_on_threads(model, as_if_large, monkeypatch):
    monkeypatch.setattr(execution, "all_cores", lambda: 2)
    world = model(COUNTING, "native").start()
    world.step(3)
    assert world._simulation.world._team._pool

    def go_on():
        world.step(2)
        return world.metrics["total"]

    assert in_a_child(lambda: (go_on(), in_a_fork_of_the_child(go_on))) == (5 * A_TICK, 7 * A_TICK)
    assert go_on() == 5 * A_TICK


def in_a_fork_of_the_child(work):
    multiprocessing.current_process().daemon = False
    return in_a_child(work)


@pytest.mark.parametrize("waits", [True, False])
def test_a_fork_in_the_middle_of_compiling(model, monkeypatch, waits):
    loaded, compiling, recall = (
        model(COUNTING, "native", ticks=4),
        threading.Event(),
        object_cache.recall,
    )

    def recall_once_a_fork_waits(name):
        if not compiling.is_set():
            compiling.set()
            wait_until(lambda: fork_safety._changed._waiters)
        return recall(name)

    monkeypatch.setattr(object_cache, "_objects", {})
    monkeypatch.setattr(object_cache, "recall", recall_once_a_fork_waits)
    other = threading.Thread(target=compile_scenario, args=(loaded._scenario, "native", waits))
    other.start()
    assert compiling.wait(60)
    totals = in_a_child(lambda: list(loaded.run_many(3, jobs=2).metrics["total"]))
    other.join()
    assert totals == [4 * A_TICK] * 3


def test_a_fork_while_another_thread_lays_out_a_world(model, monkeypatch):
    loaded, parent = model(COUNTING, ticks=4), os.getpid()
    has_begun, has_forked, lay_out = threading.Event(), threading.Event(), memory.Blueprint

    def lay_out_after_the_fork(library):
        if os.getpid() == parent:
            has_begun.set()
            has_forked.wait(90)
        return lay_out(library)

    monkeypatch.setattr(memory, "Blueprint", lay_out_after_the_fork)
    other = threading.Thread(target=loaded.run)
    other.start()
    assert has_begun.wait(60)
    total = in_a_child(lambda: loaded.run().metrics["total"])
    has_forked.set()
    other.join()
    assert total == 4 * A_TICK


def test_a_thread_does_not_wait_for_itself():
    with fork_safety.delaying_forks():
        assert in_a_child(os.getppid) == os.getpid()


def test_a_pool_s_worker_runs_a_local_cluster_s_work_itself(model):
    loaded = model(COUNTING, ticks=4)

    def run():
        with pytest.warns(UserWarning, match="runs on threads"):
            return list(loaded.run_many(2, cluster="local").metrics["total"])

    assert in_a_child(run) == [4 * A_TICK] * 2
