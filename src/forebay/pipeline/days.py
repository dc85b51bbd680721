"""One business date's deliveries, taken together."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from forebay.definition.contract import name_key
from forebay.definition.feed import Feed
from forebay.definition.types import stored_type, widest
from forebay.delivery import Delivery, Shape
from forebay.lake.state import State

STANDING = ("loaded", "duplicate")


@dataclass(frozen=True)
class Day:
    date: datetime
    loaded: tuple[Delivery, ...]
    """By name."""
    whole: bool
    """No part of it is missing or in quarantine."""

    @classmethod
    def of(cls, date: datetime, deliveries: Sequence[Delivery], feed: Feed) -> Day:
        loaded = sorted((one for one in deliveries if one.status == "loaded"), key=by_name)
        standing = {one.slot for one in deliveries if one.status in STANDING}
        # A refused correction leaves its part standing. A part that only a later date mended does
        # not.
        refused = {one.slot for one in deliveries if one.status in ("quarantined", "superseded")}
        whole = feed.parts == "latest" or refused <= standing
        enough = not isinstance(feed.parts, int) or len(standing) >= feed.parts
        return cls(date, tuple(loaded), whole and enough)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(one.id for one in self.loaded)

    @property
    def deletes(self) -> bool:
        """Whether, as a full snapshot, it deletes the keys that it lacks."""
        return (
            bool(self.loaded) and self.whole and not any(one.keys_unreadable for one in self.loaded)
        )

    @property
    def clean(self) -> bool:
        """Whether, as a full snapshot, it alone says what is current after it."""
        return self.deletes and not any(one.rows_rejected for one in self.loaded)

    def same_rows(self, other: Day, feed: Feed) -> bool:
        def effect(day: Day) -> object:
            rows = [(one.id, one.rows_loaded, one.rows_rejected) for one in day.loaded]
            return rows, feed.full_snapshots and day.deletes

        return effect(self) == effect(other)


def by_name(delivery: Delivery) -> tuple[str, int]:
    return delivery.name, delivery.sequence


def day_in(state: State, date: datetime, feed: Feed) -> Day:
    return Day.of(date, state.on(date), feed)


def newest_whole_day(state: State, feed: Feed) -> Day | None:
    """What a `replace` table holds."""
    date = state.date_before(None)
    while date and not (day := day_in(state, date, feed)).whole:
        date = state.date_before(date)
    return day if date else None


class Columns:
    """The table's columns so far: the contract's, then the others as they were first delivered."""

    def __init__(self, feed: Feed) -> None:
        declared = (feed.columns or {}).items()
        self._found = {name_key(name): (name, column.type or "null") for name, column in declared}

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._found

    @property
    def shape(self) -> Shape:
        return tuple(self._found.values())

    def clashes(self, shape: Shape) -> list[tuple[str, str, str]]:
        """Each column that cannot join, with the type so far and the type found."""
        return [
            (name, known[1], type_name)
            for name, type_name in shape
            if (known := self._found.get(name_key(name))) and widest(known[1], type_name) is None
        ]

    def add(self, shape: Shape) -> None:
        for name, type_name in shape:
            spelling, known = self._found.get(name_key(name), (name, type_name))
            self._found[name_key(name)] = spelling, widest(known, type_name) or known


def table_shape(shapes: Sequence[Shape], feed: Feed) -> Shape:
    """The columns of a table that holds deliveries of these shapes, Forebay's own last."""
    columns = Columns(feed)
    for shape in shapes:
        columns.add(shape)
    columns.add(tuple((name, "null") for name in feed.partition_by if name not in feed.own_columns))
    own = ["timestamp", "timestamp", "boolean", "binary", "binary"]
    return (*columns.shape, *zip(feed.own_columns, ["string", "integer", *own], strict=False))


def extends(old: Shape, new: Shape) -> bool:
    """Whether a table can go from one shape to the other, and keep its files."""
    stored = {(name, stored_type(type_name)) for name, type_name in new}
    return all((name, stored_type(type_name)) in stored for name, type_name in old)
