"""Random programs give the same bits everywhere. `pytest --programs 1000` runs more of them."""

import random
import re

import pytest
from programs import Writer

import rulesim
from rulesim.compiler import rules as lowering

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


def outcome(loaded, jobs=1):
    try:
        (run,) = loaded.run_many(1, jobs=jobs)
    except rulesim.RunError as error:
        return [(each.message, each.notes[0]) for each in error.diagnostics]
    return run.digest, run.series["total"].tobytes(), run.series["sizes"].tobytes()


@pytest.mark.timeout(300)
def test_engines_threads_and_harmless_edits_give_the_same_bits(model, monkeypatch, seed):
    # So that even these small worlds are split over threads.
    monkeypatch.setattr(lowering, "_LEAST_TO_SPLIT", 2)
    rules = Writer(seed).program()
    settings = {
        "ticks": 12,
        "precision": "single" if seed % 4 == 0 else "double",
        "limits.entities": 200,
    }
    expected = outcome(model(rules, "closures", **settings))
    native = model(rules, "native", **settings)
    assert outcome(native) == expected
    assert outcome(native, jobs=3) == expected
    edit = random.Random(seed).choice(list(HARMLESS_EDITS))
    assert outcome(model(HARMLESS_EDITS[edit](rules), "closures", **settings)) == expected, edit
