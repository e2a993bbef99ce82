"""`--report`, `--plot` and `--gif`. What would stop one is found before the run."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rulesim.cli import options as o
from rulesim.diagnostics import visible
from rulesim.extras import need

if TYPE_CHECKING:
    from rulesim.config.scenario import Scenario
    from rulesim.report.pages.figures import Page
    from rulesim.runtime.compiled import Compiled

_MARKDOWN = (".md", ".markdown")


def _check(flag: str, path: Path, endings: tuple[str, ...], out: Path | None) -> None:
    if path.suffix.lower() not in endings:
        named = [each for each in endings if each not in (".htm", ".markdown")]
        raise o.misuse(f"`{flag}` cannot write `{path.name}`", f"end it in {' or '.join(named)}")
    if not (path.parent.is_dir() or path.parent == out):
        raise o.misuse(f"there is no folder `{path.parent}` for `{flag}`")
    if flag != "--report":
        need("matplotlib", "plot", f"`{flag}`")


def _save(path: Path, data: bytes) -> None:
    from rulesim.files.writing import write_atomically
    from rulesim.storage.folder import writing

    with writing(path):
        write_atomically(path, data)


class Outputs:
    def __init__(
        self,
        report: Path | None,
        plot: Path | None,
        out: Path | None,
        gif: Path | None = None,
        has_markdown: bool = False,
    ) -> None:
        self.report, self.plot, self.gif = report, plot, gif
        if report:
            _check("--report", report, (".html", ".htm", *_MARKDOWN * has_markdown), out)
        if plot:
            _check("--plot", plot, (".png", ".svg", ".pdf"), out)
        if gif:
            _check("--gif", gif, (".gif",), out)

    def write(self, page: "Callable[[], Page]", markdown: Callable[[], str] = str) -> None:
        if self.report and self.report.suffix.lower() in _MARKDOWN:
            _save(self.report, visible(markdown()).encode(errors="replace"))
        elif self.report:
            from rulesim.report.pages.html import html

            _save(self.report, visible(html(page(), o.command_line())).encode(errors="replace"))
        if self.plot:
            from rulesim.report.pages.plots import plot

            _save(self.plot, plot(page(), self.plot.suffix.lower()[1:]))

    def animate(self, scenario: "Scenario", compiled: "Compiled", ticks: int) -> None:
        if self.gif:
            from rulesim.report.animation import animate
            from rulesim.report.terminal import ProgressBar

            with ProgressBar("animating").shown() as bar:
                data = animate(scenario, compiled, ticks, bar)
            _save(self.gif, data)
