"""Imports run one way, between packages and inside them, and no folder grows too large."""

import ast
import re
from collections import Counter
from functools import cache

import networkx as nx
from conftest import ROOT

# Each may import only those before it.
LAYERS = [
    *(
        "version",
        "locations",
        "fork_safety",
        "shell",
        "interpreter",
        "attached_cache",
        "diagnostics",
        "extras",
    ),
    *("files", "cache", "kernel"),
    *("language.syntax", "language.ir", "language.check", "language"),
    *("tabular", "scenario", "storage", "scaffold", "compiler", "engines", "runtime"),
    *("study", "outputs", "report", "tui", "api", "editor", "cli"),
    *("__init__", "__main__"),
]
# A record's type holds the code of its functions, and every expression has a type.
TYPED_TREE = {"rulesim.language.ir.nodes", "rulesim.language.ir.types"}
MOST_FILES_IN_A_FOLDER = 25


@cache
def imports():
    """Return the graph of imports, with those inside functions and those only for types."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in ROOT.glob("rulesim/**/*.py")
    }
    graph = nx.DiGraph()
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                assert not any(each.name.startswith("rulesim") for each in node.names), module
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rulesim"):
                for each in node.names:
                    named = f"{node.module}.{each.name}"
                    candidates = named, f"{named}.__init__", node.module, f"{node.module}.__init__"
                    graph.add_edge(module, next(c for c in candidates if c in paths))
    return graph


def layer(module):
    return next(
        rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"rulesim.{name}.")
    )


def cycles(graph):
    return [each for each in nx.strongly_connected_components(graph) if len(each) > 1]


def test_packages_import_only_earlier_layers():
    assert [edge for edge in imports().edges if layer(edge[1]) > layer(edge[0])] == []


def test_only_the_typed_tree_and_its_types_import_each_other():
    assert cycles(imports()) == [TYPED_TREE]


def test_sibling_folders_do_not_import_each_other_in_a_cycle():
    folders = nx.DiGraph()
    for importer, imported in imports().edges:
        ours, theirs = importer.split(".")[:-1], imported.split(".")[:-1]
        for depth in range(1, min(len(ours), len(theirs))):
            if ours[depth] != theirs[depth]:
                folders.add_edge(".".join(ours[: depth + 1]), ".".join(theirs[: depth + 1]))
                break
    assert cycles(folders) == []


def test_engines_know_kernels_and_no_rules():
    for importer, imported in imports().edges:
        if importer.startswith("rulesim.engines."):
            is_below_the_language = layer(imported) <= LAYERS.index("kernel")
            assert is_below_the_language or imported.startswith("rulesim.engines."), importer


def test_renderers_know_no_study_and_builders_no_medium():
    studies = tuple(f"rulesim.report.{each}." for each in ("run", "diff", "sweep", "tune"))
    for importer, imported in imports().edges:
        if importer.startswith("rulesim.report.render."):
            assert not imported.startswith(("rulesim.study.", *studies)), importer
        if importer.startswith(studies):
            assert not imported.startswith(("rulesim.report.render.", "rulesim.report.console"))


def test_the_architecture_page_names_only_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    folders = ("rulesim", "tests", "grammar", "rules", "scenarios", "docs", "tools")
    paths = [path for each in folders for path in (ROOT / each, *(ROOT / each).rglob("*"))]
    known = [f"{path.as_posix()}/" if path.is_dir() else path.as_posix() for path in paths]
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert len(named) > 50
    assert [each for each in named if not any(path.endswith(f"/{each}") for path in known)] == []


def test_no_folder_holds_too_many_files():
    files = [*ROOT.glob("rulesim/**/*.py"), *ROOT.glob("tests/**/*.py")]
    counts = Counter(path.parent for path in files)
    assert [folder for folder, count in counts.items() if count > MOST_FILES_IN_A_FOLDER] == []
