"""Sets a source's files against the run's dates and the ledger's memory."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from forebay.definition.feed import Feed
from forebay.definition.pattern import Pattern
from forebay.delivery import Delivery, Status, spell_instant
from forebay.sources.files.listing import File
from forebay.sources.files.twins import twins, unpacked_name
from forebay.sources.offer import Known, Offer, Request, midnight

_FILLING: tuple[Status, ...] = ("loaded", "purged")


@dataclass
class Novelty:
    request: Request
    known: Known
    feed: Feed
    prefix: str
    """How this run's names start."""
    fallback: str = ""
    """The address of the fallback that the files are at, if they are not at the main source."""
    modified: float = 0
    """When the loaded snapshot was written, or else when it arrived."""
    _loaded: dict[datetime, bool] = field(default_factory=dict)

    @property
    def day(self) -> datetime | None:
        return self.request.first if self.request.single else None

    @property
    def sought(self) -> str:
        if self.day is None:
            return "new file"
        return f"new file for {spell_instant(self.day).removesuffix('T00:00:00Z')}"

    def in_scope(self, files: list[File]) -> list[File]:
        return [file for file in files if file.date is None or self.request.covers(file.date)]

    def mark(self, file: File) -> str:
        """A name's mark has a part for each place that it came from: `main|tag=fallback|…`.

        With one part only, each place's old file would look new after the other had delivered.
        """
        main, *others = self._marks.get(file.name, "").split("|")
        own = file.entry.mark.replace("|", "/")
        if not self.fallback:
            return "|".join([own, *others])
        tag = f"{hashlib.sha256(self.fallback.encode(errors='replace')).hexdigest()[:8]}="
        return "|".join([main, *sorted([tag + own, *(x for x in others if not x.startswith(tag))])])

    def is_new(self, file: File) -> bool:
        return self._marks.get(file.name) != self.mark(file)

    def counts(self, file: File) -> bool:
        """Whether it is one of the files that a wait is for."""
        if file.problem or self.day is None:
            return self.day is None and self.is_new(file)
        if file.date or self.is_new(file):
            return True
        return any(one.date == self.day for one in self.known.versions(file.name))

    def without(self, files: list[File], held: Collection[str]) -> list[File]:
        """Part of a snapshot would read as deletes, so its files are held back together."""
        dates = {file.date for file in files if file.name in held} if self.feed.whole else set()
        return [file for file in files if file.name not in held and file.date not in dates]

    def complete(self, files: list[File]) -> list[File]:
        """Those whose date has all the `parts` that it needs."""
        parts = self.feed.parts if isinstance(self.feed.parts, int) else 0
        counts = Counter(file.date for file in files)
        return [
            file
            for file in files
            if file.problem
            or counts[file.date] >= parts
            or (file.date and self._is_loaded(file.date))
        ]

    def is_rerun(self) -> bool:
        """Whether the last date that the run asks for is already loaded."""
        return self.request.last is not None and self._is_loaded(self.request.last)

    def is_outdated(self, files: list[File]) -> bool:
        """Whether these undated files are an older snapshot than a fallback gave for the date."""
        if not (self.feed.fallback and self.feed.whole and self.day and self.is_rerun()):
            return False
        return not any(map(self.counts, files))

    def missing(self, pattern: Pattern, files: list[File]) -> list[File]:
        """Those of a fallback's files that fill a gap. None corrects what is already loaded."""
        if pattern.dated:
            return [one for one in files if one.date and not self._is_filled(one.date, pattern)]
        if self.feed.whole:
            return [one for one in files if one.entry.modified >= self.modified]
        unseen = [one for one in files if not self.known.versions(one.name)]
        delivered = {
            name: twin
            for name, twin in twins((one.name for one in unseen), self._names(True), False).items()
            if any(one.status != "quarantined" for one in self.known.versions(twin))
        }
        return [one for one in unseen if one.name not in delivered]

    def after(self, main: list[File]) -> "Novelty":
        """For the fallbacks of a main source that has these files."""
        listed = {one.name: one.entry.modified for one in main if not self.is_new(one)}
        date = self.known.date_before(self.day)
        times = (
            listed.get(one.name, int(one.arrived.timestamp()))  # some stores keep whole seconds
            for one in (self._on(date) if date else ())
            if one.status == "loaded"
        )
        return replace(self, modified=max(times, default=0))

    def refused_slots(self, files: list[File]) -> dict[str, str]:
        """A fallback's only file of a date takes the place of that date's only refused one."""
        counts, slots = Counter(file.date for file in files), {}
        for file in files:
            earlier = self._on(file.date) if file.date and counts[file.date] == 1 else ()
            if len(refused := {one.slot for one in earlier if one.status == "quarantined"}) == 1:
                slots[file.name] = refused.pop()
        return slots

    def is_wanted(self, extract: Offer) -> bool:
        """Whether a fallback's extract is for a date that nothing else has filled."""
        that_day = self._on_day(extract.date or midnight())
        return all(one.name == extract.name for one in that_day if one.status in _FILLING)

    def slots(self, pattern: Pattern, files: list[File]) -> dict[str, str]:
        """For each new file that a fallback's file stood in for, the slot that it corrects."""
        by_date: dict[datetime | None, list[File]] = {}
        for file in files:
            by_date.setdefault(file.date or (self.day if self.feed.whole else None), []).append(
                file
            )
        slots: dict[str, str] = {}
        for date, arrived in by_date.items():
            if date and any(map(self.is_new, arrived)):
                slots |= self._pair(pattern, [file.name for file in arrived], self._on(date))
            elif not date and not self.feed.whole:
                slots |= self._pair_undated(arrived)
        return slots

    def _pair(self, pattern: Pattern, names: list[str], earlier: list[Delivery]) -> dict[str, str]:
        own = {one.name: one.slot for one in earlier}
        taken = {own[name] for name in names if name in own}
        stand_ins = {
            one.name: one.slot
            for one in earlier
            if one.status in ("loaded", "quarantined")
            and not (self._is_main(one.name) or one.slot in taken)
        }
        paired = twins((name for name in names if name not in own), stand_ins, dated=True)
        if len(names) == len(stand_ins) == 1 and not taken:
            (only,) = stand_ins
            if not pattern.match(unpacked_name(only).removeprefix(self.prefix)):
                paired = {names[0]: only}
        return own | {name: stand_ins[twin] for name, twin in paired.items()}

    def _pair_undated(self, files: list[File]) -> dict[str, str]:
        unseen = [file.name for file in files if file.name not in self._marks]
        return {
            name: one.slot
            for name, twin in twins(unseen, self._names(False) if unseen else (), False).items()
            for one in self.known.versions(twin)[-1:]
            if one.status != "superseded"
        }

    def _names(self, main: bool) -> list[str]:
        """Those that the main source has delivered, or else those that only a fallback has."""
        own = (name for name in self._marks if name.startswith(self.prefix))
        return [name for name in own if self._is_main(name) == main]

    def _is_main(self, name: str) -> bool:
        return bool(self._marks.get(name, "").partition("|")[0])

    def _is_filled(self, date: datetime, pattern: Pattern) -> bool:
        earlier = self._on(date) if pattern.timed else self._on_day(date)
        return any(one.status in _FILLING for one in earlier)

    def _on_day(self, day: datetime) -> list[Delivery]:
        """A name may have a time of day, and an undated file has its run's."""
        lasts = (self.known.date_before(day + timedelta(1), status) for status in _FILLING)
        dates = {day, *(last for last in lasts if last and last > day)}
        return [one for date in dates for one in self._on(date)]

    def _on(self, date: datetime) -> list[Delivery]:
        """Runs with other parameters have deliveries of their own."""
        return [one for one in self.known.on(date) if one.name.startswith(self.prefix)]

    def _is_loaded(self, date: datetime) -> bool:
        if date not in self._loaded:
            self._loaded[date] = any(one.status == "loaded" for one in self._on(date))
        return self._loaded[date]

    @cached_property
    def _marks(self) -> Mapping[str, str]:
        return self.known.marks()
