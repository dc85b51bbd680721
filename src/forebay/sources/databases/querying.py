"""Reads a database: small results, whole extracts, and what tables it has."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import StaticPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError, SAWarning

from forebay.definition.contract import name_key
from forebay.definition.database import DatabaseSource
from forebay.errors import UsageError
from forebay.sources.databases.connecting import connect, vendor_part
from forebay.sources.databases.session import Query, Session
from forebay.sources.databases.statements import distinct_names, spell_name, without_ending
lazy from forebay.sources.databases.cells import Misfit, empty_frame
lazy from forebay.sources.databases.parquet import Written, read_notes, write_extract

_IN_A_TABLE = {"instant": "timestamp", "numeral": "string"}


class TableDescription(NamedTuple):
    name: str
    """As a source's `table` takes it."""
    columns: dict[str, str]
    """Each column's type name. A SQLite column with no declared type is `null`."""
    primary_key: tuple[str, ...]


def fetch_rows(
    url: str, sql: str, values: Mapping[str, object], folder: Path
) -> list[dict[str, object]]:
    """A small result, as the driver's Python values. PostgreSQL's JSON comes parsed."""
    with connect(url, folder) as session:
        statement = session.selecting(without_ending(sql, session.vendor))
        cursor = session.execute(Query(statement, values))
        names = distinct_names([column[0] for column in cursor.description or ()])
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def extract_to_parquet(
    source: DatabaseSource, values: Mapping[str, object], folder: Path, target: Path
) -> dict[str, str]:
    """Streams every row into a new file. Returns the stated types of what it holds as text."""
    with connect(source.database, folder) as session:
        query = source_query(session, source, values)
        stated = column_types(session, query)
        extract(session, query, target)
    retyped = read_notes(target)["retyped"]
    return {name: kind for name, kind in stated.items() if kind == "numeral" or name in retyped}


def source_query(session: Session, source: DatabaseSource, values: Mapping[str, object]) -> Query:
    if source.table is not None:
        return Query(f"SELECT * FROM {session.quote(*session.find_table(source.table))}")
    return Query(without_ending(source.query or "", session.vendor), values)


def column_types(session: Session, query: Query) -> dict[str, str]:
    return dict(vendor_part(session.vendor, "reading").describe(session, query))


def extract(
    session: Session,
    query: Query,
    target: Path,
    *,
    retyped: Mapping[str, list[str]] = {},
    notes: Mapping[str, Any] = {},
) -> Written:
    """Writes a query's rows. A column with a value that its type cannot hold takes a looser one.

    The footer's `retyped` note holds the stated and the looser type of each such column. Given
    back as `retyped`, it keeps those columns loose while their stated types stay.
    """
    stated = column_types(session, query)
    loose = {(name_key(name), was): now for name, (was, now) in retyped.items()}
    types = {name: loose.get((name_key(name), was), was) for name, was in stated.items()}
    while True:
        changed = {name: [stated[name], now] for name, now in types.items() if now != stated[name]}
        frames = vendor_part(session.vendor, "reading").read(session, query, types)
        try:
            with closing(frames):
                return write_extract(
                    frames, empty_frame(types), {**notes, "retyped": changed}, target
                )
        except Misfit as misfit:
            types |= misfit.types
            session.close()
            session.connection = session.connect()


def describe_tables(url: str, folder: Path, table: str | None = None) -> list[TableDescription]:
    """One table or view, or every table of the default schema. `SCHEMA.*` names another schema."""
    with connect(url, folder) as session:
        engine = create_engine(session.url, creator=session.connect, poolclass=StaticPool)
        try:
            catalog = inspect(engine)
            return [_describe(session, catalog, one) for one in _tables(session, catalog, table)]
        except DBAPIError as error:
            raise error.orig or error from None
        finally:
            engine.dispose()


def _tables(session: Session, catalog: Any, table: str | None) -> list[tuple[str, ...]]:
    if table is not None and not table.endswith(".*"):
        return [session.find_table(table)]
    schema = (table.removesuffix(".*"),) if table else ()
    if not schema and catalog.default_schema_name is None:
        raise UsageError(
            f"{session.place} names no database. Add /NAME to the URL, or give --table 'NAME.*'."
        )
    return [
        (*schema, _stored_name(catalog, name))
        for name in sorted({*catalog.get_table_names(*schema)} - session.partitions(*schema))
        if not name.lower().startswith("_forebay_")
    ]


def _stored_name(catalog: Any, name: str) -> str:
    """SQLAlchemy shows Oracle's upper-case names in lower case."""
    dialect = catalog.dialect
    return str(dialect.denormalize_name(name) if dialect.requires_name_normalize else name)


def _describe(session: Session, catalog: Any, parts: tuple[str, ...]) -> TableDescription:
    types = column_types(session, Query(f"SELECT * FROM {session.quote(*parts)}"))
    with warnings.catch_warnings(action="ignore", category=SAWarning):  # of types that it lacks
        found = catalog.get_pk_constraint(parts[-1], ".".join(parts[:-1]) or None)
    key = tuple(_stored_name(catalog, name) for name in found["constrained_columns"])
    visible = set(map(name_key, key)) <= set(map(name_key, types))
    return TableDescription(
        spell_name(*parts),
        {name: _IN_A_TABLE.get(kind, kind) for name, kind in types.items()},
        key if visible else (),
    )
