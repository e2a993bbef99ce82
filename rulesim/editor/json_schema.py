"""Makes the JSON Schema of one model's scenarios. It is draft 7, which TOML editors read.

pydantic describes the values that a `SimConfig` holds. This describes what may be written for them,
which is more: `"20%"` for a number, or an entity's name.
"""

from typing import Any

from pydantic import BaseModel

from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel
from rulesim.language.ir.nodes import Global
from rulesim.language.ir.types import Record, Type
from rulesim.language.syntax import nodes as s
from rulesim.scenario.population.keys import MapTable, SpawnTable
from rulesim.scenario.schema import ChangeTable, Limits, SimConfig, SweepTable
from rulesim.study.diff.schema import DiffTable
from rulesim.study.tune.schema import TuneTable

Schema = dict[str, Any]
_TEXT: Schema = {"type": "string"}
_WITH_UNIT: Schema = {"type": "string", "pattern": r"^\s*[-+−]?[0-9.]"}


def _table(properties: dict[str, Schema], required: tuple[str, ...] = ()) -> Schema:
    """Return the schema of a TOML table that may have only these keys."""
    table = {"type": "object", "properties": properties, "additionalProperties": False}
    return table | ({"required": list(required)} if required else {})


_SHEET = _table({"file": _TEXT, "sheet": _TEXT, "encoding": _TEXT})


def _any_of(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _keys(table: type[BaseModel]) -> dict[str, Schema]:
    """Return the schema of each field of a pydantic model, without null, which TOML lacks."""
    keys = {}
    for name, key in table.model_json_schema()["properties"].items():
        options = [each for each in key.pop("anyOf", []) if each != {"type": "null"}]
        key = (options[0] if options else {}) | key
        keys[name] = {k: v for k, v in key.items() if k not in ("title", "$ref") and v is not None}
    return keys


def _value(type: Type, bounds: Schema) -> Schema:
    """Return the schema of a value of the rules. `bounds` limits the numbers in it."""
    if isinstance(type, types.Optional):
        return _any_of(_value(type.inner, bounds), {"const": "none"})
    if isinstance(type, types.Enum):
        return {"enum": list(dict.fromkeys([*type.names, *type.values]))}
    if isinstance(type, types.ListOf):
        return _array(_value(type.item, bounds))
    if isinstance(type, types.PerEnum):
        item = _value(type.item, bounds)
        return _any_of(
            _table(dict.fromkeys([*type.enum.names, *type.enum.values, "*"], item)),
            item,
            {"type": "string", "pattern": "[ :=]"},
        )
    if isinstance(type, types.Struct):
        named = {name: _value(member, bounds) for name, member in type.members.items()}
        size = {"minItems": len(named), "maxItems": len(named)}
        return _any_of(_array(next(iter(named.values()))) | size, _table(named))
    if isinstance(type, Record):
        return _TEXT
    if type is types.DICE:
        return {"type": ["string", "integer"], "examples": ["2d6+3"]}
    if type is types.BOOL:
        return {"type": "boolean"}
    return _any_of({"type": "integer" if type in types.WHOLES else "number", **bounds}, _WITH_UNIT)


def _param(param: Global) -> Schema:
    ends = {"minimum": param.low, "maximum": param.high}
    described = _value(param.type, {key: end for key, end in ends.items() if end is not None})
    default = {} if param.default is None else {"default": param.default}
    return described | default | {"description": f"{param.doc} ({param.type})".lstrip()}


def _params(model: CheckedModel) -> Schema:
    """Return the schema of `[params]`. A cell is `Card.bash.cost = 1`, or that name in quotes."""
    tables, quoted = Schema(), Schema()
    for table in model.tables:
        cells = {
            title: _value(column.item, {})
            | {"description": f"{column.doc} ({column.item})".lstrip()}
            for title, column in table.columns.items()
        }
        # A table with keys may have a million rows.
        names = (
            _TEXT
            if table.is_keyed
            else {"enum": list(dict.fromkeys([*table.names, *table.values, "*"]))}
        )
        rows = {"type": "object", "propertyNames": names, "additionalProperties": _table(cells)}
        tables[table.name] = rows
        for title, cell in cells.items():
            quoted |= {rf"^{table}[.\[].*\.{title}$": cell, rf"^{table}[.\[].*\.{title}[.\[]": {}}
    params = _table(tables | {name: _param(param) for name, param in model.params.items()})
    return params | ({"patternProperties": quoted} if quoted else {})


def _fields(record: Record, docs: dict[object, str]) -> dict[str, Schema]:
    return {
        name: _value(each.type, {})
        | {"description": f"{docs.get(each.span, '')} ({each.type})".lstrip()}
        for name, each in record.fields.items()
        if not each.computed
    }


def _spawn(model: CheckedModel, docs: dict[object, str]) -> Schema:
    """Return the schema of a `[[spawn]]`, whose fields and behaviors depend on its kind."""
    kinds = [kind for kind in model.kinds if not kind.is_cell]
    cases = []
    for kind in kinds:
        fitting = [behavior for behavior in model.behaviors if behavior.fits(kind)]
        tables = [
            _table({**_fields(b, docs), "name": {"const": b.name}}, ("name",)) for b in fitting
        ]
        behaviors = (
            _any_of(*({"const": b.name} for b in fitting), *tables) if fitting else {"not": {}}
        )
        own = {"fields": _table(_fields(kind, docs)), "behaviors": _array(behaviors)}
        cases.append(
            {
                "if": {"properties": {"kind": {"const": kind.name}}, "required": ["kind"]},
                "then": {"properties": own},
            }
        )
    # `kind` is optional, because a `[[spawn]]` may change a named entity of a base scenario.
    named = {"enum": [kind.name for kind in kinds]} if kinds else _TEXT
    return _table(_keys(SpawnTable) | {"kind": named}) | ({"allOf": cases} if cases else {})


def json_schema(model: CheckedModel) -> Schema:
    """Return the schema of a whole scenario file for this model."""
    records = [each for each in model.declarations.values() if isinstance(each, s.Record)]
    docs: dict[object, str] = {each.name.span: each.doc for r in records for each in r.fields}
    params, spawn = ({"$ref": f"#/definitions/{name}"} for name in ("params", "spawn"))
    spawned = _any_of(_TEXT, spawn)
    meaning = _fields(model.cell, docs) if model.cell else {}
    legend = _table(meaning | {"spawn": _any_of(spawned, _array(spawned))})
    varied = {name: {"description": param.doc} for name, param in model.params.items()}
    # A change may also name a part of a param, or the field of an entity that the scenario names.
    changed = _params(model) | {"additionalProperties": {"type": "object"}}
    changed["patternProperties"] = changed.get("patternProperties", {}) | {r"\.": {}}
    keys = {
        "rules": _any_of(_TEXT, _array(_TEXT))
        | {"description": "The rules file, or a list of rules files."},
        "extends": _TEXT
        | {"description": "A base scenario, whose settings this one inherits and overrides."},
        "draws": _TEXT
        | {"description": "A table of parameter draws. Each seed takes its params from one row."},
        **_keys(SimConfig),
        "limits": _table(_keys(Limits)),
        "params": params,
        "tables": _table({each.name: _any_of(_TEXT, _SHEET) for each in model.tables}),
        "spawn": _array(spawn),
        "change": _array(_table(_keys(ChangeTable) | {"params": changed}, ("at", "params"))),
        "map": _table(
            _keys(MapTable) | {"legend": {"type": "object", "additionalProperties": legend}}
        ),
        "diff": _table(
            _keys(DiffTable)
            | {"seeds": DiffTable.model_json_schema()["properties"]["seeds"]}
            | {
                "across": _any_of({"type": "object", "properties": varied}, _array(_TEXT), _TEXT)
                | {"description": DiffTable.model_fields["across"].description}
            }
        ),
        "targets": {
            "type": "object",
            "additionalProperties": _TEXT,
            "description": (
                'The range that each metric should be in, such as "45%..55%" or "..180".'
            ),
        },
        "sweep": _table(_keys(SweepTable) | {"vary": {"type": "object", "properties": varied}}),
        "tune": _table(
            _keys(TuneTable)
            | {"vary": _any_of({"type": "object", "properties": varied}, _array(_TEXT))}
        ),
    }
    definitions = {
        "params": _params(model),
        "spawn": _spawn(model, docs),
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A rulesim scenario"}
    return head | _table(keys) | {"definitions": definitions}
