"""The commands that show rows."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from forebay.cli import options as o
from forebay.cli.output import say, say_json, write
from forebay.errors import UsageError
from forebay.report.terminal import Line
lazy from forebay.report.destinations import check_destination
lazy from forebay.report.exporting import export
lazy from forebay.report.rows import in_order, json_list, row_table
lazy from forebay.report.wording import count

_SHOWN = 20
_AS_DELIVERED = ("_date", "_delivery", "_line")

Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="FILE", help="Write a .csv, .parquet, .xlsx or .hyper file."),
]
Limit = Annotated[
    int | None,
    typer.Option(
        "--limit",
        metavar="N",
        min=0,
        max=2**31,
        help=f"At most N rows. [default: {_SHOWN} as text, else all]",
    ),
]
AsOf = Annotated[
    str | None, typer.Option("--as-of", metavar="DATE", help="The rows at this date or instant.")
]
Key = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="VALUE", help="One key's timeline. Several columns: a,b."),
]


def rejects(
    feed: o.Feed,
    delivery: Annotated[
        str | None, typer.Argument(metavar="DELIVERY", help="Only this id or name.")
    ] = None,
    limit: Limit = None,
    out: Out = None,
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """List bad rows, with line, column, value and reason."""
    named = [delivery] if delivery else []
    as_text = not (out or as_json)
    most = _SHOWN if as_text and limit is None else limit
    with o.open_project(project, param) as opened:
        if out:
            check_destination(out, opened, [feed])
        rows = opened.rejects(feed, *named, most=most).slice(0, most)
        cut_short = as_text and rows.height == most
        total = opened.count_rejects(feed, *named) if cut_short else rows.height
    if out:
        _export(iter([rows]), out, feed, as_json)
    elif as_json:
        say_json(rows.to_dicts())
    elif not total:
        say([f"{feed}: no bad rows"])
    else:
        say([*row_table(rows.drop("delivery"), "reason"), _footer(rows.height, total, "fault")])


def show(
    feed: o.Feed,
    as_of: AsOf = None,
    key: Key = None,
    limit: Limit = None,
    out: Out = None,
    project: o.ProjectPath = o.PROJECT_FILE,
    param: o.Params = None,
    as_json: o.Json = False,
) -> None:
    """Show current rows, the rows as of a date, or one key's timeline."""
    with o.open_project(project, param) as opened:
        if out:
            check_destination(out, opened, [feed])
        known = opened.definition.feeds.get(feed)
        key_columns = known.key if known else ()
        if key:
            parts = [part or None for part in _key_parts(key, len(key_columns))]
            batches = iter([opened.show(feed, as_of=as_of, key=parts)])
        else:
            batches = opened.batches(feed, as_of=as_of)
    batches = batches if limit is None else _head(batches, limit)
    if out:
        _export(batches, out, feed, as_json)
    elif as_json:
        all(map(write, json_list(batches)))
    else:
        _print(batches, limit, order=() if key else key_columns or _AS_DELIVERED)


def _key_parts(key: list[str], columns: int) -> list[str]:
    """A comma divides only where the key has several columns, and quotes protect it."""
    try:
        return next(csv.reader(key)) if len(key) == 1 and columns > 1 else key
    except csv.Error:
        raise UsageError("--key: a value with a line break needs a --key of its own.") from None


def _head(batches: Iterator[pl.DataFrame], limit: int) -> Iterator[pl.DataFrame]:
    for batch in batches:
        yield batch.head(limit)
        if (limit := limit - batch.height) <= 0:
            return


def _export(batches: Iterator[pl.DataFrame], out: Path, feed: str, as_json: bool) -> None:
    rows = export(batches, out, feed)
    if as_json:
        say_json({"out": str(out), "rows": rows})
    else:
        say([f"Wrote {count(rows, 'row')} to {out}"])


def _print(batches: Iterator[pl.DataFrame], limit: int | None, order: Sequence[str]) -> None:
    most = _SHOWN if limit is None else limit
    first = next(batches)
    shown, total = first.clear(), 0
    for batch in chain([first], batches):
        shown = pl.concat([shown, batch.head(most - shown.height)])
        total += batch.height
    say([*row_table(in_order(shown, order)), _footer(shown.height, total, "row")])


def _footer(shown: int, total: int, noun: str) -> Line:
    if shown == total:
        return count(total, noun)
    return f"{shown:,} of {count(total, noun)}. --limit N shows more; --out FILE writes all."
