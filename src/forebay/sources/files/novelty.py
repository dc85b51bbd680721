"""Sets a source's files against the run's dates and the ledger's memory."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from forebay.definition.feed import Feed
from forebay.definition.pattern import Pattern
from forebay.delivery import Delivery, spell_instant
from forebay.sources.files.listing import File
from forebay.sources.offer import Known, Offer, Request, midnight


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
    """When the main source's undated snapshot was written, if that is loaded."""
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

    def is_missing(self, file: File) -> bool:
        """Whether a fallback's file fills a gap. It never corrects what is already loaded."""
        if file.date:
            return not self._is_loaded(file.date)
        if self.feed.whole:
            return not file.problem and file.entry.modified >= self.modified
        return not (file.problem or self.known.versions(file.name))

    def after(self, main: list[File]) -> "Novelty":
        """For the fallbacks of a main source that has these files."""
        times = (
            file.entry.modified
            for file in main
            if not (file.date or self.is_new(file))
            and any(one.status == "loaded" for one in self.known.versions(file.name)[-1:])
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
        day = extract.date or midnight()
        stamp = self.known.date_before(day + timedelta(1))  # an undated file has its run's time
        that_day = [*self._on(day), *(self._on(stamp) if stamp and stamp > day else ())]
        return all(one.name == extract.name for one in that_day if one.status == "loaded")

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
                slots |= self._pair_undated(pattern, arrived)
        return slots

    def _pair(self, pattern: Pattern, names: list[str], earlier: list[Delivery]) -> dict[str, str]:
        own = {one.name: one.slot for one in earlier}
        stand_ins = {
            _stem(one.name): one.slot
            for one in earlier
            if one.status in ("loaded", "quarantined") and not self._is_main(pattern, one.name)
        }
        if len(names) == len(stand_ins) == 1:
            stand_ins = {_stem(names[0]): stand_ins.popitem()[1]}
        paired = {name: own.get(name) or stand_ins.pop(_stem(name), None) for name in names}
        return {name: slot for name, slot in paired.items() if slot}

    def _pair_undated(self, pattern: Pattern, files: list[File]) -> dict[str, str]:
        unseen = {_stem(file.name): file.name for file in files if file.name not in self._marks}
        return {
            unseen[_stem(name)]: one.slot
            for name, mark in (self._marks.items() if unseen else ())
            if mark.startswith("|")
            and name.startswith(self.prefix)
            and _stem(name) in unseen
            and not self._is_main(pattern, name)
            for one in self.known.versions(name)[-1:]
        }

    def _is_main(self, pattern: Pattern, name: str) -> bool:
        return bool(pattern.match(name.removeprefix(self.prefix)))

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


def _stem(name: str) -> str:
    """Without folder and extensions, which a copy elsewhere need not share."""
    return re.sub(r"(\.[A-Za-z]\w*)+$", "", name.rpartition("/")[2])
