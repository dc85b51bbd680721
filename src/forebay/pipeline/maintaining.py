"""Housekeeping: fewer, larger table files, and no files that nothing needs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from forebay.definition.feed import Feed
from forebay.delivery import Delivery
from forebay.engines.scratch import remove_abandoned
from forebay.lake.commit import PENDING, TABLE_FACT, TableChange, is_behind
from forebay.lake.ledger import Entry, Ledger
from forebay.lake.log import actions_of, checkpoint, removed_before_the_log
from forebay.lake.parquet import TableFiles
from forebay.lake.state import State
from forebay.lake.table import Snapshot, TableFile
from forebay.lake.zones import REASONS, ZONES, Stored
from forebay.pipeline.catching_up import catch_up
from forebay.pipeline.committing import Interrupted, commit, until_unopposed
from forebay.pipeline.definition_record import recorded_feed
from forebay.pipeline.job import WORK, Job
from forebay.pipeline.results import FeedResult
from forebay.pipeline.rows import table_files
from forebay.pipeline.sorting import SortFiles, is_sorted, tiles_to_sort
from forebay.pipeline.verify_reading import sha256_of
from forebay.pipeline.versions import in_time_order, is_mixed, may_hold_current, pack_files
from forebay.pipeline.writing import CopyFiles, Sink, Task, write_all
from forebay.stores.store import Blob

RETENTION = timedelta(days=7)
_COMMIT = re.compile(r"_delta_log/(\d{20})\.json")
_SMALL_SHARE_OF_A_SPLIT = 4


def maintain(job: Job) -> FeedResult:
    try:
        compacted = until_unopposed(job, lambda ledger, _: _compact(job, ledger))
    except Interrupted:
        compacted = "Another tool was moving the table's files. The next run makes the table again."
    removed = until_unopposed(job, lambda ledger, _: _clear_away(job, ledger.state))
    return FeedResult(job.name, notes=[compacted, f"Removed {removed:,} files that nothing needs."])


def _clear_away(job: Job, state: State) -> int:
    # The table is read after the ledger, so that it has every file that the ledger has.
    snapshot, cutoff = job.table.open(), datetime.now(UTC) - RETENTION
    stale = [*_leftovers(job, state, cutoff), *_old_table_files(job, state, snapshot, cutoff)]
    job.store.delete(stale)
    if snapshot:
        checkpoint(job.table, snapshot)
    if work := job.store.local_path(WORK):
        remove_abandoned(work)
    return len(stale)


def _compact(job: Job, ledger: Ledger) -> str:
    standing = catch_up(job, ledger)
    if not (standing.sound and standing.snapshot):
        return "There is no table to compact."
    feed = recorded_feed(ledger.state, job.feed)
    shape = tuple((name, type_name) for name, type_name in ledger.state.fact(TABLE_FACT)["shape"])
    sink = Sink(feed, table_files(job.table, feed, shape), job.engine.split_size)
    listed = in_time_order(standing.snapshot.files, feed)
    tiles = list(tiles_to_sort(sink, listed))
    sorting = {file.path for tile in tiles for file in tile}
    others = [file for file in listed if file.path not in sorting and not is_sorted(file)]
    tasks: list[Task] = [SortFiles(sink, tile) for tile in tiles]
    tasks += [CopyFiles(sink, pack) for pack in _packs(feed, sink.files, others, sink.split_size)]
    if not tasks:
        return "No files need compacting."
    written = write_all(job.engine, sink, tasks)
    change = TableChange(
        shape, sink.files.partition_by, written.added, written.removed, changes_data=False
    )
    commit(job, ledger, Entry("maintain"), standing.snapshot, change)
    return f"Compacted {len(written.removed):,} files into {len(written.added):,}."


def _packs(
    feed: Feed, files: TableFiles, listed: list[TableFile], size: int
) -> Iterator[list[TableFile]]:
    """Small files that are neighbours in time, and files that mix current and closed versions."""
    alike: dict[object, list[TableFile]] = defaultdict(list)
    for file in listed:
        if is_mixed(file, feed):
            yield [file]
        elif files.weight(file) < size // _SMALL_SHARE_OF_A_SPLIT:
            alike[str(file.partition), may_hold_current(file, feed)].append(file)
    for group in alike.values():
        yield from (pack for pack in pack_files(files, group, size) if len(pack) > 1)


def _old_table_files(
    job: Job, state: State, snapshot: Snapshot | None, cutoff: datetime
) -> list[str]:
    fact, folder = state.fact(TABLE_FACT), job.table.folder
    if fact and is_behind(snapshot, fact):
        return []  # a commit is set aside, and its files are in no log yet
    needed = {file.path for file in snapshot.files} if snapshot else set()
    needed |= removed_before_the_log(job.table, cutoff)
    old = []
    for item in job.store.list(folder):
        path = item.key.removeprefix(f"{folder}/")
        if path.startswith("_delta_log/") and not item.is_draft:
            if item.modified > cutoff and (commit_file := _COMMIT.fullmatch(path)):
                needed |= {
                    unquote(action[kind]["path"])
                    for action in actions_of(job.table, int(commit_file[1]))
                    for kind in ("add", "remove")
                    if kind in action
                }
        elif item.modified <= cutoff and (
            item.is_draft or path.endswith(".parquet") or path.startswith(f"{PENDING}/")
        ):
            old.append(path)
    return [f"{folder}/{path}" for path in old if path not in needed]


def _leftovers(job: Job, state: State, cutoff: datetime) -> Iterator[str]:
    """What interrupted runs left outside the table."""
    for zone in (*ZONES, "rejects"):
        for one in job.zones.stored(zone):
            owner = state.get(one.delivery)
            erased = owner and owner.status == "purged"
            if erased or (one.item.modified <= cutoff and _is_spare(job, state, zone, one, owner)):
                yield one.item.key
    for item in job.store.list(f"ledger/{job.name}"):
        if item.is_draft and item.modified <= cutoff:
            yield item.key
    # A local lake's other work folders carry locks, and go as soon as their process has.
    work = job.staging_folder if job.store.local_path(WORK) else WORK
    yield from (item.key for item in job.store.list(work) if item.modified <= cutoff)


def _is_spare(job: Job, state: State, zone: str, file: Stored, owner: Delivery | None) -> bool:
    """A copy of a delivery is spare only if the lake has the same bytes where the ledger says."""
    zones, key = job.zones, file.item.key
    if file.item.is_draft:
        return True
    if zone == "rejects":
        return not owner or key not in zones.rejects_keys(owner)
    if owner:
        return owner.zone == "raw" and key in zones.quarantine_keys(owner)
    if zone == "quarantine" and key.endswith(REASONS):
        return True
    twins = [
        one
        for one in state.versions(file.name)
        if one.size == file.item.size and one.status != "purged" and job.store.stat(zones.key(one))
    ]
    return bool(twins) and sha256_of([Blob(job.store, key)]).value[0] in {
        one.sha256 for one in twins
    }
