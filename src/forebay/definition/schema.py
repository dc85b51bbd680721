"""The project file's JSON Schema, which lets an editor complete and check it."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from forebay.definition.loader import ProjectFile
from forebay.definition.model import Model
from forebay.definition.types import CONTRACT_TYPES

_SCALAR = {"type": ["string", "number", "boolean"]}
_REFERENCE = {"type": "string", "pattern": r"\$\{"}
_NULL = {"type": "null"}
_DECIMALS = {"type": "string", "pattern": r"^(decimal\(.*|int8|int16|int32|float32)$"}
_TYPE_NAME = {"anyOf": [{"enum": [*CONTRACT_TYPES, "decimal(18,2)"]}, _DECIMALS, _REFERENCE, _NULL]}
_SHORTHANDS = {"Column": _TYPE_NAME, "FileSource": _SCALAR, "ControlTable": _SCALAR}
_MERGED_WITH_DEFAULTS = ("Feed", "DatabaseSource", "FileSource", "Publish")


class _Described(GenerateJsonSchema):
    """Adds each key's docstring. Pydantic's own setting would read them at every start."""

    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        found = super().model_schema(schema)
        for model in reversed(schema["cls"].__mro__):
            for name, text in _docstrings(model) if issubclass(model, Model) else ():
                found["properties"][name]["description"] = text
        return found


def _docstrings(model: type) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(inspect.getsource(model)).body
    for pair in pairwise(cast(ast.ClassDef, definition).body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)


def json_schema() -> dict[str, Any]:
    """Accepts what the loader does: shorthand, `${...}` anywhere, and unquoted text."""
    schema: dict[str, Any] = _loosen(ProjectFile.model_json_schema(schema_generator=_Described))
    models = schema["$defs"]
    for name in _MERGED_WITH_DEFAULTS:
        models[name].pop("required", None)
    column = models["Column"]
    column["properties"]["type"] |= _TYPE_NAME
    # An editor's YAML parser cuts `{type: decimal(18,2)}` at the comma.
    column["patternProperties"] = {r"^\d+ *\)$": _NULL}
    models["Feed"]["properties"]["columns"]["anyOf"][0]["patternProperties"] = {r"^\d+ *\)$": _NULL}
    for name, shorthand in _SHORTHANDS.items():
        models[name] = {"anyOf": [models[name], shorthand]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _loosen(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key not in ("title", "format")}
    for key in schema.keys() & {"properties", "$defs"}:
        schema[key] = {name: _loosen(one) for name, one in schema[key].items()}
    for key in schema.keys() & {"items", "additionalProperties"}:
        schema[key] = _loosen(schema[key])
    if "anyOf" in schema:
        schema["anyOf"] = [_loosen(one) for one in schema["anyOf"]]
    notes = {key: schema[key] for key in schema.keys() & {"description"}}
    if "$ref" in schema:
        return {"$ref": schema["$ref"], **notes}
    if "enum" in schema or "const" in schema or schema.get("type") in ("integer", "boolean"):
        return {"anyOf": [schema, _REFERENCE], **notes}
    if schema.get("type") == "array" and schema["items"].get("type") == _SCALAR["type"]:
        # An unquoted NULL in a list is a word, and a list of one may be written bare.
        return {
            "anyOf": [{"type": "array", "items": {"anyOf": [_SCALAR, _NULL]}}, _SCALAR],
            **notes,
        }
    return schema | _SCALAR if schema.get("type") in ("string", "number") else schema
