"""Which of a fallback's files are wanted, and which of them a late file corrects."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from forebay.definition.pattern import Pattern
from forebay.delivery import Delivery, Status
from forebay.formats.names import unpacked_name
from forebay.sources.files.listing import File
from forebay.sources.files.novelty import Novelty, from_main
from forebay.sources.files.twins import twins
from forebay.sources.offer import Offer, midnight

_FILLING: tuple[Status, ...] = ("loaded", "purged")


class StandIns:
    def __init__(self, novelty: Novelty, pattern: Pattern, main: Sequence[File] = ()) -> None:
        """The main source has this `pattern`, and now these files."""
        self._novelty, self._pattern, self._main = novelty, pattern, main
        self._known, self._whole = novelty.known, novelty.feed.whole

    def missing(self, pattern: Pattern, files: list[File]) -> list[File]:
        """Those of a fallback's files that fill a gap, or may finish an upload that filled one."""
        wanted = {one.name for one in self._for_gaps(pattern, files)}
        return [one for one in files if one.name in wanted or self.unfinished(one)]

    def unfinished(self, file: File) -> Delivery | None:
        """The loaded delivery of a fallback's file that is now larger."""
        if self._is_main(file.name) or (self._whole and not file.date):
            return None
        last = next(reversed(self._known.versions(file.name)), None)
        return last if last and last.status == "loaded" and last.size < file.entry.size else None

    def repeats(
        self, file: File, from_fallback: bool, timed: Callable[[], bool], earlier: Delivery
    ) -> bool:
        """For equal bytes, where the two places date a file differently or it was retracted.

        `timed`: whether the fallback's names may have a time of day. A lookup is read to tell.
        """
        ours = earlier.name.startswith(self._novelty.prefix)
        if not ours or self._is_main(earlier.name) != from_fallback:
            return False
        retracted = from_fallback and earlier.status == "retracted"
        if earlier.dated and earlier.date == file.date:
            return retracted
        if self._whole or not (file.date or earlier.dated):
            return False
        if not (earlier.status == "loaded" or retracted):
            return False
        date = file.date or self._novelty.day
        any_day = from_fallback and not earlier.dated and self._novelty.day is None
        same_day = date is None or any_day or midnight(earlier.date) == midnight(date)
        return same_day and not (self._pattern.timed and timed())

    def _for_gaps(self, pattern: Pattern, files: list[File]) -> list[File]:
        if pattern.dated:
            dates = {one.date for one in files if one.date}
            gaps = {date for date in dates if not self._is_filled(date, pattern)}
            return [one for one in files if one.date in gaps and not self._came_undated(one.name)]
        if self._whole:
            return [one for one in files if one.entry.modified >= self._modified]
        unseen = [one for one in files if not self._known.versions(one.name)]
        main = self._names(True) if unseen else []
        delivered = {
            twin
            for name, twin in self._twins(main, [one.name for one in unseen]).items()
            if any(one.status != "quarantined" for one in self._known.versions(name))
        }
        return [one for one in unseen if one.name not in delivered]

    def refused_slots(self, files: list[File]) -> dict[str, str]:
        """A fallback's only file of a date takes the place of that date's only refused one."""
        counts, slots = Counter(file.date for file in files), {}
        for file in files:
            earlier = self._novelty.on(file.date) if file.date and counts[file.date] == 1 else ()
            if len(refused := {one.slot for one in earlier if one.status == "quarantined"}) == 1:
                slots[file.name] = refused.pop()
        return slots

    def is_wanted(self, extract: Offer) -> bool:
        """Whether a fallback's extract is for a date that nothing else has filled."""
        that_day = self._on_day(extract.date or midnight())
        return all(one.name == extract.name for one in that_day if one.status in _FILLING)

    def slots(self, files: list[File]) -> dict[str, str]:
        """For each new file that a fallback's file stood in for, the slot that it corrects."""
        by_date: dict[datetime | None, list[File]] = {}
        for file in files:
            by_date.setdefault(
                file.date or (self._novelty.day if self._whole else None), []
            ).append(file)
        slots: dict[str, str] = {}
        for date, arrived in by_date.items():
            if date and any(map(self._novelty.is_new, arrived)):
                slots |= self._pair([file.name for file in arrived], self._novelty.on(date))
            elif not date and not self._whole:
                slots |= self._pair_undated(arrived)
        return slots

    def _pair(self, names: list[str], earlier: list[Delivery]) -> dict[str, str]:
        own = {one.name: one.slot for one in earlier}
        taken = {own[name] for name in names if name in own}
        stand_ins = {
            one.name: one.slot
            for one in earlier
            if one.status in ("loaded", "quarantined")
            and not (self._is_main(one.name) or one.slot in taken)
        }
        paired = self._twins([name for name in names if name not in own], [*stand_ins])
        if len(names) == len(stand_ins) == 1 and not taken:
            (only,) = stand_ins
            if not self._pattern.match(unpacked_name(only).removeprefix(self._novelty.prefix)):
                paired = {names[0]: only}
        return own | {name: stand_ins[twin] for name, twin in paired.items()}

    def _pair_undated(self, files: list[File]) -> dict[str, str]:
        unseen = [file.name for file in files if file.name not in self._novelty.marks]
        return {
            name: one.slot
            for name, twin in self._twins(unseen, self._names(False) if unseen else []).items()
            for one in self._known.versions(twin)[-1:]
            if one.status != "superseded"
        }

    def _twins(self, main: list[str], others: list[str]) -> dict[str, str]:
        prefix = self._novelty.prefix
        ours, theirs = ([name.removeprefix(prefix) for name in names] for names in (main, others))
        paired = twins(ours, theirs, self._pattern)
        return {prefix + name: prefix + twin for name, twin in paired.items()}

    def _names(self, main: bool) -> list[str]:
        """Those that the main source has delivered, or else those that only a fallback has."""
        own = (name for name in self._novelty.marks if name.startswith(self._novelty.prefix))
        return [name for name in own if self._is_main(name) == main]

    def _is_main(self, name: str) -> bool:
        return from_main(self._novelty.marks.get(name))

    def _came_undated(self, name: str) -> bool:
        versions = self._known.versions(name) if self._is_main(name) else ()
        return any(not one.dated and one.status != "quarantined" for one in versions)

    def _is_filled(self, date: datetime, pattern: Pattern) -> bool:
        earlier = self._novelty.on(date) if pattern.timed else self._on_day(date)
        if pattern.timed and not self._pattern.timed:
            earlier += [one for one in self._on_day(midnight(date)) if self._is_main(one.name)]
        return any(one.status in _FILLING for one in earlier)

    def _on_day(self, day: datetime) -> list[Delivery]:
        """A name may have a time of day, and an undated file has its run's."""
        lasts = (self._known.date_before(day + timedelta(1), status) for status in _FILLING)
        dates = {day, *(last for last in lasts if last and last > day)}
        return [one for date in dates for one in self._novelty.on(date)]

    @cached_property
    def _modified(self) -> float:
        """When the loaded snapshot was written, or else when it arrived."""
        listed = {
            one.name: one.entry.modified for one in self._main if not self._novelty.is_new(one)
        }
        date = self._known.date_before(self._novelty.day)
        times = (
            listed.get(one.name, int(one.arrived.timestamp()))  # some stores keep whole seconds
            for one in (self._novelty.on(date) if date else ())
            if one.status == "loaded"
        )
        return max(times, default=0)
