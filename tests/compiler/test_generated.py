"""Random programs give the same bits everywhere. `pytest --programs 1000` runs more of them."""

import random
import re

import pytest
from outcomes import outcome
from programs import Writer

from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.passes import NAMES as PASSES
from rulesim.kernel.library import Effort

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


def briefly(finish):
    return lambda builder, result=None, effort=None: finish(
        builder, result, effort and Effort.BRIEF
    )


@pytest.mark.timeout(300)
def test_shortcuts_engines_threads_and_harmless_edits_change_no_bit(
    model, monkeypatch, as_if_large, seed
):
    if seed % 4:
        # LLVM's optimiser is most of the time, and the least likely to be at fault.
        monkeypatch.setattr(KernelBuilder, "finish", briefly(KernelBuilder.finish))
    rules, choose = Writer(seed).program(), random.Random(seed).choice
    wide, high = choose([(9, 7), (9, 7), (5.5, 4.25), (2, 3)])
    if " hex " in rules:
        wide, high = int(wide), int(high) // 2 * 2
    settings = {"ticks": 12, "wide": wide, "high": high, "limits.entities": 200}
    if Writer(seed).is_sleepy:
        settings |= {"dt": "0.25s", "ticks": 45, "record_every": "4s"}
    settings["precision"] = "single" if seed % 5 == 0 else "double"
    loaded = model(rules, **settings)
    plain = outcome(loaded, "closures", skipped=["all"])
    early, late = sorted(choose(range(settings["ticks"] + 1)) for _ in range(2))
    assert outcome(loaded, "closures", saved_at=early) == plain
    assert outcome(loaded, "native", handed_over=True) == plain
    assert outcome(loaded, "native", threads=3, saved_at=late) == plain
    # By turns, since each of these compiles the program once more.
    if seed % 8 == 1:
        assert outcome(loaded, "native", skipped=["all"]) == plain
    elif seed % 8 in (3, 6):
        assert outcome(loaded, "closures", skipped=[choose(PASSES)]) == plain
    elif seed % 8 in (0, 5, 7):
        edit = choose(list(HARMLESS_EDITS))
        edited = outcome(model(HARMLESS_EDITS[edit](rules), **settings), "closures")
        assert edited[1][0] == plain[1][0], edit
