"""A folder is searched for the user's own models, and not for those of installed packages."""

import pytest


@pytest.mark.parametrize(
    "marker", ["env/pyvenv.cfg", "env/conda-meta/history", "node_modules/x", ".cache/x"]
)
def test_installed_packages_are_not_searched(write, cli, marker):
    folder = marker.partition("/")[0]
    write(marker, "")
    write(f"{folder}/lib/broken.rules", "metric")
    write(f"{folder}/lib/broken.toml", 'rules = "none.rules"\n[targets]\nm = "1..2"')
    write("game/main.rules", "metric m = 1")
    write("game/tests.rules", 'use "main.rules"\ntest "it adds":\n    expect 1 + 1 == 2')
    assert "No errors in 2 files." in cli("check", ".").out
    assert "1 passed, 0 failed" in cli("test", "--engine=closures").out
    assert cli("check", folder).code == 2


def test_a_folder_with_no_default_file_names_those_that_it_has(write, cli):
    for name in ("tuned.toml", "manifest.json", "pyproject.toml", "metrics.csv"):
        write(f"out/{name}", "")
    done = cli("run", "out")
    assert done.code == 2 and "the folder `out` has no `scenario.toml` or `main.rules`" in done.err
    assert "name one of its files: `out/manifest.json`, `out/tuned.toml`\n" in done.err
