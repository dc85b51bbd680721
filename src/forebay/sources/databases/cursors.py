"""Takes only the rows that earlier extracts lack.

The database is asked for the rows at or past the last greatest value, and for those with none.
Rows that were taken before are then struck off by their digests, as many times as they were taken.

Each extract's footer holds that greatest value, and the earlier extracts whose rows may come back.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

from forebay.definition.contract import name_key, places_by_name
from forebay.definition.feed import Feed
from forebay.delivery import Delivery
from forebay.errors import UsageError
from forebay.sources.databases.cells import dtype_of
from forebay.sources.databases.parquet import Written, columns_of, read_notes, write_extract
from forebay.sources.databases.querying import column_types, extract
from forebay.sources.databases.session import Query, Session
from forebay.sources.databases.sieve import Sieve

_MARK, _START = "_forebay_mark", "_forebay_start"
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
    feed: Feed
    taken: Sequence[Delivery]
    """The extracts whose rows must not come again, oldest first."""
    local_copy: Callable[[Delivery], Path]
    refresh: bool
    name: str
    """What its extracts are called now. The mark of another is not this source's."""


def extract_newer(
    session: Session, query: Query, cursor: Cursor, target: Path, retyped: Mapping[str, list[str]]
) -> Written:
    names = list(types := column_types(session, query))
    column = _source_name(cursor.column, names)
    rezoned = _changed_zone(cursor, column, types[column])
    mark, earlier = (None, cursor.taken) if rezoned else _starting_point(session, cursor, column)
    earlier = [one for one in earlier if _may_be_of(cursor, one, names)]
    quoted = f"q.{session.quote(column)}"
    if (start := session.look_back(mark)) is not None:
        newer = session.at_least(quoted, f":{_START}", start)
        if start != mark:
            newer += f" AND {session.not_earlier(quoted, f':{_MARK}')}"
        sql = f"SELECT * FROM ({query.sql}\n) q WHERE {newer} OR {quoted} IS NULL"
        query = Query(sql, {**query.values, _START: start, _MARK: mark})
    # Asked first, so that a row which arrives meanwhile is past the mark, not behind it.
    greatest = session.advanced(mark, session.greatest(quoted, query))
    state = {"column": column, "mark": _spell(greatest), "also": []}
    if start != mark:
        state["since"] = str(start)
    if not earlier:
        return extract(session, query, target, retyped=retyped, notes={"cursor": state})
    offered = target.with_name(f"{target.name}.offered")
    try:
        extract(session, query, offered, retyped=retyped)
        sieve = Sieve(
            offered, column, _source_key(cursor.feed.key, names), cursor.feed.format.timezone
        )
        state["also"] = [
            one.id for one in reversed(earlier) if sieve.strike_off(cursor.local_copy(one))
        ]
        doubling = not (state["also"] or cursor.feed.key or cursor.refresh)
        if rezoned and doubling and any(one.rows_read for one in earlier):
            raise _unrecognised(column, cursor.feed.format.timezone)
        notes = read_notes(offered) | {"cursor": state}
        return write_extract(sieve.remaining(), sieve.empty, notes, target)
    finally:
        offered.unlink(missing_ok=True)


def _changed_zone(cursor: Cursor, column: str, type_name: str) -> bool:
    """Whether its times have gained or lost a zone, which gives the mark another meaning."""
    if not cursor.taken or type_name not in ("timestamp", "instant"):
        return False
    before = columns_of(cursor.local_copy(cursor.taken[-1]))
    other = dtype_of("timestamp" if type_name == "instant" else "instant")
    return before.get(_matching(column, before.names()) or column) == other


def _may_be_of(cursor: Cursor, extract: Delivery, names: Sequence[str]) -> bool:
    """Under another name, it is of this source only if columns were just added or left out."""
    if extract.name == cursor.name:
        return True
    declared = places_by_name(cursor.feed.columns or {})
    then, now = (
        {declared.get(key, key) for key in map(name_key, one)}
        for one in (columns_of(cursor.local_copy(extract)), names)
    )
    return then <= now or now <= then


def _unrecognised(column: str, zone: str) -> UsageError:
    return UsageError(
        f"The cursor '{column}' has gained or lost its time zone. With times in {zone}, none of "
        "the source's rows is one that was loaded, so they would all be added again. Set "
        "`format.timezone` to the zone of the times that state none, and rebuild. If the rows "
        "are all new, take them with --refresh."
    )


def _matching(wanted: str, names: Sequence[str]) -> str | None:
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    return wanted if wanted in names else next(iter(alike), None)


def _source_name(column: str, names: Sequence[str]) -> str:
    if (found := _matching(column, names)) is None:
        raise UsageError(
            f"The cursor '{column}' is not a column of the source, which has: {', '.join(names)}."
        )
    return found


def _source_key(key: Sequence[str], names: Sequence[str]) -> list[str]:
    found = [name for part in key if (name := _matching(part, names))]
    return found if len(found) == len(key) else []


def _spell(mark: object) -> list[str] | None:
    if isinstance(mark, bytes):
        return ["bytes", mark.hex()]
    kind = type(mark).__name__
    return None if mark is None else [kind if kind in _MARK_READERS else "str", str(mark)]


def _starting_point(session: Session, cursor: Cursor, column: str) -> tuple[object, list[Delivery]]:
    """The value to start at, and the extracts that may hold rows from there on."""
    if cursor.refresh or not cursor.taken or cursor.taken[-1].name != cursor.name:
        return None, list(cursor.taken)
    *older, newest = cursor.taken
    state = read_notes(cursor.local_copy(newest)).get("cursor", {})
    if name_key(state.get("column", "")) != name_key(column):
        return None, list(cursor.taken)
    mark = state["mark"] and _MARK_READERS[state["mark"][0]](state["mark"][1])
    start = session.look_back(mark)
    if start != mark and str(start) < state.get("since", str(mark)):
        return mark, list(cursor.taken)  # it looks further back than the last run did
    return mark, [*(one for one in older if one.id in state["also"]), newest]
