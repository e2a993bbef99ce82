"""A seed's numbers hold within a version. Pin others only for a change that must move them.

UPDATE_SNAPSHOTS=1 rewrites snapshots/digests.json.
"""

import json
import os

import pytest
from conftest import ROOT

import rulesim
from rulesim.locations import bundled_scenarios

SNAPSHOT = ROOT / "tests/snapshots/digests.json"
SCENARIOS = [name for name in bundled_scenarios() if not name.endswith("huge")]


def digest(name):
    loaded = rulesim.load(name)
    return (loaded.set(ticks=330) if name == "pandemic" else loaded).run(seed=5).digest


@pytest.mark.parametrize("name", SCENARIOS)
def test_digests(name):
    assert digest(name) == json.loads(SNAPSHOT.read_text())[name]


if os.environ.get("UPDATE_SNAPSHOTS"):

    def test_digests():
        SNAPSHOT.write_text(json.dumps({n: digest(n) for n in SCENARIOS}, indent=1) + "\n")
