"""A seed's numbers hold within a version. Pin others only for a change that must move them.

UPDATE_SNAPSHOTS=1 rewrites snapshots/digests.json.
"""

import json
import os
import re

import pytest
from conftest import ROOT

import rulesim
from rulesim.language.ir.builtins import BUILTINS
from rulesim.locations import bundled_scenarios

SNAPSHOT = ROOT / "tests/snapshots/digests.json"
SCENARIOS = [name for name in bundled_scenarios() if not name.endswith("huge")]
EVERY_FUNCTION = ROOT / "tests/engines/every_function.rules"
SHORTENED = {"pandemic": {"ticks": 330}, "city": {"people": 5000}, "functions": {"ticks": 20}}
SCENARIOS.append("functions")


def digest(name):
    loaded = rulesim.load(EVERY_FUNCTION if name == "functions" else name)
    return loaded.set(SHORTENED.get(name, {})).run(seed=5).digest


def test_the_model_of_functions_calls_all_that_have_a_kernel_and_closures_agree():
    text = EVERY_FUNCTION.read_text(encoding="utf-8")
    inexact = re.compile(r"rng_key|\b(exp|log|log10|pow|a?sin|a?cos|a?tan[2h]?|rotate)\(")
    wanted = {n for n, each in BUILTINS.items() for one in each if inexact.search(str(one.code))}
    assert len(wanted) > 20 and [name for name in wanted if f"{name}(" not in text] == []
    sides = (rulesim.load(EVERY_FUNCTION, engine=each) for each in ("closures", "native"))
    assert len({each.set(ticks=2).run().digest for each in sides}) == 1


@pytest.mark.parametrize("name", SCENARIOS)
def test_digests(name):
    assert digest(name) == json.loads(SNAPSHOT.read_text())[name]


if os.environ.get("UPDATE_SNAPSHOTS"):

    def test_digests():
        SNAPSHOT.write_text(json.dumps({n: digest(n) for n in SCENARIOS}, indent=1) + "\n")
