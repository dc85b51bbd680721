"""Which extracts a database offers a run, and how each is fetched."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote

from forebay.definition.database import DatabaseSource, vendor_of
from forebay.definition.feed import Definition, Feed
from forebay.definition.secrets import scrub
from forebay.delivery import Delivery
from forebay.errors import DefinitionError, UsageError
from forebay.sources.databases.statements import value_names
from forebay.sources.offer import Fetched, Known, Offer, Request

_NO_NEW_ROWS = Fetched("", "", 0)
_TAKEN_OUT = ("retracted", "purged")


def database_offers(
    name: str, source: DatabaseSource, definition: Definition, request: Request, known: Known
) -> list[Offer]:
    """Makes no connection: only an offer's `fetch` does."""
    used = value_names(source.query or "", vendor_of(source.database))
    bound = {
        key: value for key, value in definition.params.items() if key in used and key != "date"
    }
    delivery_name = _delivery_name(
        source.table or name, definition.source_params.get(name, {}) | bound
    )
    versions = known.versions(delivery_name)
    extractor = _Extractor(
        delivery_name, source, definition, definition.feeds[name], request, known, versions
    )
    if "date" not in used:
        return [_todays_rows(extractor)]
    if source.cursor:
        raise DefinitionError(
            f"The source of '{name}' has both a cursor and :date, which choose rows in two ways. "
            "Remove one of them."
        )
    loaded = {one.date for one in versions if one.status == "loaded"}
    return [
        extractor.offer(date) if request.refresh or date not in loaded else extractor.settled(date)
        for date in _requested_dates(request)
    ]


def _delivery_name(stem: str, params: Mapping[str, str]) -> str:
    folders = [
        f"{_escaped(key)}={_escaped(scrub(value))}/" for key, value in sorted(params.items())
    ]
    return f"{''.join(folders)}{_escaped(stem)}.parquet"


def _escaped(text: str) -> str:
    escaped = quote(text, safe="")
    # A file's name may have 255 bytes.
    if len(escaped) > 120:
        return f"{escaped[:100]}-{hashlib.sha256(escaped.encode()).hexdigest()[:16]}"
    return escaped


def _today() -> datetime:
    return datetime.combine(datetime.now(UTC), time(), UTC)


def _requested_dates(request: Request) -> list[datetime]:
    last = request.last or _today()
    first = request.first or datetime.combine(last, time(), UTC)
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

    def offer(self, date: datetime | None) -> Offer:
        fetch = partial(self._fetch, date)
        return Offer(self.name, date, None, fetch, extract=True, slot=self._slot())

    def settled(self, date: datetime) -> Offer:
        """Says that a date is there, and needs no extract."""
        return Offer(self.name, date, None, lambda _: _NO_NEW_ROWS, extract=True)

    def _slot(self) -> str | None:
        """Cursor extracts that start from one point hold the same rows: only one may load."""
        if not self.source.cursor:
            return None
        settled = [one.id for one in self.versions if one.status in ("loaded", *_TAKEN_OUT)]
        return f"{self.name} after {settled[-1] if settled else 'nothing'}"

    def _fetch(self, date: datetime | None, target: Path) -> Fetched:
        from forebay.sources.databases.connecting import connect
        from forebay.sources.databases.cursors import Cursor, extract_newer
        from forebay.sources.databases.querying import extract, source_query

        values = {**self.definition.params, "date": (date or _today()).date()}
        with connect(self.source.database, self.definition.folder) as session:
            query = source_query(session, self.source, values)
            if not self.source.cursor:
                digest = extract(session, query, target, retyped=self._retyped()).digest
            else:
                refresh = self.request.refresh
                standing = ("loaded",) if refresh else ("loaded", "retracted")
                taken = [one for one in self.versions if one.status in standing]
                cursor = Cursor(
                    self.source.cursor, self.feed.key, taken, self.known.local_copy, refresh
                )
                written = extract_newer(session, query, cursor, target, self._retyped())
                # An empty first extract is kept, since it gives the table its columns.
                if not written.rows and self.versions:
                    target.unlink()
                    return _NO_NEW_ROWS
                # A second row that equals the last extract's only row is still a new row.
                digest = hashlib.sha256(f"{written.digest} {self._slot()}".encode()).hexdigest()
        with target.open("rb") as file:
            return Fetched(digest, hashlib.file_digest(file, "sha256").hexdigest(), file.tell())

    def _retyped(self) -> dict[str, list[str]]:
        """A column that had to be loaded as text stays text: else its type would seem to change."""
        from forebay.sources.databases.parquet import read_notes

        loaded = [one for one in self.versions if one.status == "loaded"]
        if self.feed.columns or self.feed.contract or not loaded:
            return {}
        return dict(read_notes(self.known.local_copy(loaded[-1])).get("retyped", {}))


def _todays_rows(extractor: _Extractor) -> Offer:
    """The one extract of a source that cannot be asked for a date."""
    request, versions = extractor.request, extractor.versions
    if request.first is None and request.last is None:
        return extractor.offer(None)
    date = request.last or _today()
    # An undated extract was stamped with the time of its run. It stands for that day.
    of_date = [one for one in versions if one.date == date or _stamped_on(one, date)]
    date = max((one.date for one in of_date), default=date)
    newest = max((one.date for one in versions if one.status == "loaded"), default=date)
    if newest > date and (request.refresh or not of_date):
        raise UsageError(
            f"{extractor.name} cannot be extracted for {date.date()}: its source has no :date, so "
            f"it has only today's rows, and {newest.date()} is already loaded. "
            "Ask for that date or a later one, or use :date in a query."
        )
    if not request.refresh and (newest > date or any(one.status == "loaded" for one in of_date)):
        return extractor.settled(date)
    return extractor.offer(date)


def _stamped_on(delivery: Delivery, date: datetime) -> bool:
    return not delivery.dated and datetime.combine(delivery.date, time(), UTC) == date
