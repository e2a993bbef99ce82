"""Random programs give the same bits everywhere.

`--programs 10000` runs more of them, and `--first-seed` others. A failure prints its program.
"""

import random
import re

import pytest
from generator import CASES, FORMS, generate
from outcomes import outcome, outcome_in_seed_loop, outcome_of_test

from rulesim.compiler.lower.builder import KernelBuilder
from rulesim.compiler.passes import NAMES as PASSES
from rulesim.kernel.library import Effort

PLAIN = ["all"]
# By default, closures run each case that has a `run rule`. Such a program also runs its scenario,
# and so covers the case without. Native code runs only every so many.
DEFAULT_SEEDS = [seed for seed, (_, form) in enumerate(CASES) if FORMS[form].is_forced]
NATIVE_STRIDE = 7


def searching(rules):
    """A number that is computed from searches which the rules may not make."""
    if not re.search("(?m)^space", rules):
        return "count(a in Ant where chance(50%))"
    return (
        "count(near(Ant, 2.5, at = (1, 1))) + count(here(Ant, at = vacant(Ant)?.pos else (0, 0)))"
    )


def with_idle_search(rules):
    """Players that look ahead in each shuffled rule, and then ignore what they have chosen."""
    rules = re.sub(r"(?m)^( *)rule .* sequential(?! by).*:$", r"\g<0>\n\1    ponder()", rules)
    rules += "fn ponder():\n    let option = choose(range(3))\nrule pondering: ponder()\n"
    kinds = re.findall(r"(?m)^(?:kind|link) (\w+)", rules)
    for head in ["player", *(f"player for {each}" for each in kinds)]:
        playouts = "3 if chance(10%) else 0" if " " in head else "3"
        rules += f"{head}:\n    wants random()\n    playouts {playouts}\n"
        rules += "    horizon 2 * dt\n    sees all\n"
    return rules + (
        "player for Cell:\n    wants 0\n    playouts 0\n    sees all\n" * ("cells" in rules)
    )


HARMLESS_EDITS = {
    "a metric": lambda rules: f"{rules}metric added = {searching(rules)} + random()",
    "a rule that draws and discards": lambda rules: (
        f"{rules}rule idle for Ant priority -9 sequential:\n"
        f"    let found = pick(Ant)\n    let many = {searching(rules)}"
    ),
    "a log": lambda rules: re.sub(r"(?m)^( *)rule lead.*:$", r'\g<0>\n\1    log "at", now', rules),
    "a view": lambda rules: rules + 'show Ant as "o" color red if chance(50%) else blue',
    "what nothing uses": lambda rules: (
        "param unread = 3\nkind Moth\nfn unused() -> float:\n    return random()\n" + rules
    ),
    "layout and comments": lambda rules: rules.replace("    ", "\t").replace("\n", "  # note\n\n"),
    "renamed locals": lambda rules: re.sub(r"\bv(\d+)\b", r"item_\1", rules),
}


def pytest_generate_tests(metafunc):
    first, count = map(metafunc.config.getoption, ("first_seed", "programs"))
    if count:
        seeds = range(first, first + count)
    else:
        stride = NATIVE_STRIDE if "native" in metafunc.function.__name__ else 1
        seeds = [first + seed for seed in DEFAULT_SEEDS[::stride]]
    metafunc.parametrize("seed", seeds)


@pytest.fixture
def program(seed, as_if_large):
    print(written := generate(seed))
    return written


def is_fault(ending):
    return isinstance(ending, list)


@pytest.mark.timeout(300)
def test_optimised_closures_agree_with_the_plain_lowering(model, program, seed):
    loaded, choose = model(program.rules, scenario=program.scenario), random.Random(seed).choice
    plain = outcome(loaded, "closures", skipped=PLAIN)
    assert outcome(loaded, "closures") == plain
    if loaded._scenario.model.tests:
        assert outcome_of_test(loaded, "closures") == outcome_of_test(
            loaded, "closures", skipped=PLAIN
        )
    # One more way for each program, since most of these lower it once more.
    match choose(
        ["saved", "saved", "seed loop", "a pass left out", "observed", "edited", "searched"]
    ):
        case "saved":
            tick = choose(range(loaded.config.last_tick + 1))
            assert outcome(loaded, "closures", saved_at=tick) == plain
        case "seed loop":
            assert outcome_in_seed_loop(loaded, "closures") in (None, plain[1])
        case "a pass left out":
            assert outcome(loaded, "closures", skipped=[choose(PASSES)]) == plain
        case "observed":
            option = choose(["trace", "coverage", "profile", "listen"])
            assert outcome(loaded, "closures", **{option: True}) == plain
        case "edited":
            edit = HARMLESS_EDITS[choose(list(HARMLESS_EDITS))]
            _, ending = outcome(model(edit(program.rules), scenario=program.scenario), "closures")
            assert is_fault(ending) if is_fault(plain[1]) else ending[0] == plain[1][0]
        case "searched" if "choose" not in program.rules:
            searching = model(with_idle_search(program.rules), scenario=program.scenario)
            lines, ending = outcome(searching, "closures")
            # With other random numbers, a playout may fail where the run does not.
            assert is_fault(ending) or (lines, ending) == plain
            assert is_fault(ending) == is_fault(plain[1]) or "playout" in str(ending)


def briefly(finish):
    return lambda builder, result=None, effort=None, **more: finish(
        builder, result, effort and Effort.BRIEF, **more
    )


@pytest.mark.timeout(300)
def test_native_code_and_threads_agree_with_the_plain_lowering(model, monkeypatch, program, seed):
    choose = random.Random(seed).choice
    if choose([False, True]):
        # LLVM's optimiser is most of the time, and the least likely to be at fault.
        monkeypatch.setattr(KernelBuilder, "finish", briefly(KernelBuilder.finish))
    loaded = model(program.rules, scenario=program.scenario)
    plain, tick = outcome(loaded, "closures", skipped=PLAIN), choose(range(loaded.config.last_tick))
    assert outcome(loaded, "native", handed_over=True) == plain
    assert outcome(loaded, "native", threads=3, saved_at=tick) == plain
    if loaded._scenario.model.tests:
        assert outcome_of_test(loaded, "native", threads=3) == outcome_of_test(
            loaded, "closures", skipped=PLAIN
        )
    match choose(["plain", "seed loop", *["no more"] * 6]):
        case "plain":
            assert outcome(loaded, "native", skipped=PLAIN) == plain
        case "seed loop":
            assert outcome_in_seed_loop(loaded, "native") in (None, plain[1])
