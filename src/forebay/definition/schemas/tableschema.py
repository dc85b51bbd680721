"""Frictionless Table Schema, alone or inside a resource or a package."""

from typing import Any

from forebay.definition.contract import FALSE_WORDS, TRUE_WORDS
from forebay.definition.schemas.vocabulary import Schema, bounds, is_true, listed, mapping

_TYPES: dict[str, str | None] = {"number": "float", "datetime": "timestamp", "year": "integer"}
_TYPES |= {name: name for name in ("string", "integer", "boolean", "date")}
_TYPES |= dict.fromkeys(("time", "yearmonth", "duration", "geopoint", "list"), "string")
_TYPES |= dict.fromkeys(("any", "object", "array", "geojson"))


def read_table_schema(document: dict[str, Any]) -> Schema:
    schema = Schema()
    missing = listed(document.get("missingValues"), "missingValues")
    if nulls := [one.get("value") if isinstance(one, dict) else one for one in missing if one]:
        schema.format["null_values"] = nulls
    key = document.get("primaryKey") or []
    for field in listed(document["fields"], "fields"):
        field = mapping(field, "each field")
        column = _column(field, schema)
        column["required"] |= field.get("name") in (key if isinstance(key, list) else [key])
        schema.add(field.get("name"), column)
    schema.unchecked += [key for key in ("uniqueKeys", "foreignKeys") if document.get(key)]
    return schema


def _column(field: dict[str, Any], schema: Schema) -> dict[str, Any]:
    name, stated = field.get("name"), str(field.get("type") or "string")
    if stated not in _TYPES:
        raise ValueError(f"the field '{name}' has the type '{stated}', which Table Schema lacks")
    constraints = mapping(field.get("constraints"), "constraints")
    ours = _TYPES[stated]
    column: dict[str, Any] = {"type": ours, "required": is_true(constraints.get("required"))}
    if ours is not None:
        column |= bounds(constraints, ours)
        column |= {"pattern": constraints.get("pattern"), "allowed": constraints.get("enum")}
    else:
        schema.unchecked += [f"{key} of '{name}'" for key in constraints if key != "required"]
    if is_true(constraints.get("unique")):
        schema.unchecked.append(f"unique of '{name}'")
    if ours in ("date", "timestamp") and "%" in str(field.get("format")):
        column["formats"] = [str(field["format"]).removeprefix("fmt:")]
    _read_marks(field, schema)
    _check_truths(field)
    return column


def _read_marks(field: dict[str, Any], schema: Schema) -> None:
    for theirs, ours in (("decimalChar", "decimal"), ("groupChar", "thousands")):
        if field.get(theirs) and schema.format.setdefault(ours, field[theirs]) != field[theirs]:
            raise ValueError(f"its fields differ in {theirs}, but a feed has one `format.{ours}`")


def _check_truths(field: dict[str, Any]) -> None:
    for key, words in (("trueValues", TRUE_WORDS), ("falseValues", FALSE_WORDS)):
        for word in listed(field.get(key), key):
            if str(word).lower() not in words:
                raise ValueError(
                    f"the field '{field.get('name')}' has '{word}' in {key}, but Forebay reads "
                    f"only {', '.join(words)} so. Make the field a string"
                )
