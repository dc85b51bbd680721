"""The public API: a project, and one method for each command."""

import datetime as dt
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

lazy import polars as pl

from forebay.definition.feed import Definition
from forebay.definition.loader import load_definition, project_file
from forebay.definition.secrets import scrub
from forebay.delivery import Delivery
from forebay.errors import ForebayError, SystemFault, UsageError
from forebay.lake.commit import TABLE_FACT
from forebay.lake.ledger import Ledger
from forebay.lake.zones import Zones
from forebay.pipeline import running
from forebay.pipeline.contracts import resolve_contract
from forebay.pipeline.job import Job, Resources
from forebay.pipeline.redefinition import review
from forebay.pipeline.results import VERIFICATION_FACT, FeedRecord, FeedResult, Result
from forebay.progress import Progress, silent
from forebay.sources.offer import Request
from forebay.sources.queries import query_rows
from forebay.stores.opening import open_store
from forebay.stores.store import Store
lazy from forebay.pipeline import viewing
lazy from forebay.pipeline.hook import notify_failure
lazy from forebay.pipeline.maintaining import maintain
lazy from forebay.pipeline.purging import purge
lazy from forebay.pipeline.verify import verify_and_record

type When = str | dt.date | dt.datetime
"""A date or an instant, or its ISO spelling. Without a zone it is UTC."""

_log = logging.getLogger("forebay")


class Project:
    """A project file and its lake.

    Commands that take several feeds report a feed's failure in its result and go on with the
    others. Commands for one feed raise a `ForebayError`.
    """

    def __init__(
        self, definition: Definition, progress: Progress = silent, file: Path | None = None
    ) -> None:
        self.definition = definition
        self.file = file
        self._progress = progress

    @classmethod
    def load(
        cls,
        path: str | PathLike[str] = "forebay.yaml",
        params: Mapping[str, str] | None = None,
        *,
        progress: Progress = silent,
    ) -> Project:
        """Reads a project file, or the `forebay.yaml` in a folder."""
        values = {name: str(value) for name, value in (params or {}).items()}
        file = project_file(path)
        return cls(load_definition(file, values, query_rows), progress, file.absolute())

    def run(
        self,
        *feeds: str,
        date: When | None = None,
        first: When | None = None,
        last: When | None = None,
        rescan: bool = False,
        refresh: bool = False,
        verify: bool = False,
        jobs: int = 1,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Loads what is new: for one `date`, from `first` to `last`, or for all dates."""

        def work(job: Job) -> FeedResult:
            result = running.run(job, request)
            return self._verified(job, result, only_new=True) if verify else result

        try:
            request = _request(date, first, last, rescan, refresh)
            result = self._each("run", feeds, work, jobs, Resources(engine, memory, self._progress))
        except ForebayError as error:
            self._notify(error)
            raise
        if result.exit_code:
            self._notify(result)
        return result

    def plan(
        self,
        *feeds: str,
        date: When | None = None,
        first: When | None = None,
        last: When | None = None,
        rescan: bool = False,
        refresh: bool = False,
        jobs: int = 1,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """What `run` would do now. It does not wait, and writes nothing."""
        request = replace(_request(date, first, last, rescan, refresh), waits=False)
        resources = Resources(engine, memory, self._progress)
        return self._each(
            "plan", feeds, lambda job: running.run(job, request), jobs, resources, writes=False
        )

    def status(self, *feeds: str) -> Result:
        """Every delivery and what became of it."""

        def listed(name: str) -> FeedResult:
            return FeedResult(name, Ledger(self._store, name).state.deliveries())

        return Result("status", [_guarded(listed, name) for name in self._names(feeds)])

    def record(self, feed: str) -> FeedRecord:
        """A feed's deliveries, its changes by date and its last verification."""
        state = Ledger(self._store, *self._names([feed])).state
        if verification := state.fact(VERIFICATION_FACT):
            now = (state.fact(TABLE_FACT) or {}).get("entry")
            verification["changed_since"] = verification.pop("table_entry", now) != now
        return FeedRecord(feed, state.deliveries(), state.changes(), verification)

    def check_definition(self, feed: str) -> None:
        """Raises `RebuildNeeded` if today's definition no longer gives the loaded rows."""
        with self._job(feed, writes=False) as job:
            review(job, Ledger(self._store, feed).state)

    def rejects(self, feed: str, *deliveries: str, most: int | None = None) -> pl.DataFrame:
        """The bad rows of the named deliveries, or of all that are loaded or in quarantine.

        `most` limits the rows of each delivery.
        """
        return viewing.rejects(Zones(self._store, feed), self._chosen(feed, deliveries), most)

    def count_rejects(self, feed: str, *deliveries: str) -> int:
        """How many rows `rejects` would give without `most`."""
        return viewing.count_rejects(Zones(self._store, feed), self._chosen(feed, deliveries))

    def show(self, feed: str, *, as_of: When | None = None, key: object = None) -> pl.DataFrame:
        """Current rows, the rows as of an instant, or every version of one key.

        `key` is a value, or a sequence with one value for each of the feed's key columns.
        """
        return pl.concat(self.batches(feed, as_of=as_of, key=key))

    def batches(
        self, feed: str, *, as_of: When | None = None, key: object = None
    ) -> Iterator[pl.DataFrame]:
        """The rows of `show` in no order, a few at a time. The first batch is empty."""
        parts = key if isinstance(key, list | tuple) else [key]
        texts = None if key is None else list(map(_key_text, parts))
        with self._job(feed, writes=False) as job:
            yield from viewing.rows(job, _instant("--as-of", as_of), texts)

    def release(
        self,
        feed: str,
        delivery: str,
        *,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Loads a quarantined delivery's good rows despite the limits, or undoes a retraction."""
        return self._one(
            "release", feed, lambda job: running.overrule(job, delivery, "release"), engine, memory
        )

    def retract(
        self,
        feed: str,
        delivery: str,
        *,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Takes a delivery out of the table, or dismisses one in quarantine."""
        return self._one(
            "retract", feed, lambda job: running.overrule(job, delivery, "retract"), engine, memory
        )

    def rebuild(
        self,
        feed: str,
        *,
        force: bool = False,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Makes the table again from raw, under today's definition."""
        return self._one("rebuild", feed, lambda job: running.rebuild(job, force), engine, memory)

    def purge(
        self,
        feed: str,
        delivery: str,
        *,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Erases a delivery for good: raw, quarantine, rejects and old table files."""
        return self._one("purge", feed, lambda job: purge(job, delivery), engine, memory)

    def verify(
        self,
        *feeds: str,
        jobs: int = 1,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Reads raw again, and proves that the table agrees with it."""
        resources = Resources(engine, memory, self._progress)
        return self._each(
            "verify", feeds, lambda job: self._verified(job, FeedResult(job.name)), jobs, resources
        )

    def maintain(
        self,
        *feeds: str,
        jobs: int = 1,
        memory: str | int | None = None,
        engine: object = "embedded",
    ) -> Result:
        """Compacts small files, and removes those that nothing has needed for seven days."""
        return self._each(
            "maintain", feeds, maintain, jobs, Resources(engine, memory, self._progress)
        )

    @cached_property
    def _store(self) -> Store:
        return open_store(self.definition.lake, self.definition.folder, self.definition.connections)

    def _notify(self, failure: Result | ForebayError) -> None:
        if self.definition.on_failure:
            notify_failure(self.definition.on_failure, failure.to_json(), self.definition.folder)

    def _names(self, feeds: Sequence[str]) -> list[str]:
        known = self.definition.feeds
        for name in feeds:
            if name not in known:
                nearest = get_close_matches(name, known, 1)
                hint = (
                    f"Did you mean '{nearest[0]}'?" if nearest else f"It has: {', '.join(known)}."
                )
                raise UsageError(f"The project has no feed '{name}'. {hint}")
        return list(dict.fromkeys(feeds or known))

    def _chosen(self, feed: str, deliveries: Sequence[str]) -> list[Delivery]:
        state = Ledger(self._store, *self._names([feed])).state
        return [running.find_delivery(feed, state, which) for which in deliveries] or [
            one for one in state.deliveries() if one.status in ("loaded", "quarantined")
        ]

    def _job(self, name: str, resources: Resources | None = None, writes: bool = True) -> Job:
        self._names([name])
        feed = resolve_contract(name, self.definition)
        return Job(name, self.definition, feed, self._store, resources or Resources(), writes)

    def _one(
        self,
        command: str,
        feed: str,
        work: Callable[[Job], FeedResult],
        engine: object,
        memory: str | int | None,
    ) -> Result:
        try:
            with self._job(feed, Resources(engine, memory, self._progress)) as job:
                return Result(command, [work(job)])
        except OSError as error:
            raise _fault(error) from error

    def _each(
        self,
        command: str,
        feeds: Sequence[str],
        work: Callable[[Job], FeedResult],
        jobs: int,
        resources: Resources,
        writes: bool = True,
    ) -> Result:
        names = self._names(feeds)
        if jobs < 1:
            raise UsageError(f"--jobs: expected 1 or more, found {jobs}.")
        resources = resources.shared_among(min(jobs, len(names)))

        def in_a_job(name: str) -> FeedResult:
            with self._job(name, resources, writes) as job:
                return work(job)

        guarded = partial(_guarded, in_a_job)
        if jobs == 1:
            return Result(command, list(map(guarded, names)))
        pool = ThreadPoolExecutor(jobs)
        try:
            return Result(command, list(pool.map(guarded, names)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not sit out a `wait`

    def _verified(self, job: Job, result: FeedResult, only_new: bool = False) -> FeedResult:
        proof = verify_and_record(job, {one.id for one in result.deliveries} if only_new else None)
        return replace(result, verification=proof, exit_code=max(result.exit_code, proof.exit_code))


def _guarded(work: Callable[[str], FeedResult], name: str) -> FeedResult:
    try:
        return work(name)
    except Exception as error:
        _log.debug("The feed '%s' failed", name, exc_info=True)
        known = error if isinstance(error, ForebayError) else _fault(error)
        return FeedResult(name, error=scrub(str(known)), exit_code=known.exit_code)


def _fault(error: Exception) -> SystemFault:
    kind = "" if isinstance(error, OSError) else f"{type(error).__name__}: "
    return SystemFault(scrub(f"{kind}{error}. Nothing is lost, and running again may help."))


def _key_text(part: object) -> str | None:
    if isinstance(part, bytes | bytearray | memoryview):
        return f"0x{part.hex()}"
    return None if part is None else str(part)


def _request(
    date: When | None, first: When | None, last: When | None, rescan: bool, refresh: bool
) -> Request:
    if date and (first or last):
        raise UsageError("Give either --date, or --from and --to.")
    start = _instant("--date", date) or _instant("--from", first)
    end = _instant("--date", date) or _instant("--to", last)
    if start and end and start > end:
        raise UsageError(f"--from ({first}) is after --to ({last}).")
    return Request(start, end, single=bool(date), refresh=refresh, rescan=rescan)


def _instant(option: str, when: When | None) -> dt.datetime | None:
    if when is None:
        return None
    try:
        found = dt.datetime.fromisoformat(when if isinstance(when, str) else when.isoformat())
        return found.astimezone(dt.UTC) if found.tzinfo else found.replace(tzinfo=dt.UTC)
    except ValueError, OverflowError:
        raise UsageError(f"{option}: expected a date such as 2026-01-31, found '{when}'.") from None
