"""How a Frictionless resource says that its file is written."""

from typing import Any

from forebay.definition.schemas.vocabulary import (
    Schema,
    check_line_end,
    is_true,
    listed,
    mapping,
    whole_number,
)

_SETTINGS = {"delimiter": "separator", "quoteChar": "quote", "escapeChar": "escape"}
_SETTINGS |= {"header": "header", "sheetName": "sheet", "property": "records"}


def dialect_of(resource: dict[str, Any], schema: Schema) -> dict[str, Any]:
    dialect = resource.get("dialect")
    if isinstance(dialect, str):
        if not schema.given:
            raise ValueError(
                f"expected its dialect in place, but found the path '{dialect}'. Paste the "
                "dialect there, or give the feed its settings in `format`"
            )
        schema.unchecked.append(f"the dialect in '{dialect}'")
        return {}
    dialect = mapping(dialect, "dialect")
    # Frictionless' own library nests the settings of each kind of file.
    for kind in ("csv", "excel", "ods", "json"):
        dialect = mapping(dialect.get(kind), f"dialect.{kind}") | dialect
    return dialect


def read_dialect(dialect: dict[str, Any], schema: Schema) -> None:
    """After the fields, which decide what a comment would be read as."""
    if sheet := dialect.get("sheetNumber") or dialect.get("sheet"):
        named = "sheetNumber" not in dialect and not str(sheet).isdecimal()
        schema.format["sheet"] = sheet if named else f"[{whole_number(sheet, 'sheetNumber')}]"
    for theirs, ours in _SETTINGS.items():
        if dialect.get(theirs) is not None:
            schema.format[ours] = dialect[theirs]
    check_line_end(dialect.get("lineTerminator"), "lineTerminator")
    _read_top(dialect, schema)
    if mark := dialect.get("commentChar"):
        _check_comments(str(mark), schema)
    if is_true(dialect.get("skipInitialSpace")) and "trim" not in schema.given:
        schema.unchecked.append("skipInitialSpace (spaces go only if every separator has one)")
    if not is_true(dialect.get("doubleQuote", True)) and not dialect.get("escapeChar"):
        schema.unchecked.append("doubleQuote (two quotes inside quotes are read as one)")
    if dialect.get("itemKeys"):
        schema.unchecked.append("itemKeys")


def _read_top(dialect: dict[str, Any], schema: Schema) -> None:
    headers, comments = (
        {whole_number(row, key) for row in listed(dialect.get(key), key)}
        for key in ("headerRows", "commentRows")
    )
    if not is_true(dialect.get("header", True)):
        headers = set()
    first = min(headers, default=1)
    while first in comments:
        first += 1
    if len(headers) > 1:
        schema.leave(
            "skip_rows",
            f"its headerRows has {len(headers)} rows, but Forebay takes names from one",
            advice=", the number of lines above the last of them",
        )
    elif max(comments, default=0) > first:
        schema.leave(
            "skip_footer" if "skip_footer" in schema.given else "skip_rows",
            f"its commentRows has row {max(comments)}, but Forebay drops rows only from the top "
            "or the end",
            advice=" or `format.skip_footer`, or have the file sent without that row",
        )
    elif first > 1:
        schema.format["skip_rows"] = first - 1


def _check_comments(mark: str, schema: Schema) -> None:
    for name, column in list(schema.columns.items())[:1]:
        if column["type"] in ("string", None) and not column.get("allowed"):
            raise ValueError(
                f"its commentChar is '{mark}', but Forebay skips no comments and could load one "
                f"as a value of '{name}'. If the files have none below the header, remove "
                "commentChar"
            )
    schema.unchecked.append("commentChar (a comment below the header is a bad row)")
