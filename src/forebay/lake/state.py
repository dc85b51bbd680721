"""What a feed's ledger adds up to, indexed so that a run reads only the deliveries it needs."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from forebay.delivery import Delivery, Reason, Shape, Status

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

_TABLES = """
create table delivery (
    id text primary key, name text, date integer, sequence integer, slot text, digest text,
    status text, shape text, latest_change integer, body text);
create index by_name on delivery (name);
create index by_date on delivery (date);
create index by_sequence on delivery (sequence);
create index by_slot on delivery (slot);
create index by_digest on delivery (digest);
create index by_status on delivery (status, date);
create index by_shape on delivery (shape, date, name) where status = 'loaded';
create table shape (id text primary key, body text);
create table mark (name text primary key, mark text) without rowid;
create table fact (name text primary key, body text);
create table change (date integer primary key, body text);
"""


def to_micros(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


@lru_cache(maxsize=1024)
def shape_id(shape: Shape) -> str:
    return hashlib.sha256(json.dumps(shape).encode()).hexdigest()[:12]


def encode(delivery: Delivery) -> dict[str, Any]:
    """A delivery as JSON. Fields at their defaults are left out, and its shape is named by id."""
    body = {
        name: value for name, value in vars(delivery).items() if value != _DEFAULTS.get(name, ...)
    }
    body.update(date=delivery.date.isoformat(), arrived=delivery.arrived.isoformat())
    if delivery.shape is not None:
        body["shape"] = shape_id(delivery.shape)
    return body


_DEFAULTS = {name: field.default for name, field in Delivery.__dataclass_fields__.items()}


class State:
    """An in-memory SQLite database. Its bytes are the ledger's checkpoint."""

    def __init__(self, checkpoint: bytes | None = None) -> None:
        self._db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if checkpoint is not None:
            self._db.deserialize(checkpoint or b"\0")
        else:
            self._db.executescript(_TABLES)
        self._db.execute("pragma secure_delete = on")  # free pages would keep purged reasons
        self._recent: dict[str, Delivery] = {}
        """Deliveries put since the checkpoint. Their `body` is written with the next one."""
        self._shapes: dict[str, Shape] = {}
        self.learn_shapes({key: json.loads(body) for key, body in self._all("select * from shape")})

    def checkpoint(self) -> bytes:
        bodies = [(json.dumps(encode(one)), one.id) for one in self._recent.values()]
        self._db.executemany("update delivery set body = ? where id = ?", bodies)
        shapes = [(key, json.dumps(shape)) for key, shape in self._shapes.items()]
        self._db.executemany("replace into shape values (?, ?)", shapes)
        self._recent.clear()
        return self._db.serialize()

    @property
    def unsaved(self) -> int:
        return len(self._recent)

    def learn_shapes(self, shapes: Mapping[str, Iterable[Iterable[str]]]) -> None:
        for key, columns in shapes.items():
            self._shapes[key] = tuple((name, type_name) for name, type_name in columns)

    def decode(self, body: dict[str, Any]) -> Delivery:
        fields = {
            **body,
            "date": datetime.fromisoformat(body["date"]),
            "arrived": datetime.fromisoformat(body["arrived"]),
            "reasons": tuple(Reason(*reason) for reason in body.get("reasons", ())),
            "defect": Reason(*body["defect"]) if "defect" in body else None,
            "rejects": tuple(body.get("rejects", ())),
            "shape": self._shapes[body["shape"]] if "shape" in body else None,
        }
        return Delivery(**fields)

    def put(self, deliveries: Iterable[Delivery]) -> None:
        rows = []
        for one in deliveries:
            if self._recent.get(one.id) is one:
                continue
            self._recent[one.id] = one
            shape = None
            if one.shape is not None:
                self._shapes[shape := shape_id(one.shape)] = one.shape
            identity = (one.id, one.name, to_micros(one.date), one.sequence, one.slot, one.digest)
            rows.append((*identity, one.status, shape, one.latest_change))
        self._write("replace into delivery values (?, ?, ?, ?, ?, ?, ?, ?, ?, null)", rows)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is put inside is forgotten afterwards."""
        recent = dict(self._recent)
        self._db.execute("savepoint trial")
        try:
            yield
        finally:
            self._db.execute("rollback to trial")
            self._db.execute("release trial")
            self._recent = recent

    def fact(self, name: str) -> Any:
        body = self._one("select body from fact where name = ?", name)
        return body and json.loads(body)

    def put_facts(self, facts: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._write("replace into fact values (?, ?)", rows)

    def marks(self) -> dict[str, str]:
        return dict(self._all("select * from mark"))

    def put_marks(self, marks: Mapping[str, str]) -> None:
        self._write("replace into mark values (?, ?)", marks.items())

    def changes(self) -> dict[datetime, dict[str, int]]:
        """For each date, how many keys were new, changed, deleted and unchanged."""
        rows = self._all("select * from change order by date")
        return {from_micros(date): json.loads(body) for date, body in rows if body != "{}"}

    def put_changes(self, changes: Mapping[datetime, Mapping[str, int]]) -> None:
        rows = [(to_micros(date), json.dumps(counts)) for date, counts in changes.items()]
        self._write("replace into change values (?, ?)", rows)

    def deliveries(self, status: Status | None = None) -> list[Delivery]:
        """By date, then name, then arrival."""
        order = "date, name, sequence"
        return (
            self._where("status = ?", status, order=order)
            if status
            else self._where("1", order=order)
        )

    def get(self, delivery_id: str) -> Delivery | None:
        return next(iter(self._where("id = ?", delivery_id)), None)

    def versions(self, name: str) -> list[Delivery]:
        return self._where("name = ?", name)

    def in_slot(self, slot: str) -> list[Delivery]:
        return self._where("slot = ?", slot)

    def with_digest(self, digest: str) -> list[Delivery]:
        return self._where("digest = ?", digest)

    def on(self, date: datetime) -> list[Delivery]:
        return self._where("date = ?", to_micros(date))

    def last_sequence(self) -> int:
        return self._one("select max(sequence) from delivery") or 0

    def dates(self, first: datetime | None = None) -> list[datetime]:
        """The dates that have a loaded delivery."""
        query = (
            "select distinct date from delivery where status = 'loaded' and date >= ? order by 1"
        )
        return [from_micros(date) for (date,) in self._all(query, _or(first, -(2**63)))]

    def dates_changing_since(self, micros: int) -> list[datetime]:
        """The dates that have a loaded row which takes effect then or later."""
        query = """select distinct date from delivery
                   where status = 'loaded' and coalesce(latest_change, date) >= ? order by 1"""
        return [from_micros(date) for (date,) in self._all(query, micros)]

    def date_before(self, date: datetime | None, status: Status = "loaded") -> datetime | None:
        """The nearest earlier date with such a delivery; for None, the newest."""
        query = "select max(date) from delivery where status = ? and date < ?"
        found = self._one(query, status, _or(date, 2**63 - 1))
        return None if found is None else from_micros(found)

    def date_after(self, date: datetime, status: Status = "loaded") -> datetime | None:
        query = "select min(date) from delivery where status = ? and date > ?"
        found = self._one(query, status, to_micros(date))
        return None if found is None else from_micros(found)

    def shapes(self, apart_from: datetime | None = None) -> list[tuple[datetime, Shape]]:
        """Each shape that is loaded, with its first date, in order of date and then name."""
        query = """select date, name from delivery indexed by by_shape
                   where status = 'loaded' and shape = ? and date is not ? order by 1, 2 limit 1"""
        skipped = apart_from and to_micros(apart_from)
        firsts = [
            (date, name, shape)
            for key, shape in self._shapes.items()
            for date, name in self._all(query, key, skipped)
        ]
        return [(from_micros(date), shape) for date, _, shape in sorted(firsts)]

    def _where(self, condition: str, *values: object, order: str = "sequence") -> list[Delivery]:
        rows = self._all(
            f"select id, body from delivery where {condition} order by {order}", *values
        )
        return [self._recent.get(key) or self.decode(json.loads(body)) for key, body in rows]

    def _all(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def _one(self, query: str, *values: object) -> Any:
        rows = self._all(query, *values)
        return rows[0][0] if rows else None

    def _write(self, statement: str, rows: Iterable[Any]) -> None:
        self._db.execute("savepoint batch")  # one transaction, not one for each row
        self._db.executemany(statement, rows)
        self._db.execute("release batch")


def _or(date: datetime | None, otherwise: int) -> int:
    return otherwise if date is None else to_micros(date)
