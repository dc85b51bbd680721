"""A piece is what one task reads: a split of a large delivery, or many small deliveries."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from forebay.definition.contract import places_by_name
from forebay.definition.feed import Feed
from forebay.definition.format import Format
from forebay.delivery import Delivery, Refusal
from forebay.engines.engine import Engine
from forebay.formats.document import BROKEN, Document, Rows, Split
from forebay.formats.opening import open_document
from forebay.formats.reading import read_splits
from forebay.formats.trailer import check_trailer
from forebay.kernel.binding import Binding, Heading, bind, bind_as_loaded
from forebay.kernel.conform import REJECTS, Conformed, conform
from forebay.lake.state import to_micros
from forebay.stores.store import Blob


class Part(NamedTuple):
    """One split of one delivery."""

    number: int
    """Counts through all pieces of a job. A delivery's parts are numbered in file order."""
    delivery: str
    day: int
    split: Split
    blob: Blob


@dataclass(frozen=True)
class Piece:
    label: str
    feed: Feed
    format: Format
    binding: Binding
    parts: tuple[Part, ...]

    @property
    def rows(self) -> int:
        return sum(part.split.rows for part in self.parts)

    def cells(self) -> tuple[Rows, dict[int, Refusal]]:
        """The rows, with the job's part numbers and a `row` number; and the unreadable parts."""
        parts, refusals = self.parts, {}
        try:
            rows = _read(parts)
        except Refusal as refusal:
            refusals = {parts[0].number: refusal} if len(parts) == 1 else _refusals(parts)
            parts = tuple(part for part in parts if part.number not in refusals)
            rows = _read(parts) if parts else self._no_rows()
        numbers = pl.Series("part", [part.number for part in parts], pl.UInt32)
        frame = rows.frame.with_columns(numbers.gather(rows.frame["part"])).with_row_index("row")
        return Rows(frame, rows.broken.with_columns(numbers.gather(rows.broken["part"]))), refusals

    def conform(self, cells: pl.DataFrame, broken: pl.DataFrame | None = None) -> Conformed:
        conformed = conform(cells, self.binding, self.feed, self.format)
        rejects = conformed.rejects
        if broken is not None and broken.height:
            rejects = pl.concat([rejects, broken], how="diagonal").select(REJECTS.names())
        return Conformed(conformed.frame.with_columns(cells["row"]), rejects)

    def lookup(self, field: Literal["delivery", "day"], parts: pl.Series) -> pl.Series:
        """A field of `Part` for each of some part numbers."""
        first = self.parts[0].number
        return pl.Series(field, [getattr(part, field) for part in self.parts]).gather(parts - first)

    def _no_rows(self) -> Rows:
        cells = {str(column.position): pl.Null for column in self.binding.columns}
        return Rows(
            pl.DataFrame(schema={"part": pl.UInt32, "line": pl.Int64, **cells}), BROKEN.to_frame()
        )


def _read(parts: Sequence[Part]) -> Rows:
    return read_splits([(part.split, part.blob) for part in parts])


def _refusals(parts: Sequence[Part]) -> dict[int, Refusal]:
    found = {}
    for part in parts:
        try:
            _read([part])
        except Refusal as refusal:
            found[part.number] = refusal
    return found


@dataclass(frozen=True)
class Opened:
    delivery: Delivery
    document: Document
    feed: Feed
    binding: Binding


class Cutter:
    """Opens deliveries under one definition, and packs their splits into pieces."""

    def __init__(
        self,
        feed: Feed,
        engine: Engine,
        scratch: Path,
        own_contract: Callable[[str], Feed] | None = None,
    ) -> None:
        """`own_contract` gives the feed for a delivery's name, where contracts go by name."""
        self._feed, self._engine, self._scratch = feed, engine, scratch
        self._own_contract = own_contract and cache(own_contract)
        self._places: dict[int, dict[str, int]] = {}
        self._bindings: dict[object, Binding] = {}
        self.parts: list[Part] = []

    def open(self, delivery: Delivery, path: Path, *, as_loaded: bool) -> Opened:
        """Raises Refusal. `as_loaded` keeps to the columns that it has filled so far."""
        feed = self._own_contract(delivery.name) if self._own_contract else self._feed
        if id(feed) not in self._places:
            self._places[id(feed)] = places_by_name(feed.columns or {})
        document = open_document(
            path,
            delivery.name,
            feed.format,
            feed.layouts,
            places=self._places[id(feed)],
            split_size=self._engine.split_size,
            scratch=self._scratch,
            check_trailer=partial(
                check_trailer, contract=feed.columns or {}, was_loaded=delivery.shape is not None
            ),
        )
        heading = Heading(document.names, document.types, document.typed, document.headed)
        layout, shape = document.layout, delivery.shape
        key = (id(feed), heading, layout and layout.name, shape, as_loaded)
        if key not in self._bindings:
            self._bindings[key] = (
                bind_as_loaded(feed, heading, layout, shape)
                if as_loaded and shape is not None
                else bind(feed, heading, layout, shape)
            )
        return Opened(delivery, document, feed, self._bindings[key])

    def cut(self, opened: Sequence[Opened]) -> list[Piece]:
        alike: dict[object, list[Opened]] = defaultdict(list)
        for one in opened:
            alike[id(one.binding), one.document.format].append(one)
        return [piece for group in alike.values() for piece in self._pack(group)]

    def _pack(self, group: list[Opened]) -> list[Piece]:
        packs: list[list[Part]] = []
        room = 0
        for one in group:
            blob, day = self._engine.share(one.document.path), to_micros(one.delivery.date)
            for split in one.document.splits:
                if not packs or split.size > room:
                    packs.append([])
                    room = self._engine.split_size
                room -= split.size
                self.parts.append(Part(len(self.parts), one.delivery.id, day, split, blob))
                packs[-1].append(self.parts[-1])
        feed, format, binding = group[0].feed, group[0].document.format, group[0].binding
        return [Piece(uuid.uuid4().hex, feed, format, binding, tuple(pack)) for pack in packs]
