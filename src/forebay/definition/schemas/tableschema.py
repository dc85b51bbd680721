"""Frictionless Table Schema, alone or inside a resource or a package."""

from typing import Any

from forebay.definition.contract import FALSE_WORDS, TRUE_WORDS
from forebay.definition.schemas.dialect import dialect_of, read_dialect
from forebay.definition.schemas.marks import Marks, settle_marks
from forebay.definition.schemas.nulls import settle_nulls
from forebay.definition.schemas.vocabulary import (
    BOUND_KEYS,
    Schema,
    bounds,
    is_number,
    is_true,
    listed,
    mapping,
    values_of,
)

_TYPES: dict[str, str | None] = {"number": "float", "datetime": "timestamp", "year": "integer"}
_TYPES |= {name: name for name in ("string", "integer", "boolean", "date")}
_TYPES |= dict.fromkeys(("time", "yearmonth", "duration", "geopoint", "list"), "string")
_TYPES |= dict.fromkeys(("any", "object", "array", "geojson"))


def read_table_schema(document: dict[str, Any], resource: dict[str, Any], schema: Schema) -> Schema:
    key = document.get("primaryKey") or []
    schema.key = [str(name) for name in (key if isinstance(key, list) else [key])]
    fields = [mapping(one, "each field") for one in listed(document["fields"], "fields")]
    for field in fields:
        column = _column(field, schema)
        column["required"] |= field.get("name") in schema.key
        schema.add(field.get("name"), column)
    dialect = dialect_of(resource, schema)
    marks, missing = {}, {}
    for (name, column), field in zip(schema.columns.items(), fields, strict=True):
        if is_number(column["type"]):
            point = str(field.get("decimalChar") or ".") if column["type"] == "float" else None
            marks[name] = Marks(point, field.get("groupChar"))
        words = field.get("missingValues", document.get("missingValues"))
        missing[name] = values_of(
            [*listed(words, "missingValues"), dialect.get("nullSequence")], ""
        )
    settle_marks(marks, schema)
    settle_nulls(missing, schema)
    read_dialect(dialect, schema)
    if resource.get("encoding"):
        schema.format["encoding"] = resource["encoding"]
    schema.unchecked += [key for key in ("uniqueKeys", "foreignKeys") if document.get(key)]
    return schema


def _column(field: dict[str, Any], schema: Schema) -> dict[str, Any]:
    name, stated = field.get("name"), str(field.get("type") or "string")
    if stated not in _TYPES:
        raise ValueError(f"the field '{name}' has the type '{stated}', which Table Schema lacks")
    constraints = mapping(field.get("constraints"), "constraints")
    ours = _TYPES[stated]
    column: dict[str, Any] = {"type": ours, "required": is_true(constraints.get("required"))}
    rules = constraints | {"categories": field.get("categories"), "format": field.get("format")}
    checked = ["required"]
    if ours is not None:
        # An `enum` lists some of the categories.
        allowed = constraints.get("enum", values_of(rules["categories"], "categories") or None)
        column |= bounds(constraints, ours)
        column |= {"pattern": constraints.get("pattern"), "allowed": allowed}
        checked += [*BOUND_KEYS, "pattern", "enum", "categories"]
    if ours in ("date", "timestamp") and "%" in str(field.get("format")):
        column["formats"] = [str(field["format"]).removeprefix("fmt:")]
    if "formats" in column or field.get("format") in ("default", "any"):
        checked.append("format")
    schema.skip({key: rule for key, rule in rules.items() if key not in checked}, name)
    if ours == "string" != stated:
        schema.unchecked.append(f"that '{name}' is a {stated}")
    if not is_true(field.get("bareNumber", True)):
        schema.unchecked.append(f"bareNumber of '{name}' (a number with a unit is a bad row)")
    _check_truths(field)
    return column


def _check_truths(field: dict[str, Any]) -> None:
    for key, words in (("trueValues", TRUE_WORDS), ("falseValues", FALSE_WORDS)):
        for word in listed(field.get(key), key):
            if str(word).lower() not in words:
                raise ValueError(
                    f"the field '{field.get('name')}' has '{word}' in {key}, but Forebay reads "
                    f"only {', '.join(words)} so. Make the field a string"
                )
