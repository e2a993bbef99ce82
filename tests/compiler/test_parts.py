"""A new type with members needs one line: all that stores, reads or shows a value follows."""

import csv
from pathlib import Path

import pytest

from rulesim.language.ir import types


@pytest.fixture
def with_a_new_type(monkeypatch):
    members = {"red": types.FLOAT, "green": types.FLOAT, "layer": types.INT}
    monkeypatch.setitem(types.BASIC, "tint", types.Struct("tint", members))


RULES = """
    param base: tint? = none
    kind A:
        own: tint
        seen: list[tint]
    rule r for A:
        own.red += 0.5
        own.layer += 1
        seen += own
        log own, own == (base else own)
    metric layers = sum(a.own.layer for a in A)
"""
SCENARIO = """
    ticks = 2
    [params]
    base = [1.5, 2, 4]
    [[spawn]]
    kind = "A"
    csv = "a.csv"
"""


def test_it_is_kept_set_read_and_written(with_a_new_type, model, write, cli, engine):
    write("a.csv", "own_red,own_green,own.layer\n1,2,3")
    world = model(RULES, engine, SCENARIO).start()
    world.step(2)
    assert world.logs == ["(1.5, 2, 4) true", "(2, 2, 5) false"]
    assert world.metrics == {"layers": 5}
    assert cli("run", "main.toml", "--out", "out", "--engine", engine).code == 0
    (row,) = csv.DictReader(Path("out/entities/A.csv").read_text().splitlines())
    assert [float(row[f"own.{name}"]) for name in ("red", "green", "layer")] == [2, 2, 5]
    assert row["seen"] == "(1.5, 2, 4) (2, 2, 5)"
    assert "layer" in cli("schema", "main.toml").out
