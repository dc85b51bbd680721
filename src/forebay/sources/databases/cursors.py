"""Takes only the rows that earlier extracts lack.

The database is asked for the rows at or past the last greatest value, and for those with none.
Rows that were taken before are then struck off by their digests, as many times as they were taken.

Each extract's footer holds that greatest value, and the earlier extracts whose rows may come back.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from forebay.delivery import Delivery
from forebay.errors import UsageError
from forebay.sources.databases.parquet import Written, read_notes, row_digests, write_extract
from forebay.sources.databases.querying import column_types, extract
from forebay.sources.databases.session import Query, Session

_MARK = "_forebay_mark"
_MARK_READERS: dict[str, Callable[[str], object]] = {
    "str": str,
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "bytes": bytes.fromhex,
}


@dataclass(frozen=True)
class Cursor:
    column: str
    key: Sequence[str]
    """The feed's key, if it has one."""
    taken: Sequence[Delivery]
    """The extracts whose rows must not come again, oldest first."""
    local_copy: Callable[[Delivery], Path]
    from_start: bool


def extract_newer(
    session: Session, query: Query, cursor: Cursor, target: Path, retyped: Mapping[str, list[str]]
) -> Written:
    column = _source_name(cursor.column, list(column_types(session, query)))
    mark, earlier = _starting_point(cursor, column)
    quoted = f"q.{session.quote(column)}"
    if mark is not None:
        newer = f"{quoted} >= :{_MARK} OR {quoted} IS NULL"
        sql = f"SELECT * FROM ({query.sql}\n) q WHERE {newer}"
        query = Query(sql, {**query.values, _MARK: mark})
    # Asked first, so that a row which arrives meanwhile is past the mark, not behind it.
    greatest = session.greatest(quoted, query)
    state = {"column": column, "mark": _spell(mark if greatest is None else greatest), "also": []}
    if not earlier:
        return extract(session, query, target, retyped=retyped, notes={"cursor": state})
    offered = target.with_name(f"{target.name}.offered")
    try:
        extract(session, query, offered, retyped=retyped)
        copies = {one.id: cursor.local_copy(one) for one in earlier}
        unseen, state["also"] = _unseen(offered, copies, column, cursor.key)
        notes = read_notes(offered) | {"cursor": state}
        return write_extract(_kept(offered, unseen), _empty(offered), notes, target)
    finally:
        offered.unlink(missing_ok=True)


def _matching(wanted: str, names: Sequence[str]) -> str | None:
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return wanted if wanted in names else next(iter(alike), None)


def _source_name(column: str, names: Sequence[str]) -> str:
    if (found := _matching(column, names)) is None:
        raise UsageError(
            f"The cursor '{column}' is not a column of the source, which has: {', '.join(names)}."
        )
    return found


def _spell(mark: object) -> list[str] | None:
    if isinstance(mark, bytes):
        return ["bytes", mark.hex()]
    kind = type(mark).__name__
    return None if mark is None else [kind if kind in _MARK_READERS else "str", str(mark)]


def _starting_point(cursor: Cursor, column: str) -> tuple[object, list[Delivery]]:
    """The value to start at, and the extracts that may hold rows from there on."""
    if cursor.from_start or not cursor.taken:
        return None, list(cursor.taken)
    *older, newest = cursor.taken
    state = read_notes(cursor.local_copy(newest)).get("cursor", {})
    if state.get("column") != column:
        return None, list(cursor.taken)
    mark = state["mark"] and _MARK_READERS[state["mark"][0]](state["mark"][1])
    return mark, [*(one for one in older if one.id in state["also"]), newest]


def _empty(extract: Path) -> pl.DataFrame:
    return pl.DataFrame(pq.read_schema(extract).empty_table())


def _groups(extract: Path, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
    with pq.ParquetFile(extract) as file:
        for group in range(file.num_row_groups):
            yield pl.DataFrame(file.read_row_group(group, columns))


def _kept(extract: Path, keep: pl.Series) -> Iterator[pl.DataFrame]:
    start = 0
    for frame in _groups(extract) if keep.any() else ():
        yield frame.filter(keep.slice(start, frame.height))
        start += frame.height


def _unseen(
    offered: Path, earlier: Mapping[str, Path], column: str, key: Sequence[str]
) -> tuple[pl.Series, list[str]]:
    """Which offered rows are new, and the earlier extracts that must be looked at next time too."""
    schema = _empty(offered).schema
    keys = [name for part in key if (name := _matching(part, list(schema)))]
    keys = keys if len(keys) == len(key) else []
    least = pl.Series(
        [one[column].min() for one in _groups(offered, [column])], dtype=schema[column]
    )
    least = least.sort(nulls_last=True).head(1)
    unseen = pl.repeat(True, pq.read_metadata(offered).num_rows, eager=True)
    digests: dict[tuple[tuple[str, bool], ...], pl.Series] = {}
    replaced = pl.Series(dtype=pl.UInt128)
    needed = []
    for delivery_id, path in reversed(list(earlier.items())) if len(unseen) else ():
        before = _empty(path).schema
        compared = _comparable(before, schema)
        if not compared:
            continue
        if compared not in digests:
            digests[compared] = pl.concat(_digests(one, compared) for one in _groups(offered))
        floor = least if before.get(column) == schema[column] else None
        by_key = tuple((name, True) for name in keys if name in before)
        old = _taken_rows(path, compared, by_key, column, floor)
        # A key that went from A to B may go back to A at the same cursor value.
        standing = (
            old.filter(~old["key"].is_in(replaced.implode()))["row"] if by_key else old["row"]
        )
        replaced = pl.concat([replaced, old["key"]]) if by_key else replaced
        struck = _struck_off(digests[compared], unseen, standing)
        unseen &= ~struck
        if struck.any():
            needed.append(delivery_id)
    return unseen, needed


def _comparable(before: pl.Schema, now: pl.Schema) -> tuple[tuple[str, bool], ...]:
    """The columns in which an unchanged row is sure to be equal, and whether as text."""

    def spelled_alike(dtype: pl.DataType) -> bool:
        return dtype.is_integer() or dtype in (pl.String, pl.Date, pl.Null)

    return tuple(
        (name, before[name] != dtype)
        for name, dtype in now.items()
        if name in before
        and (before[name] == dtype or (spelled_alike(dtype) and spelled_alike(before[name])))
    )


def _digests(frame: pl.DataFrame, compared: Sequence[tuple[str, bool]]) -> pl.Series:
    columns = [
        frame[name].cast(pl.String) if as_text and frame[name].dtype != pl.Binary else frame[name]
        for name, as_text in compared
    ]
    return row_digests(pl.DataFrame(columns)).rename("row")


def _taken_rows(
    extract: Path,
    compared: Sequence[tuple[str, bool]],
    by_key: Sequence[tuple[str, bool]],
    column: str,
    floor: pl.Series | None,
) -> pl.DataFrame:
    """The digests of an extract's rows and keys, apart from rows before every offered one."""
    parts = [pl.DataFrame(schema={"row": pl.UInt128, "key": pl.UInt128})]
    with pq.ParquetFile(extract) as file:
        for group in range(file.num_row_groups):
            wanted: Any = pl.lit(True)
            if floor is not None:
                values = pl.DataFrame(file.read_row_group(group, [column]))[column]
                wanted = values.is_null() | (values >= floor).fill_null(False)
                if not wanted.any():
                    continue
            frame = pl.DataFrame(file.read_row_group(group)).filter(wanted)
            rows = _digests(frame, compared)
            keys = _digests(frame, by_key) if by_key else rows
            parts.append(pl.DataFrame({"row": rows, "key": keys}))
    return pl.concat(parts)


def _struck_off(offered: pl.Series, unseen: pl.Series, taken: pl.Series) -> pl.Series:
    """Marks as many of each still unseen row as were taken."""
    struck = pl.repeat(False, len(offered), eager=True)
    if taken.is_empty():
        return struck
    rows = (
        pl.DataFrame({"row": offered}).with_row_index("place").filter(unseen).sort("row", "place")
    )
    taken = taken.sort()
    times_taken = taken.search_sorted(rows["row"], "right") - taken.search_sorted(
        rows["row"], "left"
    )
    repeat = pl.int_range(rows.height, eager=True) - rows["row"].search_sorted(rows["row"], "left")
    return struck.scatter(rows["place"].filter(repeat < times_taken), True)
