"""The `new` command: writes the files of a new project."""

import os
from pathlib import Path
from typing import Annotated

import typer

from rulesim.cli import options as o
from rulesim.diagnostics import misuse
from rulesim.shell import command_of

_FIRST_STEPS = {
    "rulesim run .": "run it",
    "rulesim watch .": "watch it live while you edit it",
}
_STARTER_STEPS = {
    "rulesim test": "run tests.rules, and check the targets",
    "rulesim diff . --with clever.rules": "see what a variant changes",
    "rulesim tune . --with clever.rules": "find values that meet the targets again",
    "rulesim sweep .": "try a range of values",
}


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The folder to create.")],
    world: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="WORLD",
            autocompletion=o.model_names,
            help="Start from a copy of a world in `rulesim list`.",
        ),
    ] = None,
) -> None:
    """Create a project that is ready to run.

    It has rules, a sheet, a scenario with targets, tests, and a GitHub workflow that checks pull
    requests.

    Examples:
        rulesim new meadow
        rulesim new towers --from tower-defense
    """
    from rulesim.files.writing import real_path, write_atomically, writing
    from rulesim.report.console import notice
    from rulesim.report.document import Block, Column, Line, Paragraph, Section, Table
    from rulesim.report.render.terminal import show_sections
    from rulesim.scaffold.starters import project_files
    from rulesim.scaffold.workflows import enclosing_repository, ignored_files, workflow_files

    files = project_files(world)
    with writing(folder):
        if taken := [name for name in files if (folder / name).exists()]:
            raise misuse(f"`{folder / taken[0]}` already exists", "choose another folder name")
        real = real_path(folder)
        repository = enclosing_repository(real)
        for_ci = workflow_files(real, repository or real)
    for path, data in ({folder / name: data for name, data in files.items()} | for_ci).items():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
    made: list[Block] = [Line(f"Created {folder}, with these files:"), Paragraph(", ".join(files))]
    if for_ci:
        added = ", ".join(path.relative_to(repository or real).as_posix() for path in for_ci)
        heading = f"Added a GitHub workflow that checks pull requests, in {repository or folder}:"
        made += [Line(heading), Paragraph(added)]
    steps = {command_of([str(folder)], "cd"): ""} | _FIRST_STEPS
    steps |= {"rulesim params .": "see what can be set"} if world else _STARTER_STEPS
    if not repository:
        steps["git init"] = "make this folder a repository, for the workflow"
    columns = [Column("command", "code", "strong"), Column("meaning", style="quiet")]
    table = Table(columns, list(steps.items()), needs_headings=False)
    show_sections(Section("", made), Section("Next steps", [table], needs_title=True))
    if repository and (ignored := ignored_files(repository, for_ci)):
        command = command_of(["add", "--force", *map(os.path.relpath, ignored)], "git")
        notice(f"git ignores files that the workflow needs; add them with `{command}`")
