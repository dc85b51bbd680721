"""The Open Data Contract Standard, version 3."""

from typing import Any

from forebay.definition.schemas.vocabulary import (
    Schema,
    bounds,
    for_feed,
    is_true,
    listed,
    mapping,
    physical_type,
    strftime_of,
)

_TYPES: dict[str, str | None] = {"number": "float", "time": "string"}
_TYPES |= {name: name for name in ("string", "integer", "boolean", "date", "timestamp")}
_TYPES |= dict.fromkeys(("object", "array", "map", "vector"))


def read_odcs(document: dict[str, Any], feed: str) -> Schema:
    version = str(document.get("apiVersion") or "v3")
    if not version.lstrip("v").startswith("3"):
        raise ValueError(f"expected ODCS version 3, but found {version}")
    table = for_feed(listed(document.get("schema"), "schema"), feed, "schema objects")
    schema = Schema()
    _read_properties(table, "", schema)
    if table.get("quality"):
        schema.unchecked.append("the table's quality rules")
    return schema


def _read_properties(parent: dict[str, Any], prefix: str, schema: Schema) -> None:
    for one in listed(parent.get("properties"), "properties"):
        one = mapping(one, "each property")
        name = f"{prefix}{one['name']}" if one.get("name") else None
        if name and one.get("properties"):
            # JSON objects arrive flattened to parent_child.
            _read_properties(one, f"{name}_", schema)
            continue
        column = _column(one, schema)
        if one.get("physicalName"):
            column["aliases"] = [f"{prefix}{one['physicalName']}"]
        schema.add(name, column)


def _column(one: dict[str, Any], schema: Schema) -> dict[str, Any]:
    ours = _type_name(one)
    column: dict[str, Any] = {"type": ours, "required": is_true(one.get("required"))}
    options = mapping(one.get("logicalTypeOptions"), "logicalTypeOptions")
    if ours not in (None, "binary"):
        column |= bounds(options, ours) | {"allowed": _allowed(one, schema)}
        if pattern := str(options.get("pattern") or ""):
            # Here a pattern may match any part of the value.
            anchored = pattern.startswith("^") and pattern.endswith("$") and "|" not in pattern
            column["pattern"] = pattern if anchored else f"(?s:.*)(?:{pattern})(?s:.*)"
    if ours in ("date", "timestamp") and options.get("format"):
        column["formats"] = [strftime_of(str(options["format"]))]
    zone = options.get("defaultTimezone")
    if zone and schema.format.setdefault("timezone", zone) != zone:
        raise ValueError("its properties differ in defaultTimezone, but a feed has one timezone")
    for key, stated in (("unique", is_true(one.get("unique"))), ("multipleOf", False)):
        if stated or options.get(key):
            schema.unchecked.append(f"{key} of '{one.get('name')}'")
    return column


def _type_name(one: dict[str, Any]) -> str | None:
    logical = str(one.get("logicalType") or "").lower()
    physical = physical_type(str(one.get("physicalType")))
    if not logical:
        return physical
    if logical not in _TYPES:
        raise ValueError(f"'{one.get('name')}' has the logicalType '{logical}', which ODCS lacks")
    # Version 3.0 calls timestamps dates, and no version has a logical type for exact numbers.
    if (logical, physical) == ("date", "timestamp"):
        return physical
    if logical == "number" and str(physical).startswith(("decimal", "int")):
        return physical
    return _TYPES[logical]


def _allowed(one: dict[str, Any], schema: Schema) -> list[Any] | None:
    values = [
        entry.get("value") if isinstance(entry, dict) else entry
        for entry in listed(one.get("enum"), "enum")
    ]
    for rule in listed(one.get("quality"), "quality"):
        rule = mapping(rule, "each quality rule")
        valid = (mapping(rule.get("arguments"), "arguments") or rule).get("validValues")
        limits = [value for key, value in rule.items() if key.startswith("mustBe")]
        if valid and not values and limits in ([], ["0"]):
            values = listed(valid, "validValues")
        else:
            schema.unchecked.append(f"a quality rule of '{one.get('name')}'")
    return [value for value in values if value is not None] or None
