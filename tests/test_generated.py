"""Random programs give the same bits on both engines. Set PROGRAMS=1000 to run more."""

import os

import pytest
from programs import Writer

import rulesim

ONLOOKER = (
    "\nmetric extra = sum(count(near(Body, 5.5, at = b)) + count(here(Bee, at = b)) for b in Body)"
)


def outcome(loaded):
    try:
        run = loaded.run()
    except rulesim.RunError as error:
        return str(error)
    return run.digest, run.series["total"].tobytes(), run.series["sizes"].tobytes()


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROGRAMS", 16))))
def test_the_engines_agree_and_an_onlooker_changes_nothing(model, seed):
    rules = Writer(seed).program()
    settings = {
        "ticks": 25,
        "precision": "single" if seed % 2 else "double",
        "limits.entities": 300,
    }
    expected = outcome(model(rules, "closures", **settings))
    assert outcome(model(rules, "native", **settings)) == expected
    assert outcome(model(rules + ONLOOKER, "closures", **settings)) == expected
