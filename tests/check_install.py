"""python tests/check_install.py wheel|sdist|git [PYTHON]

Installs rulesim that way, with no extras, in a fresh environment outside the checkout, and uses it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STEERED = """
use "std/steering"
space 9 by 9 wrap
kind Bird has Body
setup: spawn Bird
rule fly for Bird: accelerate((1, 0), 0.25)
metric x = sum(b.pos.x for b in Bird)
"""


def check(source, python, folder):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    environment |= {"RULESIM_CACHE": str(folder / "cache"), "PYTHONIOENCODING": "cp1252"}

    def run(*command, code=0, **more):
        done = subprocess.run(
            command, cwd=folder, env=environment | more, capture_output=True, encoding="cp1252"
        )
        assert done.returncode == code, (command, done.stdout, done.stderr)
        return done.stdout if code == 0 else done.stderr

    target = f"git+{ROOT.as_uri()}"
    if source != "git":
        # This builds the wheel from the sdist, so a file that either lacks is missed.
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
        (target,) = folder.glob("dist/*.whl" if source == "wheel" else "dist/*.tar.gz")
    run(python, "-m", "venv", "--without-pip", "a venv")
    scripts = folder / "a venv" / ("Scripts" if os.name == "nt" else "bin")
    install = [sys.executable, "-m", "pip", "--python", "a venv", "install", "--no-compile"]
    run(*install, "--quiet", target)
    rulesim = scripts / "rulesim"

    assert run(rulesim, "--version").startswith("rulesim ")
    assert list(folder.glob("a venv/**/site-packages/rulesim/py.typed"))
    assert json.loads(run(rulesim, "run", "pandemic", "--json"))["engine"] == "native"
    run(rulesim, "run", "pandemic", "--report", "run.html")
    assert "<svg" in (folder / "run.html").read_text(encoding="utf-8")
    run(rulesim, "new", "meadow")
    assert "4 passed" in run(rulesim, "test", "meadow")
    assert "higher" in run(rulesim, "diff", "meadow", "--with", "meadow/clever.rules")
    assert (folder / "meadow/.github/workflows/balance.yml").is_file()
    # The workflow installs this. The rest is checked on what it installs.
    (copy,) = folder.glob("meadow/.github/rulesim-*.zip")
    run(*install, "--no-deps", "--force-reinstall", copy)
    run(rulesim, "new", "again")
    assert (folder / "again/.github" / copy.name).read_bytes() == copy.read_bytes()
    assert "7 points" in run(rulesim, "sweep", "meadow", "--out", "swept")
    (folder / "a.rules").write_text(STEERED)
    report = json.loads(run(rulesim, "run", "a.rules", "--ticks", "10", "--json"))
    assert report["runs"][0]["metrics"] == {"x": 2.5}
    assert "pip install matplotlib" in run(rulesim, "run", "sir", "--plot", "a.png", code=2)
    words = {
        "_RULESIM_COMPLETE": "complete_bash",
        "COMP_WORDS": "rulesim run pan",
        "COMP_CWORD": "2",
    }
    assert run(rulesim, **words).split() == ["pandemic"]
    assert "Keyword" in run(scripts / "pygmentize", "-f", "raw", "a.rules")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check(sys.argv[1], (sys.argv[2:] or [sys.executable])[0], Path(name))
    print(f"{sys.argv[1]}: installed, and works")
