"""What goes wrong in a run stops it with its place, alike on both engines."""

import signal
import subprocess
import sys

import pytest
from conftest import needs_signals

HEAD = """kind A:
    x: float = 1
    n: int = 1
    xs: list[int]
    peers: list[A]
    wait: timer
space 3 by 3 wrap
setup:
    spawn A
    spawn A(n = 0)
rule risky for A where tick == 3 and n == 0:
"""
FAULTS = {
    "x = 1 / n": "divides by zero",
    "n = 1 div n": "divides by zero",
    "x = 1.5 mod n": "divides by zero",
    "x = ((1, 1) / n).x": "divides by zero",
    "n = 9223372036854775807 + (n + 1)": "out of range for an int",
    "n = (n - 9223372036854775807 - 1) div -1": "out of range for an int",
    "n = -(n - 9223372036854775807 - 1)": "out of range for an int",
    "n = (n + 4294967296) * 4294967296": "out of range for an int",
    "n = round(x * 1e19)": "`round(1e+19)` needs a number that fits an int",
    "x = x * 1e308 * 10": "out of range",
    "x = sqrt(-x)": "`sqrt(-1)` has no answer",
    "x = log(n)": "`log(0)` has no answer",
    "x = exp(1000 * x)": "`exp(1000)` has no answer",
    "x = pow(-x, 0.5)": "`pow(-1, 0.5)` has no answer",
    "x = pow(n, -1)": "`pow(0, -1)` has no answer",
    "n = xs[n - 1]": "no item at index -1, because this list has a length of 0",
    "xs[n] = 1": "no item at index 0, because this list has a length of 0",
    "x = peers[0].x": "no item at index 0, because this list has a length of 0",
    "n = random_int(2, 1)": "`random_int(2, 1)` needs",
    "x = normal(0, -x)": "a standard deviation of 0 or more",
    "n = pick(i in range(2) weight -x) else 0": "weight cannot be negative",
    "x = quantile(i for i in range(2), 2 * x) else 0": "quantile must be from 0 to 1",
    "while true: x = 2": "this loop does not end",
    "for i in range(9000000000000): x = 2": "this loop exceeded the limit on loops",
    "while n < 5000: n += 1": "this loop exceeded the limit on loops",
    "for i in range(200): spawn A": "cannot create another `A`: the limit is 100",
}
INFINITE, NAN = "(x * 1e308 * 10)", "(x * 1e308 * 10 * n)"
FAULTS |= {
    use.format(number): cause
    for use, cause in {
        "wait = {}": "out of range",
        "wait += {}": "out of range",
        "spawn A(wait = -{})": "out of range",
        "x = min(1, {})": "needs finite numbers",
        "x = max({}, 1, 2)": "needs finite numbers",
        "x = clamp({}, 0, 1)": "needs finite numbers",
        "n = int(chance({}))": "needs finite numbers",
        "x = tanh({})": "needs finite numbers",
        "x = min({} * i for i in [1]) else 0": "out of range",
        "n = lowest({} for i in range(2)) else 0": "out of range",
        "n = cell_at(({}, 0))?.x else 0": "out of range",
        "n = count(around(Cell, 1, at = (0, {})))": "out of range",
        "n = path_length(({}, 0), at = (0, 0)) else 0": "out of range",
        "n = int(inside(({}, 0)))": "needs finite numbers",
        "n = int(1 in [1, {}])": "out of range",
    }.items()
    for number in (INFINITE, NAN)
}
FAULTS |= {
    f"n = int({NAN} < 1)": "out of range",
    f"n = count(near(Cell, {NAN}, at = (0, 0)))": "out of range",
}
LIMITS = ["--set", "limits.loop_turns=1000", "--set", "limits.entities=100"]


def on_both(cli, *arguments):
    closures, native = (cli(*arguments, "--engine", engine) for engine in ("closures", "native"))
    assert closures == native
    return native


@pytest.mark.parametrize("line", FAULTS)
def test_fault(write, cli, line):
    finished = on_both(cli, "run", write("a.rules", f"{HEAD}    {line}"), "--seed", 7, *LIMITS)
    assert (finished.code, finished.out) == (3, "")
    assert FAULTS[line] in finished.err and "a.rules:12:" in finished.err
    assert "in rule risky, for A 2, at tick 3, seed 7" in finished.err


def test_single_precision_has_its_own_range(write, cli):
    path = write("a.rules", f"{HEAD}    x = 1e39")
    assert on_both(cli, "run", path, "--set", "precision=single").code == 3
    assert cli("run", path, "--engine", "closures").code == 0


def test_a_deferred_fault_names_its_issuer(write, cli):
    write("a.rules", f"var total = 9223372036854775807\n{HEAD}    total += 1")
    assert "in rule risky, for A 2, at tick 3" in on_both(cli, "run", "a.rules").err


def test_a_fault_in_a_function_names_the_rule_too(write, cli):
    write("a.rules", f"{HEAD}    x = inverse(n)\nfn inverse(v: int) -> float:\n    return 1 / v")
    message = on_both(cli, "run", "a.rules").err
    assert "a.rules:14:" in message and "in fn inverse, during rule risky, for A 2" in message


@pytest.mark.parametrize("sends", [1, 2])
def test_endless_reflection_shows_its_chain(write, cli, sends):
    write(
        "a.rules",
        f"""
        kind Unit
        event Hurt for Unit:
            attacker: Unit
        on Hurt as hurt:
            for i in range({sends}):
                send Hurt(attacker = self) to hurt.attacker
        setup:
            let a = spawn Unit
            let b = spawn Unit
            send Hurt(attacker = a) to b
        """,
    )
    finished = on_both(cli, "run", "a.rules", "--set", "limits.event_chain=500")
    assert finished.code == 3 and "this chain of events does not end" in finished.err
    assert "1. setup sent Hurt to Unit 2 (a.rules:10)" in finished.err
    assert "2. on Hurt sent Hurt to Unit 1 (a.rules:6)" in finished.err


def test_running_out_of_memory_is_a_message(write, cli, engine):
    write("a.rules", "var xs = [1]\nrule double:\n    xs += xs")
    finished = cli("run", "a.rules", "--set", "limits.memory_mb=1", "--engine", engine)
    assert finished.code == 3 and "more memory" in finished.err and "rule double" in finished.err


def test_a_broken_invariant_exits_1(write, cli):
    finished = on_both(cli, "run", write("a.rules", 'invariant "early": tick < 4'))
    assert finished.code == 1 and '"early" does not hold' in finished.err
    assert "at tick 4, seed 1" in finished.err


def test_the_first_seed_to_fail_is_reported_on_any_threads(write, cli):
    write("a.rules", "rule r where chance(0.2%):\n    log 1 / (tick - tick)")
    errors = {cli("run", "a.rules", "--seeds", 200, "--jobs", jobs).err for jobs in (1, 2, 8)}
    assert len(errors) == 1 and "divides by zero" in errors.pop()


@needs_signals
def test_ctrl_c_stops_a_tick_that_would_take_days(write, engine):
    write(
        "a.rules",
        """
        kind A:
            n: int
        setup:
            for i in range(20000):
                spawn A
            log "started"
        rule slow for A:
            n = sum(count(c in A where chance(0.5) and c != b) for b in A)
        """,
    )
    command = [sys.executable, "-m", "rulesim", "run", "a.rules", "--engine", engine]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "started" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
