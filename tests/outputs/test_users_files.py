"""No command replaces another command's output, a user's file or its own input."""

import os
import re
import shutil
from itertools import permutations
from pathlib import Path

import pytest
from conftest import ROOT

RULES = """
    param p = 1.0
    kind A:
        n: int
    setup: spawn A
    rule r: log "the work began"
    metric m = p * tick
"""
COMMANDS = {
    "run": "run m.rules",
    "diff": "diff m.rules --change=p=2 --seeds=2",
    "sweep": "sweep m.rules --vary=p=1,2 --seeds=2",
    "tune": "tune m.rules --vary=p=1..3 --target=m=3..5 --budget=400",
}


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def command(write, cli):
    write("m.rules", RULES)
    return lambda line: cli(*line.split(), "--engine=closures", "--ticks=2", "--jobs=1")


@pytest.fixture
def refusal(command):
    """Gives the message of a command that must do no work and change nothing."""

    def refusal(line):
        before, finished = everything(), command(line)
        assert finished.code == 2 and not finished.out and "the work began" not in finished.err
        assert everything() == before
        return " ".join(finished.err.split())

    return refusal


def test_each_command_keeps_out_of_the_folders_of_the_others(command, refusal):
    for name, line in COMMANDS.items():
        assert [command(f"{line} --out={name}").code for _ in range(2)] == [0, 0]
    for first, second in permutations(COMMANDS, 2):
        assert f"`{first}` holds a" in refusal(f"{COMMANDS[second]} --out={first}")


@pytest.mark.parametrize("name", ["run", "diff"])
def test_each_edited_file_is_refused(command, refusal, name):
    command(line := f"{COMMANDS[name]} --out=o")
    paths = list(Path("o").rglob("*.*"))
    assert len(paths) == {"run": 5, "diff": 5}[name]
    for path in paths:
        original = path.read_bytes()
        path.write_bytes(original.replace(b"1", b"0", 1))
        assert f"`{path}` was changed" in refusal(line)
        path.write_bytes(original)
    next(Path("o").glob("*.csv")).unlink()
    assert command(line).code == 0


def test_an_edited_file_that_the_new_run_would_only_delete_is_refused(command, refusal, write):
    command("run m.rules --out=o")
    write("o/entities/A.csv", "mine"), write("other.rules", "metric m = 1")
    assert "A.csv` was changed" in refusal("run other.rules --out=o")


def test_a_users_file_with_a_kinds_name_is_refused_before_the_run(refusal, write):
    write("o/entities/A.csv", "mine")
    assert "no record that rulesim wrote it" in refusal("run m.rules --out=o")


def test_a_file_that_is_added_to_an_unfinished_sweep_is_refused(command, refusal, write):
    command(line := f"{COMMANDS['sweep']} --out=o")
    progress = Path("o/progress.json").read_text()
    write("o/progress.json", progress.replace('"finished": true', '"finished": false'))
    write("o/points.csv", "mine")
    assert "`points.csv` that this sweep did not write" in refusal(line)


def test_inputs_in_the_folder_are_refused(command, refusal, write, cli):
    command("run m.rules --out=o"), command(f"{COMMANDS['diff']} --out=d")
    write("reads.rules", 'table Run from "o/metrics.csv":\n    m: float\nmetric n = count(Run)')
    for line in (
        "run reads.rules --out=o",
        "run o/manifest.json --set=p=3 --out=o",
        "diff d/before.json d/after.json --out=d",
    ):
        assert "which this command reads" in refusal(line)
    assert cli("run", "o/manifest.json", "--out=o", "--engine=closures").code == 0


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize("name", ["run", "diff", "sweep"])
def test_a_report_onto_an_input_or_the_folders_files_is_refused(refusal, name):
    Path("r.html").symlink_to("m.rules")
    Path("s.html").symlink_to("o/metrics.csv")
    assert "which this command reads" in refusal(f"{COMMANDS[name]} --report=r.html")
    assert "would both write" in refusal(f"{COMMANDS[name]} --report=s.html --out=o")


def test_a_world_and_a_report_may_go_into_the_new_folder(command):
    for _ in range(2):
        assert command("run m.rules --out=o --save=o/x.world --report=o/r.html").code == 0
    assert Path("o/x.world").is_file() and Path("o/r.html").is_file()


@pytest.mark.parametrize("name", ["run", "diff"])
def test_an_earlier_releases_files_are_kept(command, refusal, name):
    shutil.copytree(ROOT / f"tests/stored/{name}-1", "o")
    old = {path.name: path.read_bytes() for path in Path("o").iterdir()}
    for path in Path("o").iterdir():
        os.utime(path, (0, 1000 if path.name == "manifest.json" else 5000))
    assert "was changed" in refusal(line := f"{COMMANDS[name]} --out=o")
    os.utime("o/manifest.json", (0, 5000))
    assert [command(line).code for _ in range(2)] == [0, 0]
    (kept,) = Path("o").glob("rulesim-*")
    assert {path.name: path.read_bytes() for path in kept.iterdir()} == old


@pytest.mark.parametrize("edited", [["manifest.json"], ["series.csv", "metrics.csv"]])
def test_moving_away_what_the_refusal_names_is_enough(command, refusal, edited):
    command(line := "run m.rules --out=o")
    for name in edited:
        Path("o", name).write_text(Path("o", name).read_text() + " ")
    for name in re.findall("`(.*?)`", refusal(line).partition("move away")[2]):
        Path("o", name).unlink()
    assert command(line).code == 0


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_an_edited_table_of_points_is_refused_until_it_is_moved(command, refusal, format):
    command(line := f"{COMMANDS['sweep']} --out=o --format={format}")
    original = (points := Path(f"o/points.{format}")).read_bytes()
    for _ in range(2):
        points.write_bytes(original + b"mine")
        assert f"`{points.name}` that was changed" in refusal(line)
        points.unlink()
        assert command(line).code == 0 and points.read_bytes() == original


def test_a_world_that_the_manifest_would_need_is_not_replaced(command, refusal):
    command("run m.rules --save=g.world")
    assert "save under another name" in refusal("run g.world --save=./g.world --out=o")


def test_a_manifest_opens_however_large_and_a_world_that_would_not_is_refused(
    command, refusal, monkeypatch
):
    monkeypatch.setattr("rulesim.files.MAX_FILE_BYTES", 500)
    monkeypatch.setattr("rulesim.files.archives.MAX_DOCUMENT_BYTES", 500)
    command("run m.rules --out=o")
    assert Path("o/manifest.json").stat().st_size > 500
    assert command("run o/manifest.json").code == 0
    assert "its manifest is larger than the limit" in refusal("run m.rules --save=x.world")
