"""Judges what has been put before it, and commits the verdicts together with their rows."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from forebay.delivery import Delivery
from forebay.lake.commit import TABLE_FACT
from forebay.lake.ledger import Entry, Ledger, Overtaken
from forebay.pipeline.carrying import seal
from forebay.pipeline.catching_up import Standing
from forebay.pipeline.committing import commit
from forebay.pipeline.days import day_in, newest_whole_day
from forebay.pipeline.inquiry import Inquiry
from forebay.pipeline.job import Job
from forebay.pipeline.loading import Loaded, Past, load
from forebay.pipeline.reader import Reader
from forebay.pipeline.results import KINDS_OF_CHANGE
from forebay.pipeline.rows import table_files
from forebay.pipeline.verdicts import judge
from forebay.pipeline.versions import StoredVersions
from forebay.stores.local import syncing


@dataclass
class Case:
    entry: Entry
    prompts: Mapping[str, Delivery]
    landed: Mapping[str, Path] = field(default_factory=dict)
    doubted: Collection[str] = ()
    afresh: bool = False
    approve: Callable[[Mapping[str, Delivery]], None] = lambda decided: None
    """Sees the verdicts before anything is written, and may raise."""


@dataclass(frozen=True)
class Decision:
    handled: list[Delivery]
    keys: dict[str, int] | None


def decide(job: Job, ledger: Ledger, standing: Standing, case: Case) -> Decision:
    state, feed = ledger.state, job.feed
    shapes = [] if case.afresh else [shape for _, shape in state.shapes()]
    reader = Reader(job, case.landed, shapes, case.doubted)
    shape = stored = None
    if standing.sound and standing.snapshot:
        shape = tuple((name, type_name) for name, type_name in state.fact(TABLE_FACT)["shape"])
        if feed.keyed:
            stored = StoredVersions(
                reader, table_files(job.table, feed, shape), standing.snapshot.files
            )
    alone = len(case.prompts) == len(case.landed) == 1
    inquiry = Inquiry(reader, stored, state, alone)
    joins_a_local_lake = job.writes and job.store.local_path("")
    with syncing(case.landed.values() if joins_a_local_lake else ()):
        if feed.mode == "append":  # in other modes, a part may be turned away unread
            inquiry.read_ahead(case.prompts[key] for key in case.landed)
        decided = judge(job.name, feed, state, case.prompts, inquiry, case.afresh)
    case.approve(decided)
    decided = inquiry.with_conflicts_listed(decided)
    before = {key: old for key in decided if (old := state.get(key))}
    handled = [one for key, one in decided.items() if one != before.get(key)]
    past = Past(
        shape,
        standing.snapshot.files if standing.snapshot else [],
        {date: day_in(state, date, feed) for date in {one.date for one in decided.values()}},
        state.date_before(None),
        newest_whole_day(state, feed) if feed.mode == "replace" else None,
    )
    state.put(handled)
    loaded = load(reader, stored, state, past)
    if job.writes:
        case.entry.deliveries, case.entry.changes = handled, loaded.changes
        _write(job, ledger, standing, case, loaded, before)
    return Decision(
        [one for one in handled if _is_news(one, before.get(one.id)) or one.id in case.prompts],
        _keys(loaded) if feed.keyed else None,
    )


def _write(
    job: Job,
    ledger: Ledger,
    standing: Standing,
    case: Case,
    loaded: Loaded,
    before: Mapping[str, Delivery],
) -> None:
    handled = case.entry.deliveries
    if job.feed.mode == "history" and job.feed.full_snapshots:
        case.entry.facts |= seal(case.landed)
    job.zones.place(handled, before, case.landed)
    try:
        commit(job, ledger, case.entry, standing.snapshot, loaded.change)
    except Overtaken:
        stamped = [one for one in handled if one.id in case.landed and one.date == one.arrived]
        if stamped:
            _erase_unnamed(job, stamped)
        raise
    job.zones.tidy(handled, before)


def _erase_unnamed(job: Job, stamped: list[Delivery]) -> None:
    """They lie under this run's stamp, which a race's winner may have taken too."""
    newer = Ledger(job.store, job.name).state
    for one in stamped:
        if not newer.get(one.id):
            job.zones.erase(one)


def _is_news(now: Delivery, was: Delivery | None) -> bool:
    return was is None or (was.status, was.rows_loaded) != (now.status, now.rows_loaded)


def _keys(loaded: Loaded) -> dict[str, int]:
    total: Counter[str] = Counter()
    for date in loaded.changed_dates or loaded.changes:
        total.update(loaded.changes.get(date, {}))
    return {kind: total[kind] for kind in KINDS_OF_CHANGE}
