"""A report as one page that works offline. Jinja escapes all text, and the page runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from rulesim.report.figures import Page
from rulesim.report.svg import draw
from rulesim.version import __version__


def html(page: Page, command: str) -> str:
    environment = Environment(
        loader=PackageLoader("rulesim.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    return template.render(page=page, command=command, version=__version__, draw=draw)
