from rulesim.cli import options as o


def listing(json: o.Json = False) -> None:
    """List the bundled scenarios."""
    from rulesim.locations import bundled_scenarios
    from rulesim.report.terminal import FORMAT, show, show_json, table, text

    scenarios = [
        {
            "name": name,
            "description": path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# "),
            "file": str(path),
        }
        for name, path in bundled_scenarios().items()
    ]
    if json:
        show_json({"format": FORMAT, "scenarios": scenarios})
        return
    rows = table("", "", header=False)
    for scenario in scenarios:
        rows.add_row(text(scenario["name"], "bold"), text(scenario["description"]))
    show(rows)
