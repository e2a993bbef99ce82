"""Finds the objects in a JSON, YAML or TOML document that are the rows of a table."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from rulesim.diagnostics import Code, Diagnostic, InputError, Source, Span, listed
from rulesim.files.documents.parsing import is_yaml, parse_document, place_in_document
from rulesim.files.documents.values import REPEATED, Location
from rulesim.tabular.data_table import TableRequest
from rulesim.tabular.documents.paths import DocumentPath, path_text
from rulesim.tabular.headers import loose

# Where no `sheet` is given, rows are looked for this deep, and among this many lists and objects.
_SEARCH_DEPTH, _MOST_SEARCHED, _ROWS_SAMPLED = 3, 2000, 200
# The path to the whole of a document.
WHOLE_FILE = "@"
_ROW_SHAPES = (
    "the rows must be a list of objects, an object of objects, or one object that has the "
    "declared keys"
)


class DocumentRow(NamedTuple):
    """One object, and where it is."""

    values: dict[str, Any]
    source: Source
    # None if a path has built the object, so that it is nowhere in the file.
    location: Location | None
    # Its key in the object that holds it, or the stem of a file that is all one row.
    key: str = ""
    is_whole_file: bool = False


def items_of(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the keys and values of an object, or the indexes and items of a list."""
    return iter(value.items() if isinstance(value, dict) else enumerate(value))


def _holds_rows(value: Any) -> bool:
    """Tell whether a value is a list or an object with some object in it."""
    return isinstance(value, dict | list) and any(
        type(each) is dict or each == REPEATED for _, each in items_of(value)
    )


def _wanted_keys(request: TableRequest) -> set[str]:
    """Return the normalized keys by which a table's rows are recognised."""
    wanted = {loose(str(key).partition(".")[0].partition("[")[0]) for key in request.keys}
    return (wanted | request.headings) - ({"name"} if len(wanted) > 1 else set())


def _keys_in_rows(value: Any, wanted: set[str]) -> int:
    """Count the wanted keys that the objects in a list or an object have."""
    rows = (each for _, each in islice(items_of(value), _ROWS_SAMPLED) if type(each) is dict)
    return len(wanted & set(map(loose, set(chain.from_iterable(rows)))))


def _own_keys(value: Any, wanted: set[str]) -> int:
    """Count the wanted keys that a value has if it is an object, except `name` and positions."""
    keys = wanted.intersection(map(loose, value)) if isinstance(value, dict) else set()
    return sum(key != "name" and not key.isdigit() for key in keys)


def _find_rows(source: Source, request: TableRequest, at: Span | None) -> tuple[Any, Location]:
    """Return the list or object whose objects have the most wanted keys, and its location.

    If only the document itself has any of those keys, return the document.
    """
    wanted = _wanted_keys(request)
    document = parse_document(source)
    found: list[tuple[Any, Location]] = [(document, ())]
    for value, location in islice(found, _MOST_SEARCHED):
        if isinstance(value, dict) and len(location) < _SEARCH_DEPTH:
            inner = islice(value.items(), _MOST_SEARCHED - min(len(found), _MOST_SEARCHED))
            found += [(v, (*location, key)) for key, v in inner if isinstance(v, dict | list)]

    scores = {location: (_keys_in_rows(v, wanted), v) for v, location in found if _holds_rows(v)}
    most = max((score for score, _ in scores.values()), default=0)
    if not scores or (not most and _own_keys(document, wanted)):
        return document, ()
    best = [location for location, (score, _) in scores.items() if score == most]
    # Rows may contain objects with the same keys. In a tie, the outermost objects are the rows.
    best = [each for each in best if not any(each[:n] in best for n in range(len(each)))]
    # A sibling list with half as many matches is a candidate too: its other keys may have defaults.
    best += [
        location
        for location, (score, _) in scores.items()
        if location[:-1] == best[0][:-1]
        and len(location) == len(best[0])
        and most <= 2 * score < 2 * most
    ]
    if best[1:]:
        message = f"`{source.name}` has several lists that could hold the table's rows"
        help = f"name one, as in {request.options.line('sheet', path_text(best[0]))}"
        if best[0] and all(isinstance(scores[each][1], list) for each in best):
            every = ".".join(filter(None, [path_text(best[0][:-1]), "*[]"]))
            help += f", or join them with {request.options.line('sheet', every)}"
        notes = [f"they are: {listed(map(path_text, best))}"]
        help = help if request.options.syntax else ""
        raise InputError(Diagnostic(Code.TABLE, message, at, notes=notes, help=help))
    return scores[best[0]][1], best[0]


def rows_in(
    source: Source, request: TableRequest, at: Span | None, is_one: bool
) -> list[DocumentRow]:
    """Return the rows of one file. An object is one row if it has the wanted keys, or `is_one`."""
    document, sheet, path = parse_document(source), request.options.sheet, None
    location: Location | None = ()
    if sheet is not None:
        path = DocumentPath.of_sheet(sheet, document, source, at)
        value = path.search(document, is_yaml(source))
        location = path.locate(document, is_yaml(source))
    else:
        value, location = (document, ()) if is_one else _find_rows(source, request, at)
    if isinstance(value, dict):
        wanted = _wanted_keys(request)
        inner = _keys_in_rows(value, wanted)
        if is_one or ((not inner or sheet == WHOLE_FILE) and _own_keys(value, wanted) > inner):
            return [DocumentRow(value, source, location, source.path.name.partition(".")[0], True)]
    if not _holds_rows(value):
        raise _no_rows(source, sheet, at)
    # A path such as `pets[?tier > `1`]` picks rows, each of which has a place of its own.
    picked = path.locate_items(document, is_yaml(source)) if path and location is None else {}
    rows = []
    for key, each in items_of(value):
        own = picked.get(key) if location is None else (*location, key)
        if type(each) is dict or (each is None and isinstance(key, str)):
            rows.append(DocumentRow(each or {}, source, own, key if isinstance(key, str) else ""))
        elif each == REPEATED or (isinstance(key, int) and each is not None) or _holds_rows(each):
            is_twice = each == REPEATED
            message = (
                f"two rows have the key `{key}`"
                if is_twice
                else "a row must be an object, and this is not one"
            )
            notes = [_ROW_SHAPES] if isinstance(key, str) and not is_twice else []
            place = place_in_document(source, own or ())
            raise InputError(Diagnostic(Code.TABLE, message, place, notes=notes))
    return rows


def _no_rows(source: Source, sheet: str | None, at: Span | None) -> InputError:
    document = parse_document(source)
    message = f"`{source.name}` has no rows" + (f" at `{sheet}`" if sheet else "")
    notes = [_ROW_SHAPES]
    if isinstance(document, dict) and document:
        notes.append(f"its keys are: {listed(document)}")
    return InputError(Diagnostic(Code.TABLE, message, at, notes=notes))
