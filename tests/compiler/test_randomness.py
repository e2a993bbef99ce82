"""A scenario of which `draws_nothing` holds does the same for every seed.

`--programs 10000` tries more generated programs, and `--first-seed` others.
"""

import re
from dataclasses import replace

import pytest
from generator import generate
from outcomes import outcome

from rulesim.scenario.scenario import Checkpoint
from rulesim.study.randomness import draws_nothing

WORLD = """
space 4 by 4 wrap
var total = 0.0
event Ping
kind Ant:
    size: int = 1
setup:
    for i in range(3): spawn Ant
"""
# The draws that nearly every generated program has. The others stay, for the predicate to find.
COMMON_DRAWS = {
    r"while (not )?chance\(\d+%\)": "while false",
    r"chance\(\d+%\)": "(tick mod 3 != 1)",
    r"\brandom\(\)|uniform\([\d., ]+\)|exponential\(\ds\)": "(0.3 + tick / 16)",
    r"random_int\(-?\d, \d\)": "(tick mod 3)",
    r"random_(pos|direction)\(\)": "(0.6, 0.8)",
    r"pick\(Hue\)": "Hue.red",
    r"pick\(Gear\)": "Gear.rope",
    r"pick\((\w+)\)": r"last(\1)",
    r"sample\((\w+), (\d)\)": r"[one for one in \1][:\2]",
}
RARE_DRAWS = r"sequential|\b(pick|choose|sample|shuffled|lowest|highest|key|random\w*)\b"


@pytest.mark.parametrize(
    ("rules", "is_steady"),
    [
        ("rule grow for Ant: size += count(Ant)", True),
        ("rule ring: raise Ping\non Ping: total += 1", True),
        ("rule ring: send Ping\non Ping:\n    wait 1s\n    total += 1", True),
        ("var desk: resource = 1\nsetup:\n    using desk: wait for Ping", True),
        ("rule least: total += first(a in Ant by a.size)?.size else 0", True),
        ('test "luck":\n    expect random() < 1\nfn unused() -> float: return random()', True),
        ("metric most = (2d6).max", True),
        ("metric thrown = roll(2d6)", False),
        ("rule grow for Ant sequential: size += 1", False),
        ("rule grow for Ant sequential by size: size += 1", False),
        ("rule cull: destroy lowest(a.size for a in Ant)", False),
        ("rule cull: destroy pick(Ant)", False),
        ("metric spot = vacant(Bee)?.x\nkind Bee:\n    pos: vec", False),
        ("kind Bee:\n    pos: vec = random_pos()", False),
        ("var luck = random()", False),
        ("fn luck() -> float: return random()\non Ping: total += luck()", False),
        ("metric sizes = a.size * random() for a in Ant", False),
        ("stop when happens(1 / 1s)", False),
        ("event Hit:\n    force: float = 1 fold old + new * random()", False),
        ("player:\n    wants total\n    playouts 2\nrule act: total += choose([1]) else 0", False),
    ],
)
def test_each_source_of_chance_counts(model, rules, is_steady):
    assert draws_nothing(model(WORLD + rules)._scenario) == is_steady


def test_a_past_that_draws_counts_unless_it_was_saved(model):
    steady = model("var total = 0.0\nrule add: total += 1", duration=5)._scenario
    lucky = model("var total = 0.0\nrule add: total += random()", duration=5)._scenario

    def after(past, world=None):
        request = replace(steady.request, past=Checkpoint(past, 2, world))
        return draws_nothing(replace(steady, request=request))

    assert (after(steady), after(lucky), after(lucky, world=object())) == (True, False, True)


@pytest.mark.timeout(3000)
def test_generated_programs_that_draw_nothing_ignore_the_seed(model, request):
    first, count = map(request.config.getoption, ("first_seed", "programs"))
    compared = 0
    for number in range(first, first + (count or 25)):
        program = generate(number)
        rules = program.rules
        for draw, steady in COMMON_DRAWS.items():
            rules = re.sub(draw, steady, rules)
        # Checking a program is slow, so the short mode skips those that plainly still draw.
        if not count and re.search(RARE_DRAWS, rules):
            continue
        loaded = model(rules, scenario=program.scenario)
        if draws_nothing(loaded._scenario):
            compared += 1
            assert shown(loaded, 1) == shown(loaded, 2), rules
    assert compared >= 3


def shown(loaded, seed):
    """Return a run's log lines and its metrics or fault, without what names the seed."""
    lines, ending = outcome(loaded, "closures", seed=seed)
    return lines, [message for message, _ in ending] if isinstance(ending, list) else ending[1:]
