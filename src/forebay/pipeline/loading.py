"""From verdicts to the table's next files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from forebay.definition.feed import DATE
from forebay.delivery import Delivery, Shape
from forebay.errors import ForebayError
from forebay.lake.commit import TableChange
from forebay.lake.state import State
from forebay.lake.table import TableFile
from forebay.pipeline.days import Day, day_in, extends, newest_whole_day, table_shape
from forebay.pipeline.reader import Reader
from forebay.pipeline.replaying import Changes, plan_replay, replay, replay_everything
from forebay.pipeline.rows import table_files
from forebay.pipeline.versions import StoredVersions, pack_files
from forebay.pipeline.writing import CopyFiles, Sink, Task, WritePiece, Written, write_all


@dataclass(frozen=True)
class Past:
    """The table before the verdicts."""

    shape: Shape | None
    """None: there is no table to build on."""
    files: list[TableFile]
    days: Mapping[datetime, Day]
    """Each date that has been judged."""
    newest: datetime | None
    shown: Day | None
    """What a `replace` table holds."""


@dataclass(frozen=True)
class Loaded:
    change: TableChange | None = None
    changes: Changes = field(default_factory=dict)
    changed_dates: frozenset[datetime] = frozenset()


def load(reader: Reader, stored: StoredVersions | None, state: State, past: Past) -> Loaded:
    """`state` already has the verdicts. Writes data files, unless the job only plans."""
    job, feed = reader.job, reader.job.feed
    shapes = [shape for _, shape in state.shapes()]
    shape = table_shape(shapes, feed)
    changed = {
        date: day
        for date, day in past.days.items()
        if not day.same_rows(day_in(state, date, feed), feed)
        or any(one in reader.doubted for one in day.ids)
    }
    remake = past.shape is None or not extends(past.shape, shape)
    sink = Sink(feed, table_files(job.table, feed, shape), job.engine.split_size)
    written, replaces_all = Written(), remake
    changes: Changes = {}
    if feed.keyed and (changed or remake):
        plan = (
            replay_everything(state, feed)
            if remake
            else plan_replay(reader, state, changed, past.newest)
        )
        tasks, edits, counted = replay(reader, stored, plan, sink)
        changes = {date: {} for date in changed} | (
            counted
            if feed.full_snapshots
            else {date: counts for date, counts in counted.items() if remake or date in changed}
        )
        replaces_all = plan.from_nothing
        written = write_all(job.engine, sink, tasks, [edits]) if job.writes else written
    elif feed.mode == "replace":
        shown = newest_whole_day(state, feed)
        same = shown.same_rows(past.shown, feed) if shown and past.shown else shown is past.shown
        replaces_all = remake or bool(reader.doubted) or not same
        written = _write_deliveries(
            reader, sink, list(shown.loaded) if shown and replaces_all else [], []
        )
    elif remake:
        written = _write_deliveries(reader, sink, state.deliveries("loaded"), [])
    elif changed:
        written = _append(reader, sink, state, changed, past.files)
    partition_by = sink.files.partition_by
    change = TableChange(shape, partition_by, written.added, written.removed, replaces_all)
    return Loaded(
        change if replaces_all or changed or shape != past.shape else None,
        changes,
        frozenset(changed),
    )


def _append(
    reader: Reader,
    sink: Sink,
    state: State,
    changed: Mapping[datetime, Day],
    files: list[TableFile],
) -> Written:
    was = {(one.id, one.rows_loaded): one for day in changed.values() for one in day.loaded}
    now = {
        (one.id, one.rows_loaded): one
        for date in changed
        for one in day_in(state, date, sink.feed).loaded
    }
    lost = [one for key, one in was.items() if key not in now]
    dates = {one.date for one in lost}
    holding = [file for file in files if any(file.may_overlap(DATE, date, date) for date in dates)]
    ids = [one.id for one in lost]
    removals: list[Task] = [
        CopyFiles(sink, pack, ids) for pack in pack_files(sink.files, holding, sink.split_size)
    ]
    return _write_deliveries(
        reader, sink, [one for key, one in now.items() if key not in was], removals
    )


def _write_deliveries(
    reader: Reader, sink: Sink, deliveries: list[Delivery], others: list[Task]
) -> Written:
    job = reader.job
    if not job.writes:
        return Written()
    ids = {one.id for one in deliveries}
    reader.read_loaded(deliveries, hopeful=ids)
    tasks: list[Task] = [
        WritePiece(sink, piece, job.engine.shelf, reader.drafts.get(piece.label), wanted)
        for piece in reader.pieces
        if (wanted := {part.delivery for part in piece.parts} & ids)
    ]
    written = write_all(job.engine, sink, [*tasks, *others])
    expected = sum(one.rows_loaded for one in deliveries)
    if written.new_rows != expected:
        raise ForebayError(
            f"Nothing was committed: {expected} rows were to load, and {written.new_rows} were "
            "written."
        )
    return written
