import ctypes
import gc
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

# Every core is busy, so the threads of linear algebra would only wait for each other.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import rulesim
from rulesim.cli.main import execute
from rulesim.compiler.entrypoints import compaction, simultaneous_rules
from rulesim.compiler.lower import picks, prefetch
from rulesim.compiler.passes import separate
from rulesim.engines.llvm import object_cache
from rulesim.kernel import library
from rulesim.runtime import parallel

ROOT = Path(__file__).parent.parent
HELD = ROOT / "tests/held.py"
# The parser's names for tokens, and the words of Python and pydantic.
INSIDES = re.compile(
    r"_NEWLINE|_INDENT|_DEDENT|\$END|__ANON|\b(LPAR|RPAR|LSQB|RSQB|COLON|STRAY|FOREIGN)\b|Token\("
    r"|pydantic|Input should|type=|NoneType|Traceback|object at 0x|Fraction\(|Entry\(|<class"
)

# Settings for the two largest bundled worlds, with far fewer entities in which as much happens.
SMALLER = {
    "pandemic": {
        "world_width": 860,
        "world_height": 480,
        "initial_normal_count": 40,
        "initial_doctor_count": 2,
        "p_initial_infect_normal": 0.2,
        "max_population": 200,
    },
    "city": {"people": 3000},
}


def smaller(name):
    """Return the flags that make a bundled world smaller, if it is a large one."""
    return [f"--set={key}={value}" for key, value in SMALLER.get(name, {}).items()]


IS_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")
if IS_WINE:
    # Wine 8 lacks it, and `shutil` can do without.
    vars(sys.modules["_winapi"]).pop("CopyFile2", None)

# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As the command does. The live view draws in ASCII on any other stream.
sys.__stdout__.reconfigure(encoding="utf-8")

needs_signals = pytest.mark.skipif(os.name == "nt", reason="one process cannot send another Ctrl-C")


def snapshot_cases(path):
    """Each is a title, an input, and what that must give."""
    return re.findall(r"=== (.*)\n((?:.*\n)*?)---\n((?:(?!===).*\n)*)", path.read_text("utf-8"))


def pytest_addoption(parser):
    parser.addoption("--programs", type=int, default=0, help="how many random programs to run")
    parser.addoption("--mutants", type=int, default=500, help="how many mutated inputs to read")
    parser.addoption("--first-seed", type=int, default=0, help="where those two start")
    parser.addoption(
        "--samples", type=int, default=1000, help="how many to give exp, sin and so on"
    )


def pytest_collection_finish():
    """Keep the garbage collector from going through the tests and libraries again and again."""
    gc.freeze()
    gc.set_threshold(300_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for all the workers, so that they share what they compile."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["RULESIM_CACHE"] = str(shared / "cache")
    if "PYTEST_XDIST_WORKER" in os.environ:
        # Every core is busy, so a process that helps to compile would only add its start-up.
        object_cache._MAX_HELPERS = 0


@pytest.fixture(params=["closures", "native"])
def engine(request):
    return request.param


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in a fresh working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
        return name

    return write


@pytest.fixture
def model(write):
    def model(rules, engine="closures", scenario=None, **settings):
        name = write("main.rules", rules)
        if scenario is not None:
            name = write("main.toml", 'rules = "main.rules"\n' + textwrap.dedent(scenario))
        return rulesim.load(name, engine=engine).set(settings)

    return model


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


def start(*arguments, hold_after=None, **options):
    """The command in a process of its own."""
    program = [HELD] if hold_after else ["-m", "rulesim"]
    command = [sys.executable, *program, *map(str, arguments)]
    if hold_after:
        options["env"] = os.environ | {"HOLD_AFTER": str(hold_after)}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, encoding="utf-8", **streams | options)


def git(*arguments):
    if not shutil.which("git"):
        pytest.skip("needs git")
    settings = ("user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always")
    command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def rewritten(change):
    """A copy of `w.world`, whose dict of members the function has changed."""
    with zipfile.ZipFile("w.world") as old, zipfile.ZipFile("x.world", "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        change(members)
        for name, data in members.items():
            new.writestr(name, data)
    return "x.world"


def with_value(name, value):
    """A change for `rewritten`: an array's last value, or a function of the whole array."""

    def change(members):
        array = np.load(io.BytesIO(members[f"{name}.npy"]))
        if callable(value):
            array = value(array)
        else:
            array[-1] = value
        np.save(written := io.BytesIO(), array)
        members[f"{name}.npy"] = written.getvalue()

    return change


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def cli(capsys):
    def cli(*arguments):
        capsys.readouterr()
        code = execute([str(argument) for argument in arguments])
        return Finished(code, *capsys.readouterr())

    return cli


@pytest.fixture
def lightly_compiled(monkeypatch):
    """Native code is optimised less, which takes a third of the time."""
    final = object_cache.ObjectCache.final

    def lighter(cache, name):
        module = final(cache, name)
        return module._replace(effort=min(module.effort, library.Effort.LIGHT))

    monkeypatch.setattr(object_cache.ObjectCache, "final", lighter)


@pytest.fixture
def as_if_large(monkeypatch):
    """Even small worlds take the ways of large ones: threads, indexes and tracked lists.

    A split rule's last part is taken first. A turn that touches another's state then shows it
    every time, and not only in a race.
    """
    monkeypatch.setattr(simultaneous_rules, "_LEAST_TO_SPLIT", 2)
    monkeypatch.setattr(simultaneous_rules, "_STENCIL_PACE", 1)
    monkeypatch.setattr(compaction, "_LEAST_COST", 16)
    monkeypatch.setattr(compaction, "_REINDEX_COST", 0)
    monkeypatch.setattr(separate, "MOST_TOGETHER", 60)
    monkeypatch.setattr(picks, "FEW", 3)
    for name in ("_MANY_SHUFFLED", "_MANY_IN_ORDER", "_TURNS_A_STAGE"):
        monkeypatch.setattr(prefetch, name, 1)
    small = {
        "core/sorting": ["FEW_TIES"],
        "indexes/known_places": ["READ_COST", "FIRST_READ_COST"],
        "indexes/key_index": ["SCANS"],
        "core/lists": ["SHORT", "LONG"],
    }
    for module, names in small.items():
        for name in names:
            monkeypatch.setitem(library._read_support(module).constants, name, "2")
    monkeypatch.setitem(library._read_support("indexes/radius_index").constants, "FEW", "6")
    monkeypatch.setitem(library._read_support("indexes/radius_index").constants, "CROWD", "3")
    monkeypatch.setattr(simultaneous_rules, "_LONGEST_SCANNED", 4)
    monkeypatch.setattr(parallel, "cut", lambda *given, cut=parallel.cut: cut(*given)[::-1])
