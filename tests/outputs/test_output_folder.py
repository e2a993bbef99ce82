"""`--out` leaves the old folder or the new one, whole, and touches no file of anyone else's."""

import builtins
import errno
import io
import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

import rulesim
from rulesim.files import writing
from rulesim.outputs import folder as folders
from rulesim.outputs.csv_files import CsvFile, cell
from rulesim.outputs.folder import OutputFolder
from rulesim.outputs.staging import Staging

RUN_OUTPUTS = ["metrics.csv", "series.csv", "entities/A.csv", "entities/B.csv"]
OLD = ["metrics.csv", "series.csv", "entities/A.csv"]
NEW = ["metrics.csv", "entities/A.csv", "entities/B.csv"]
OPERATIONS = [
    *((os, name) for name in ("open", "mkdir", "replace", "rename", "unlink", "rmdir")),
    *((io, "open"), (builtins, "open")),
]


def save(names, mark):
    with OutputFolder(Path("out"), RUN_OUTPUTS) as folder:
        folder.add({name: CsvFile([mark], "") for name in names})
        folder.finish({"format": 1, "version": mark})


def seen(folder="out", hidden=False):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p): p.read_bytes() for p in found if hidden or ".part-" not in str(p)}


@pytest.mark.parametrize("failure", ["once", "from then on", "Ctrl-C"])
def test_a_failure_at_each_file_operation_in_turn(write, failure):
    """To fail from some operation on is to be killed there: nothing can be undone."""

    def start_again():
        shutil.rmtree("out", ignore_errors=True)
        save(OLD, "old")
        write("out/notes.txt", "mine"), write("out/entities/Mine.csv", "mine")
        return seen()

    old = start_again()
    save(NEW, "new")
    new, outcomes = seen(hidden=True), set()
    for step in count():
        start_again()
        calls = count()

        def failing(operation, step=step, calls=calls):
            def operate(*given, **named):
                call = next(calls)
                if call == step and failure == "Ctrl-C":
                    raise KeyboardInterrupt
                if call == step or (call > step and failure == "from then on"):
                    raise OSError(errno.EIO, "Input/output error")
                return operation(*given, **named)

            return operate

        with pytest.MonkeyPatch.context() as patch:
            for module, name in OPERATIONS:
                patch.setattr(module, name, failing(getattr(module, name)))
            try:
                save(NEW, "new")
                expected = [new]
            except rulesim.InputError:
                expected = [old]
            except KeyboardInterrupt:
                expected = [old, new]
        if failure == "from then on":
            assert seen() in expected or not Path("out/manifest.json").exists(), step
        else:
            assert seen() in expected, step
        with OutputFolder(Path("out"), RUN_OUTPUTS):
            pass
        assert seen() in expected and not list(Path("out").glob(".part-*")), step
        outcomes.add(seen() == new)
        if next(calls) <= step:
            break
    assert step > 30 and outcomes == {False, True}


def test_a_file_that_is_open_elsewhere_is_named_and_the_folder_stays_whole(write, monkeypatch):
    save(OLD, "old")
    old, replace = seen(), os.replace

    def held_open(source, target):
        if Path("out/series.csv").absolute() in (Path(source).absolute(), Path(target).absolute()):
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", held_open)
        with pytest.raises(rulesim.InputError, match=r"series\.csv`: access is denied; if another"):
            save(NEW, "new")
    assert seen(hidden=True) == old
    save(NEW, "new")


def test_on_windows_a_brief_reader_is_waited_for(write, monkeypatch):
    refusals, replace = iter([True, True]), os.replace

    def busy(source, target):
        if next(refusals, False):
            raise PermissionError
        replace(source, target)

    monkeypatch.setattr(writing, "_RETRIES", 3)
    monkeypatch.setattr(os, "replace", busy)
    writing.write_atomically(Path("progress.json"), b"1")
    assert Path("progress.json").read_bytes() == b"1"


@pytest.mark.parametrize("name", ["pairs.csv", "entities/B.csv"])
def test_a_users_file_beside_a_manifest_is_refused_and_left_alone(write, name):
    save(OLD, "old")
    write(f"out/{name}", "mine")
    before = seen()
    with pytest.raises(rulesim.InputError, match="no record that rulesim wrote it"):
        save([*OLD, name], "new")
    assert seen(hidden=True) == before


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ({"outputs": ["metrics.csv"]}, "no record that rulesim wrote it"),
        ({"format": 1, "version": "0.1.0", "sweep": {}, "outputs": OLD}, "holds a sweep"),
        ({"format": 99, "version": "9.0.0", "outputs": OLD}, "a newer rulesim"),
    ],
)
def test_a_folder_with_another_manifest_is_refused(write, manifest, cause):
    write("out/manifest.json", json.dumps(manifest)), write("out/metrics.csv", "theirs")
    before = seen()
    with pytest.raises(rulesim.InputError, match=cause):
        save(NEW, "new")
    assert seen(hidden=True) == before


def test_only_outputs_and_leftovers_are_ever_removed(write):
    listed = ["notes.txt", "../main.rules"]
    write("out/manifest.json", json.dumps({"format": 1, "version": "0.1.0", "outputs": listed}))
    mine = [write(name, "mine") for name in ("out/notes.txt", "main.rules", "out/.part-drawings/a")]
    write("out/.part-0f_0_1_0/entities/A.csv", "of a run that was killed")
    save(NEW, "new")
    assert all(map(os.path.exists, mine)) and not Path("out/.part-0f_0_1_0").exists()


def test_a_folder_that_is_being_written_is_refused(write):
    Path("out").mkdir()
    other = Staging(Path("out"), folders.OUTPUT_NAME.fullmatch)
    with pytest.raises(rulesim.InputError, match="another rulesim is writing"):
        save(NEW, "new")
    other.close()


def test_names_that_windows_reserves(write, monkeypatch):
    monkeypatch.setattr(folders, "_HAS_RESERVED_NAMES", True)
    for _ in range(2):
        save([f"entities/{kind}.csv" for kind in ("Aux", "Aux_", "COM1", "Cone")], "new")
    assert sorted(os.listdir("out/entities")) == ["Aux_.csv", "Aux__.csv", "COM1_.csv", "Cone.csv"]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-a", "@A1", " =1", "\tx", "\uff1d1")),
        ("a;=1+1", "a;'=1+1"),
        ("\x1b[31mred\r\x9b\u202e", "␛[31mred␍\ufffd\ufffd"),
        *((text, text) for text in ("Ho-Oh", "a; b", "two\nlines", "体力")),
    ],
)
def test_text_stays_text_in_a_csv(text, written):
    assert cell(text) == written


def test_a_sheets_names_stay_text_in_every_csv(write, cli):
    write("cards.csv", 'name,cost\n"=cmd|x",1\n"@a\x1b[0m",2')
    rules = """
        table Card from "cards.csv":
            cost: int
        kind Hand:
            first: Card = Card["=cmd|x"]
            maybe: Card? = Card["=cmd|x"]
            all: list[Card] = [c for c in Card]
            held: int[Card]
        setup: spawn Hand
        metric cost[c in Card] = c.cost
    """
    assert cli("run", write("m.rules", rules), "--out", "out", "--engine=closures").code == 0
    written = b"".join(text for name, text in seen().items() if name.endswith(".csv")).decode()
    assert "=cmd|x" in written and "@a␛[0m" in written
    assert "\x1b" not in written and ",=" not in written and ',"=' not in written


@pytest.mark.parametrize("place", ["home/me/game", "elsewhere/game"])
def test_a_manifest_gives_no_home_folder_away(write, cli, tmp_path, monkeypatch, place):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home/me"))
    model = write(f"{place}/m.toml", 'extends = "loot"\nticks = 1')
    flags = ["--with", write("home/me/more.rules", "metric more = 4"), "--engine=closures"]
    first = cli("run", model, *flags, "--out", "out", "--json").json["runs"][0]
    text = Path("out/manifest.json").read_text()
    assert "/me/" not in text and tmp_path.name not in text
    shutil.rmtree("home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "a/home/of/another"))
    write("far/away/manifest.json", text)
    again = cli("run", "far/away/manifest.json", "--json", "--engine=closures").json["runs"][0]
    assert (again["digest"], again["metrics"]["more"]) == (first["digest"], 4)


def test_a_manifest_of_files_named_by_their_whole_paths_can_be_moved(write, cli, tmp_path):
    write("lib/a.rules", "metric m = 4")
    write("game/m.toml", f'rules = "{tmp_path.as_posix()}/lib/a.rules"')
    cli("run", "game/m.toml", "--out", "out", "--engine=closures")
    shutil.rmtree("lib")
    write("far/away/manifest.json", Path("out/manifest.json").read_text())
    assert cli("run", "far/away/manifest.json", "--json").json["runs"][0]["metrics"] == {"m": 4}


@pytest.mark.parametrize("name", ["r.md", "r.html", "r.svg"])
def test_an_escape_byte_is_shown_as_text_in_a_report(write, cli, name):
    write("m.rules", "param p = 1\nkind A:\n    x: float = p\nmetric x[a in A] = a.x")
    write("m.toml", 'rules = "m.rules"\n[[spawn]]\nkind = "A"\nname = "a\\u001b[31m"')
    flag = "--plot" if name == "r.svg" else "--report"
    cli("diff", "m.toml", "--change", "p=2", "--seeds", 2, "--engine=closures", flag, name)
    assert "\x1b" not in (text := Path(name).read_text("utf-8")) and "a␛" in text


@pytest.mark.parametrize("flags", [["--change", "n=2"], ["--each", "n=2,3"]])
def test_a_diffs_manifest_holds_no_path_of_this_machine(write, cli, flags):
    rules = write("m.rules", "param n = 1\nmetric m = n")
    cli("diff", rules, *flags, "--engine", "closures", "--ticks", 0, "--seeds", 2, "--out", "out")
    assert json.loads(Path("out/before.json").read_text("utf-8"))["folder"] == ".."
