"""Reads each delivery that a job needs once, and remembers what came of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from forebay.definition.contract import name_key
from forebay.delivery import Delivery, Refusal, Shape
from forebay.engines.engine import Output, Stage
from forebay.engines.routing import quickest_buckets, route_by_hash
from forebay.errors import SystemFault
from forebay.kernel.familiar import Familiar
from forebay.lake.commit import NewFile
from forebay.lake.parquet import TableFiles
from forebay.lake.state import to_micros
from forebay.pipeline.contracts import NO_CONTRACT
from forebay.pipeline.days import by_name, table_shape
from forebay.pipeline.findings import Finding
from forebay.pipeline.intact import refuse_damaged
from forebay.pipeline.job import Job
from forebay.pipeline.pieces import Cutter, Opened, Piece
from forebay.pipeline.rows import table_files
from forebay.pipeline.scanning import EXAMPLES, PartReport, PieceReport, Scan

SIGHTING_SIZE = 80
Guess = Callable[[], Familiar | None]


class Draft(NamedTuple):
    file: NewFile
    shape: Shape


@dataclass(frozen=True)
class Selection:
    """Some deliveries' sightings. Tasks take it along to pick them out of a bucket."""

    parts: pl.DataFrame
    """For each part number: `chosen`, `day`, and `rank`, its delivery's place in the selection."""

    def pick(self, sightings: pl.DataFrame | None) -> pl.DataFrame:
        if sightings is None:
            sightings = pl.DataFrame(schema=_NO_SIGHTINGS)
        if not self.parts["chosen"].all():
            sightings = sightings.filter(self.parts["chosen"].gather(sightings["part"]))
        known = {
            name: self._spread(self.parts[name], sightings["part"]) for name in ("day", "rank")
        }
        sightings = sightings.with_columns(**known)
        return sightings if "at" in sightings.columns else sightings.with_columns(at="day")

    def _spread(self, values: pl.Series, parts: pl.Series) -> pl.Series | pl.Expr:
        distinct = values.drop_nulls().unique()
        return pl.lit(distinct[0], pl.Int64) if len(distinct) == 1 else values.gather(parts)


_NO_SIGHTINGS = {
    "key": pl.UInt128,
    "hash": pl.UInt128,
    "part": pl.UInt32,
    "row": pl.UInt32,
    "bad": pl.Boolean,
    "deletes": pl.Boolean,
}


class Reader:
    def __init__(
        self,
        job: Job,
        landed: Mapping[str, Path],
        shapes: Sequence[Shape],
        doubted: Collection[str],
    ) -> None:
        self.job, self._landed, self._shapes = job, landed, shapes
        self.doubted = doubted
        """Loaded deliveries that go through the gate again, with the columns that they have."""
        self._cutter = Cutter(job.feed, job.engine, job.scratch, job.own_contract)
        self._thin_rows = 0
        self._opened: dict[tuple[str, bool], Opened] = {}
        self.findings: dict[str, Finding] = {}
        self.pieces: list[Piece] = []
        self.carried = 0
        """How many rows of the one new snapshot were not read, since the table has them."""
        self.drafts: dict[str, Draft] = {}
        """By piece label."""
        self.buckets = 1
        self.sightings: list[Stage[object]] = []
        self.versions: list[Stage[object]] = []
        """The table's own thin rows, which must stay in the same buckets."""

    def open(self, delivery: Delivery, as_loaded: bool) -> Opened:
        """Raises Refusal."""
        key, job = (delivery.id, as_loaded), self.job
        as_loaded |= delivery.id in self.doubted
        if key not in self._opened:
            path = self._landed.get(delivery.id) or job.zones.local_copy(delivery, job.scratch)
            self._opened[key] = self._cutter.open(delivery, path, as_loaded=as_loaded)
        return self._opened[key]

    def read_rest(self, rest: Opened, carried: int) -> None:
        """Reads what is left of a new snapshot without its carried rows."""
        one, self.carried = rest.delivery, carried
        self._opened[one.id, False] = rest
        self._read([one], (), as_loaded=False)
        self.findings[one.id] = replace(found := self.findings[one.id], rows=found.rows + carried)

    def read_new(
        self, deliveries: Sequence[Delivery], hopeful: Collection[str], guess: Guess
    ) -> None:
        """Takes deliveries through the gate. The `hopeful` ones are written out at once."""
        self._read(deliveries, hopeful, as_loaded=False, guess=guess)

    def read_loaded(self, deliveries: Iterable[Delivery], hopeful: Collection[str] = ()) -> None:
        unread = list({one.id: one for one in deliveries if one.id not in self.findings}.values())
        self._read(unread, hopeful, as_loaded=True)
        for one in unread:
            found = self.findings[one.id]
            if found.refusal or found.rows != one.rows_read:
                problem = (
                    found.refusal.message
                    if found.refusal
                    else f"It had {one.rows_read} rows and has {found.rows}."
                )
                advice = (
                    "Put its schema document back as it was, or retract the delivery."
                    if found.refusal and found.refusal.code == NO_CONTRACT
                    else f"`forebay verify {self.job.name}` tells whether the file has changed."
                )
                raise SystemFault(
                    f"{self.job.zones.key(one)} no longer reads as it did when it was loaded. "
                    f"{problem} {advice}"
                )

    def select(self, deliveries: Iterable[Delivery]) -> Selection:
        ordered = sorted(deliveries, key=by_name)
        ranks = {one.id: rank for rank, one in enumerate(ordered)}
        days = {one.id: to_micros(one.date) for one in ordered}
        owners = [part.delivery for part in self._cutter.parts]
        columns = {
            "chosen": [owner in ranks for owner in owners],
            "day": list(map(days.get, owners)),
            "rank": list(map(ranks.get, owners)),
        }
        return Selection(
            pl.DataFrame(columns, {"chosen": pl.Boolean, "day": pl.Int64, "rank": pl.Int64})
        )

    def make_room(self, rows: int, likely: int = 0, *, drafted: bool = False) -> None:
        """Divides the keys among more buckets if more thin rows, and those `likely`, need it.

        `drafted` rows are only counted later on, so small buckets would not repay the dividing.
        """
        self._thin_rows += rows
        needed = self.job.engine.buckets((self._thin_rows + likely) * SIGHTING_SIZE)
        if not (self.sightings or self.versions):
            quickest = 1 if drafted else quickest_buckets(self._thin_rows + likely)
            self.buckets = max(self.buckets, needed, quickest)
        if needed <= self.buckets * 1.5:
            return
        tasks = [partial(_divide, needed)] * self.buckets
        for stages in filter(None, (self.sightings, self.versions)):
            divided = self.job.engine.run("dividing keys", tasks, stages)
            for stage in stages:
                stage.discard()
            stages[:] = [divided]
        self.buckets = needed

    def _read(
        self,
        deliveries: Sequence[Delivery],
        hopeful: Collection[str],
        as_loaded: bool,
        guess: Guess = lambda: None,
    ) -> None:
        if not deliveries:
            return
        job = self.job
        with ThreadPoolExecutor(1) as pool:  # opening takes one core
            guessing = pool.submit(guess)
            opened, familiar = self._open(deliveries, as_loaded), guessing.result()
        promising = [one for one in opened if one.delivery.id in hopeful and not one.binding.drift]
        sure = set(map(id, promising))
        drafted = self._cutter.cut(promising)
        pieces = drafted + self._cutter.cut([one for one in opened if id(one) not in sure])
        files = self._draft_files(drafted, promising)
        if job.feed.keyed:
            self.make_room(sum(piece.rows for piece in pieces), drafted=bool(drafted))
        zones = job.zones if job.writes and not as_loaded else None
        tasks = [
            Scan(piece, self.buckets, job.engine.shelf, zones, files.get(piece.label), familiar)
            for piece in pieces
        ]
        stage = job.engine.run("reading", tasks)
        self.sightings.append(stage)
        self.pieces += pieces
        self._gather(opened, tasks, stage.values)

    def _open(self, deliveries: Sequence[Delivery], as_loaded: bool) -> list[Opened]:
        job, opened = self.job, []
        refuse_damaged(job, [one for one in deliveries if one.id not in self._landed])
        for number, one in enumerate(deliveries):
            job.report("opening", number, len(deliveries))
            try:
                opened.append(self.open(one, as_loaded))
            except Refusal as refusal:
                self.findings[one.id] = Finding(refusal=refusal.reason)
        job.report("opening", len(deliveries), len(deliveries))
        return opened

    def _draft_files(
        self, pieces: Sequence[Piece], opened: Sequence[Opened]
    ) -> dict[str, TableFiles]:
        job = self.job
        if not job.writes or job.feed.partition_by:
            return {}
        ordered = sorted(opened, key=lambda one: (one.delivery.date, one.delivery.name))
        shapes = list(dict.fromkeys(one.binding.shape for one in ordered))
        # A piece whose types are not the table's would only be written again.
        expected = table_shape([*self._shapes, *shapes], job.feed)
        types = {name_key(name): type_name for name, type_name in expected}
        files = table_files(job.table, job.feed, expected)
        return {
            piece.label: files
            for piece in pieces
            if all(found in ("null", types[name_key(name)]) for name, found in piece.binding.shape)
        }

    def _gather(
        self, opened: Sequence[Opened], tasks: Sequence[Scan], reports: Sequence[PieceReport]
    ) -> None:
        parts: dict[str, list[PartReport]] = defaultdict(list)
        rejects: dict[str, list[str]] = defaultdict(list)
        for task, report in zip(tasks, reports, strict=True):
            for part in task.piece.parts:
                parts[part.delivery].append(report.parts[part.number])
            for delivery, name in report.rejects.items():
                rejects[delivery].append(name)
                self.job.zones.note_rejects(delivery, name)
            if report.draft and task.files:
                filled = {name_key(name) for name, _ in task.piece.binding.shape}
                shape = tuple(
                    column for column in task.files.shape if name_key(column[0]) in filled
                )
                self.drafts[task.piece.label] = Draft(report.draft, shape)
                self.job.table.note(report.draft.path)
        for one in opened:
            finding = _finding(one, parts[one.delivery.id])
            self.findings[one.delivery.id] = (
                replace(finding, rejects=tuple(rejects[one.delivery.id]))
                if one.delivery.id in rejects
                else finding
            )


def _finding(opened: Opened, parts: list[PartReport]) -> Finding:
    layout = opened.document.layout.name if opened.document.layout else None
    if refusal := next((part.refusal for part in parts if part.refusal), None):
        return Finding(refusal=refusal, layout=layout)
    binding, rows = opened.binding, sum(part.rows for part in parts)
    only_deletes = binding.for_deletes and 0 < rows == sum(part.deletes for part in parts)
    if binding.unmet and not only_deletes:
        return Finding(refusal=binding.unmet, layout=layout)
    shape = binding.shape
    if wide := {name for part in parts for name in part.beyond_floats}:
        shape = tuple((name, "integer" if name in wide else type_name) for name, type_name in shape)
    changes = [
        at for part in parts for at in (part.earliest_change, part.latest_change) if at is not None
    ]
    return Finding(
        drift=tuple(
            one for one in binding.drift if not (only_deletes and one.code == "missing_column")
        ),
        layout=layout,
        shape=shape,
        rows=rows,
        only_deletes=only_deletes,
        bad_rows=sum(part.bad_rows for part in parts),
        examples=tuple(example for part in parts for example in part.examples)[:EXAMPLES],
        keys_unreadable=any(part.keys_unreadable for part in parts),
        earliest_change=min(changes, default=None),
        latest_change=max(changes, default=None),
    )


def _divide(buckets: int, frame: pl.DataFrame | None) -> Output[None]:
    return Output(None, {} if frame is None else route_by_hash(frame, pl.col("key"), buckets))
