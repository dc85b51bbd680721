"""Which extracts a database offers a run, and how each is fetched."""

import hashlib
import logging
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from threading import Semaphore

from forebay.definition.contract import name_key
from forebay.definition.database import DatabaseSource, vendor_of
from forebay.definition.feed import Definition, Feed
from forebay.delivery import Delivery
from forebay.errors import DefinitionError, UsageError
from forebay.sources.databases.session import Query, Session
from forebay.sources.databases.statements import value_names
from forebay.sources.naming import escaped, param_folders
from forebay.sources.offer import Fetched, Known, Offer, Request, midnight
lazy from forebay.sources.databases.connecting import connect
lazy from forebay.sources.databases.cursors import Cursor, extract_newer
lazy from forebay.sources.databases.parquet import read_notes
lazy from forebay.sources.databases.querying import extract, source_query

_log = logging.getLogger("forebay")
_NOTHING_NEW = Fetched("", "", 0)
_DATES_AT_ONCE = 3  # each takes a connection, and memory for its batches


def database_offers(
    name: str, source: DatabaseSource, definition: Definition, request: Request, known: Known
) -> list[Offer]:
    """Makes no connection: only an offer's `fetch` does."""
    used = value_names(source.query or "", vendor_of(source.database))
    bound = {
        key: value
        for key, value in definition.params.items()
        if key in used and key != "date" and key not in definition.secret_params
    }
    params = definition.source_params.get(name, {}) | bound
    file = f"{param_folders(params)}{escaped(source.table or name)}.parquet"
    versions = known.versions(file)
    extractor = _Extractor(
        file, source, definition, definition.feeds[name], request, known, versions
    )
    if "date" not in used:
        return [_todays_rows(extractor)]
    if source.cursor:
        raise DefinitionError(
            f"The source of '{name}' has both a cursor and :date, which choose rows in two ways. "
            "Remove one of them."
        )
    loaded = {one.date for one in versions if one.status == "loaded"}
    dates = _requested_dates(request)
    if extractor.feed.mode == "append":  # another time of one day would add its rows again
        stamps = {midnight(one.date): one.date for one in versions}
        dates = [date if date in loaded else stamps.get(midnight(date), date) for date in dates]
    return [
        extractor.offer(date) if request.refresh or date not in loaded else extractor.settled(date)
        for date in dates
    ]


def _requested_dates(request: Request) -> list[datetime]:
    last = request.last or midnight()
    first = request.first or midnight(last)
    return [first + timedelta(days) for days in range((last - first).days + 1)]


@dataclass(frozen=True)
class _Extractor:
    name: str
    source: DatabaseSource
    definition: Definition
    feed: Feed
    request: Request
    known: Known
    versions: Sequence[Delivery]
    turns: Semaphore = field(default_factory=lambda: Semaphore(_DATES_AT_ONCE))

    def offer(self, date: datetime | None) -> Offer:
        slot = None
        if self.source.cursor and not self._corrected_slot(date):
            # Extracts that start from one point hold the same rows: only one of them may load.
            slot = f"{self.name} after {_last_id(self.versions, 'loaded', 'retracted', 'purged')}"
        return Offer(self.name, date, None, partial(self._fetch, date), extract=True, slot=slot)

    def settled(self, date: datetime) -> Offer:
        """Says that a date is there, and needs no extract."""
        return Offer(self.name, date, None, lambda _: _NOTHING_NEW, extract=True)

    def _corrected_slot(self, date: datetime | None) -> str | None:
        """Where `--refresh` puts a date's new extract in the place of its old one."""
        of_date = [one for one in self.versions if one.date == date]
        return of_date[-1].slot if of_date and self.request.refresh else None

    def _fetch(self, date: datetime | None, target: Path) -> Fetched:
        values = {**self.definition.params, "date": (date or midnight()).date()}
        with self.turns, connect(self.source.database, self.definition.folder) as session:
            query = source_query(session, self.source, values)
            if self.source.cursor:
                digest = self._extract_newer(session, query, date, target)
            else:
                digest = extract(session, query, target, retyped=self._retyped()).digest
        if digest is None:
            return _NOTHING_NEW
        with target.open("rb") as file:
            return Fetched(digest, hashlib.file_digest(file, "sha256").hexdigest(), file.tell())

    def _extract_newer(
        self, session: Session, query: Query, date: datetime | None, target: Path
    ) -> str | None:
        refresh, corrected = self.request.refresh, self._corrected_slot(date)
        others = [one for one in self._under_any_name() if one.slot != corrected]
        standing = ("loaded",) if refresh else ("loaded", "retracted")
        taken = [one for one in others if one.status in standing]
        cursor = Cursor(
            self.source.cursor or "", self.feed, taken, self.known.local_copy, refresh, self.name
        )
        written = extract_newer(session, query, cursor, target, self._retyped())
        # An empty first extract is kept, since it gives the table its columns.
        if not written.rows and self.versions and not corrected:
            return None
        # A second row that equals the last extract's only row is still a new row.
        start = _last_id(others, "loaded", "retracted")
        return hashlib.sha256(f"{written.digest} after {start}".encode()).hexdigest()

    def _under_any_name(self) -> Sequence[Delivery]:
        """`orders`, `public.orders` and a query may be one table. Its rows must come once."""
        if self.feed.mode != "append":
            return self.versions
        found, folder = list(self.versions), posixpath.dirname(self.name)
        for name in self.known.unmarked_names():
            if (
                name != self.name
                and posixpath.dirname(name) == folder
                and name.endswith(".parquet")
            ):
                found += self.known.versions(name)
        return sorted(found, key=lambda one: one.sequence)

    def _retyped(self) -> dict[str, list[str]]:
        """A column that had to be loaded as text stays text: else its type would seem to change."""
        loaded = [one for one in self.versions if one.status == "loaded"]
        declared = self.feed.columns or {}
        typed = {name_key(name) for name, column in declared.items() if column.type}
        all_typed = declared and len(typed) == len(declared) and self.feed.drift_rule != "add"
        if all_typed or (self.feed.contract and not declared) or not loaded:
            return {}
        retyped = read_notes(self.known.local_copy(loaded[-1])).get("retyped", {})
        return {name: types for name, types in retyped.items() if name_key(name) not in typed}


def _last_id(versions: Sequence[Delivery], *statuses: str) -> str:
    return next((one.id for one in reversed(versions) if one.status in statuses), "nothing")


def _todays_rows(extractor: _Extractor) -> Offer:
    """The one extract of a source that cannot be asked for a date."""
    request, versions = extractor.request, extractor.versions
    date = request.last or midnight()
    # An extract that was stamped with the time of its run stands for that day.
    of_date = [one for one in versions if date in (one.date, midnight(one.date))]
    is_loaded = any(one.status == "loaded" for one in of_date)
    newest = max((one.date for one in versions if one.status == "loaded"), default=date)
    if request.first is None and request.last is None:
        if newest > datetime.now(UTC) and extractor.feed.mode != "append":
            raise _out_of_order(extractor.name, date, newest)
        # A second extract on one day would append most rows a second time.
        repeats = is_loaded and extractor.feed.mode == "append" and not extractor.source.cursor
        if not repeats:
            return extractor.offer(None)
        if not request.refresh:
            _log.warning("%s was extracted today. --refresh extracts it again.", extractor.name)
    date = max((one.date for one in of_date), default=date)
    if newest > date and (request.refresh or not of_date):
        raise _out_of_order(extractor.name, date, newest)
    if not request.refresh and (is_loaded or newest > date):
        return extractor.settled(date)
    return extractor.offer(date)


def _out_of_order(name: str, date: datetime, newest: datetime) -> UsageError:
    return UsageError(
        f"{name} cannot be extracted for {date.date()}: its source has no :date, so it has only "
        f"today's rows, and {newest.date()} is already loaded. "
        "Ask for that date or a later one, or use :date in a query."
    )
