"""The tasks that read raw and the table for `verify`, and digest the cells of both in one way."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from forebay.definition.feed import DATE, DELIVERY, LINE, Feed
from forebay.definition.types import stored_type
from forebay.delivery import Shape
from forebay.engines.engine import Output
from forebay.engines.routing import route_by_hash
from forebay.kernel import fingerprint
from forebay.kernel.columns import INSTANT, cell
from forebay.kernel.dtypes import polars_type
from forebay.kernel.nested import recast
from forebay.kernel.ordering import ORDER, sort_keys
from forebay.kernel.readings import nulls
from forebay.kernel.verify_claims import RAW, thinned
from forebay.kernel.verify_properties import HELD
from forebay.lake.slices import Slice, TableColumns
from forebay.pipeline.pieces import Piece
from forebay.pipeline.verify_log import misstated
from forebay.stores.store import Blob

_BYTES_AT_ONCE = 8 * 2**20
_END_OF_TIME = datetime(9999, 12, 31, tzinfo=UTC)


def sha256_of(blobs: Sequence[Blob]) -> Output[list[str | None]]:
    """None for a file that is missing."""
    return Output(list(map(_sha256, blobs)))


def _sha256(blob: Blob) -> str | None:
    item, digest = blob.store.stat(blob.key), hashlib.sha256()
    for start in range(0, item.size, _BYTES_AT_ONCE) if item else ():
        digest.update(blob.read(start, min(start + _BYTES_AT_ONCE, item.size if item else 0)))
    return item and digest.hexdigest()


@dataclass
class RawReport:
    rows: Counter[str] = field(default_factory=Counter)
    """By delivery."""
    keyless: Counter[str] = field(default_factory=Counter)
    """Bad rows that no bucket hears of."""
    refusals: dict[str, str] = field(default_factory=dict)
    lines: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The first and the last."""


@dataclass(frozen=True)
class Rereading:
    feed: Feed
    shape: Shape
    known: pl.DataFrame
    """The loaded deliveries, by date and then name: `id`, `day`, and whether each is `checked`."""

    @cached_property
    def columns(self) -> Shape:
        """Those whose values come from the delivery."""
        own = set(self.feed.own_columns) - ({DATE} if not self.feed.keyed else set())
        return tuple(column for column in self.shape if column[0] not in own)

    @cached_property
    def compared(self) -> list[str]:
        feed = self.feed
        spared = map(
            cell,
            [
                *feed.key,
                *feed.ignore,
                *feed.order_by,
                *feed.deleted_when,
                *filter(None, [feed.valid_from]),
            ],
        )
        return sorted({cell(name) for name, _ in self.columns} - set(spared))

    def raw_rows(self, piece: Piece) -> tuple[pl.DataFrame, RawReport]:
        """Every row that is not broken, with its `id`, its marks and the table's columns."""
        rows, refusals = piece.cells()
        frame = piece.conform(rows.frame).frame
        frame = frame.with_columns(id=piece.lookup("delivery", frame["part"]).cast(pl.String))
        if not self.feed.keyed:
            frame = frame.with_columns(
                piece.lookup("day", frame["part"]).cast(INSTANT).alias(cell(DATE))
            )
        owners = {part.number: part.delivery for part in piece.parts}
        report = RawReport(refusals={owners[number]: str(why) for number, why in refusals.items()})
        for number, count in rows.broken["part"].value_counts().iter_rows():
            report.rows[owners[number]] += count
            report.keyless[owners[number]] += count
        keyless = pl.col("keyless").sum() if self.feed.keyed else pl.lit(0)
        measured = frame.group_by("part").agg(
            pl.len(), keyless, first=pl.min("line"), last=pl.max("line")
        )
        for number, count, lost, first, last in measured.sort("part").iter_rows():
            report.rows[owners[number]] += count
            report.keyless[owners[number]] += lost
            report.lines[owners[number]] = report.lines.get(owners[number], (first,))[0], last
        return self._shaped(frame, self.columns), report

    def table_rows(self, stored: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """A column that the table has lost is null."""
        frame = pl.DataFrame([column.alias(cell(column.name)) for column in pl.concat(stored)])
        return self._shaped(frame, self.shape).with_columns(id=cell(DELIVERY), line=cell(LINE))

    def scan_raw(self, piece: Piece, buckets: int) -> Output[RawReport]:
        frame, report = self.raw_rows(piece)
        if self.feed.keyed:
            frame = frame.filter(~pl.col("keyless"))
        thin = self._thin(frame).with_columns(frame["bad"], *sort_keys(frame, self.feed))
        thin = thin.with_columns(at=frame["at"] if self.feed.valid_from else "day")
        if self.feed.deleted_when:
            thin = thin.with_columns(content=pl.when(~frame["deletes"]).then("content"))
        thin = thin.with_columns(weight=pl.lit(1, pl.UInt32)).select(*RAW, pl.col(f"^{ORDER}.*$"))
        thin = thinned(thin) if self.feed.keyed else thin
        return Output(report, route_by_hash(thin, pl.col("key"), buckets))

    def scan_table(
        self, columns: TableColumns, slices: Sequence[Slice], number: int, buckets: int
    ) -> Output[tuple[int, list[str]]]:
        """Gives the number of rows that are checked, and what the log misstates."""
        stored = [columns.read(part)[1] for part in slices]
        faults = [one for found in map(misstated, slices, stored, strict=True) for one in found]
        frame = self.table_rows(stored)
        thin = self._thin(frame).with_columns(
            slice=number, index=pl.int_range(pl.len()), start=None, end=None, flaw=None
        )
        if self.feed.mode == "history":
            thin = thin.with_columns(self._period(frame))
        thin = thin.select(HELD.names()).cast(HELD)
        checked = int(thin["checked"].sum())
        return Output(
            (checked, faults),
            route_by_hash(
                thin if self.feed.keyed else thin.filter("checked"), pl.col("key"), buckets
            ),
        )

    def _shaped(self, frame: pl.DataFrame, shape: Shape) -> pl.DataFrame:
        return frame.with_columns(
            _as_type(frame.get_column(cell(name), default=None), type_name, frame.height).alias(
                cell(name)
            )
            for name, type_name in shape
        )

    def _thin(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A table row that names no loaded delivery is always checked."""
        known = self.known.with_row_index("delivery")
        thin = frame.select("id", "line").join(known, on="id", how="left", maintain_order="left")
        key = frame.select(map(cell, self.feed.key) if self.feed.keyed else ("id", "line"))
        high, low = (key.hash_rows(seed).cast(pl.UInt128) for seed in (1, 2))
        compared = self.compared if self.feed.keyed else []
        return thin.with_columns(
            pl.col("checked").fill_null(True),
            key=pl.lit(high) * pl.lit(2**64, pl.UInt128) + pl.lit(low),
            content=frame.select(compared).hash_rows(3) if compared else pl.lit(0, pl.UInt64),
            cells=frame.select(cell(name) for name, _ in self.columns).hash_rows(4),
        )

    def _period(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = self.feed.history_columns
        valid_to, current = pl.col(cell(names.valid_to)), pl.col(cell(names.is_current))
        open_ended = valid_to.eq_missing(_END_OF_TIME if self.feed.end_of_time else None)
        digests = {
            names.key_hash: list(map(cell, self.feed.key)),
            names.non_key_hash: self.compared,
        }
        flaws = {
            names.is_current: ~(open_ended & current | valid_to.is_not_null() & ~current).fill_null(
                False
            ),
            **{
                name: pl.col(cell(name)).ne_missing(
                    fingerprint.to_bytes(fingerprint.digest(frame, cells))
                )
                for name, cells in digests.items()
            },
        }
        return frame.select(
            start=pl.col(cell(names.valid_from)).dt.epoch("us"),
            end=pl.when(~(open_ended & current)).then(valid_to.dt.epoch("us")),
            flaw=pl.coalesce(pl.when(wrong).then(pl.lit(name)) for name, wrong in flaws.items()),
        )


def _as_type(values: pl.Series | None, type_name: str, rows: int) -> pl.Series:
    dtype = polars_type(stored_type(type_name))
    if values is None or values.dtype.is_nested() != dtype.is_nested():
        return nulls(dtype, rows)
    return recast(values, dtype, strict=False)
