"""A process that goes wrong, or never ends, stops the run with its place, alike on both engines."""

import pytest

HEAD = """var desk: resource = 1
var x = 1.0
var n = 1
event Go
event Other
setup:
    send Go after 2.5s
on Go:
    wait 1s
"""
INFINITE = "x * 1e308 * 10"
FAULTS = {
    f"wait {INFINITE}": "out of range",
    f"wait {INFINITE} * (n - 1)": "out of range",
    f"wait for Other within {INFINITE}": "out of range",
    f"using desk within {INFINITE}: pass": "out of range",
    f"using desk by {INFINITE} * (n - 1): pass": "out of range",
    "desk = -n": "capacity",
    "desk -= 2": "capacity",
    "using desk: n = 1 div (n - 1)": "divides by zero",
    "while true: wait 0s": "does not end",
    "while true: wait -1s": "does not end",
    "while true:\n        using desk: pass": "the limit on loops",
    "while true:\n        send Other\n        wait for Other": "does not end",
    "while true: wait for Other within 0s": "does not end",
    "while true: wait for Other within 2s - now": "does not end",
    "for i in range(200): send Go": "too many",
}
LIMITS = [f"--set=limits.{name}=100" for name in ("waiting_processes", "event_chain")]
LIMITS += ["--set=limits.loop_turns=1000"]


@pytest.mark.parametrize("line", FAULTS)
def test_fault(write, cli, line):
    path = write("a.rules", f"{HEAD}    {line}")
    closures, native = (cli("run", path, *LIMITS, "--engine", e) for e in ("closures", "native"))
    assert closures == native and native.code == 3
    assert FAULTS[line] in native.err and "on Go" in native.err and "tick 4" in native.err


def test_a_loop_that_lets_time_pass_meets_no_limit(model):
    rules = "var n: int\nsetup:\n    while true:\n        wait 0s\n        wait 1ms\n        n += 1"
    limits = {"limits.loop_turns": 100, "limits.event_chain": 100}
    assert model(f"{rules}\nmetric n = n", ticks=3, **limits).run().metrics["n"] == 3000


@pytest.mark.parametrize(
    "head", ["doctor", "desk.nope", "K", "first(K)?.r", "(first(K)).r by nope within (nope)", "z"]
)
def test_a_mistake_in_the_head_of_a_using_gets_a_message(write, cli, head):
    rules = "var desk: resource\nvar z: Resource\nkind K:\n    r: resource\n"
    finished = cli("check", write("a.rules", f"{rules}setup:\n    using {head}:\n        wait 1s"))
    assert finished.code == 2 and "error[" in finished.err


def test_calls_that_multiply_the_waits_are_refused_at_once(write, cli):
    functions = "".join(f"fn f{n + 1}():\n    f{n}()\n    f{n}()\n" for n in range(60))
    finished = cli("check", write("a.rules", f"fn f0(): wait 1s\n{functions}setup: f60()"))
    assert finished.code == 2 and "1,000" in finished.err
