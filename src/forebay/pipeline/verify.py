"""`verify`: checks raw against its digests, reads it again, and proves the table against it."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from forebay.definition.feed import DATE, Feed
from forebay.delivery import Delivery, Refusal, Shape, spell_instant
from forebay.engines.routing import quickest_buckets
from forebay.errors import SystemFault, UsageError
from forebay.lake.commit import TABLE_FACT, CannotFinish, finish, has_shape
from forebay.lake.ledger import Entry, Ledger, Overtaken
from forebay.lake.slices import DamagedFile, TableColumns, cut_table, may_last_until
from forebay.lake.state import State, to_micros
from forebay.lake.table import Snapshot, TableFile
from forebay.pipeline.committing import until_unopposed
from forebay.pipeline.days import day_in, newest_whole_day
from forebay.pipeline.definition_record import recorded_feed
from forebay.pipeline.job import Job
from forebay.pipeline.pieces import Cutter, Piece
from forebay.pipeline.results import VERIFICATION_FACT
from forebay.pipeline.verify_explaining import Explainer
from forebay.pipeline.verify_proving import MOST_LISTED, Judge, Judged
from forebay.pipeline.verify_reading import RawReport, Rereading, sha256_of
from forebay.pipeline.verify_results import Mismatch, Verification
from forebay.stores.store import Blob

_THIN_ROW_BYTES = 100
_FILES_TO_A_TASK = 64
_BEGINNING = -(2**63)


def verify_and_record(job: Job, only: Collection[str] | None = None) -> Verification:
    """`only` names the new deliveries of a run."""

    def attempt(ledger: Ledger, _: int) -> tuple[Verification, Any]:
        with suppress(CannotFinish, SystemFault):  # the proof then says what the table lacks
            finish(job.table, ledger, job.table.open())
        proof = verify_feed(job, ledger, only)
        if proof.mismatches and ledger.has_moved_on():
            raise Overtaken
        return proof, ledger.state.fact(TABLE_FACT)

    def record(ledger: Ledger, _: int) -> None:
        last = ledger.state.fact(VERIFICATION_FACT)
        if only is not None and not proof.mismatches and last and not last["match"]:
            return  # good new rows mend nothing that was wrong before
        fact = {"time": spell_instant(datetime.now(UTC)), "whole": only is None, **proof.summary()}
        fact["table_entry"] = table and table["entry"]
        ledger.append(Entry("verify", facts={VERIFICATION_FACT: fact}))

    proof, table = until_unopposed(job, attempt)
    if proof.deliveries:
        try:
            until_unopposed(job, record)
        except (OSError, SystemFault) as error:
            logging.getLogger("forebay").warning("The verification was not recorded: %s", error)
    return proof


def verify_feed(job: Job, ledger: Ledger, only: Collection[str] | None = None) -> Verification:
    """Writes nothing."""
    state = ledger.state
    kept = [
        one
        for one in state.deliveries()
        if one.zone and one.status != "purged" and (only is None or one.id in only)
    ]
    damaged = list(_check_digests(job, kept))
    feed, fact = recorded_feed(state, job.feed), state.fact(TABLE_FACT)
    scope = _scope(state, feed, only)
    if fact is None and any(job.store.list(job.table.log_folder)) and not ledger.has_moved_on():
        damaged.append(
            Mismatch("ledger_missing", f"no ledger entry accounts for {job.table.folder}")
        )
    # Without the delivered bytes there is nothing to hold the table against.
    if (
        fact is None
        or scope is None
        or {one.delivery for one in damaged} & {one.id for one in scope.checked}
    ):
        return Verification(job.name, len(kept), 0, damaged)
    try:
        rows, mismatches, unlisted = _Proof(job, state, feed, fact, scope).make()
    except _Unreadable as fault:
        rows, mismatches, unlisted = 0, [fault.mismatch], 0
    except DamagedFile as fault:
        rows, mismatches, unlisted = 0, [Mismatch("table_unreadable", str(fault))], 0
    return Verification(job.name, len(kept), rows, [*damaged, *mismatches], unlisted)


def _check_digests(job: Job, deliveries: Sequence[Delivery]) -> Iterator[Mismatch]:
    packs: list[list[Blob]] = []
    room = 0
    for one in deliveries:
        if not packs or one.size > room or len(packs[-1]) == _FILES_TO_A_TASK:
            packs.append([])
            room = job.engine.split_size
        packs[-1].append(Blob(job.store, job.zones.key(one)))
        room -= one.size
    found = (
        job.engine.run("checking digests", [partial(sha256_of, pack) for pack in packs]).values
        if packs
        else []
    )
    for one, digest in zip(deliveries, (digest for pack in found for digest in pack), strict=True):
        if digest is None and job.store.stat(job.zones.key(one)):
            raise UsageError(
                f"Spark's executors cannot see {job.zones.key(one)}. They need the lake to be in "
                "an object store, or in a folder that every machine has at the same path."
            )
        if digest != one.sha256:
            code, what = (
                ("raw_changed", "no longer has the delivered bytes")
                if digest
                else ("raw_missing", "is missing")
            )
            yield Mismatch(
                code,
                f"{job.zones.key(one)} {what}",
                one.id,
                one.name,
                expected=one.sha256,
                found=digest,
            )


@dataclass(frozen=True)
class _Scope:
    loaded: Sequence[Delivery]
    """Those that the table is made of, by date and then name."""
    checked: Sequence[Delivery]
    since: datetime | None = None
    """The first date that is checked, unless all are."""


def _scope(state: State, feed: Feed, only: Collection[str] | None) -> _Scope | None:
    """A key's new rows bear on later dates too, and with `valid_from` on any."""
    loaded = state.deliveries("loaded")
    if feed.mode == "replace":
        shown = newest_whole_day(state, feed)
        loaded = list(shown.loaded) if shown else []
    if only is None:
        return _Scope(loaded, loaded)
    new = [one for one in loaded if one.id in only]
    if not new:
        return None
    if feed.valid_from or feed.mode == "replace":
        return _Scope(loaded, loaded)
    return _Scope(
        loaded,
        [one for one in loaded if one.date >= new[0].date] if feed.keyed else new,
        new[0].date,
    )


class _Unreadable(Exception):
    def __init__(self, mismatch: Mismatch) -> None:
        self.mismatch = mismatch


class _Proof:
    def __init__(
        self, job: Job, state: State, feed: Feed, fact: dict[str, Any], scope: _Scope
    ) -> None:
        self._job, self._state, self._feed, self._scope = job, state, feed, scope
        self._shape: Shape = tuple((name, type_name) for name, type_name in fact["shape"])
        checked = {one.id for one in scope.checked}
        known = [(one.id, to_micros(one.date), one.id in checked) for one in scope.loaded]
        schema = pl.Schema({"id": pl.String, "day": pl.Int64, "checked": pl.Boolean})
        self._rereading = Rereading(feed, self._shape, pl.DataFrame(known, schema, orient="row"))

    def make(self) -> tuple[int, list[Mismatch], int]:
        """The rows checked, the mismatches, and how many more there are."""
        job, engine, rereading = self._job, self._job.engine, self._rereading
        snapshot = self._snapshot()
        columns = TableColumns.of(snapshot)
        files = list(filter(self._matters, snapshot.files))
        packs = cut_table(snapshot, job.store, f"{job.table.folder}/", files, engine.split_size)
        pieces = self._pieces()
        rows = sum(piece.rows for piece in pieces) + sum(
            part.run.rows for pack in packs for part in pack
        )
        buckets = max(engine.buckets(rows * _THIN_ROW_BYTES), quickest_buckets(rows))
        raw = engine.run(
            "reading raw", [partial(rereading.scan_raw, piece, buckets) for piece in pieces]
        )
        scans = [
            partial(rereading.scan_table, columns, pack, number, buckets)
            for number, pack in enumerate(packs)
        ]
        held = engine.run("reading the table", scans)
        judged = engine.run("proving", [self._judge()] * buckets, [raw], [held]).values
        raw.discard()
        held.discard()
        mismatches = [
            *self._check_columns(snapshot, columns),
            *self._check_counts(raw.values, judged),
        ]
        breaches = (
            pl.concat(one.breaches for one in judged)
            .sort("delivery", "line", "property")
            .head(MOST_LISTED)
        )
        if breaches.height:
            everyone = {one.id: one for one in self._state.deliveries()}
            read = list(zip(pieces, raw.values, strict=True))
            mismatches += Explainer(engine, rereading, everyone, read, columns, packs).explain(
                breaches
            )
        if not mismatches:  # an edited file has another size too, which would say no more
            faults = dict.fromkeys(one for _, found in held.values for one in found)
            mismatches = [Mismatch("table_log", one) for one in islice(faults, MOST_LISTED)]
        unlisted = sum(one.total for one in judged) - breaches.height
        return sum(checked for checked, _ in held.values), mismatches, unlisted

    def _snapshot(self) -> Snapshot:
        try:
            snapshot = self._job.table.open()
        except SystemFault as error:
            raise _Unreadable(Mismatch("table_unreadable", str(error).splitlines()[0])) from error
        if snapshot is None:
            raise _Unreadable(
                Mismatch("table_missing", f"there is no table in {self._job.table.folder}")
            )
        return snapshot

    def _matters(self, file: TableFile) -> bool:
        since = self._scope.since
        if since is None or self._feed.mode == "upsert":
            return True
        if self._feed.mode == "history":
            return may_last_until(file, self._feed.history_columns.valid_to, since)
        return file.may_overlap(DATE, since, self._scope.checked[-1].date)

    def _pieces(self) -> list[Piece]:
        job, opened = self._job, []
        cutter = Cutter(self._feed, job.engine, job.scratch, job.own_contract)
        for number, one in enumerate(self._scope.checked, 1):
            try:
                opened.append(
                    cutter.open(one, job.zones.local_copy(one, job.scratch), as_loaded=True)
                )
            except Refusal as refusal:
                raise _Unreadable(_refused(one, str(refusal))) from None
            job.report("opening", number, len(self._scope.checked))
        return cutter.cut(opened)

    def _judge(self) -> Judge:
        dates = sorted({one.date for one in self._scope.checked})
        deleting = [
            date
            for date in dates
            if self._feed.full_snapshots and day_in(self._state, date, self._feed).deletes
        ]
        since = to_micros(self._scope.since) if self._scope.since else _BEGINNING
        return Judge(self._feed, list(map(to_micros, dates)), list(map(to_micros, deleting)), since)

    def _check_columns(self, snapshot: Snapshot, columns: TableColumns) -> Iterator[Mismatch]:
        expected = [name for name, _ in self._shape]
        for name in dict.fromkeys([*expected, *columns.schema]):
            if name not in columns.schema:
                yield Mismatch("columns", "the table has lost this column", column=name)
            elif name not in expected:
                yield Mismatch("columns", "no delivery or contract has this column", column=name)
        if set(expected) == set(columns.schema) and not has_shape(snapshot, self._shape):
            yield Mismatch("columns", "the type or the order of the table's columns has changed")

    def _check_counts(
        self, reports: Sequence[RawReport], judged: Sequence[Judged]
    ) -> Iterator[Mismatch]:
        """The ledger's counts are proved too."""
        read, keyless, bad, standing = (
            Counter[str](),
            Counter[str](),
            Counter[int](),
            Counter[int](),
        )
        refusals: dict[str, str] = {}
        for report in reports:
            read.update(report.rows)
            keyless.update(report.keyless)
            refusals |= report.refusals
        for bucket in judged:
            bad.update(bucket.bad)
            standing.update(bucket.standing)
        checked = {one.id for one in self._scope.checked}
        for number, one in enumerate(self._scope.loaded):
            found = read[one.id], standing[number], keyless[one.id] + bad[number]
            if one.id in refusals:
                raise _Unreadable(_refused(one, refusals[one.id]))
            if one.id in checked and found != (one.rows_read, one.rows_loaded, one.rows_rejected):
                message = (
                    f"the ledger has {one.rows_read:,} rows read, {one.rows_loaded:,} loaded and "
                    f"{one.rows_rejected:,} rejected, but raw gives "
                    f"{found[0]:,}, {found[1]:,} and {found[2]:,}"
                )
                yield Mismatch("counts", message, one.id, one.name)


def _refused(delivery: Delivery, why: str) -> Mismatch:
    return Mismatch(
        "unreadable",
        f"it no longer reads as it did when it was loaded. {why}",
        delivery.id,
        delivery.name,
    )
