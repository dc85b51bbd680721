"""What a feed's source has for a run: lists it, waits for it, and falls back."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial

from forebay.definition.database import DatabaseSource
from forebay.definition.feed import Definition
from forebay.definition.source import FileSource, Lookup, Wait
from forebay.delivery import Reason
from forebay.errors import NothingArrived, SystemFault
from forebay.sources.files.listing import File, Listing
from forebay.sources.files.markers import Markers
from forebay.sources.files.novelty import Novelty
from forebay.sources.files.stand_ins import StandIns
from forebay.sources.files.waiting import Sight, Watch, describe, spell
from forebay.sources.naming import param_folders
from forebay.sources.offer import Known, Offer, Request
lazy from forebay.sources.extracts import database_offers
lazy from forebay.sources.lookup import look_up

_log = logging.getLogger("forebay")


@contextmanager
def find_offers(
    name: str, definition: Definition, request: Request, known: Known
) -> Iterator[list[Offer]]:
    """Every file in the request's scope, seen before or not, for as long as they can be fetched."""
    with ExitStack() as connections:
        search = _Search(name, definition, request, known, connections)
        source = definition.feeds[name].source
        yield search.files(source) if isinstance(source, FileSource) else search.extracts(source)


class _Search:
    def __init__(
        self, name: str, definition: Definition, request: Request, known: Known, stack: ExitStack
    ) -> None:
        self._name, self._definition, self._feed = name, definition, definition.feeds[name]
        self._request, self._known, self._stack = request, known, stack
        self._prefix = param_folders(definition.source_params.get(name, {}))
        self._novelty = Novelty(request, known, self._feed, self._prefix)
        self._wait = self._feed.wait or Wait(timeout=timedelta(0))

    def extracts(self, source: DatabaseSource) -> list[Offer]:
        return database_offers(self._name, source, self._definition, self._request, self._known)

    def files(self, source: FileSource) -> list[Offer]:
        listing = self._open(source)
        if self._feed.wait is None and not self._feed.fallback:
            files = self._novelty.in_scope(listing.files())
            return [_offer(listing, file, file.entry.mark) for file in files]
        self._stand_ins = StandIns(self._novelty, listing.pattern)
        watch = Watch(listing, self._wait, self._novelty, self._markers(listing))
        # A range may have gaps for a fallback to fill, though its last date is loaded.
        rerun = self._novelty.is_rerun() and bool(self._feed.wait or self._request.single)
        if rerun or (self._request.rescan and self._request.last is None):
            sight = watch.once_settled() if self._request.waits else watch.look()
            return [] if self._novelty.is_outdated(sight.files) else self._offers(listing, sight)
        try:
            sight = watch.until_ready() if self._request.waits else watch.look()
        except SystemFault as fault:
            return self._fall_back(str(fault), fault)
        if sight.lack is None:
            return self._offers(listing, sight)
        lack = f"At {listing.address}, {sight.lack}."
        self._stand_ins = StandIns(self._novelty, listing.pattern, sight.files)
        if self._feed.wait and self._request.waits:
            return self._fall_back(f"The wait timed out after {spell(self._wait.timeout)}. {lack}")
        # With no wait to time out, finding nothing new is no failure.
        if self._feed.wait is None or self._request.single:
            with suppress(NothingArrived):
                return self._fall_back(lack)
        return self._offers(listing, sight)

    def _open(self, source: FileSource) -> Listing:
        project = self._definition
        listing = Listing(source, project.folder, project.connections, project.lake, self._prefix)
        return self._stack.enter_context(listing)

    def _markers(self, listing: Listing) -> Markers | None:
        marker, source = self._wait.marker, self._feed.source
        if marker is None:
            return None
        connection = source.connection if isinstance(source, FileSource) else None
        own_path = FileSource(path=marker, connection=connection)
        elsewhere = self._open(own_path) if "/" in marker else None
        return Markers(marker, listing, elsewhere, self._novelty.day)

    def _offers(self, listing: Listing, sight: Sight) -> list[Offer]:
        if sight.held:
            _log.warning("Left for a later run: %s.", describe(sight.held))
        if not self._feed.fallback:
            return [_offer(listing, file, self._novelty.mark(file)) for file in sight.files]
        slots = self._stand_ins.slots(sight.files)
        return [self._beside_others(listing, file, self._novelty, slots) for file in sight.files]

    def _beside_others(
        self, listing: Listing, file: File, novelty: Novelty, slots: Mapping[str, str]
    ) -> Offer:
        """An offer that may have come already, from the source or from a fallback."""
        spare = bool(novelty.fallback)

        def timed() -> bool:
            return listing.pattern.timed if spare else self._has_timed_fallback

        return replace(
            _offer(listing, file, novelty.mark(file)),
            slot=slots.get(file.name),
            repeats=partial(self._stand_ins.repeats, file, spare, timed),
            finishes=self._stand_ins.unfinished(file) if spare else None,
        )

    @cached_property
    def _has_timed_fallback(self) -> bool:
        return any(isinstance(one, FileSource) and "%H" in one.path for one in self._fallbacks())

    def _fall_back(self, cause: str, fault: SystemFault | None = None) -> list[Offer]:
        """The offers of the first fallback that has any."""
        story = [cause]
        for source in self._fallbacks():
            try:
                offers, outcome = self._try(source)
            except SystemFault as error:
                offers, outcome, fault = [], str(error), error
            story.append(outcome)
            if offers:
                _log.warning("%s", " ".join(story))
                return offers
        raise (SystemFault if fault else NothingArrived)(" ".join(story))

    def _fallbacks(self) -> tuple[FileSource | DatabaseSource, ...]:
        if not isinstance(self._feed.fallback, Lookup):
            return self._feed.fallback
        return look_up(self._feed.fallback, self._name, self._definition, self._request.last)

    def _try(self, source: FileSource | DatabaseSource) -> tuple[list[Offer], str]:
        if isinstance(source, DatabaseSource):
            offers = list(filter(self._stand_ins.is_wanted, self.extracts(source)))
            outcome = "Falling back on a database." if offers else "No date needs the database."
            return offers, outcome
        listing = self._open(source)
        # One look cannot see a file settle, and a marker belongs to the main source's sender.
        wait = Wait(min_size=self._wait.min_size, min_files=self._wait.min_files)
        novelty = replace(self._novelty, fallback=str(listing.address))
        watch = Watch(listing, wait, novelty)
        markers = self._markers(listing)
        sight = watch.look(
            lambda files: self._stand_ins.missing(
                listing.pattern, [one for one in files if not (markers and markers.is_marker(one))]
            )
        )
        if sight.lack:
            return [], f"At the fallback {listing.address}, {sight.lack}."
        slots = self._stand_ins.refused_slots(sight.files)
        offers = [self._beside_others(listing, file, novelty, slots) for file in sight.files]
        return offers, f"Falling back on {listing.address}."


def _offer(listing: Listing, file: File, mark: str) -> Offer:
    fetch = partial(listing.origin.fetch, file.folder, file.entry)
    offer = Offer(file.name, file.date, mark, fetch)
    if file.problem is None:
        return offer
    message = f"{file.problem}. Have it delivered under a right name, and retract this one."
    return replace(offer, refusal=Reason("bad_date", message))
