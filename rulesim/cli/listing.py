"""The `list` command: shows the scenarios that come with rulesim."""

from rulesim.cli import options as o

# A scenario whose name has one of these endings is a benchmark.
_SIZES = "-small", "-large", "-huge"


def listing(json: o.Json = False) -> None:
    """List the example models that come with rulesim.

    Use any of these names as the MODEL of another command.

    Examples:
        rulesim list
    """
    from rulesim.locations import bundled_scenarios
    from rulesim.report.console import show_json
    from rulesim.report.document import Column, Section, Table
    from rulesim.report.formatting import JSON_FORMAT
    from rulesim.report.render.terminal import show_sections

    scenarios = [
        {
            "name": name,
            "description": path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# "),
            "file": str(path),
            "group": "benchmarks" if name.endswith(_SIZES) else "worlds",
        }
        for name, path in bundled_scenarios().items()
    ]
    if json:
        show_json({"format": JSON_FORMAT, "scenarios": scenarios})
        return
    columns, sections = [Column("name", "name", "strong"), Column("description")], []
    for group in ("worlds", "benchmarks"):
        rows = [[each["name"], each["description"]] for each in scenarios if each["group"] == group]
        table = Table(columns, rows, needs_headings=False)
        sections.append(Section(group.capitalize(), [table], needs_title=True))
    show_sections(*sections)
