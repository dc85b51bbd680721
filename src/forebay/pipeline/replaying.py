"""Keyed feeds: which days must be replayed, and the edits that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import polars as pl

from forebay.definition.feed import Feed
from forebay.delivery import Delivery
from forebay.engines.engine import Output, Stage
from forebay.engines.routing import route
from forebay.errors import ForebayError
from forebay.kernel import history
from forebay.kernel.columns import END_OF_TIME
from forebay.kernel.history import BEGINNING, VERSIONS, Snapshots
from forebay.kernel.sightings import settle
from forebay.lake.state import State, from_micros, to_micros
from forebay.pipeline.days import Day, day_in
from forebay.pipeline.reader import Reader, Selection
from forebay.pipeline.versions import StoredVersions, in_time_order, may_hold_period, pack_files
from forebay.pipeline.writing import EditFiles, Sink, Task, WritePiece

Changes = dict[datetime, dict[str, int]]


@dataclass
class Replay:
    """What the kernel needs to bring a keyed table from one set of days to another."""

    days: list[Day]
    from_nothing: bool = False
    """The table is made again, so its rows are not read."""
    touching: list[Delivery] = field(default_factory=list)
    """Change feeds: the deliveries, gained or lost, whose keys are replayed."""
    since: int = BEGINNING
    uncounted: datetime | None = None
    """A day that only sets the scene: from nothing, all of its keys would count as new."""


def replay_everything(state: State, feed: Feed) -> Replay:
    if feed.mode == "upsert" and feed.full_snapshots:
        return Replay(_since_last_clean_day(state, feed), from_nothing=True)
    days = [day_in(state, date, feed) for date in state.dates()]
    return Replay(days, from_nothing=True, touching=[one for day in days for one in day.loaded])


def plan_replay(
    reader: Reader, state: State, changed: Mapping[datetime, Day], newest: datetime | None
) -> Replay:
    """`changed` has the days as they were, and `newest` is the table's last date until now."""
    feed = reader.job.feed
    if not feed.full_snapshots:
        return _plan_changes(reader, state, changed)
    in_order = newest is None or min(changed) > newest
    if not in_order and (feed.mode == "upsert" or feed.valid_from):
        # The table does not keep what such a feed would need to join up again.
        plan = replay_everything(state, feed)
        return _counting_changes(plan, state, feed, changed) if feed.mode == "upsert" else plan
    days: dict[datetime, Day] = {}
    for first in sorted(changed):
        date: datetime | None = first
        while date and date not in days:
            days[date] = day = day_in(state, date, feed)
            # After a clean day that has not changed, the state is again what it was.
            date = None if day.clean and date not in changed else state.date_after(date)
    return Replay(sorted(days.values(), key=lambda day: day.date))


def _counting_changes(
    plan: Replay, state: State, feed: Feed, changed: Collection[datetime]
) -> Replay:
    """A changed day is counted against the day before it."""
    days = plan.days
    if days and days[0].date in changed:
        days = _since_last_clean_day(state, feed, days[0].date) + days
    first = next((day.date for day in days[:1] if state.date_before(day.date)), None)
    return replace(plan, days=days, uncounted=first)


def _since_last_clean_day(state: State, feed: Feed, before: datetime | None = None) -> list[Day]:
    days: list[Day] = []
    while not (days and days[0].clean) and (
        date := state.date_before(days[0].date if days else before)
    ):
        days.insert(0, day_in(state, date, feed))
    return days


def _plan_changes(reader: Reader, state: State, changed: Mapping[datetime, Day]) -> Replay:
    feed = reader.job.feed
    lost = [one for day in changed.values() for one in day.loaded]
    gained = [one for date in changed for one in day_in(state, date, feed).loaded]
    touching = list({one.id: one for one in (*lost, *gained)}.values())
    reader.read_loaded(touching)
    if lost and feed.mode == "upsert":
        since = BEGINNING  # what a lost row had replaced is no longer in the table
    elif feed.valid_from:
        firsts = (reader.findings[one.id].earliest_change for one in touching)
        since = min(
            (first for first in firsts if first is not None), default=to_micros(END_OF_TIME)
        )
    else:
        since = to_micros(min(changed))
    days = [day_in(state, date, feed) for date in state.dates_changing_since(since)]
    return Replay(days, touching=touching, since=since)


def replay(
    reader: Reader, stored: StoredVersions | None, plan: Replay, sink: Sink
) -> tuple[list[Task], Stage[object], Changes]:
    """The tasks that write the outcome, the edits for them, and what each day did to the keys."""
    job, feed = reader.job, reader.job.feed
    loaded = [one for day in plan.days for one in day.loaded]
    if reader.carried and (plan.from_nothing or len(plan.days) > 1):
        raise ForebayError(
            "Nothing was committed: a snapshot was read in part, and is needed whole."
        )
    reader.read_loaded(loaded)
    first, last = _reach(feed, plan)
    tasks: list[Task] = [
        WritePiece(sink, piece, job.engine.shelf, reader.drafts.get(piece.label))
        for piece in reader.pieces
    ]
    task_of_part = [number for number, piece in enumerate(reader.pieces) for _ in piece.parts]
    task_of_file: dict[int, int] = {}
    if stored and not plan.from_nothing:
        reached = [file for file in stored.listed if may_hold_period(file, feed, first, last)]
        if not feed.full_snapshots:
            stored.narrow_to_seen()
        stored.read(reached)
        for pack in pack_files(stored.files, in_time_order(reached, feed), job.engine.split_size):
            numbered = [(stored.numbers[file.path], file) for file in pack]
            task_of_file |= {number: len(tasks) for number, _ in numbered}
            tasks.append(EditFiles(sink, numbered, job.engine.shelf))
    files = [task_of_file.get(number) for number in range(len(stored.numbers) if stored else 0)]
    step = _Step(
        feed,
        reader.select(loaded),
        reader.select(plan.touching),
        _snapshots(plan.days),
        (first, last),
        crowded=any(one.rows_duplicate or one.rows_conflicting for one in loaded),
        task_of=pl.Series([*task_of_part, *files], dtype=pl.UInt32),
        first_file=len(task_of_part),
    )
    versions = [] if plan.from_nothing else reader.versions
    stage = job.engine.run("comparing", [step] * reader.buckets, reader.sightings, versions)
    carried = [(to_micros(day.date), "unchanged", reader.carried) for day in plan.days]
    changes = _changes([*stage.values, carried])
    return tasks, stage, {date: one for date, one in changes.items() if date != plan.uncounted}


def _reach(feed: Feed, plan: Replay) -> tuple[int, int | None]:
    """The first and last instant at which a stored version can matter."""
    if not feed.full_snapshots:
        return plan.since, None
    if feed.valid_from or not plan.days:
        return BEGINNING, None
    return to_micros(plan.days[0].date), to_micros(plan.days[-1].date)


def _snapshots(days: Sequence[Day]) -> Snapshots:
    return Snapshots(
        days=tuple(to_micros(day.date) for day in days),
        loaded=tuple(to_micros(day.date) for day in days if day.loaded),
        deleting=tuple(to_micros(day.date) for day in days if day.deletes),
    )


def _changes(buckets: Sequence[list[tuple[int, str, int]]]) -> Changes:
    totals: dict[datetime, Counter[str]] = defaultdict(Counter)
    for counts in buckets:
        for day, kind, keys in counts:
            if keys:
                totals[from_micros(day)][kind] += keys
    return {date: dict(counts) for date, counts in totals.items()}


@dataclass(frozen=True)
class _Step:
    feed: Feed
    loaded: Selection
    touching: Selection
    snapshots: Snapshots
    reach: tuple[int, int | None]
    crowded: bool
    task_of: pl.Series
    """The writing task of each part, then of each stored file."""
    first_file: int

    def __call__(
        self, sightings: pl.DataFrame | None, versions: pl.DataFrame | None
    ) -> Output[list[tuple[int, str, int]]]:
        feed, upsert = self.feed, self.feed.mode == "upsert"
        seen = self.loaded.pick(sightings)
        if self.crowded:
            seen = (
                settle(seen)
                .filter(~pl.col("repeats"))
                .with_columns(bad=pl.col("bad") | pl.col("conflicts"))
            )
        versions = self._within_reach(VERSIONS.to_frame() if versions is None else versions)
        if not feed.full_snapshots:
            touched = self.touching.pick(sightings)["key"]
            outcome = history.apply_changes(versions, seen, touched, self.reach[0], upsert)
        elif feed.valid_from and not upsert:
            outcome = history.apply_timed_snapshots(versions, seen, self.snapshots)
        else:
            outcome = history.apply_snapshots(versions, seen, self.snapshots, upsert)
        edits = outcome.edits
        places = edits["part"] + edits["stored"].cast(pl.UInt32) * self.first_file
        return Output(
            outcome.counts.rows(), route(edits.drop("stored"), self.task_of.gather(places))
        )

    def _within_reach(self, versions: pl.DataFrame) -> pl.DataFrame:
        first, last = self.reach
        ends_in_time = (pl.col("end") >= first).fill_null(True)
        return versions.filter(
            ends_in_time if last is None else ends_in_time & (pl.col("start") <= last)
        )
