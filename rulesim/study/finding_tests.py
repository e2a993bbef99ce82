"""Finds what `rulesim test` should check, in the models and folders that are named to it.

There are two sorts of thing: the `test` blocks in rules files, and the scenarios that have
`[targets]`, which are ranges that their metrics should lie in.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rulesim.diagnostics import Diagnostic, InputError, Span, in_reading_order
from rulesim.files import Files, absolute
from rulesim.language.ir.model import CheckedModel, Test
from rulesim.language.syntax.linker import link
from rulesim.locations import RULES
from rulesim.scenario.loading import find_model, read_document, rules_paths
from rulesim.scenario.models import check_files
from rulesim.scenario.projects import (
    models_under,
    scenarios_under,
    start_for,
    whole_model,
)
from rulesim.scenario.scenario import Request
from rulesim.storage.loading import is_stored, load_any

# The rules files of one model, each with the place that names it, if there is one.
Paths = list[tuple[Path, Span | None]]


def find_tests(
    names: Sequence[str], extra: Sequence[Path] = ()
) -> list[tuple[CheckedModel, list[Test]]]:
    """Return each model that has tests, with those of its tests that no earlier model had.

    `extra` holds rules files to add to every model. The standard library's own tests are included
    only when it is named. Raise `InputError` with the errors of all the files together.
    """
    files, suites, seen = Files(), [], set()
    errors: list[Diagnostic] = []
    for name in names:
        in_library = absolute(name).is_relative_to(RULES / "std") or absolute(name) == RULES
        try:
            for paths in _models_of(name, files):
                try:
                    start = start_for(
                        Path(paths[0][0]) if Path(name).is_dir() else find_model(name), files
                    )
                    model = check_files(
                        [*paths, *((path, None) for path in extra)], files, start=start
                    )
                except InputError as error:
                    errors += error.diagnostics
                    continue
                tests = {(test.span.source.path, test.name): test for test in model.tests}
                new = [
                    key
                    for key in tests
                    if key not in seen and (in_library or not key[0].is_relative_to(RULES / "std"))
                ]
                seen.update(new)
                if new:
                    suites.append((model, [tests[key] for key in new]))
        except InputError as error:
            errors += error.diagnostics
    if errors:
        raise InputError(*in_reading_order(errors))
    return suites


def models_with_targets(named: Sequence[str], has_more: bool) -> list[Path]:
    """Return the named models that have targets, and the scenarios with any in named folders.

    `has_more` says that the command adds targets of its own, so that every named model has some.
    """
    files, found = Files(), list[Path]()
    for name in named:
        paths = [] if Path(name).is_dir() else [find_model(name)]
        if has_more:
            found.append(find_model(name))
            continue
        paths += scenarios_under(Path(name), files)
        found += [each for each in paths if _has_targets(each, files)]
    return list(dict.fromkeys(found))


def _has_targets(path: Path, files: Files) -> bool:
    if is_stored(path):
        return bool(load_any(Request(path))[0].document.get("targets"))
    try:
        return bool(read_document(path, files).get("targets"))
    except InputError:
        # A broken scenario is in the way only if targets would be lost with it.
        if "targets" in files.read(path).text:
            raise
        return False


def _models_of(name: str, files: Files) -> Iterator[Paths]:
    """Yield the rules files of the named model, or of each model in the named folder."""
    if Path(name).is_dir():
        for model in models_under(Path(name), files):
            yield [(path, None) for path in model]
        return
    path = find_model(name)
    if is_stored(path):
        # Of a saved world or a manifest, only the targets are tested.
        return
    paths = rules_paths(Request(path), read_document(path, files))
    if path.suffix == ".rules":
        paths = [(each, None) for each in whole_model(path, files)]
    # A model's tests are kept beside it, so that a run need not read them.
    beside = absolute(paths[0][0]).with_name("tests.rules")
    is_its_own = beside.is_file() and absolute(paths[0][0]) in link([(beside, None)], files).paths
    yield [*paths, (beside, None)] if is_its_own else paths
