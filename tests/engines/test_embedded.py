"""Where Python is embedded or frozen, `sys.executable` is never started."""

import subprocess
import sys
from pathlib import Path

import pytest

from rulesim.engines.llvm import helpers, object_code
from rulesim.interpreter import python_executable

MODULES = [(f"define i64 @f{n}() {{\n  ret i64 {n}\n}}", 0) for n in range(3)]


@pytest.fixture(params=[None, "", "frozen", "bin/blender", "bin/python-editor", "game/python"])
def host(request, monkeypatch, tmp_path):
    monkeypatch.setattr(subprocess, "Popen", lambda *given, **_: pytest.fail(f"started {given}"))
    if request.param == "frozen":
        monkeypatch.setattr(sys, "frozen", True, raising=False)
    elif request.param:
        program = tmp_path / request.param
        program.parent.mkdir()
        program.touch(0o755)
        monkeypatch.setattr(sys, "prefix", str(tmp_path))
        monkeypatch.setattr(sys, "executable", str(program))
    else:
        monkeypatch.setattr(sys, "executable", request.param)


def test_compiling_stays_in_the_process(host):
    assert helpers.compile_all(MODULES, 2) == [object_code.compile_ir(*each) for each in MODULES]


def test_a_local_cluster_gives_way_to_threads(host, model):
    with pytest.warns(UserWarning, match="not a Python interpreter"):
        runs = model("metric m = 2 * tick", ticks=4).run_many(2, cluster="local")
    assert list(runs.metrics["m"]) == [8, 8]


@pytest.mark.parametrize("name", ["bin/python3.14t", "Scripts/python.exe", "pythonw.exe"])
def test_an_installation_s_own_python_may_be_started(monkeypatch, tmp_path, name):
    assert python_executable() == sys.executable
    program = Path(tmp_path, name)
    program.parent.mkdir(exist_ok=True)
    program.touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(program))
    assert python_executable() == str(program)
