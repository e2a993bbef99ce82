"""Each `--help` is a page of the manual, and a flag that a command lacks gets advice."""

import re
import shlex

import pytest

from rulesim.cli.parsing import _INSTEAD, COMMANDS, parser


def test_no_summary_is_cut_off(cli):
    listed = cli("--help").out.partition("Commands:")[2]
    assert len(listed.strip().splitlines()) == len(COMMANDS) and "..." not in listed


@pytest.mark.parametrize("name", COMMANDS)
def test_a_page_has_examples_that_parse_and_no_python_types(name, cli):
    page, command = cli(name, "--help").out, parser().commands[name]
    assert not re.search(r"<\w|x[<>]=|[{}]|\[required", page)
    assert command.examples
    for example in command.examples:
        assert f"\n  {example}\n" in page
        program, named, *words = shlex.split(example.partition(" > ")[0])
        assert (program, named) == ("rulesim", name)
        command.make_context(name, words)


def test_a_flag_of_another_command_gets_advice(cli):
    for commands, flags, advice in _INSTEAD:
        for name in commands.split():
            for flag in flags.split():
                finished = cli(name, "sir", f"{flag}=1")
                assert finished.code == 2 and f"has no `{flag}` flag" in finished.err
                assert advice in finished.err
    assert "these commands have it: `diff`\n" in cli("run", "sir", "--blame").err
    assert "--seeds" in cli("run", "sir", "--seedz=2").err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--seeds=auto", "only `rulesim diff` accepts `--seeds auto`"),
        ("--seeds=0", "`--seeds`: expected a whole number from 1 to 100,000,000, not `0`"),
        ("--jobs=1025", "`--jobs`: expected a whole number from 1 to 1,024, not `1025`"),
        ("--ticks=1.5", "`--ticks`: expected a whole number of 0 or more, not `1.5`"),
    ],
)
def test_a_number_is_checked(flag, message, cli):
    finished = cli("run", "sir", flag)
    assert finished.code == 2 and message in finished.err


def test_run_all_shows_every_group_of_a_ranking(write, cli):
    names = ", ".join(f"g{n}" for n in range(40))
    write("a.rules", f"enum G: {names}\nmetric m[g in G] = 1")
    assert "more in between" in cli("run", "a.rules", "--ticks=1").out
    shown = cli("run", "a.rules", "--ticks=1", "--all").out
    assert len(re.findall(r" g\d+ ", shown)) == 40
    assert cli("run", "a.rules", "--all", "--top=3").code == 2
