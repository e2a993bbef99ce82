"""Loads the model that a command names: finds its file, checks its rules, and configures it.

`load` goes from a `Request` to a `Scenario`. `with_settings` makes a changed copy of a scenario
without checking or compiling its rules again. Manifests and saved worlds are loaded by
`storage/loading.py`, which builds on this.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, listed, unknown
from rulesim.files import Files, absolute
from rulesim.language.dates import read_date
from rulesim.language.syntax.linker import link
from rulesim.locations import bundled_scenarios
from rulesim.scenario.configuring import configure
from rulesim.scenario.entries import Entry, entry_at
from rulesim.scenario.extending import read_with_bases
from rulesim.scenario.models import check_files, is_sheet
from rulesim.scenario.scenario import PROJECT_SCENARIO, Request, Scenario
from rulesim.scenario.settings.paths import Scope, reading_value
from rulesim.scenario.settings.setting import Setting

START = "start"
# Other tools' settings, which may lie in the same folder.
_FOREIGN = ("pyproject", "cargo", "ruff", "taplo", "uv", "pixi", "mise")


def scenarios_in(folder: Path) -> list[Path]:
    """Return the TOML files directly in a folder, except those of other well-known tools."""
    found = sorted(absolute(folder).glob("*.toml"))
    return [p for p in found if p.stem.lower() not in _FOREIGN and not p.name.startswith(".")]


def find_model(name: str | Path) -> Path:
    """Return the file that a name means: a scenario, rules, a folder or a bundled scenario."""
    path, bundled = Path(name), bundled_scenarios()
    if path.suffix and not path.is_dir():
        return absolute(path)
    if str(name) in bundled:
        return bundled[str(name)]
    for candidate in (
        Path(f"{path}.toml"),
        Path(f"{path}.rules"),
        path / PROJECT_SCENARIO,
        path / "main.rules",
    ):
        if candidate.is_file():
            return absolute(candidate)
    if path.is_dir():
        raise InputError(_no_model_in(path))
    diagnostic = unknown(
        Code.FILE, f"there is no file or bundled scenario named `{name}`", str(name), None, bundled
    )
    diagnostic.help = "`rulesim list` shows the bundled scenarios"
    raise InputError(diagnostic)


def _no_model_in(folder: Path) -> Diagnostic:
    """Return the error for a folder that has no default file. It lists those that could be run."""
    message = f"the folder `{folder}` has no `{PROJECT_SCENARIO}` or `main.rules`"
    found = [*scenarios_in(folder), *folder.glob("manifest.json"), *folder.glob("[!.]*.rules")]
    names = listed(f"`{(folder / each.name).as_posix()}`" for each in found)
    help = f"name one of its files: {names}" if found else "name a scenario or a rules file"
    return Diagnostic(Code.FILE, message, help=help)


def load(request: Request, files: Files | None = None) -> Scenario:
    """Return the scenario that a request asks for. `files` reads them, by default from the disk."""
    files = files or Files()
    document = read_document(request.path, files)
    paths = rules_paths(request, document)
    model = check_files(paths, files, document.get("tables"), start_of(request, document, files))
    return configure(request, model, document, files)


def with_settings(scenario: Scenario, settings: Sequence[Setting], anew: bool = False) -> Scenario:
    """Return a copy of a scenario with more settings. It shares the checked and compiled model.

    It shares the spawns too, unless a setting could change them or `anew` is true.
    """
    request = replace(scenario.request, settings=[*scenario.request.settings, *settings])
    if any(each.name == START for each in settings) and START not in scenario.model.params:
        return load(request, scenario.files)
    document, resolver = read_document(request.path, scenario.files), scenario.paths
    may_change_spawns = any(
        resolver.scope_of(each.name) is Scope.FIELD or each.name.startswith("limits.")
        for each in settings
    )
    must_read_spawns = anew or scenario.spawns.follow_params or may_change_spawns
    same_spawns = None if must_read_spawns else scenario
    return configure(request, scenario.model, document, scenario.files, same_spawns)


def start_of(request: Request, document: Entry, files: Files) -> datetime | None:
    """Return a scenario's `start`, if it has one. It is needed before the tables can be read."""
    written = [each for each in request.settings if each.name == START]
    # The rules may have a param of that name.
    if written:
        rules = [each for each in rules_paths(request, document) if not is_sheet(each[0])]
        declared = link(rules, files).declarations.get(("value", START))
        is_param = declared and declared.word == "param"
        written = [each for each in written if each.is_for_the_run or not is_param]
    if not (entry := written[-1].entry if written else document.get(START)):
        return None
    with reading_value(START, entry.span):
        return read_date(entry.plain)


def read_document(path: Path, files: Files) -> Entry:
    """Return a scenario file's TOML. A rules file stands for a scenario that only names it."""
    if path.suffix.lower() == ".toml":
        return read_with_bases(path, files)
    source = files.read(path)
    if path.suffix.lower() != ".rules":
        message = f"`{source.name}` is neither a scenario (.toml) nor rules (.rules)"
        raise InputError(Diagnostic(Code.FILE, message))
    return entry_at({"rules": path.name}, source.line_span(1))


def rules_paths(request: Request, document: Entry) -> list[tuple[Path, Span | None]]:
    """Return the rules files and sheets to load, in order, each with the place that names it."""
    added: list[tuple[Path, Span | None]] = [(path, None) for path in request.extra_rules]
    if request.rules:
        return [(request.rules, None), *added]
    named = document.items("rules")
    if not named or not all(isinstance(entry.value, str) for entry in named):
        span = document.at(["rules"]).span
        help = 'write `rules = "main.rules"` at the top, or a list of files'
        raise InputError(
            Diagnostic(Code.SETTING, "a scenario must name its rules", span, help=help)
        )
    return [*((entry.path, entry.span) for entry in named), *added]
