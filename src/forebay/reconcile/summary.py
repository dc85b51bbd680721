"""A comparison in a screenful of text."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq

import polars as pl

from forebay.definition.format import Format
from forebay.definition.secrets import scrub
from forebay.kernel.spelling import spell
from forebay.kernel.values import read_values
from forebay.reconcile.result import Comparison

_ROWS, _COLUMNS, _CHANGES_OF_A_COLUMN, _CHANGED_COLUMNS = 5, 8, 3, 15
_WIDEST_CELL, _LEAD = 32, 12
_KINDS = {"number": "float", "boolean": "boolean", "timestamp": "timestamp"}


def summarize(result: Comparison) -> str:
    lines = [
        headline(result),
        "",
        *_table(_settings(result)),
        "",
        *_table(counts(result), numbers=True),
    ]
    for title, table in _sections(result):
        lines += ["", title, *_table(table)]
    lines += [line for hint in hints(result) for line in ("", printable(hint))]
    return "\n".join(lines)


def headline(result: Comparison) -> str:
    if result.match:
        return f"MATCH: {result.equal:,} {'row is' if result.equal == 1 else 'rows are'} equal"
    return f"DIFFERENT: {', '.join(result.faults())}"


def counts(result: Comparison) -> list[list[str]]:
    source, target = result.source, result.target
    rows = {
        "rows": (source.rows, target.rows),
        "equal": (result.equal, result.equal),
        "changed": (result.changed, result.changed),
        "only here": (result.only_in_source, result.only_in_target),
        "duplicates": (source.duplicates, target.duplicates),
        "corrupt": (source.corrupt, target.corrupt),
        "columns": (source.columns, target.columns),
    }
    return [
        ["", "source", "target"],
        *([name, f"{one:,}", f"{other:,}"] for name, (one, other) in rows.items()),
    ]


def row_lists(result: Comparison) -> list[tuple[str, str, int]]:
    """The name, title and number of rows of each list that has any, but for the changed cells."""
    lists = [
        ("corrupt", "Corrupt rows", result.source.corrupt + result.target.corrupt),
        ("only_in_source", "Only in the source", result.only_in_source),
        ("only_in_target", "Only in the target", result.only_in_target),
        ("duplicates_source", "Duplicates in the source", result.source.duplicates),
        ("duplicates_target", "Duplicates in the target", result.target.duplicates),
    ]
    return [one for one in lists if one[2]]


def hints(result: Comparison) -> Iterator[str]:
    if not result.key and result.only_in_source and result.only_in_target:
        yield "With --key, rows are paired and the changed cells are named."
    if result.columns_only_in_source and result.columns_only_in_target:
        yield "If a column has another name in the target, use --rename SOURCE=TARGET."
    changes = _first_changes(result).select("column", "source", "target")
    for column, *both in changes.head(_CHANGED_COLUMNS * _CHANGES_OF_A_COLUMN).iter_rows():
        if column in result.text_columns and (kind := _kind_if_equal(both)):
            yield f"'{column}' was compared as text. To compare it as a {kind}, give it a --type."
            return


def _first_changes(result: Comparison) -> pl.DataFrame:
    return result.differences.examples("changed", _CHANGES_OF_A_COLUMN)


def _kind_if_equal(texts: Sequence[str | None]) -> str | None:
    for kind, type_name in _KINDS.items():
        values = read_values(pl.Series(texts, dtype=pl.String), type_name, Format()).values
        if not values.has_nulls() and values.n_unique() == 1:
            return kind
    return None


def text_rows(rows: pl.DataFrame) -> list[tuple[str | None, ...]]:
    return list(zip(*(spell(column).to_list() for column in rows), strict=True))


def printable(text: str) -> str:
    """A value must not move the cursor, colour the terminal or give a secret away."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in scrub(text))


def _settings(result: Comparison) -> list[list[str]]:
    rows = [["source", result.source.name], ["target", result.target.name]]
    rows.append(["key", ", ".join(result.key) or "none: whole rows are compared"])
    return rows + [["with", "; ".join(result.leniencies)]] * bool(result.leniencies)


def _sections(result: Comparison) -> Iterator[tuple[str, list[list[str]]]]:
    for side, names in (
        ("source", result.columns_only_in_source),
        ("target", result.columns_only_in_target),
    ):
        if names:
            yield f"Columns only in the {side}", [[", ".join(names)]]
    if result.changed:
        most = sorted(result.changed_by_column.items(), key=lambda one: -one[1])
        rows = [[name, f"{count:,}"] for name, count in most[:_CHANGED_COLUMNS]]
        rest = len(most) - len(rows)
        yield "Changed cells by column", rows + [[f"and {rest:,} more", ""]] * bool(rest)
        yield _sample(
            "Changed cells",
            _from_the_difference(_first_changes(result).head(2 * _ROWS)),
            sum(result.changed_by_column.values()),
        )
    for name, title, total in row_lists(result):
        examples = result.differences.examples(name).head(_ROWS)
        yield _sample(title, examples if name == "corrupt" else examples[:, :_COLUMNS], total)


def _from_the_difference(changes: pl.DataFrame) -> pl.DataFrame:
    """Long texts that start alike would be cut to look the same."""
    shown = []
    for both in changes.select("source", "target").iter_rows():
        texts = [text and scrub(text) for text in both]
        shared = sum(takewhile(bool, map(eq, *(text or "" for text in texts), strict=False)))
        hidden = shared >= _WIDEST_CELL - _LEAD and max(map(len, texts)) > _WIDEST_CELL
        shown.append([f"...{text[shared - _LEAD :]}" for text in texts] if hidden else texts)
    schema = {"source": pl.String, "target": pl.String}
    return changes.with_columns(pl.DataFrame(shown, schema, orient="row"))


def _sample(title: str, rows: pl.DataFrame, total: int) -> tuple[str, list[list[str]]]:
    """A reason is a sentence of ours, and is shown whole."""
    cells = [
        [
            str(text) if name == "reason" == rows.columns[-1] else _cell(text)
            for name, text in zip(rows.columns, row, strict=True)
        ]
        for row in text_rows(rows)
    ]
    share = f" ({rows.height} of {total:,})" if total > rows.height else ""
    return title + share, [rows.columns, *cells]


def _cell(text: str | None) -> str:
    if text is None:
        return "(null)"
    text = scrub(text)
    text = text if text and text == text.strip() else f'"{text}"'
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def _table(rows: Sequence[Sequence[str]], numbers: bool = False) -> list[str]:
    shown = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    return [
        "".join(
            "  " + (text.rjust(width) if numbers and place else text.ljust(width))
            for place, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in shown
    ]
