import ast

from conftest import ROOT

# Each may import only those before it. The support kernels are source that the compiler reads.
LAYERS = [
    *(
        "version",
        "locations",
        "diagnostics",
        "extras",
        "files",
        "cache",
        "language",
        "config",
        "runtime.support",
    ),
    *("compiler", "runtime", "study", "report", "api", "editor", "cli", "__init__", "__main__"),
]


def layer(module):
    return next(
        rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"rulesim.{name}.")
    )


def test_imports_run_one_way():
    for path in ROOT.glob("rulesim/**/*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rulesim."):
                assert layer(node.module) <= layer(module), f"{module} imports {node.module}"
