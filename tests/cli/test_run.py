import csv
import io
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import ROOT, start

import rulesim
from rulesim import shell
from rulesim.compiler.lower import exports
from rulesim.report.console import ProgressBar, notice

RULES = """
    use "std/priorities"
    enum Side: left, right
    kind A:
        pos: vec = (1, random())
        side: Side
    metric alive[s in Side] = count(a in A where a.side == s)
    metric mean_age = mean(a.pos.x for a in A where false)
    metric y[a in A] = a.pos.y
"""


@pytest.fixture
def scenario(write):
    write("model/main.rules", RULES)
    write("model/a.csv", b'\xef\xbb\xbfname\r\n"a,""b"""\r\n=1+1\r\n[red]\x1b[31m\r\n')
    return write(
        "model/a.toml", 'rules = "main.rules"\nticks = 2\n[[spawn]]\nkind = "A"\ncsv = "a.csv"'
    )


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_json_has_the_agreed_shape(scenario, cli):
    report = cli("run", scenario, "--json", "--seed", 4, "--seeds", 2).json
    assert list(report) == ["format", "model", "engine", "params", "seconds", "runs"]
    assert (report["format"], report["model"], report["engine"]) == (1, "a", "native")
    assert list(report["seconds"]) == ["compile", "run"]
    first, second = report["runs"]
    assert (first["seed"], second["seed"], first["ticks"]) == (4, 5, 2)
    assert first["metrics"]["alive[left]"] == 3 and first["metrics"]["mean_age"] is None


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_table_has_sparklines_and_users_text_stays_text(scenario, cli, seeds):
    shown = cli("run", scenario, "--seeds", seeds).out
    assert re.search(r"alive\[left\] +3 .* ▁▁▁\n", shown)
    assert "y[[red]␛[31m]" in shown and "\x1b" not in shown


def test_out_writes_tables_that_stay_text(scenario, cli):
    assert cli("run", scenario, "--out", "out", "--seeds", 2).code == 0
    series, entities = rows("out/series.csv"), rows("out/entities/A.csv")
    assert [(row["seed"], row["tick"]) for row in series] == [(s, t) for s in "12" for t in "012"]
    assert {row["mean_age"] for row in series} == {""}
    assert [row["name"] for row in entities[:2]] == ['a,"b"', "'=1+1"]
    assert entities[0]["pos.y"] == rows("out/metrics.csv")[0]['y[a,"b"]']


def test_a_manifest_repeats_the_run_without_the_files(scenario, write, cli):
    extra = write("extra.rules", "param p = 1\nmetric p = p")
    first = cli(
        "run",
        scenario,
        "--with",
        extra,
        "--set",
        "p=5",
        "--seed",
        8,
        "--seeds",
        2,
        "--out",
        "out",
        "--json",
    ).json
    shutil.rmtree("model")
    Path(extra).unlink()
    again = cli("run", shutil.move("out", "moved") + "/manifest.json", "--json").json
    for run in (*first["runs"], *again["runs"]):
        del run["seconds"]
    assert again["runs"] == first["runs"] and again["params"] == {"p": 5}


def test_a_stored_manifest_of_format_1_still_opens(cli):
    report = cli("run", ROOT / "tests/stored/manifest-1.json", "--json").json
    assert [run["metrics"] for run in report["runs"]] == [{"total": 3 * (2 + 5) * 10}] * 2


def test_a_damaged_or_newer_manifest_is_refused(write, cli):
    assert "damaged" in cli("run", write("a.json", '{"format": 1}')).err
    assert "upgrade rulesim" in cli("run", write("a.json", json.dumps({"format": 99}))).err


def test_too_many_seeds_are_refused_wherever_they_are_asked_for(write, cli):
    too_many = 100_000_001
    cli("run", write("a.rules", "metric m = 1"), "--out", "out")
    manifest = json.loads(Path("out/manifest.json").read_text(encoding="utf-8"))
    assert "damaged" in cli("run", write("a.json", json.dumps(manifest | {"seeds": too_many}))).err
    assert cli("run", "a.rules", f"--seeds={too_many}").code == 2
    with pytest.raises(rulesim.InputError, match="at most 100,000,000"):
        rulesim.load("a.rules").run_many(too_many)


def test_out_replaces_only_its_own_files(scenario, write, cli):
    write("out/series.csv", "mine")
    assert cli("run", scenario, "--out", "out").code == 2
    assert Path("out/series.csv").read_text() == "mine"
    write("other/notes.txt", "mine")
    assert cli("run", scenario, "--out", "other").code == 0
    assert cli("run", write("b.rules", "metric m = 1"), "--out", "other").code == 0
    left = {path.name for path in Path("other").rglob("*") if path.is_file()}
    assert left == {"notes.txt", "manifest.json", "series.csv", "metrics.csv", "over-time.csv"}


def test_a_failed_run_leaves_earlier_output_whole(write, cli):
    cli("run", write("a.rules", "metric m = 1"), "--out", "out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert cli("run", write("a.rules", "metric m = 1 / (tick - 5)"), "--out", "out").code == 3
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_stop_when_ends_the_run_and_logs_go_to_standard_error(write, cli, engine):
    write(
        "a.rules",
        'rule r where tick == 2:\n    log "at", now, (1, 2), [3], none\n'
        "stop when tick == 7\nmetric m = tick",
    )
    finished = cli("run", "a.rules", "--json", "--engine", engine)
    assert finished.json["runs"][0]["ticks"] == finished.json["runs"][0]["metrics"]["m"] == 7
    assert finished.err == "[tick 2] at 2 (1, 2) [3] none\n"


def test_coverage_counts_bodies_and_marks_the_idle(write, cli, engine):
    write(
        "a.rules",
        "event E\non E:\n    pass\nrule odd where tick mod 2 == 1:\n    send E\n"
        "rule idle where false:\n    pass",
    )
    counts = cli("run", "a.rules", "--coverage", "--json", "--seeds", 2, "--engine", engine).json[
        "coverage"
    ]
    assert {each["name"]: each["runs"] for each in counts} == {"odd": 100, "idle": 0, "on E": 100}
    assert re.search(r"rule idle .* 0 +never ran", cli("run", "a.rules", "--coverage").out)


def test_list_and_params(cli):
    assert {"pandemic", "tower-defense", "colony"} <= {
        s["name"] for s in cli("list", "--json").json["scenarios"]
    }
    assert re.search(
        r"p_cure +float +0.5 +0\.\.1 +The chance.*\(default 0.8\)",
        cli("params", "pandemic", "--set", "p_cure=50%").out,
    )
    assert "did you mean `pandemic`?" in cli("run", "pandemik").err


def test_the_profile_shares_out_the_run_and_does_not_change_it(cli, engine):
    command = ["run", "tower-defense", "--ticks", 400, "--engine", engine, "--json"]
    plain, timed = cli(*command).json, cli(*command, "--profile").json
    assert plain["runs"][0]["digest"] == timed["runs"][0]["digest"]
    spent = {each["name"]: each["seconds"] for each in timed["profile"]}
    assert sum(spent.values()) == pytest.approx(timed["runs"][0]["seconds"])
    assert spent["fly"] > 0 and spent["on Hurt for Target"] > 0 == spent["on Death in Split"]


CROWD = """\
space 100 by 100 wrap
var queue: list[P]
var turns = [float(i) for i in range(200)]
var few: list[P]
kind P:
    pos: vec = (uniform(0, 100), uniform(0, 100))
    n: int
setup:
    for i in range(200):
        queue += spawn P(n = i)
    few = queue[0:60]
rule work for P {}:
    {}
"""


@pytest.mark.parametrize(
    ("how", "line", "items"),
    [
        ("", "n = count(p in P where p != self and p.n > n)", 200),
        ("", "n = count(near(P, 90))", 199),
        ("sequential", "n = count(p in P where p.n > 3)", 200),
        ("sequential", "turns -= last(turns) else 0.0", 100),
        ("", "n = 1 if float(n) in turns else 0", 100),
        ("sequential", "n = lowest(p.n mod (n + 1) for p in P)?.n else 0", 200),
        # These have an index when the list or the kind is large, whether or not it is so yet.
        ("sequential", "queue -= last(queue) else self", None),
        ("", "n = 1 if self in queue[0:100] else 0", None),
        ("sequential", "n = lowest(p.n for p in few)?.n else 0", None),
        ("", "n = count(p in P where p.n > 3)", None),
        ("", "n = count(near(P, 5))", None),
        ("", "n = pick(P)?.n else 0", None),
    ],
)
def test_the_profile_points_at_a_quadratic_line(cli, tmp_path, engine, how, line, items):
    (rules := tmp_path / "crowd.rules").write_text(CROWD.format(how, line))
    command = ["run", rules, "--ticks", 1, "--engine", engine, "--profile"]
    found = [(e["line"], e["times"], e["items"]) for e in cli(*command, "--json").json["quadratic"]]
    assert found == ([(13, 200, items)] if items else [])
    assert ("crowd.rules:13 takes time that grows" in cli(*command).out) == bool(items)


def test_the_table_fits_a_narrow_window(cli, monkeypatch):
    monkeypatch.setattr("rulesim.report.console._PIPED_WIDTH", 70)
    rows = cli("run", "sir", "--seeds", 3).out.split("\n\n")[1].splitlines()
    # The heading, four metrics, and a note that takes two lines.
    assert len(rows) == 1 + 4 + 2 and max(map(len, rows)) == 70


def test_runs_that_the_last_tick_cut_short_are_counted(write, cli):
    write("a.rules", "param p = 1\nvar n = random_int(1, 9)\nmetric n = n\nstop when tick >= n * p")
    flags = ["a.rules", "--seeds", 30, "--ticks", 5]
    late = sum(run["metrics"]["n"] >= 5 for run in cli("run", *flags, "--json").json["runs"])
    assert (
        f"{30 - late} ended by `stop when`, and {late} reached the last tick"
        in cli("run", *flags).out
    )
    assert f"{late} of 30 runs reached the last tick" in cli("sweep", *flags, "--vary", "p=1").out


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_large_rule_in_a_test_may_use_threads(write, cli, jobs):
    rules = """
        kind A
        var total: int
        rule add for A:
            total += sum(i for i in range(4))
        test "each adds six":
            for i in range(12000):
                spawn A
            run 1 tick
            expect total == 72000
    """
    assert cli("test", write("m.rules", rules), "--jobs", jobs, "--json").json["passed"] == 1


def test_every_type_of_field_has_its_columns(write, cli, monkeypatch):
    monkeypatch.setattr(exports, "_MOST_WAITING", 20)
    rules = """
        enum Side: left, right
        behavior Bold for A
        kind A with Bold:
            n: int
            at: vec = (n, 0.5)
            rest: timer = 3s
            odd: bool = n mod 2 == 1
            side: Side = right
            aim: vec? = (1, 2) if n == 0 else none
            load: float[Side] = n
            path: list[int] = [-1, n]
            pal: A?
        setup:
            for i in range(4): spawn A(n = i)
        rule pair for A:
            pal = lowest(b.n for b in A where b.n == n + 1)
            if n == 1: destroy self
    """
    finished = cli("run", write("m.rules", rules), "--ticks", 1, "--out", "o")
    assert finished.code == 0, finished.err
    assert Path("o/entities/A.csv").read_text().splitlines() == [
        "seed,id,name,behaviors,n,at.x,at.y,rest,odd,side,aim.x,aim.y,load.left,load.right,path,pal",
        "1,1,,Bold,0,0.0,0.5,2.0,false,right,1.0,2.0,0.0,0.0,-1 0,",
        "1,3,,Bold,2,2.0,0.5,2.0,false,right,,,2.0,2.0,-1 2,4",
        "1,4,,Bold,3,3.0,0.5,2.0,true,right,,,3.0,3.0,-1 3,",
    ]


GATED = "diff a.rules --change=p=2 --seeds=8 --fail-on=change --engine=closures --report=r.md"


def test_a_reader_that_has_seen_enough_changes_neither_the_report_nor_the_gate(write):
    write("a.rules", "param p = 1\nmetric m = p")
    process = start(*GATED.split())
    process.stdout.close()
    assert (process.wait(), "Traceback" in process.stderr.read()) == (1, False)
    assert "higher" in Path("r.md").read_text(encoding="utf-8")


@pytest.mark.skipif(os.name == "nt" or not Path("/dev/full").exists(), reason="no full device")
def test_output_that_cannot_be_written_exits_2(write):
    write("a.rules", "param p = 1\nmetric m = p")
    with open("/dev/full", "w") as full:
        process = start(*GATED.split(), stdout=full)
    assert (process.wait(), "no space left" in process.stderr.read()) == (2, True)
    assert Path("r.md").exists()


def test_piped_output_keeps_any_script(write):
    process = start("run", write("a.rules", "metric 体力 = 1"), "--engine=closures")
    assert "体力" in process.communicate()[0]


def test_a_suggested_command_is_quoted_for_the_platform(monkeypatch):
    words = ["diff", "my game", "--metric", "p90(a)", "--set", "a=1"]
    monkeypatch.setattr(shell, "os", SimpleNamespace(name="nt"))
    assert shell.command_of(words) == 'rulesim diff "my game" --metric "p90(a)" --set a=1'
    monkeypatch.setattr(shell, "os", SimpleNamespace(name="posix"))
    assert shlex.split(shell.command_of(words))[1:] == words


def test_a_report_of_many_edits_fits_a_pull_requests_comment(write, cli):
    rows = [f"A card with a rather long name {n}" for n in range(1200)]
    for name, cost in (("old.csv", 1), ("new.csv", 2)):
        write(name, "name,cost\n" + "".join(f"{row},{cost}\n" for row in rows))
    write(
        "a.rules",
        'table Card from "old.csv":\n    cost: int\nmetric m = first(Card)?.cost',
    )
    assert cli("diff", "a.rules", "--with=new.csv", "--seeds=2", "--report=r.md").code == 0
    report = Path("r.md").read_text(encoding="utf-8")
    assert len(report) <= 65_536 and "1,200 edits" in report and "Not shown: " in report


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (["params"], ["5d", "1d..20d"]),
        (["diff", "--change=rest=36h", "--seeds=2"], ["5d → 1.5d"]),
        (["sweep", "--vary=rest=2d..3d:1d", "--seeds=2"], ["at rest=2d", "at rest=3d"]),
        (["tune", "--vary=rest=1d..9d:1d", "--target=days=6.5..7.5"], ["5d", "7d"]),
    ],
)
def test_a_param_in_days_is_shown_in_days(write, cli, command, told):
    rules = write("m.rules", "param rest = 5d in 1d..20d\nmetric days = rest / 1d")
    shown = cli(command[0], rules, "--set=ticks=1", *command[1:]).out
    assert all(each in shown for each in told) and "432000" not in shown


def test_a_note_does_not_land_on_the_progress_bar(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with ProgressBar("working").shown():
        notice("saved")
    # What is left of a line after it was last erased.
    rows = [row.rpartition("\x1b[2K")[2] for row in screen.getvalue().split("\n")]
    (row,) = (row for row in rows if "saved" in row)
    assert "working" not in row


@pytest.mark.parametrize(
    "scenario",
    [
        "[params",
        'rules = "main.rules"\nticks = "x"',
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n",
    ],
)
def test_check_reads_the_scenarios_in_sub_folders(write, cli, scenario):
    write("m/main.rules", "metric m = 1"), write("m/another-tool.toml", "colour = 1")
    assert cli("check", ".").code == 0
    write("m/scenario.toml", scenario)
    finished = cli("check", ".")
    assert finished.code == 2 and "scenario.toml" in finished.err
