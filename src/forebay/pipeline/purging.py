"""Erasing a delivery for good."""

import re
from datetime import UTC, datetime, timedelta

import polars as pl

from forebay.definition.feed import DELIVERY
from forebay.delivery import Delivery
from forebay.lake.commit import PENDING
from forebay.lake.ledger import Ledger
from forebay.lake.state import State
from forebay.lake.table import Snapshot
from forebay.pipeline.job import Job
from forebay.pipeline.results import FeedResult
from forebay.pipeline.running import find_delivery, overrule
from forebay.stores.store import Blob

_LOG_VERSION = re.compile(r"_delta_log/(\d{20})\.")
_ABANDONED_AFTER = timedelta(hours=1)


def purge(job: Job, which: str) -> FeedResult:
    """The ledger and the table come first, so an interrupted purge can simply be run again."""
    target = find_delivery(job.name, Ledger(job.store, job.name).state, which)
    result = overrule(job, target.id, "purge")
    state = Ledger(job.store, job.name).state
    job.zones.erase(target)
    job.store.delete(_stray_copies(job, state, target))
    if snapshot := job.table.open():
        _erase_from_table_folder(job, snapshot, target)
    result.notes += [
        f"{one.name} ({one.id}) has the same bytes, and is still in the lake."
        for one in state.with_digest(target.digest)
        if one.status != "purged"
    ]
    return result


def _stray_copies(job: Job, state: State, target: Delivery) -> list[str]:
    """An interrupted run leaves its copy of an undated file under a stamp that no entry names."""
    if target.dated:
        return []
    found = []
    for zone in ("raw", "quarantine"):
        folder = f"{zone}/{job.name}"
        for item in job.store.list(folder):
            _, _, rest = item.key.removeprefix(f"{folder}/").partition("/")
            identity, _, name = rest.partition("/")
            if name == target.name and item.size == target.size and not state.get(identity):
                found.append(item.key)
    return found


def _erase_from_table_folder(job: Job, snapshot: Snapshot, target: Delivery) -> None:
    """Old files hold its rows, and old commits hold some of its values as statistics."""
    snapshot.delta.create_checkpoint()
    live = {job.table.blob(file.path).key for file in snapshot.files}
    doomed = []
    for item in list(job.store.list(job.table.folder)):
        if "/_delta_log/" in item.key:
            found = _LOG_VERSION.search(item.key)
            stale = found is not None and int(found[1]) < snapshot.version
        elif f"/{PENDING}/" in item.key or item.key.endswith(".tmp"):
            stale = datetime.now(UTC) - item.modified > _ABANDONED_AFTER
        else:
            stale = (
                item.key.endswith(".parquet")
                and item.key not in live
                and _holds(Blob(job.store, item.key), target)
            )
        if stale:
            doomed.append(item.key)
    job.store.delete(sorted(doomed))


def _holds(blob: Blob, delivery: Delivery) -> bool:
    rows = pl.scan_parquet(blob.local_path() or blob.read(), glob=False, hive_partitioning=False)
    return DELIVERY in rows.collect_schema() and bool(
        rows.select((pl.col(DELIVERY) == delivery.id).any()).collect().item()
    )
