"""Each small model in snapshots/kernels.txt stands above the kernels that its rules lower to.

After changing the lowering, run with UPDATE_SNAPSHOTS=1 and read the difference as code.
"""

import os
import re

import pytest
from conftest import ROOT, snapshot_cases

from rulesim.compiler.options import Options
from rulesim.compiler.program import Program

SNAPSHOT = ROOT / "tests/snapshots/kernels.txt"
CASES = snapshot_cases(SNAPSHOT)
HASHED = re.compile(r"\b([a-z_]+)_[0-9a-f]{12,16}\b")


def kernels(loaded):
    """Columns have their fields' names here, and hashes are left out."""
    program = Program(loaded._scenario.model, Options())
    reached = program.library.reached(step.kernel for step in program.rules)
    written = (k for k in reached if HASHED.fullmatch(k.name) or k.name.endswith("_wake"))
    text = "\n".join(kernel.source for kernel in written)
    for table in program.layout.tables.values():
        for name, columns in table.fields.items():
            for rank, column in enumerate(columns):
                part = f"_{rank}" * (len(columns) > 1)
                text = re.sub(rf"\b{column.name}", f"{table.record}_{name}{part}", text)
        text = re.sub(rf"\b{table.name}_", f"{table.record}_", text)
    return re.sub(r"(?<![\d.])\d{15,}", "HASH", HASHED.sub(r"\1", text)) + "\n"


@pytest.mark.parametrize(("title", "rules", "expected"), CASES, ids=[case[0] for case in CASES])
def test_kernels(model, title, rules, expected):
    assert kernels(model(rules)) == expected


if os.environ.get("UPDATE_SNAPSHOTS"):

    def test_kernels(model):
        cases = [f"=== {title}\n{rules}---\n{kernels(model(rules))}" for title, rules, _ in CASES]
        SNAPSHOT.write_text("".join(cases), encoding="utf-8")
