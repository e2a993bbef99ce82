"""Every output is written whole, through links, and with the old file's permissions."""

import os
import pickle
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import rulesim
from rulesim.diagnostics import WriteError
from rulesim.files import archives
from rulesim.files.writing import replacing, write_atomically, writing

needs_posix = pytest.mark.skipif(os.name == "nt", reason="needs modes, links and pipes")
RULES = "param p = 1\nkind A:\n    n: int\nsetup: spawn A\nmetric m = p * tick"
FAST = "--engine=closures", "--ticks=2"


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_writers_that_overlap_each_leave_a_whole_file(write):
    path = Path("x.world")
    with replacing(path) as first:
        first.write(b"first")
        with replacing(path) as second:
            second.write(b"second")
        assert path.read_bytes() == b"second"
        first.write(b" still")
    assert path.read_bytes() == b"first still" and os.listdir() == ["x.world"]


@needs_posix
def test_killed_writers_leave_nothing_that_piles_up(write):
    code = (
        "import os, pathlib, rulesim.files.writing as w\n"
        "with w.replacing(pathlib.Path('x.world')): os._exit(9)"
    )
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", code]).returncode == 9
        assert len(os.listdir()) == 1
    write_atomically(Path("x.world"), b"whole")
    assert os.listdir() == ["x.world"]


def test_a_large_world_outlives_its_file(model, monkeypatch):
    monkeypatch.setattr(archives, "_HELD_BYTES", 0)
    world = model("var n: int\nrule r: n += 1").start()
    world.step(3)
    world.save("w.world")
    loaded = rulesim.load("w.world", engine="closures")
    world.step(4)
    world.save("w.world")
    assert loaded.start()["n"] == pickle.loads(pickle.dumps(loaded)).start()["n"] == 3


@needs_posix
@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o666])
def test_the_temporary_file_is_never_more_readable_than_the_target(write, monkeypatch, wanted):
    path, created, real_open = Path(write("a", "old")), [], os.open

    def noting_mode(*given, **named):
        descriptor = real_open(*given, **named)
        created.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    path.chmod(wanted)
    os.utime(path, (0, 0))
    monkeypatch.setattr(os, "open", noting_mode)
    write_atomically(path, b"")
    assert created == [0o600] and mode(path) == wanted and path.stat().st_mtime > 0


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="needs to give files away")
def test_the_owner_and_group_are_kept_or_the_group_loses_its_rights(write, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = Path(write("a", "old"))
    os.chown(path, 1234, 4321)
    path.chmod(0o664)
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 4321, 0o664)
    monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"newer")
    assert mode(path) == 0o644


@needs_posix
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run m.rules --save=x.world", "x.world"),
        ("run m.rules --report=r.html", "r.html"),
        ("run m.rules --out=o", "o/metrics.csv"),
        ("run m.rules --out=o", "o/entities/A.csv"),
        ("run m.rules --out=o", "o/manifest.json"),
        ("diff m.rules --change=p=2 --seeds=2 --out=o", "o/pairs.csv"),
    ],
)
def test_a_command_keeps_the_mode_and_the_link(write, cli, command, name):
    write("m.rules", RULES)
    words, path = [*command.split(), *FAST], Path(name)
    cli(*words)
    path.chmod(0o600)
    assert cli(*words).code == 0 and mode(path) == 0o600
    before, elsewhere = path.read_bytes(), path.rename("elsewhere").absolute()
    path.symlink_to(elsewhere)
    assert cli(*words, "--seed=5").code == 0
    assert path.is_symlink() and mode(elsewhere) == 0o600 and elsewhere.read_bytes() != before
    assert cli(*words).code == 0


@needs_posix
def test_dangling_links_and_linked_folders_are_followed(write, cli):
    for folder in ("real", "kinds"):
        Path(folder).mkdir()
    links = {"o": "real", "real/entities": "../kinds", "r.html": "kinds/page", "x.world": "saved"}
    for name, target in links.items():
        Path(name).symlink_to(target)
    flags = "--out=o", "--report=r.html", "--save=x.world", *FAST
    assert cli("run", write("m.rules", RULES), *flags).code == 0
    assert cli("run", write("m.rules", RULES.replace("A", "B")), *flags).code == 0
    assert all(Path(name).is_symlink() for name in links) and Path("saved").is_file()
    assert sorted(os.listdir("kinds")) == ["B.csv", "page"]


@needs_posix
def test_a_pipe_and_standard_output_are_written_to(write, capfd):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(Path("pipe"), b"through")
    assert os.read(reader, 99) == b"through" and Path("pipe").is_fifo()
    os.close(reader)
    print("first")
    write_atomically(Path("/dev/stdout"), b"second")
    assert capfd.readouterr().out == "first\nsecond"


@pytest.mark.parametrize("flag", ["--report=r.html", "--save=x.world", "--out=o"])
def test_a_read_only_file_is_refused_before_the_run(write, cli, monkeypatch, flag):
    words = "run", write("m.rules", RULES + '\nrule r: log "ran"'), flag, *FAST
    assert "[tick 1] ran" in cli(*words).err
    # The tests may run as root, who may write anything.
    monkeypatch.setattr(os, "access", lambda path, how: how != os.W_OK or Path(path).is_dir())
    refused = cli(*words)
    assert refused.code == 2 and "read-only" in refused.err and "ran" not in refused.err


def test_a_message_keeps_the_letter_case_of_a_missing_folder(write):
    path = Path("Results/x.world")
    with pytest.raises(WriteError) as raised, writing(path):
        write_atomically(path, b"")
    assert raised.value.diagnostics[0].message.endswith("there is no folder `Results`")
