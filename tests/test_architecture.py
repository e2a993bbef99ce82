import ast
import re

from conftest import ROOT

# Each may import only those before it.
LAYERS = [
    *("version", "locations", "forks", "interpreter", "diagnostics", "extras"),
    *("files", "cache", "kernel"),
    *("language.syntax", "language.ir", "language.check", "language", "config", "compiler"),
    *("engines", "runtime", "study", "storage", "report", "tui", "api", "editor", "cli"),
    *("__init__", "__main__"),
]


def layer(module):
    return next(
        rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"rulesim.{name}.")
    )


def test_imports_run_one_way():
    for path in ROOT.glob("rulesim/**/*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rulesim."):
                assert layer(node.module) <= layer(module), f"{module} imports {node.module}"


def test_engines_know_kernels_and_no_rules():
    for path in ROOT.glob("rulesim/engines/**/*.py"):
        assert not re.search(
            r"from rulesim\.(language|compiler|config)", path.read_text("utf-8")
        ), path
