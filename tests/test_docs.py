"""The manual's samples and commands run as written, each page's in order and in one folder.

A block marked `file=NAME` is added to that file. A `diff` block marked `from=OLD to=NEW` writes an
edited copy. A `console` block also has its output compared; `UPDATE_SNAPSHOTS=1` rewrites that.
"""

import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import tomli
from conftest import ROOT

from rulesim.cli import watch
from rulesim.scenario.schema import Limits
from rulesim.tui.app import LiveView

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(.*?)\n(.*?)^```", re.S | re.M)


def as_any_shell_shows(output):
    """The pages quote commands for a POSIX shell, and Windows needs other quotes."""
    return re.sub("['\"]", "", output) if os.name == "nt" else output


@pytest.fixture
def shell(write, cli, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")

    def glance(view):
        view.session.reload()
        view.session.step()
        assert not view.session.errors and view.layout.lines(view.session, 80, 24)

    monkeypatch.setattr(watch, "has_terminal", lambda: True)
    monkeypatch.setattr(LiveView, "run", glance)

    def shell(command, is_shortened=True):
        program, *words = shlex.split(command, comments=True)
        if program == "cd":
            return os.chdir(*words)
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        # A gate or a goal needs more seeds to pass.
        seeds = 8 if "--fail-on" in words else 64 if "--goal" in words else 2
        fewer = ["--seeds", seeds] if is_shortened and words[0] in ("diff", "sweep") else []
        if is_shortened and words[0] in ("diff", "sweep") and "pandemic" in words:
            fewer += ["--duration=2s"]
        fewer += ["--seeds=4"] if is_shortened and words[0] == "run" and "--seeds" in words else []
        fewer += ["--set=people=1000"] if "city" in words else []
        fewer += ["--ticks=20"] if "--gif" in words else []
        finished = cli(*words, *fewer)
        assert finished.code == 0 and (finished.out or words[0] == "watch"), command + finished.err
        if target:
            write(target, finished.out)
        return re.sub(r"\ndigest \w+\n", "", finished.out)

    return shell


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, shell, write, cli, capsys):
    text = page.read_text(encoding="utf-8")
    for language, option, block in BLOCK.findall(text):
        if option.startswith("file="):
            with open(option[5:], "a", encoding="utf-8") as file:
                file.write(block)
        elif language == "diff":
            old, new = (each.partition("=")[2] for each in option.split())
            removed, added = (line[1:] for line in block.splitlines())
            rules = Path(old).read_text(encoding="utf-8")
            assert removed in rules
            write(new, rules.replace(removed, added))
        elif language == "rules":
            finished = cli("test" if "\ntest " in block else "run", write("sample.rules", block))
            assert (finished.code, finished.err) == (0, "")
        elif language == "sh":
            for command in block.splitlines():
                if not command.startswith("make "):
                    shell(command)
        elif language == "console":
            command, _, shown = block.removeprefix("$ ").partition("\n")
            output = shell(command, is_shortened=False)
            if os.environ.get("UPDATE_SNAPSHOTS"):
                text = text.replace(f"{block}```", f"$ {command}\n{output}```")
                page.write_text(text, encoding="utf-8")
            else:
                assert as_any_shell_shows(output) == as_any_shell_shows(shown)
        elif language == "python" and not option:
            capsys.readouterr()
            exec(block, {})
            assert len(capsys.readouterr().out.splitlines()) == block.count("print(")
        elif language in ("json", "toml"):
            assert (json if language == "json" else tomli).loads(block)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


@pytest.mark.parametrize(
    "path",
    sorted(set(ROOT.glob("examples/**/*.rules")) - set(ROOT.glob("examples/*/tests.rules"))),
    ids=lambda path: path.stem,
)
def test_the_commands_at_the_top_of_an_example(path, shell):
    commands = re.findall("# +(rulesim .*)", path.read_text(encoding="utf-8"))
    assert commands and all(map(shell, commands))


def test_the_page_of_functions_is_current_and_whole():
    made = runpy.run_path(str(ROOT / "docs/make_functions.py"))
    assert made["PAGE"].read_text(encoding="utf-8") == made["page"](), "run `make docs`"
    assert all(each.doc for each in made["GLOSSARY"].values())


def test_the_page_of_limits_has_each_default():
    text = (ROOT / "docs/limits.md").read_text(encoding="utf-8").replace(",", "")
    assert [n for n, value in Limits() if f"| `{n}` | {value} |" not in text] == []
