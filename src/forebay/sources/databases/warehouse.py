"""A table that Forebay writes in someone's database, and the marker that says what it holds."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from secrets import token_hex
from typing import Any, ClassVar, NamedTuple, Self

lazy import polars as pl

from forebay.definition.types import decimal_size
from forebay.sources.databases.session import Query, Session

MARKERS = "_forebay_published"
_MARKER_COLUMNS = {"table_name": "label", "feed": "label", "state": "document"}


class Marker(NamedTuple):
    """What one feed last published to a table."""

    lake: str
    identity: str
    """Tells a Delta table from an earlier one in the same place."""
    version: int | None
    """None while the table's rows are not known to be any version's."""
    columns: dict[str, str]
    rows: int
    content: str = ""
    """Tells that version from another of its number, as after a restore from a backup."""


class Warehouse(ABC):
    """One table. Beside Forebay's type names it knows `label` (indexed text) and `document`."""

    types: ClassVar[dict[str, str]]
    """The vendor's type for each type name. Any other becomes its `string`."""
    longest_name: ClassVar[int]
    """In bytes."""
    add_column: ClassVar[str] = "ADD COLUMN {name} {type}"
    widen_column: ClassVar[str | None]
    never_added: ClassVar[frozenset[str]] = frozenset()
    """Names that only a new table can have."""
    counting: ClassVar[str] = "SELECT count(*)"
    first_row: ClassVar[str] = "SELECT 1 FROM {table} LIMIT 1"

    def __init__(self, session: Session, parts: tuple[str, ...]) -> None:
        self.session = session
        self.parts = parts
        self.table = session.quote(*parts)

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Waits for other runs that write this table. It must outlast the block's last commit."""

    @abstractmethod
    def insert(self, frames: Iterable[pl.DataFrame], columns: Sequence[str]) -> None:
        """Adds rows by the vendor's bulk path, in the open transaction. No column is nested."""

    def beside(self, name: str) -> Self:
        return type(self)(self.session, (*self.parts[:-1], name))

    def own_name(self, purpose: str) -> str:
        return f"_forebay_{purpose}_{_short_digest(self.parts[-1].lower())}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, with this table to itself."""
        markers = self.beside(MARKERS)
        if not markers.exists():
            self.session.connection.rollback()
            with markers.lock():
                if not markers.exists():
                    markers.create(_MARKER_COLUMNS)
                self.session.connection.commit()
        self.session.connection.rollback()
        with self.lock():
            yield
            self.session.connection.commit()

    def markers(self) -> dict[str, Marker]:
        """By feed."""
        markers = self.beside(MARKERS)
        if not markers.exists():
            return {}
        rows = self.session.run(
            f"SELECT {self.listed(['feed', 'state'])} FROM {markers.table}"
            f" WHERE {self.column('table_name')} = :name",
            name=self.parts[-1],
        )
        return {feed: Marker(**json.loads(state)) for feed, state in rows}

    def mark(self, feed: str, marker: Marker) -> None:
        markers = self.beside(MARKERS)
        markers.delete({"table_name": self.parts[-1], "feed": feed})
        self.session.run(
            f"INSERT INTO {markers.table} ({self.listed(_MARKER_COLUMNS)})"
            " VALUES (:name, :feed, :state)",
            name=self.parts[-1],
            feed=feed,
            state=json.dumps(marker._asdict()),
        )

    def mark_altered(self, feed: str, marker: Marker) -> None:
        """Records new columns for as long as the change to the table itself lasts."""
        self.mark(feed, marker)

    def forget_markers(self) -> None:
        self.beside(MARKERS).delete({"table_name": self.parts[-1]})

    def is_allowed(self, name: str) -> bool:
        return len(name.encode()) <= self.longest_name

    def stored_name(self, name: str) -> str:
        """A column's name here. One that the database would cut or refuse is made unique."""
        if self.is_allowed(name):
            return name
        plain = "".join(
            letter if letter.isalnum() and letter <= "\uffff" else "_" for letter in name
        )
        start = plain.encode()[: self.longest_name - 9].decode(errors="ignore")
        return f"{start}_{_short_digest(name)[:8]}"

    def column(self, name: str) -> str:
        return self.session.quote(self.stored_name(name))

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.column, names))

    def sql_type(self, type_name: str) -> str:
        if size := decimal_size(type_name):
            return self.types["decimal"].format(*size)
        return self.types.get(type_name, self.types["string"])

    def present(self, names: Iterable[str]) -> set[str]:
        """Those of these columns that the table has."""
        cursor = self.session.execute(Query(f"SELECT * FROM {self.table} WHERE 1 = 0"))
        stored = {column[0] for column in cursor.description}
        cursor.fetchall()
        return {name for name in names if self.stored_name(name) in stored}

    def is_empty(self) -> bool:
        return not self.session.run(self.first_row.format(table=self.table))

    def count(self, where: Mapping[str, object]) -> int:
        return int(self._on_rows(self.counting, where, "1 = 1")[0][0])

    def define(self, sql: str) -> None:
        """Runs DDL, which some databases commit at once."""
        self.session.run(sql)

    def table_options(self) -> str:
        return ""

    @contextmanager
    def receiving(self, columns: Mapping[str, str]) -> Iterator[None]:
        """Surrounds a change of rows and its marker. Leaving it may commit."""
        yield

    def create(self, columns: Mapping[str, str]) -> None:
        typed = [f"{self.column(name)} {self.sql_type(kind)}" for name, kind in columns.items()]
        self.define(f"CREATE TABLE {self.table} ({', '.join(typed)}) {self.table_options()}")

    def drop(self) -> None:
        if self.exists():
            self.define(f"DROP TABLE {self.table}")

    def index(self, columns: Sequence[str]) -> None:
        # Random, since a renamed table keeps the name of its index.
        name = self.session.quote(f"_forebay_rows_{token_hex(6)}")
        self.define(f"CREATE INDEX {name} ON {self.table} ({self.listed(columns)})")

    def alter(self, change: str, name: str, type_name: str) -> None:
        how = change.format(name=self.column(name), type=self.sql_type(type_name))
        self.define(f"ALTER TABLE {self.table} {how}")

    def delete(self, where: Mapping[str, object], also: str = "1 = 1") -> None:
        self._on_rows("DELETE", where, also)

    def _on_rows(self, verb: str, where: Mapping[str, object], also: str) -> list[tuple[Any, ...]]:
        tests = [f"{self.column(name)} = :v{n}" for n, name in enumerate(where)]
        values = {f"v{n}": value for n, value in enumerate(where.values())}
        condition = " AND ".join([*tests, also])
        return self.session.run(f"{verb} FROM {self.table} WHERE {condition}", **values)

    def fill(
        self, columns: Mapping[str, str], frames: Iterable[pl.DataFrame], index: Sequence[str]
    ) -> None:
        """Makes the table anew."""
        self.drop()
        self.create(columns)
        self.insert(frames, list(columns))
        self.index(index)

    def replace(
        self, feed: str, marker: Marker, frames: Iterable[pl.DataFrame], index: Sequence[str]
    ) -> None:
        """Puts a new table in the place of any old one, in one step as readers see it."""
        self.fill(marker.columns, frames, index)
        self.forget_markers()
        self.mark(feed, marker)


class SwappingWarehouse(Warehouse):
    """For a database that commits DDL at once: a new table is filled aside, and then renamed."""

    @abstractmethod
    def rename(self, moves: Sequence[tuple[Self, Self]]) -> None: ...

    def mark_altered(self, feed: str, marker: Marker) -> None:
        self.mark(feed, marker)
        self.session.connection.commit()

    def replace(
        self, feed: str, marker: Marker, frames: Iterable[pl.DataFrame], index: Sequence[str]
    ) -> None:
        new, old = self.beside(self.own_name("new")), self.beside(self.own_name("old"))
        old.drop()
        new.fill(marker.columns, frames, index)
        # After a crash on either side of the swap, the next run must know the table as its own,
        # and trust none of it.
        self.forget_markers()
        self.mark(feed, marker._replace(version=None, columns={}))
        self.session.connection.commit()
        self.rename([(self, old), (new, self)] if self.exists() else [(new, self)])
        self.mark(feed, marker)
        self.session.connection.commit()
        old.drop()


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:15]
