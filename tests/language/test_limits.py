"""Each limit at its edge and past it. A refusal must come under a cap on memory and on time."""

import sys

import pytest
from conftest import start

from rulesim import RunError

resource = pytest.importorskip("resource")
MOST_BYTES, MOST_CPU_SECONDS = 2 * 2**30, 40


def chain(first, each, count):
    return first + "".join(each.format(i=i, j=i + 1) for i in range(count))


def nested(head, depth):
    loops = "".join(f"{' ' * i} {head.format(i=i)}\n" for i in range(depth))
    return f"kind A\nvar n: int\nsetup:\n for i in range(99): spawn A\n{loops}{' ' * 30}n += 1"


WIDE = f"enum E: {', '.join(f'e{i}' for i in range(256))}\nvar t: vec[E]\nvar e: E\n"
TOO_MUCH = {
    "a file": ("# ...\n" * 400_000, 2, "limit of 2 MB"),
    "brackets": ("metric m = " + "(" * 500 + "1" + ")" * 500, 2, "nested more than 120"),
    "operators": ("metric m = " + " + ".join(["1"] * 5000), 2, "nested more than 120"),
    "loops": (nested("for i{i} in range(2):", 25), 2, "nests too many"),
    "calls": (chain("fn f0(): pass\n", "fn f{j}(): f{i}()\n", 300), 2, "more than 40 deep"),
    "calls that double": (
        chain("fn f0(): pass\n", "fn f{j}():\n    f{i}()\n    f{i}()\n", 38) + "setup: f38()",
        2,
        "1,000,000 calls",
    ),
    "consts that double": (
        chain("const c0 = (0, 0)\n", "const c{j} = c{i} + c{i}\n", 99) + "param p = c99",
        2,
        "too many other consts",
    ),
    "generated code": (WIDE + "setup:\n" + "    t[e] += (1, 1)\n" * 999, 2, "too large to compile"),
    "generated code, of metrics": (
        chain("kind A:\n    x: int\n", "metric m{i} = sum(a.x for a in A)\n", 4000),
        2,
        "this model is too large to compile",
    ),
    "a table for an enum": (WIDE + "var u: float[E][E][E]", 2, "the limit is 1,048,576"),
    "cells": ("space 1e5 by 1e5 wrap\ncells:\n    a: int", 2, "limit of 100,000,000 cells"),
    "entities": ("kind A\nsetup: spawn A\nrule r for A: spawn A", 3, "the limit is 10,000,000"),
    "a list": ("var xs = [1]\nrule r: xs += xs", 3, "the limit is 10,000,000 items"),
    "an endless loop": ("setup:\n    while true: pass", 3, "this loop does not end"),
    "loops over entities": (nested("for a{i} in A:", 9), 3, "exceeded the limit on loops"),
    "events": ("event E\nsetup: send E\non E:\n    send E\n    send E", 3, "does not end"),
    "recorded values": ("metric m = tick", 3, "limit of 50,000,000 values"),
}


def cap():
    # macOS refuses this limit: every process there starts with more address space than that.
    if sys.platform != "darwin":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused(write, case):
    rules, code, message = TOO_MUCH[case]
    process = start("run", write("a.rules", rules), "--ticks", 10**9, preexec_fn=cap)
    _, errors = process.communicate()
    assert process.returncode == code and message in errors and "a.rules" in errors


@pytest.mark.parametrize(
    ("limit", "needed", "rules"),
    [
        ("entities", 7, "kind A\nsetup:\n    for i in range(7): spawn A"),
        ("loop_turns", 7, "setup:\n    for i in range(7): pass"),
        ("list_items", 7, "var xs = [(1, 1)]\nrule r:\n    xs += (1, 1)\n    xs += [(2, 2)]"),
        ("event_chain", 7, "event E:\n    n: int\nsetup: send E(n = 1)\n"
         "on E as e where e.n < 7: send E(n = e.n + 1)"),
        # Ticks 0 to 3, each with its own number and one metric.
        ("recorded_values", 8, "metric m = tick"),
    ],
)  # fmt: skip
def test_a_limit_holds_exactly_and_can_be_raised(model, engine, limit, needed, rules):
    loaded = model(rules, engine, ticks=3)
    assert loaded.set({f"limits.{limit}": needed}).run().ticks == 3
    with pytest.raises(RunError, match=f"raise `{limit}`"):
        loaded.set({f"limits.{limit}": needed - 1}).run()
