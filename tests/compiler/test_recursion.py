"""Recursion at its limits, and where a pass or an engine could get it wrong.

What it computes is tested in `language/programs/recursion.rules`.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from outcomes import outcome

from rulesim import RunError
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation

TOO_DEEP = "this recursion goes more than 1,000 calls deep"
FIB = """
param n = 10
fn fib(k: int) -> int:
    return k if k < 2 else fib(k - 1) + fib(k - 2)
var found: int
rule r: found = fib(n)
metric found = found
"""


def started(loaded, engine):
    simulation = Simulation(loaded._scenario, compile_scenario(loaded._scenario, engine))
    simulation.start(1)
    return simulation


@pytest.mark.parametrize(("threads", "skipped"), [(1, ["all"]), (3, [])])
def test_the_depth_is_limited_exactly(model, engine, as_if_large, threads, skipped):
    rules = """
        param calls = 1000
        kind A:
            n: int
        fn ping(left: int) -> int for A:
            return 1 if left == 1 else 1 + pong(left - 1)
        fn pong(left: int) -> int for A:
            return 1 if left == 1 else 1 + ping(left - 1)
        setup:
            for i in range(4): spawn A(n = i)
        rule r for A:
            keep(ping(calls - 3 + n))
        fn keep(depth: int) for A:
            n = depth
        invariant "counted": tick == 0 or sum(a.n for a in A) == 4 * calls - 6
    """
    loaded = model(rules, ticks=1)
    assert outcome(loaded, engine, threads, skipped) == outcome(loaded, "closures")
    assert loaded.run().ticks == 1
    _, faults = outcome(loaded.set(calls=1001), engine, threads, skipped)
    assert faults == [(TOO_DEEP, ["in fn pong, during rule r, for A 4, at tick 1, seed 1"])]


def test_wide_frames_need_neither_a_large_stack_nor_pythons(model, engine, lightly_compiled):
    rules = f"""
        enum E: {", ".join(f"e{i}" for i in range(64))}
        fn deep(left: int, xs: float[E]) -> float:
            if left == 1:
                return 0
            let kept = xs
            kept[e63] += 1
            return deep(left - 1, kept) + kept[e63] + (1 if kept == xs else 0)
        var total: float
        rule r: total = deep(1000, 0)
    """
    simulation = started(model(rules, ticks=1), engine)
    # The frames hold over 1 MB in all.
    size, frames = threading.stack_size(256 * 1024), sys.getrecursionlimit()
    try:
        sys.setrecursionlimit(400)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(simulation.advance, 1).result()
    finally:
        threading.stack_size(size)
        sys.setrecursionlimit(frames)
    assert simulation.state.variable("total") == 999 * 1000 / 2


def test_a_cycle_may_be_longer_than_calls_may_nest(model):
    rules = "var n: int\nrule r: f0(200)\nmetric n = n\n" + "".join(
        f"fn f{i}(left: int):\n    n += {i}\n    if left > 1: f{(i + 1) % 100}(left - 1)\n"
        for i in range(100)
    )
    assert model(rules, ticks=1).run().metrics["n"] == 2 * sum(range(100))


def test_each_recursive_call_is_a_loop_turn(model, engine):
    # `fib(10)` is 177 calls, of which the first is not recursive.
    loaded = model(FIB, engine, ticks=2)
    assert loaded.set({"limits.loop_turns": 176}).run().metrics["found"] == 55
    with pytest.raises(RunError, match=r"this recursion exceeded the limit on loops.* 175 times"):
        loaded.set({"limits.loop_turns": 175}).run()


def test_work_grows_with_the_calls(model, engine):
    def work(n):
        simulation = started(model(FIB, ticks=1, n=n), engine)
        simulation.advance(1)
        return simulation.world.scalars.work

    assert work(10) - work(1) == (work(2) - work(1)) * 176 / 2 > 0


def test_a_long_recursion_can_be_interrupted(model, engine):
    loaded = model(FIB, ticks=1, n=100).set({"limits.loop_turns": 10**15})
    simulation = started(loaded, engine)
    threading.Timer(0.05, simulation.world.interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        simulation.advance(1)


CROWD = """
space 5 by 5 wrap
cells:
    n: int
kind A:
    pos: vec = random_pos()
    x: float = random()
    friend: A?
var total: float
var xs = [1, 2]
setup:
    for i in range(8): spawn A
    for a in A: a.friend = pick(A)
metric total = total
"""
TRAPS = {
    "a field of another is read only two calls down": """
fn f(k: int) -> float for A:
    return x if k == 0 else g(k)
fn g(k: int) -> float for A:
    return h(k - 1)
fn h(k: int) -> float for A:
    if let other = friend: return other.f(k)
    return 0
rule r for A: x += g(1)
""",
    "a draw is reached only round the cycle": """
fn f(k: int) -> float:
    return random() if k == 0 else g(k - 1)
fn g(k: int) -> float:
    return f(k) - 2 * f(k)
rule r for A: x = f(2) + g(1)
""",
    "a recursive call changes what a loop's query reads": """
fn f(k: int):
    for i in range(2):
        total += sum(a.x for a in A)
        if k > 0: g(k - 1)
fn g(k: int):
    f(k)
    if let a = pick(A): a.x += 1
rule r: g(2)
""",
    "a cached query's loop is entered again": """
fn f(k: int) -> float:
    return 0 if k == 0 else sum(f(k - 1) + sum(a.x * k for a in A) for i in range(2))
rule r: total += f(3)
""",
    "a cached query would be too deep the second time": """
fn f(k: int) -> int:
    if k == 0: return 0
    let found = 0
    for i in range(2):
        found += count(a in A where f(0) == 0)
        if k > 1 and i == 0: found += f(k - 1)
    return found
rule r for A: x = f(1000)
""",
    "a list is changed only round the cycle": """
fn f(items: list[int], k: int) -> int:
    if k == 0: xs[0] += 1
    return 0 if k == 0 else g(items, k - 1) + items[0]
fn g(items: list[int], k: int) -> int:
    return f(items, k) + items[0]
rule r:
    xs[1] += 1
    total += f(xs, 1) + g(xs, 1)
""",
    "a loop frees its lists below a caller's": """
fn f(k: int) -> list[int]:
    let kept = [k]
    for i in range(k):
        let made = f(k - 1)
        made += i
        total += sum(made) * sum(kept)
    return kept
rule r:
    let last = f(3)
    total += sum(last)
""",
    "a best item's key is recursive": """
fn far(k: int) -> float for A:
    if let other = friend where k > 0: return other.far(k - 1)
    return x
rule r for A sequential:
    x = random()
    total += min(a.far(2) for a in A) else 0
""",
    "cells look round each other": """
fn f(k: int) -> int for Cell:
    return n + x if k == 0 else sum(c.f(k - 1) for c in beside(Cell))
rule r for Cell: n = f(2) mod 7
""",
    "a condition reads the time only round the cycle": """
fn f(k: int) -> bool:
    return tick == 2 if k == 0 else g(k)
fn g(k: int) -> bool:
    return f(k - 1)
rule r where g(2): total += 1
rule slow every 9s: total += 2
""",
}


@pytest.mark.parametrize("trap", TRAPS)
def test_the_passes_see_through_a_cycle(model, as_if_large, trap):
    loaded = model(CROWD + TRAPS[trap], ticks=3, record_every="3s")
    plain = outcome(loaded, "closures", skipped=["all"])
    assert outcome(loaded, "closures", threads=2) == plain
    assert (plain[1][0][0] == TOO_DEEP) == ("too deep" in trap)
