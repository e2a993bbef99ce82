"""Prints to the terminal: lines of text, JSON, notices and the progress bar.

A user's text is only ever printed as text, never as markup or as escape codes. So everything that
is printed goes through `text` or `line`. Whole reports are laid out by `render/terminal.py`.
"""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.text import Text

from rulesim.diagnostics import Code, Diagnostic, WriteError
from rulesim.outputs.json_files import json_text
from rulesim.report.formatting import on_one_line

if TYPE_CHECKING:
    from rulesim.runtime.results import LogLine

# What stands in for each symbol, in a terminal that cannot show Unicode.
_ASCII = str.maketrans(
    {
        **dict(zip("▁▂▃▄▅▆▇█", "_.,-=+*#", strict=True)),
        **dict(zip("┌─│·├└▲▼✓✗×≈", "+-|:|+^v+xx~", strict=True)),
        **dict(zip("┤┐┘┼●░▒▓", "++++o-+*", strict=True)),
        **{"→": "->", "←": "<-", "↓": "v", "…": "...", "±": "+-"},
    }
)
# Piped output is not wrapped to fit a window that is not there.
_PIPED_WIDTH = 200


@contextmanager
def printing(stream: IO[str]) -> Iterator[None]:
    """Guard some printing to a stream, and raise `WriteError` if standard output fails.

    A reader that closes its pipe early, as `head` does, is not a failure: the rest is discarded.
    """
    try:
        yield
        stream.flush()
    except OSError as error:
        with open(os.devnull, "w", encoding="utf-8") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # Windows reports a closed pipe as an invalid argument.
        if error.errno not in (errno.EPIPE, errno.EINVAL) and stream is sys.stdout:
            message = f"cannot write the output: {(error.strerror or str(error)).lower()}"
            raise WriteError(Diagnostic(Code.FILE, message)) from None


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Raise the error for `printing` to handle. Rich would exit the process."""
        raise BrokenPipeError(errno.EPIPE, "")


def console(stderr: bool = False) -> Console:
    """Return a console for standard output or standard error, which reads no markup."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPED_WIDTH
    return _Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        width=width,
        force_terminal=is_terminal,
    )


def is_unicode() -> bool:
    """Return whether the terminal can show Unicode."""
    # The live view puts a stand-in with no encoding in the place of standard output.
    encoding = getattr(sys.stdout, "encoding", None) or getattr(sys.__stdout__, "encoding", "")
    return str(encoding).lower().startswith("utf")


def text(content: str, style: str = "") -> Text:
    """Return a string as one line that is safe to print, in one of rich's styles."""
    safe = on_one_line(content)
    return Text(safe if is_unicode() else safe.translate(_ASCII), style)


def line(*parts: str | tuple[str, str]) -> Text:
    """Return one line made of strings, and of pairs of a string and its style."""
    return Text.assemble(*(text(part) if isinstance(part, str) else text(*part) for part in parts))


def show(*items: RenderableType, stderr: bool = False, width: int | None = None) -> None:
    """Print the items. Tables and paragraphs keep within `width`; the window wraps plain lines."""
    output = console(stderr)
    if stderr and sys.stderr is not output.file:
        # A progress bar stands in for the stream, and prints what it is given above itself.
        with output.capture() as captured:
            output.print(*items, sep="\n", soft_wrap=True)
        sys.stderr.write(captured.get())
        return
    with printing(output.file):
        for item in items:
            if isinstance(item, Text | str):
                output.print(item, soft_wrap=True)
                continue
            with output.capture() as captured:
                output.print(item, width=width, crop=False)
            output.file.write("".join(f"{row.rstrip()}\n" for row in captured.get().splitlines()))


def notice(message: str) -> None:
    """Print a note on standard error."""
    show(line(("note: ", "bold cyan"), message), stderr=True)


def show_json(document: dict[str, Any]) -> None:
    show_pieces([json_text(document), "\n"])


def show_pieces(pieces: Iterable[str]) -> None:
    """Write text to standard output as it is, one piece at a time."""
    with printing(sys.stdout):
        sys.stdout.writelines(pieces)


def show_log(logged: "LogLine", with_seed: bool = False) -> None:
    """Print the output of a `log` statement on standard error, after its tick and its entity."""
    context = [f"seed {logged.seed}" if with_seed else "", f"tick {logged.tick}", logged.actor]
    show(line((f"[{', '.join(filter(None, context))}] ", "dim"), logged.text), stderr=True)


class ProgressBar:
    """A progress bar on standard error. It shows only in a terminal, and is erased at the end."""

    def __init__(self, title: str) -> None:
        self._bar: Any = None
        if sys.stderr.isatty():
            from rich.progress import (
                BarColumn,
                Progress,
                TaskProgressColumn,
                TextColumn,
                TimeRemainingColumn,
            )

            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeRemainingColumn(),
            )
            self._bar = Progress(
                *columns, console=console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task(text(title).plain, total=None)

    def stage(self, title: str) -> None:
        """Start the bar again under another title."""
        if self._bar:
            self._bar.reset(self._task, description=text(title).plain)

    def __call__(self, done: float, total: int) -> None:
        if self._bar:
            self._bar.update(self._task, completed=done, total=total)

    @contextmanager
    def shown(self) -> Iterator["ProgressBar"]:
        if self._bar:
            with self._bar:
                yield self
        else:
            yield self
