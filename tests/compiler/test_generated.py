"""Random programs give the same bits everywhere. `pytest --programs 1000` runs more of them."""

import random
import re

import pytest
from programs import Writer

import rulesim
from rulesim.compiler.entrypoints import rules as lowering
from rulesim.runtime import parallel
from rulesim.runtime.results import log_line
from rulesim.runtime.simulation import Simulation, compile_scenario

HARMLESS_EDITS = {
    "a metric": lambda rules: (
        rules + "metric extra = sum(count(near(Body, 5.5, at = b)) + count(here(Bee, at = b))"
        " + random() for b in Body)"
    ),
    "a rule that draws and discards": lambda rules: (
        rules + "rule idle for Body in early priority -9 sequential:\n"
        "    let found = pick(near(Ant, 1.5))\n    let free = vacant(Bee)"
    ),
    "a log": lambda rules: re.sub(r"(?m)^(rule first.*:)$", r'\1\n    log "at", pos, peers', rules),
    "a view": lambda rules: rules + 'show Body as "o" color red if chance(50%) else blue',
    "what nothing uses": lambda rules: (
        "param spare = 3\nkind Moth:\n    pos: vec\nfn unused() -> float:\n    return random()\n"
        + rules
    ),
    "layout and comments": lambda rules: rules.replace("    ", "\t").replace("\n", "  # note\n\n"),
    "renamed locals": lambda rules: re.sub(r"\be(\d+)\b", r"item_\1", rules),
}


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("first_seed")
    metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("programs")))


def outcome(loaded, engine, threads=1, **options):
    """All that a run shows: its log lines, and then its digest and series, or its fault."""
    compiled = compile_scenario(loaded._scenario, engine, **options)
    simulation, lines = Simulation(loaded._scenario, compiled, threads), []
    simulation.world.on_note = lambda note: lines.append(log_line(1, note))
    try:
        run = simulation.run(1)
    except rulesim.RunError as error:
        return lines, [(each.message, each.notes[0]) for each in error.diagnostics]
    return lines, (run.digest, run.values("total"), run.values("sizes"))


@pytest.mark.timeout(300)
def test_shortcuts_engines_threads_and_harmless_edits_change_no_bit(model, monkeypatch, seed):
    # So that even these small worlds are split over threads.
    monkeypatch.setattr(lowering, "_LEAST_TO_SPLIT", 2)
    # A turn that touches another's state then shows it every time, and not only in a race.
    monkeypatch.setattr(parallel, "cut", lambda *given, cut=parallel.cut: cut(*given)[::-1])
    rules = Writer(seed).program()
    settings = {
        "ticks": 12,
        "precision": "single" if seed % 4 == 0 else "double",
        "limits.entities": 200,
    }
    loaded = model(rules, **settings)
    expected = outcome(loaded, "closures", plain=True)
    assert outcome(loaded, "closures") == expected
    assert outcome(loaded, "native") == expected
    assert outcome(loaded, "native", threads=3) == expected
    edit = random.Random(seed).choice(list(HARMLESS_EDITS))
    edited = model(HARMLESS_EDITS[edit](rules), **settings)
    assert outcome(edited, "closures")[1] == expected[1], edit
