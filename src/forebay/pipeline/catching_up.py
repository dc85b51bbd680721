"""Rolls the table forward to the ledger, and notices what other tools have done to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from forebay.errors import RebuildNeeded, UsageError
from forebay.lake.commit import (
    TABLE_FACT,
    CannotFinish,
    finish,
    foreign_operations,
    has_shape,
    is_behind,
    untouched_version,
)
from forebay.lake.ledger import Entry, Ledger, Overtaken
from forebay.lake.table import Snapshot, files_digest
from forebay.pipeline.job import Job
lazy from forebay.pipeline.verify import verify_feed


@dataclass(frozen=True)
class Standing:
    open: Callable[[], Snapshot | None]
    sound: bool
    """Whether the table holds what the ledger says. If not, it must be made again."""

    @cached_property
    def snapshot(self) -> Snapshot | None:
        """Opened when first needed, since an idle run does without deltalake."""
        return self.open()


def catch_up(job: Job, ledger: Ledger, *, rebuilding: bool = False) -> Standing:
    fact = ledger.state.fact(TABLE_FACT)
    if fact and not rebuilding and (version := untouched_version(job.table, fact)) is not None:
        return Standing(lambda: job.table.open(version), sound=True)
    snapshot, sound = _follow(job, ledger, fact, rebuilding)
    return Standing(lambda: snapshot, sound)


def _follow(
    job: Job, ledger: Ledger, fact: dict[str, Any] | None, rebuilding: bool
) -> tuple[Snapshot | None, bool]:
    snapshot = job.table.open()
    if snapshot and snapshot.marker > ledger.number and ledger.has_moved_on():
        raise Overtaken
    if fact is None and snapshot:
        raise UsageError(
            f"{job.table.folder} holds a Delta table that the ledger of '{job.name}' does not "
            f"know. Restore ledger/{job.name}, or move the table away."
        )
    if snapshot and snapshot.demands:
        raise RebuildNeeded(
            f"Another tool has switched on {', '.join(snapshot.demands)} in {job.table.folder}, "
            "which Forebay cannot write. Switch it off, or delete that folder and run "
            f"`forebay rebuild {job.name}`."
        )
    if fact is None or rebuilding:
        return snapshot, False
    try:
        if job.writes:
            snapshot = finish(job.table, ledger, snapshot)
        if is_behind(snapshot, fact):
            raise CannotFinish
    except CannotFinish:
        return _unfinished(job, ledger, fact), False
    assert snapshot
    _check(job, ledger, fact, snapshot)
    return snapshot, True


def _stop(job: Job, ledger: Ledger, what: str) -> NoReturn:
    if ledger.has_moved_on():
        raise Overtaken
    raise RebuildNeeded(
        f"The table of '{job.name}' no longer follows its ledger: {what}. "
        f"Run `forebay rebuild {job.name}` to make it again from raw."
    )


def _unfinished(job: Job, ledger: Ledger, fact: dict[str, Any]) -> Snapshot | None:
    """An interrupted commit is made good without asking, if nobody has changed the rows since."""
    still_set_aside = job.store.stat(job.table.blob(fact["commit"]).key)
    snapshot = job.table.open()
    if not is_behind(snapshot, fact):
        raise Overtaken
    if not still_set_aside or (snapshot.marker if snapshot else 0) != fact["base_marker"]:
        _stop(job, ledger, "it has been dropped or replaced")
    if snapshot and (found := foreign_operations(job.table, fact, snapshot)):
        _stop(job, ledger, f"another tool has changed it ({', '.join(found)})")
    return snapshot


def _check(job: Job, ledger: Ledger, fact: dict[str, Any], snapshot: Snapshot) -> None:
    if snapshot.marker != fact["entry"]:
        _stop(job, ledger, f"it is at entry {snapshot.marker}, and the ledger at {fact['entry']}")
    found = foreign_operations(job.table, fact, snapshot)
    if found:
        _stop(job, ledger, f"another tool has changed it ({', '.join(found)})")
    if not has_shape(snapshot, fact["shape"]):
        _stop(job, ledger, "another tool has changed its columns")
    if found is not None:
        return
    # The log has expired. The same files are proof enough; other files take a look at the rows.
    files = files_digest(file.path for file in snapshot.files)
    if files == fact["files"] and not snapshot.features:
        return
    if verify_feed(job, ledger).exit_code:
        _stop(job, ledger, "another tool has changed its rows")
    if job.writes:
        checked = {**fact, "files": files, "base_version": snapshot.version, "replaces_all": False}
        ledger.append(Entry("check", facts={TABLE_FACT: checked}))
