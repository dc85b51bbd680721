"""Housekeeping: fewer, larger table files, and no files that nothing needs."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from forebay.definition.feed import DATE, Feed
from forebay.lake.commit import TABLE_FACT, TableChange
from forebay.lake.ledger import Entry, Ledger
from forebay.lake.parquet import TableFiles
from forebay.lake.state import State
from forebay.lake.table import Snapshot, TableFile
from forebay.pipeline.catching_up import catch_up
from forebay.pipeline.committing import Interrupted, commit, until_unopposed
from forebay.pipeline.job import WORK, Job
from forebay.pipeline.redefinition import recorded_feed
from forebay.pipeline.results import FeedResult
from forebay.pipeline.rows import table_files
from forebay.pipeline.versions import may_hold_current, pack_files
from forebay.pipeline.writing import CopyFiles, Sink, write_all

RETENTION = timedelta(days=7)
_SMALL_SHARE_OF_A_SPLIT = 4


def maintain(job: Job) -> FeedResult:
    try:
        compacted = until_unopposed(job, lambda ledger, _: _compact(job, ledger))
    except Interrupted:
        compacted = "Another tool was moving the table's files. The next run makes the table again."
    # The table is read last, so that it has every file that the ledger has.
    state, snapshot = Ledger(job.store, job.name).state, job.table.open()
    stale = [
        *_unnamed_files(job, state),
        *(_old_table_files(job, state, snapshot) if snapshot else ()),
    ]
    job.store.delete(stale)
    for purged in state.deliveries("purged"):
        job.zones.erase(purged)
    if snapshot:
        snapshot.delta.create_checkpoint()
        snapshot.delta.cleanup_metadata()
    return FeedResult(
        job.name, notes=[compacted, f"Removed {len(stale):,} files that nothing needs."]
    )


def _compact(job: Job, ledger: Ledger) -> str:
    standing = catch_up(job, ledger)
    if not (standing.sound and standing.snapshot):
        return "There is no table to compact."
    feed = recorded_feed(ledger.state, job.feed)
    shape = tuple((name, type_name) for name, type_name in ledger.state.fact(TABLE_FACT)["shape"])
    sink = Sink(feed, table_files(job.table, feed, shape), job.engine.split_size)
    tasks = [
        CopyFiles(sink, pack)
        for pack in _packs(feed, sink.files, standing.snapshot.files, sink.split_size)
    ]
    if not tasks:
        return "No files need compacting."
    written = write_all(job.engine, sink, tasks)
    change = TableChange(
        shape, feed.partition_by, written.added, written.removed, changes_data=False
    )
    commit(job, ledger, Entry("maintain"), standing.snapshot, change)
    return f"Compacted {len(written.removed):,} files into {len(written.added):,}."


def _packs(
    feed: Feed, files: TableFiles, listed: list[TableFile], size: int
) -> Iterator[list[TableFile]]:
    """Small files that are neighbours in time, and files that mix current and closed versions."""
    time = feed.history_columns.valid_to if feed.mode == "history" else DATE
    alike: dict[object, list[TableFile]] = defaultdict(list)
    for file in sorted(
        listed, key=lambda file: file.low.get(time) or datetime.min.replace(tzinfo=UTC)
    ):
        if feed.mode == "history" and file.nulls.get(time) not in (0, file.rows):
            yield [file]
        elif files.weight(file) < size // _SMALL_SHARE_OF_A_SPLIT:
            alike[str(file.partition), may_hold_current(file, feed)].append(file)
    for group in alike.values():
        yield from (pack for pack in pack_files(files, group, size) if len(pack) > 1)


def _old_table_files(job: Job, state: State, snapshot: Snapshot) -> list[str]:
    cutoff, folder = datetime.now(UTC) - RETENTION, job.table.folder
    fact = state.fact(TABLE_FACT)
    if not fact or snapshot.marker < fact["entry"]:
        return []  # a commit is set aside, and its files are in no log yet
    needed = {file.path for file in snapshot.files}
    old = []
    for item in job.store.list(folder):
        path = item.key.removeprefix(f"{folder}/")
        if path.startswith("_delta_log/"):
            if path.endswith(".json") and item.modified > cutoff:
                actions = map(json.loads, filter(bytes.strip, job.store.get(item.key).splitlines()))
                needed |= {
                    unquote(action[kind]["path"])
                    for action in actions
                    for kind in ("add", "remove")
                    if kind in action
                }
        elif item.modified <= cutoff and path.endswith((".parquet", ".json", ".tmp")):
            old.append(path)
    return [f"{folder}/{path}" for path in old if path not in needed]


def _unnamed_files(job: Job, state: State) -> list[str]:
    """What interrupted runs left. Raw is never touched: it may hold the only copy of a file."""
    cutoff, zones = datetime.now(UTC) - RETENTION, job.zones
    named = {key for one in state.deliveries() for key in zones.rejects_keys(one)}
    # A local lake's work folders carry locks, and go when the next command starts.
    folders = [f"rejects/{job.name}"] + [WORK] * (job.store.local_path(WORK) is None)
    return [
        item.key
        for folder in folders
        for item in job.store.list(folder)
        if item.modified <= cutoff and item.key not in named
    ]
