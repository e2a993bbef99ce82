"""The manual's samples and commands run as written, as do the commands at the top of examples."""

import re
import shlex
import shutil

import pytest
from conftest import ROOT

from rulesim.language.builtins import BUILTINS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


COMMANDS = [
    line for block in blocks("sh") for line in block.splitlines() if line.startswith("rulesim ")
]
COMMANDS += [
    c
    for path in sorted(ROOT.glob("examples/*.rules"))
    for c in re.findall("# +(rulesim .*)", path.read_text())
]


@pytest.mark.parametrize("sample", blocks("rules"), ids=lambda sample: sample.split("\n")[0])
def test_rules_sample(write, cli, sample):
    finished = cli("test" if "\ntest " in sample else "run", write("sample.rules", sample))
    assert (finished.code, finished.err) == (0, "")


@pytest.mark.parametrize("sample", blocks("python"), ids=lambda sample: sample.split("\n")[0])
def test_python_sample(sample, capsys):
    exec(sample, {})
    assert len(capsys.readouterr().out.splitlines()) == sample.count("print(")


@pytest.mark.parametrize("command", COMMANDS)
def test_command(write, cli, command):
    shutil.copytree(ROOT / "examples", "examples")
    words = shlex.split(command, comments=True)[1:]
    finished = cli(*words, *["--seeds", 2] * (words[0] == "diff"))
    assert finished.code == 0 and finished.out


def test_the_reference_names_every_built_in():
    reference = (ROOT / "docs/language.md").read_text()
    assert [name for name in BUILTINS if not re.search(rf"`{name}[`(]", reference)] == []
