"""Sets a source's files against the run's dates and the ledger's memory."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import cached_property

from forebay.definition.pattern import Pattern
from forebay.delivery import Delivery, spell_instant
from forebay.sources.files.listing import File
from forebay.sources.offer import Known, Request


class Novelty:
    def __init__(self, request: Request, known: Known, whole: bool, prefix: str) -> None:
        """`whole`: the files of one date are one snapshot. `prefix` starts this run's names."""
        self._request, self._known, self._whole, self._prefix = request, known, whole, prefix
        self.day = request.first if request.single else None
        self._loaded: dict[datetime, bool] = {}

    @property
    def sought(self) -> str:
        if self.day is None:
            return "new file"
        return f"new file for {spell_instant(self.day).removesuffix('T00:00:00Z')}"

    def in_scope(self, files: list[File]) -> list[File]:
        return [file for file in files if file.date is None or self._request.covers(file.date)]

    def is_new(self, file: File) -> bool:
        return self._marks.get(file.name) != file.entry.mark

    def counts(self, file: File) -> bool:
        """Whether it is one of the files that a wait is for."""
        if file.problem or self.day is None:
            return not file.problem and self.is_new(file)
        if file.date or self.is_new(file):
            return True
        return any(one.date == self.day for one in self._known.versions(file.name))

    def without(self, files: list[File], held: Collection[str]) -> list[File]:
        """Part of a snapshot would read as deletes, so its files are held back together."""
        dates = {file.date for file in files if file.name in held} if self._whole else set()
        return [file for file in files if file.name not in held and file.date not in dates]

    def is_rerun(self) -> bool:
        """Whether the last date that the run asks for is already loaded."""
        return self._request.last is not None and self._is_loaded(self._request.last)

    def is_missing(self, file: File) -> bool:
        """Whether a fallback's file fills a gap. It never corrects what is already loaded."""
        if file.date:
            return not self._is_loaded(file.date)
        return not file.problem and (self._whole or not self._known.versions(file.name))

    def slots(self, pattern: Pattern, files: list[File]) -> dict[str, str]:
        """For each new file that a fallback's file stood in for, the slot that it corrects."""
        by_date: dict[datetime | None, list[File]] = {}
        for file in files:
            by_date.setdefault(file.date or (self.day if self._whole else None), []).append(file)
        slots: dict[str, str] = {}
        for date, arrived in by_date.items():
            if date and any(map(self.is_new, arrived)):
                slots |= self._pair(pattern, [file.name for file in arrived], self._on(date))
        return slots

    def _pair(self, pattern: Pattern, names: list[str], earlier: list[Delivery]) -> dict[str, str]:
        own = {one.name: one.slot for one in earlier}
        stand_ins = {
            _stem(one.name): one.slot
            for one in earlier
            if one.status == "loaded" and not pattern.match(one.name.removeprefix(self._prefix))
        }
        if len(names) == len(stand_ins) == 1:
            stand_ins = {_stem(names[0]): stand_ins.popitem()[1]}
        paired = {name: own.get(name) or stand_ins.pop(_stem(name), None) for name in names}
        return {name: slot for name, slot in paired.items() if slot}

    def _on(self, date: datetime) -> list[Delivery]:
        return [one for one in self._known.on(date) if one.name.startswith(self._prefix)]

    def _is_loaded(self, date: datetime) -> bool:
        if date not in self._loaded:
            self._loaded[date] = any(one.status == "loaded" for one in self._on(date))
        return self._loaded[date]

    @cached_property
    def _marks(self) -> dict[str, str]:
        return dict(self._known.marks())


def _stem(name: str) -> str:
    """Without folder and extensions, which a copy elsewhere need not share."""
    return re.sub(r"(\.[A-Za-z]\w*)+$", "", name.rpartition("/")[2])
