"""Writes the files of `--report`, `--plot` and `--gif`, whose paths are checked before the run."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rulesim.cli import options as o
from rulesim.diagnostics import misuse, visible
from rulesim.extras import need

if TYPE_CHECKING:
    from rulesim.report.document import Document
    from rulesim.runtime.compiled import Compiled
    from rulesim.scenario.scenario import Scenario

_MARKDOWN = (".md", ".markdown")
_WORKBOOK = ".xlsx"
_FOLDER_SUFFIXES = (".csv", ".json", ".parquet")


def input_paths(named: Iterable[str], scenarios: "Iterable[Scenario]") -> set[Path]:
    """Return the files that a command reads: those that it names, and all that its models use."""
    paths = set(map(Path, named))
    for scenario in scenarios:
        paths.update(scenario.files.sources)
        if past := scenario.request.past:
            paths |= input_paths([str(past.world.path)] if past.world else [], [past.scenario])
    return paths


def _check(flag: str, path: Path, endings: tuple[str, ...], out: Path | None) -> None:
    """Raise `InputError` if a flag's file has the wrong ending, or could not be written."""
    from rulesim.files.writing import check_writable, real_path, writing

    if path.suffix.lower() not in endings:
        named = [each for each in endings if each not in (".htm", ".markdown")]
        raise misuse(
            f"`{flag}` cannot write `{path.name}`", f"end its name in {' or '.join(named)}"
        )
    target, folder = real_path(path), real_path(out) if out else None
    if folder and (
        folder.is_relative_to(target)
        or (target.is_relative_to(folder) and target.suffix.lower() in _FOLDER_SUFFIXES)
    ):
        raise misuse(f"`{flag}` and `--out` would both write `{path}`", "give each its own name")
    if target.parent != folder or target.parent.is_dir():
        if not path.parent.is_dir():
            raise misuse(f"there is no folder `{path.parent}` for `{flag}`")
        with writing(path):
            check_writable(path)
    if flag in ("--plot", "--gif"):
        need("matplotlib", "plot", f"`{flag}`")


def _save(path: Path, data: bytes) -> None:
    from rulesim.files.writing import write_atomically, writing

    with writing(path):
        write_atomically(path, data)


class Outputs:
    """The files that one command was asked for. The constructor checks each path."""

    def __init__(
        self,
        report: Path | None,
        plot: Path | None,
        out: Path | None,
        gif: Path | None = None,
        save: Path | None = None,
    ) -> None:
        from rulesim.storage.loading import WORLD

        self.report, self.plot, self.gif = report, plot, gif
        self._paths: dict[str, Path] = {}
        for flag, path, endings in (
            ("--report", report, (".html", ".htm", *_MARKDOWN, _WORKBOOK)),
            ("--plot", plot, (".png", ".svg", ".pdf")),
            ("--gif", gif, (".gif",)),
            ("--save", save, (WORLD,)),
        ):
            if path:
                _check(flag, path, endings, out)
                self._paths[flag] = path

    def protect(self, inputs: Iterable[Path], saves_in_place: bool = False) -> None:
        """Refuse to write over one of the command's inputs, or to write one file twice."""
        from rulesim.files.writing import is_same_file

        taken = dict.fromkeys(inputs, "this command reads")
        for flag, path in self._paths.items():
            is_allowed = (flag == "--save" and saves_in_place) or path.is_char_device()
            for other, use in taken.items():
                if not is_allowed and is_same_file(path, other):
                    message = f"`{flag} {path}` would replace `{other.name}`, which {use}"
                    raise misuse(message, f"give `{flag}` another file")
            taken[path] = f"`{flag}` writes"

    def write(self, build: "Callable[[], Document]") -> None:
        """Write the `--report` and the `--plot`. The document is built only if there is one."""
        if not (self.report or self.plot):
            return
        document = build()
        if self.report and self.report.suffix.lower() == _WORKBOOK:
            from rulesim.report.render.workbook import workbook

            _save(self.report, workbook(document, o.command_line()))
        elif self.report:
            if self.report.suffix.lower() in _MARKDOWN:
                from rulesim.report.render.markdown import markdown as render
            else:
                from rulesim.report.render.html import html as render
            _save(self.report, visible(render(document, o.command_line())).encode(errors="replace"))
        if self.plot:
            from rulesim.report.console import notice
            from rulesim.report.render.plots import NO_CHART, plot

            picture, charts = plot(document, self.plot.suffix.lower()[1:], o.command_line())
            _save(self.plot, picture)
            if not charts:
                notice(f"`{self.plot}` {NO_CHART}")

    def animate(self, scenario: "Scenario", compiled: "Compiled", ticks: int) -> None:
        """Write the `--gif`, if there is one, by running the first seed again."""
        if self.gif:
            from rulesim.report.console import ProgressBar
            from rulesim.report.world.animation import animate

            with ProgressBar("animating").shown() as bar:
                data = animate(scenario, compiled, ticks, bar)
            _save(self.gif, data)
