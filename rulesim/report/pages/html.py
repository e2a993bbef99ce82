"""A report as one page that works offline. Jinja escapes all text, and the page runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from rulesim.report.pages.figures import Page
from rulesim.report.pages.svg import draw
from rulesim.version import __version__


def html(page: Page, command: str) -> str:
    environment = Environment(
        loader=PackageLoader("rulesim.report.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    return template.render(page=page, command=command, version=__version__, draw=draw)
