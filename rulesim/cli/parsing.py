"""Builds the command-line parser: its `--help` pages, and its errors for flags that are misused.

A command's docstring is its help page. The first line is its summary in `rulesim --help`, and the
lines after `Examples:` are printed below its flags.
"""

import inspect
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rulesim.diagnostics import InputError, misuse
from rulesim.version import __version__

COMMANDS = (
    *("new", "run", "watch", "check", "test", "diff", "explain"),
    *("sweep", "tune", "params", "schema", "lsp", "list"),
)
_EXAMPLES = "Examples:"
# What to use instead of a flag that only other commands have: the commands, the flags, the advice.
_INSTEAD = [
    ("run", "--at", "to continue a run with other settings, `--save` it and run the saved world"),
    ("run check test sweep tune params", "--change", "use `--set NAME=VALUE`"),
    ("run", "--vary --each --across", "to try several values, use `rulesim sweep` with `--vary`"),
    ("run sweep", "--max-seeds", "use `--seeds N`"),
    ("watch explain", "--seeds --max-seeds", "it runs one seed; choose that with `--seed N`"),
    ("test", "--ticks --duration", "to change how long targets run, use `--set duration=TIME`"),
    ("test", "--metric", "use `--target NAME=RANGE` to judge a metric, or `--only TEXT` to filter"),
    ("diff explain params", "--top", "use `--all` to show every row"),
    ("diff", "--vary", "use `--each` to compare several values, or `--across` to repeat the diff"),
    ("explain", "--metric", "use `--field NAME`, with a field or a var that the metric reads"),
    ("sweep tune", "--all --top", "use `--report FILE.html`, which has every row"),
    ("sweep tune", "--each --across", "use `--vary`"),
    ("tune", "--seeds --max-seeds", "it chooses its own seeds; limit its runs with `--budget N`"),
    ("tune", "--metric --goal", "use `--target NAME=RANGE`, `--maximize` or `--minimize`"),
    ("tune", "--draws", "tune without draws, then check the result with `rulesim test --draws`"),
]


class Subcommand(TyperCommand):
    """A command whose help has examples and no Python types, and whose flag errors give advice."""

    @property
    def flags(self) -> set[str]:
        return {flag for param in self.params for flag in param.opts}

    @property
    def examples(self) -> list[str]:
        return inspect.cleandoc((self.help or "").partition(_EXAMPLES)[2]).splitlines()

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(each.metavar or "" for each in self.params if _is_argument(each)), "[OPTIONS]"]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text((self.help or "").partition(_EXAMPLES)[0].strip())

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        params: list[Any] = self.get_params(ctx)
        for each in params:
            if _is_argument(each):
                # Under an old typer, a new click drops an argument's help.
                sections["Arguments"].append((each.metavar, each.help or ""))
            elif not each.hidden:
                flags = ", ".join([*each.opts, *each.secondary_opts])
                sections["Options"].append((f"{flags} {each.metavar or ''}".strip(), each.help))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        # These are not wrapped, so that each can be copied.
        formatter.write(f"\n{_EXAMPLES}\n" + "".join(f"  {each}\n" for each in self.examples))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if error.param is None or _is_argument(error.param):
                raise
            reason = error.message.removeprefix("Value error, ").removesuffix(".")
            raise misuse(f"`{error.param.opts[0]}`: {reason}") from None
        except Exception as error:
            # Typer does not export the class of its error for an unknown flag.
            flag = getattr(error, "option_name", "")
            if flag and flag not in self.flags and (advice := self._flag_of_others(flag)):
                raise advice from None
            raise

    def _flag_of_others(self, flag: str) -> InputError | None:
        """Return the error for a flag that only other commands have, or None if none has it."""
        owners = [f"`{name}`" for name, each in parser().commands.items() if flag in each.flags]
        if not owners:
            return None
        error = misuse(f"`rulesim {self.name}` has no `{flag}` flag")
        (diagnostic,) = error.diagnostics
        diagnostic.notes = [f"these commands have it: {', '.join(owners)}"]
        diagnostic.help = f"`rulesim {self.name} --help` lists its flags"
        for commands, flags, advice in _INSTEAD:
            if self.name in commands.split() and flag in flags.split():
                diagnostic.help = advice
        return error


def _is_argument(param: Any) -> bool:
    return bool(param.param_type_name == "argument")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rulesim {__version__}")
        raise typer.Exit


def _top_level(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Run simulations written in the rules language, and find out what a change to one does.

    Start with `rulesim new NAME`, or run a model from `rulesim list`. For a command's flags and
    examples, use `rulesim COMMAND --help`.
    """


@cache
def parser(only: str | None = None) -> Any:
    """Return the parser of all the commands, or of `only` one, which starts faster."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_top_level)
    for name in [only] if only else COMMANDS:
        home = "listing" if name == "list" else name
        app.command(name, cls=Subcommand)(getattr(import_module(f"rulesim.cli.{home}"), home))
    return typer.main.get_command(app)
