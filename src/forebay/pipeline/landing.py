"""Which of a source's offers are new deliveries, and under which date."""

import hashlib
import re
import uuid
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, cast

from forebay.delivery import Delivery, Status, delivery_id
from forebay.lake.state import State
from forebay.pipeline.copying import copy_all
from forebay.pipeline.job import Job
from forebay.pipeline.repacking import under_other_packing, with_content_of
from forebay.sources.offer import Fetched, Offer, Request

_BLOCK = 2**20


@dataclass
class Intake:
    arrivals: list[Delivery] = field(default_factory=list)
    landed: dict[str, Path] = field(default_factory=dict)
    """The local copy of each arrival, by id."""
    marks: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    incomplete: bool = False
    """The date that was asked for is not all there yet."""


class _Copy(NamedTuple):
    offer: Offer
    fetched: Fetched
    path: Path


def natural_order(name: str) -> list[tuple[str, int]]:
    """Sorts part_9 before part_10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,30})", name)]


class Landing:
    def __init__(self, job: Job, state: State, request: Request, meanwhile: Sequence[str]) -> None:
        self._job, self._state, self._request, self._meanwhile = job, state, request, meanwhile
        self._now = datetime.now(UTC)
        self._stamp = (request.single and request.first) or self._now
        self._sequence = state.last_sequence()
        self._is_first = not self._sequence
        self._unsteady: set[int] = set()
        self.intake = Intake()
        self.offered: set[str] = set()
        """The names that the source now has."""

    def marks(self) -> Mapping[str, str]:
        return self._marks

    def unmarked_names(self) -> list[str]:
        return self._state.unmarked_names()

    def versions(self, name: str) -> list[Delivery]:
        return self._state.versions(name)

    def on(self, date: datetime) -> list[Delivery]:
        return self._state.on(date)

    def date_before(self, date: datetime | None, status: Status = "loaded") -> datetime | None:
        return self._state.date_before(date, status)

    def local_copy(self, delivery: Delivery) -> Path:
        return self._job.zones.local_copy(delivery, self._job.scratch)

    def land_refused(self, offers: list[Offer]) -> None:
        for copy in self._fetch(self._unread(offers)).values():
            self._land(copy, self._now, self.versions(copy.offer.name))

    def land_dated(self, offers: list[Offer]) -> None:
        unread = self._unread(offers)
        copies = self._fetch(unread)
        by_date: dict[datetime, list[Offer]] = defaultdict(list)
        for offer in unread:
            by_date[offer.date or self._stamp].append(offer)
        for date, parts in sorted(by_date.items()):
            here = [copies[id(offer)] for offer in parts if id(offer) in copies]
            if self._job.feed.whole and not self._is_complete(date, parts):
                continue
            for copy in here:
                self._land(copy, date, self._corrected_by(copy, date))

    def _corrected_by(self, copy: _Copy, date: datetime) -> list[Delivery]:
        """A file's name has another date only since the pattern was edited. It is the same file."""
        versions = self._earlier(copy.offer)
        if (same_date := [one for one in versions if one.date == date]) or copy.offer.extract:
            return same_date
        return [] if self._job.feed.whole else [one for one in versions if one.status == "loaded"]

    def land_undated(self, offers: list[Offer]) -> None:
        """Append and change feeds: each new or changed file is stamped by itself."""
        feed = self._job.feed
        for copy in self._fetch(self._unread(offers)).values():
            earlier = self._earlier(copy.offer)
            loaded = [one for one in earlier if one.status == "loaded"]
            if earlier and earlier[-1].digest == copy.fetched.digest:
                self._note_mark(copy)
            elif not copy.offer.extract and (halves := _failed_uploads(copy, earlier)):
                slot = loaded[-1].slot
                self.intake.arrivals += [replace(one, slot=slot, contested=False) for one in halves]
                self._arrive(copy, loaded[-1].date)
            elif loaded and not copy.offer.extract and _has_grown(copy, loaded[-1]):
                # Any file starts as a quiet day's does, with its header.
                date = loaded[-1].date if loaded[-1].rows_read else self._stamp
                self._arrive(copy, date, slot=loaded[-1].slot)
            elif not earlier or copy.offer.extract or feed.on_change == "append":
                self._arrive(copy, self._stamp)
            elif feed.on_change == "replace":
                self._arrive(copy, self._stamp, slot=earlier[-1].slot)
            elif feed.mode == "append" and (loaded or _is_contested(earlier[-1])):
                self._arrive(copy, self._stamp, contested=True)
            else:
                self._arrive(copy, self._stamp, slot=_slot_to_mend(earlier))

    def land_snapshot(self, offers: list[Offer]) -> None:
        """Replace and full-snapshot feeds: the files now in the source are one snapshot."""
        if self._job.feed.parts == "latest":
            offers = [max(offers, key=lambda offer: natural_order(offer.name))]
        unread = self._unread(offers)
        copies = self._fetch(unread)
        earlier = {id(offer): self.versions(offer.name) for offer in offers}
        new_date = self._request.single and not any(
            one.date == self._stamp for versions in earlier.values() for one in versions
        )
        changed = [
            copy
            for key, copy in copies.items()
            if not earlier[key] or earlier[key][-1].digest != copy.fetched.digest
        ]
        renamed = self._renamed(changed)
        if not new_date and len(renamed) == len(changed):
            for copy in copies.values():
                self._note_mark(copy)
            for copy, date in renamed:
                self._arrive(copy, date)
            return
        tried = set(map(id, unread))
        copies |= self._fetch([offer for offer in offers if id(offer) not in tried])
        purged = {key for key, copy in copies.items() if self._is_purged(copy, self._stamp)}
        if not self._is_complete(self._stamp, [one for one in offers if id(one) not in purged]):
            return
        for key, copy in sorted(copies.items(), key=lambda item: item[1].offer.name):
            versions = earlier[key]
            same_date = [one for one in versions if one.date == self._stamp]
            if same_date:
                self._land(copy, self._stamp, same_date)
            else:
                self._arrive(copy, self._stamp, slot=_slot_to_mend(versions))

    @cached_property
    def _marks(self) -> Mapping[str, str]:
        return ChainMap(self.intake.marks, cast(dict[str, str], self._state.marks()))

    def _unread(self, offers: list[Offer]) -> list[Offer]:
        if self._request.rescan or not offers:
            return offers
        marks = self._marks
        return [
            offer for offer in offers if offer.mark is None or marks.get(offer.name) != offer.mark
        ]

    def _renamed(self, changed: list[_Copy]) -> list[tuple[_Copy, datetime]]:
        """New names for bytes that the newest snapshot already has."""
        newest = self._state.date_before(None)
        digests = (
            {one.digest for one in self._state.on(newest) if one.status == "loaded"}
            if newest
            else ()
        )
        return [
            (copy, newest)
            for copy in changed
            if newest and copy.fetched.digest in digests and not self.versions(copy.offer.name)
        ]

    def _is_complete(self, date: datetime, offers: list[Offer]) -> bool:
        """Half a snapshot would read as deletes, so it stays in the source."""
        parts = self._job.feed.parts
        short = isinstance(parts, int) and len(offers) < parts and not self._state.on(date)
        if short:
            self.intake.notes.append(
                f"{date.date()} has {len(offers)} of its {parts} parts, and waits for the rest."
            )
        complete = not short and self._unsteady.isdisjoint(map(id, offers))
        self.intake.incomplete |= self._request.single and not complete
        return complete

    def _fetch(self, offers: Sequence[Offer]) -> dict[int, _Copy]:
        """The copies that succeeded, by the `id` of their offer."""
        if not offers:
            return {}
        prefix = f"{self._job.scratch}/{uuid.uuid4().hex[:8]}-"
        paths = [Path(f"{prefix}{number}") for number in range(len(offers))]
        results = copy_all(offers, paths, self._meanwhile, partial(self._job.report, "copying"))
        copies = {}
        for offer, fetched, path in zip(offers, results, paths, strict=True):
            if fetched is None:
                self._unsteady.add(id(offer))
                self.intake.notes.append(
                    f"{offer.name} changed while it was copied, and is left for the next run."
                )
                self.intake.incomplete |= self._request.single
            elif fetched.size or not offer.extract:
                copies[id(offer)] = _Copy(offer, fetched, path)
        return copies

    def _land(self, copy: _Copy, date: datetime, corrects: list[Delivery]) -> None:
        if corrects and corrects[-1].digest == copy.fetched.digest:
            self._note_mark(copy)
        else:
            self._arrive(copy, date, slot=corrects[-1].slot if corrects else None)

    def _is_purged(self, copy: _Copy, date: datetime) -> bool:
        return any(
            one.status == "purged" and (one.date == date or not (copy.offer.date or one.dated))
            for one in self._state.with_digest(copy.fetched.digest)
        )

    def _note_mark(self, copy: _Copy) -> None:
        if copy.offer.mark is not None and self._marks.get(copy.offer.name) != copy.offer.mark:
            self.intake.marks[copy.offer.name] = copy.offer.mark

    def _is_unwanted(self, copy: _Copy) -> bool:
        offer = copy.offer
        same = self._state.with_digest(copy.fetched.digest) if offer.repeats else []
        original = next(filter(offer.repeats, same), None)
        if original := original or with_content_of(
            self._job, copy.path, self._before_repacking(offer)
        ):
            self.intake.notes.append(f"{offer.name} is {original.name} again, and stays out.")
            return True
        return bool(offer.finishes and not _has_grown(copy, offer.finishes))

    def _before_repacking(self, offer: Offer) -> list[Delivery]:
        # An undated snapshot needs all of its files.
        if self._is_first or (self._job.feed.whole and not offer.date):
            return []
        earlier = under_other_packing(self._state, offer, self.offered)
        return [one for one in earlier if offer.date in (None, one.date)]

    def _earlier(self, offer: Offer) -> list[Delivery]:
        """A repacked file that stayed out goes on from the versions of its old name."""
        versions = self.versions(offer.name)
        return versions or (self._before_repacking(offer) if offer.name in self._marks else [])

    def _arrive(
        self, copy: _Copy, date: datetime, slot: str | None = None, contested: bool = False
    ) -> None:
        self._note_mark(copy)
        if self._is_unwanted(copy):
            return
        if copy.offer.slot:
            slot, rivals = copy.offer.slot, self._state.in_slot(copy.offer.slot)
            if copy.offer.extract and any(one.status == "loaded" for one in rivals):
                return
        self._sequence += 1
        name, (digest, sha256, size) = copy.offer.name, copy.fetched
        identity = delivery_id(name, date, digest)
        if known := self._state.get(identity):
            # An earlier version has come back. What a person decided about it still holds.
            self.intake.arrivals.append(replace(known, sequence=self._sequence))
            return
        if self._is_purged(copy, date):
            self.intake.notes.append(f"{name} has the bytes of a purged delivery, and stays out.")
            return
        self.intake.landed[identity] = copy.path
        self.intake.arrivals.append(
            Delivery(
                identity,
                name,
                date,
                copy.offer.date is not None,
                digest,
                sha256,
                size,
                self._now,
                self._sequence,
                slot or identity,
                contested,
                copy.offer.refusal,
            )
        )


def _is_contested(delivery: Delivery) -> bool:
    return delivery.contested and delivery.status == "quarantined"


def _slot_to_mend(versions: list[Delivery]) -> str | None:
    """A name's next version supersedes a quarantined one, but never an earlier date's rows."""
    if not versions or versions[-1].status != "quarantined":
        return None
    slot = versions[-1].slot
    return None if any(one.status == "loaded" and one.slot == slot for one in versions) else slot


def _failed_uploads(copy: _Copy, versions: list[Delivery]) -> list[Delivery]:
    """The shorter versions that were refused while a loaded file was sent again as it was."""
    refused = list(
        takewhile(
            lambda one: _was_refused(one) and one.size < copy.fetched.size,
            reversed(versions),
        )
    )
    before = versions[-1 - len(refused)] if len(versions) > len(refused) else None
    again = before and before.status == "loaded" and before.digest == copy.fetched.digest
    return refused if again else []


def _was_refused(delivery: Delivery) -> bool:
    return delivery.zone == "quarantine" and delivery.status in ("quarantined", "superseded")


def _has_grown(copy: _Copy, earlier: Delivery) -> bool:
    if copy.fetched.size <= earlier.size:
        return False
    start = hashlib.sha256()
    with copy.path.open("rb") as file:
        for offset in range(0, earlier.size, _BLOCK):
            start.update(file.read(min(_BLOCK, earlier.size - offset)))
    return start.hexdigest() == earlier.sha256
