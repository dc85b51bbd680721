"""Erasing a delivery for good."""

from collections.abc import Iterator

import polars as pl

from forebay.definition.feed import DELIVERY
from forebay.delivery import Delivery
from forebay.lake.commit import PENDING, TABLE_FACT, TableChange
from forebay.lake.ledger import Entry, Ledger
from forebay.lake.log import forget_past
from forebay.lake.redacting import quotes
from forebay.lake.state import State
from forebay.lake.table import Snapshot
from forebay.lake.zones import REASONS, ZONES, stored_name
from forebay.pipeline.catching_up import catch_up
from forebay.pipeline.committing import commit, until_unopposed
from forebay.pipeline.job import Job
from forebay.pipeline.results import FeedResult
from forebay.pipeline.running import find_delivery, overrule
from forebay.stores.store import Blob, Item


def purge(job: Job, which: str) -> FeedResult:
    """The ledger and the table come first, so an interrupted purge can simply be run again."""
    target = find_delivery(job.name, Ledger(job.store, job.name).state, which)
    result = overrule(job, target.id, "purge")
    state = until_unopposed(job, lambda ledger, _: _erase(job, ledger, target))
    result.notes += [
        f"{one.name} ({one.id}) has the same bytes, and is still in the lake."
        for one in state.with_digest(target.digest)
        if one.status != "purged"
    ]
    return result


def _erase(job: Job, ledger: Ledger, target: Delivery) -> State:
    """Lists, then writes an entry, then deletes from the list.

    A run that was writing any listed file has lost its race by then, so none is about to be named.
    """
    state, table = ledger.state, job.table
    standing = catch_up(job, ledger)
    leftovers = list(_leftovers(job, state, target))
    in_folder = list(job.store.list(table.folder))
    change = None
    if standing.sound and standing.snapshot:
        # The commit that removed the rows names their files, so it cannot stay the newest.
        partition_by = tuple(standing.snapshot.delta.metadata().partition_columns)
        shape = tuple(map(tuple, state.fact(TABLE_FACT)["shape"]))
        change = TableChange(shape, partition_by, changes_data=False)
    commit(job, ledger, Entry("purge"), standing.snapshot, change)
    job.zones.erase(target)
    job.store.delete(leftovers)
    names = _own_names(job, state, target)
    snapshot = table.open()
    doomed = set(_old_table_files(job, state, snapshot, in_folder, names))
    job.store.delete(sorted(doomed))
    if snapshot:
        kept = (item.key for item in job.store.list(table.folder))
        forget_past(table, snapshot, {key.removeprefix(f"{table.folder}/") for key in kept})
    for one in state.deliveries() if names else ():
        if one.zone == "quarantine" and any(quotes(why.message, names) for why in one.reasons):
            job.store.delete([job.zones.key(one) + REASONS])
    ledger.redact(target.id, names)  # last, since a second try finds the names there
    return state


def _own_names(job: Job, state: State, target: Delivery) -> set[str]:
    """Its columns that nothing else has. In a file that lacked its header, they are data."""
    others = {one.shape or () for one in state.deliveries() if one.status != "purged"}
    kept = {name for shape in others for name, _ in shape}.union(job.feed.columns or ())
    kept |= {name for name, _ in (state.fact(TABLE_FACT) or {}).get("shape", ())}
    return {name for name, _ in target.shape or ()} - kept


def _leftovers(job: Job, state: State, target: Delivery) -> Iterator[str]:
    """An interrupted run leaves what it made of an undated file under an id that no entry names."""
    yield from (item.key for item in job.store.list(f"ledger/{job.name}") if item.is_draft)
    yield from (item.key for item in job.store.list(job.staging_folder))
    yield from (one.item.key for one in job.zones.stored("rejects") if not state.get(one.delivery))
    for zone in () if target.dated else ZONES:
        for one in job.zones.stored(zone):
            its_own = one.name.startswith(stored_name(target.name)) or one.item.is_draft
            if its_own and not state.get(one.delivery):
                yield one.item.key


def _old_table_files(
    job: Job, state: State, snapshot: Snapshot | None, listed: list[Item], names: set[str]
) -> Iterator[str]:
    live = {job.table.blob(file.path).key for file in snapshot.files} if snapshot else set()
    # There, one of its values may be the end of another delivery's version.
    all_of_them = job.feed.mode == "history" and job.feed.valid_from
    for item in listed:
        path = item.key.removeprefix(f"{job.table.folder}/")
        is_old_data = (
            path.endswith(".parquet")
            and not path.startswith("_delta_log/")
            and item.key not in live
        )
        if (
            item.is_draft
            or path.startswith(f"{PENDING}/")
            or (
                is_old_data
                and (all_of_them or _holds_erased_rows(Blob(job.store, item.key), state, names))
            )
        ):
            yield item.key


def _holds_erased_rows(blob: Blob, state: State, names: set[str]) -> bool:
    """A purged delivery's rows or `names`, or rows that an interrupted run never recorded."""
    try:
        rows = pl.scan_parquet(
            blob.local_path() or blob.read(), glob=False, hive_partitioning=False
        )
        if not names.isdisjoint(rows.collect_schema()):
            return True
        if DELIVERY not in rows.collect_schema():
            return False
        ids = rows.select(pl.col(DELIVERY).unique()).collect().to_series()
    except FileNotFoundError:  # a run that lost its race has taken it away
        return False
    except pl.exceptions.PolarsError:  # half written by another tool, and so of no use
        return True
    return any(one is None or one.status == "purged" for one in map(state.get, ids))
