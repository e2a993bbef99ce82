import shlex
from pathlib import Path
from typing import Annotated

import typer

from rulesim.cli import options as o

_NEXT_STEPS = {
    "rulesim run .": "run it",
    "rulesim watch .": "watch it, while you edit main.rules",
    "rulesim test": "run tests.rules",
    "rulesim diff . --with clever.rules": "see what a variant changes",
    "rulesim sweep .": "try a range of values",
}


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The folder to make.")],
) -> None:
    """Start a project: rules, a scenario, tests, and a variant to diff."""
    from rulesim.files import write_atomically
    from rulesim.locations import RULES
    from rulesim.report.terminal import show, table, text
    from rulesim.storage.folder import writing

    starter = sorted((RULES / "starter").iterdir())
    with writing(folder):
        if taken := [each.name for each in starter if (folder / each.name).exists()]:
            raise o.misuse(f"`{folder / taken[0]}` is there already", "choose another name")
        folder.mkdir(parents=True, exist_ok=True)
        for each in starter:
            write_atomically(folder / each.name, each.read_bytes())
    steps = table("", "", header=False)
    for command, meaning in {f"cd {shlex.quote(str(folder))}": "", **_NEXT_STEPS}.items():
        steps.add_row(text(command, "bold"), text(meaning, "dim"))
    show(text(f"Made {folder}, with {', '.join(each.name for each in starter)}."), "", steps)
