"""What a feed's ledger adds up to, indexed so that a run reads only the deliveries it needs."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from forebay.delivery import Delivery, Reason, Shape, Status
from forebay.lake.index import Index, Marks

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_IN_COLUMNS = ("id", "name", "slot", "digest")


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


def _body(delivery: Delivery) -> str:
    """What a checkpoint's columns do not already say."""
    body = {name: value for name, value in encode(delivery).items() if name not in _IN_COLUMNS}
    if delivery.sha256 == delivery.digest:
        del body["sha256"]
    return json.dumps(body, separators=(",", ":"))


class State:
    def __init__(self, checkpoint: Path | bytes | None = None) -> None:
        self._index = index = Index(checkpoint)
        self._all, self._one, self._write = index.all, index.one, index.write
        self._recent: dict[str, Delivery] = {}
        """Deliveries put since the checkpoint. Their `body` is written with the next one."""
        self._shapes: dict[str, Shape] = {}
        shapes = self._all("select * from every_shape")
        self.learn_shapes({key: json.loads(body) for key, body in shapes})

    def checkpoint(self) -> bytes:
        bodies = [(_body(one), one.id) for one in self._recent.values()]
        self._write("update delivery set body = ? where id = ?", bodies)
        shapes = [(key, json.dumps(shape)) for key, shape in self._shapes.items()]
        self._write("replace into shape values (?, ?)", shapes)
        self._recent.clear()
        return self._index.save()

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
            latest = to_micros(one.date) if one.latest_change is None else one.latest_change
            rows.append((*identity, one.status, shape, latest))
        self._write("replace into delivery values (?, ?, ?, ?, ?, ?, ?, ?, ?, null)", rows)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is put inside is forgotten afterwards."""
        recent = dict(self._recent)
        try:
            with self._index.trial():
                yield
        finally:
            self._recent = recent

    def fact(self, name: str) -> Any:
        body = self._one("select body from every_fact where name = ?", name)
        return body and json.loads(body)

    def put_facts(self, facts: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self._write("replace into fact values (?, ?)", rows)

    def marks(self) -> Mapping[str, str]:
        return Marks(self._index)

    def marked_names(self, stem: str) -> list[str]:
        """This one, and those that add an extension to it, among a few others."""
        query = "select name from every_mark where name >= ? and name < ?"
        return [name for (name,) in self._all(query, stem, f"{stem}/")]

    def put_marks(self, marks: Mapping[str, str]) -> None:
        self._write("replace into mark values (?, ?)", marks.items())

    def changes(self) -> dict[datetime, dict[str, int]]:
        """For each date, how many keys were new, changed, deleted and unchanged."""
        rows = self._all("select * from every_change order by date")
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

    def has_name_without(self, text: str) -> bool:
        query = "select 1 from every_delivery where not instr(name, ?) limit 1"
        return bool(self._one(query, text))

    def unmarked_names(self) -> list[str]:
        query = "select name from every_delivery except select name from every_mark"
        return [name for (name,) in self._all(query)]

    def last_sequence(self) -> int:
        return self._one("select sequence from every_delivery order by 1 desc limit 1") or 0

    def dates(self, first: datetime | None = None) -> list[datetime]:
        """The dates that have a loaded delivery."""
        return self._loaded_dates("date", _or(first, -(2**63)))

    def dates_changing_since(self, micros: int) -> list[datetime]:
        """The dates that have a loaded row which takes effect then or later."""
        return self._loaded_dates("latest_change", micros)

    def date_before(self, date: datetime | None, status: Status = "loaded") -> datetime | None:
        """The nearest earlier date with such a delivery; for None, the newest."""
        return self._nearest(status, "date < ? order by 1 desc", _or(date, 2**63 - 1))

    def date_after(self, date: datetime, status: Status = "loaded") -> datetime | None:
        return self._nearest(status, "date > ? order by 1", to_micros(date))

    def shapes(self, apart_from: datetime | None = None) -> list[tuple[datetime, Shape]]:
        """Each shape that is loaded, with its first date, in order of date and then name."""
        query = """select date, name from every_delivery
                   where status = 'loaded' and shape = ? and date is not ? order by 1, 2 limit 1"""
        skipped = apart_from and to_micros(apart_from)
        firsts = [
            (date, name, shape)
            for key, shape in self._shapes.items()
            for date, name in self._all(query, key, skipped)
        ]
        return [(from_micros(date), shape) for date, _, shape in sorted(firsts)]

    def _loaded_dates(self, column: str, least: int) -> list[datetime]:
        query = f"select date from every_delivery where status = 'loaded' and {column} >= ?"
        return [from_micros(date) for (date,) in sorted(set(self._all(query, least)))]

    def _nearest(self, status: Status, side: str, micros: int) -> datetime | None:
        query = f"select date from every_delivery where status = ? and {side} limit 1"
        found = self._one(query, status, micros)
        return None if found is None else from_micros(found)

    def _where(self, condition: str, *values: object, order: str = "sequence") -> list[Delivery]:
        query = f"select id, name, slot, digest, body from every_delivery where {condition}"
        return [
            self._recent.get(row[0]) or self._from_row(*row)
            for row in self._all(f"{query} order by {order}", *values)
        ]

    def _from_row(self, key: str, name: str, slot: str, digest: str, body: str) -> Delivery:
        known = {"id": key, "name": name, "slot": slot, "digest": digest, "sha256": digest}
        return self.decode(known | json.loads(body))


def _or(date: datetime | None, otherwise: int) -> int:
    return otherwise if date is None else to_micros(date)
