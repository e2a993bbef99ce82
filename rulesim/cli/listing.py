from rulesim.cli import options as o

_SIZES = "-small", "-large", "-huge"


def listing(json: o.Json = False) -> None:
    """List the bundled scenarios."""
    from rulesim.locations import bundled_scenarios
    from rulesim.report.terminal import FORMAT, show, show_json, table, text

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
        show_json({"format": FORMAT, "scenarios": scenarios})
        return
    for group in ("worlds", "benchmarks"):
        rows = table("", "", header=False)
        for scenario in (each for each in scenarios if each["group"] == group):
            rows.add_row(text(scenario["name"], "bold"), text(scenario["description"]))
        show(*[""] * (group != "worlds"), text(group.capitalize(), "dim"), rows)
