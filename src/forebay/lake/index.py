"""SQLite tables in two layers: the ledger's checkpoint, and what has changed since.

A local checkpoint is read in place, so a run touches only the pages that it asks about.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

_SCHEMA = """
create table delivery (
    id text primary key, name text, date integer, sequence integer, slot text, digest text,
    status text, shape text, latest_change integer, body text);
create index by_name on delivery (name);
create index by_date on delivery (date);
create index by_sequence on delivery (sequence);
create index by_slot on delivery (slot);
create index by_digest on delivery (digest);
create index by_status on delivery (status, date);
create index by_change on delivery (status, latest_change, date);
create index by_shape on delivery (shape, status, date, name);
create table shape (id text primary key, body text);
create table mark (name text primary key, mark text) without rowid;
create table fact (name text primary key, body text);
create table change (date integer primary key, body text);
"""
_KEYS = {"delivery": "id", "shape": "id", "mark": "name", "fact": "name", "change": "date"}
_LOOKUPS_BEFORE_READING_ALL = 1000


class Index:
    """Write to a table, such as `delivery`. Read from its view, `every_delivery`.

    Raises sqlite3.DatabaseError if the checkpoint is missing or damaged.
    """

    def __init__(self, checkpoint: Path | bytes | None) -> None:
        self._db = sqlite3.connect(
            ":memory:", isolation_level=None, check_same_thread=False, uri=True
        )
        self._db.executescript(_SCHEMA)
        if isinstance(checkpoint, Path):
            address = f"{checkpoint.absolute().as_uri()}?mode=ro&immutable=1"
            self._db.execute("attach ? as saved", [address])
        else:
            self._db.execute("attach ':memory:' as saved")
            if data := self._db.serialize() if checkpoint is None else checkpoint:
                self._db.deserialize(data, name="saved")
        for table, key in _KEYS.items():
            self._db.execute(
                f"""create temp view every_{table} as select * from main.{table} union all
                select * from saved.{table} where {key} not in (select {key} from main.{table})"""
            )
            self.all(f"select * from every_{table} limit 1")

    def save(self) -> bytes:
        """Makes one layer of the two, and returns it."""
        with closing(sqlite3.connect(":memory:")) as merged:
            self._db.backup(merged, name="saved")
            merged.execute("pragma secure_delete = on")  # free pages would keep purged reasons
            for table in _KEYS:
                rows = self._db.execute(f"select * from main.{table}")
                places = ", ".join("?" * len(rows.description))
                merged.executemany(f"replace into {table} values ({places})", rows)
            merged.commit()
            data = merged.serialize()
        self._db.deserialize(data, name="saved")
        for table in _KEYS:
            self._db.execute(f"delete from main.{table}")
        return data

    @contextmanager
    def trial(self) -> Iterator[None]:
        self._db.execute("savepoint trial")
        try:
            yield
        finally:
            self._db.execute("rollback to trial")
            self._db.execute("release trial")

    def all(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def one(self, query: str, *values: object) -> Any:
        rows = self.all(query, *values)
        return rows[0][0] if rows else None

    def write(self, statement: str, rows: Iterable[Any]) -> None:
        self._db.execute("savepoint batch")  # one transaction, not one for each row
        self._db.executemany(statement, rows)
        self._db.execute("release batch")


class Marks(Mapping[str, str]):
    """Asks for a few names one by one, and reads them all for a source that keeps its files."""

    def __init__(self, index: Index) -> None:
        self._index, self._lookups = index, 0

    def __getitem__(self, name: str) -> str:
        self._lookups += 1
        if self._lookups > _LOOKUPS_BEFORE_READING_ALL:
            return self._all[name]
        mark: str | None = self._index.one("select mark from every_mark where name = ?", name)
        if mark is None:
            raise KeyError(name)
        return mark

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @cached_property
    def _all(self) -> dict[str, str]:
        return dict(self._index.all("select * from every_mark"))
