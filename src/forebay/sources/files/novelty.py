"""Sets a source's files against the run's dates and the ledger's memory."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from forebay.definition.feed import Feed
from forebay.delivery import Delivery, spell_instant
from forebay.sources.files.listing import File
from forebay.sources.offer import Known, Request


def from_main(mark: str | None) -> bool:
    """Whether the name with this mark has come from the main source, and not only a fallback."""
    return bool((mark or "").partition("|")[0])


@dataclass
class Novelty:
    request: Request
    known: Known
    feed: Feed
    prefix: str
    """How this run's names start."""
    fallback: str = ""
    """The address of the fallback that the files are at, if they are not at the main source."""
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
        main, *others = self.marks.get(file.name, "").split("|")
        own = file.entry.mark.replace("|", "/")
        if not self.fallback:
            return "|".join([own, *others])
        tag = f"{hashlib.sha256(self.fallback.encode(errors='replace')).hexdigest()[:8]}="
        return "|".join([main, *sorted([tag + own, *(x for x in others if not x.startswith(tag))])])

    def is_new(self, file: File) -> bool:
        return self.marks.get(file.name) != self.mark(file)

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

    def on(self, date: datetime) -> list[Delivery]:
        """Runs with other parameters have deliveries of their own."""
        return [one for one in self.known.on(date) if one.name.startswith(self.prefix)]

    def _is_loaded(self, date: datetime) -> bool:
        if date not in self._loaded:
            self._loaded[date] = any(one.status == "loaded" for one in self.on(date))
        return self._loaded[date]

    @cached_property
    def marks(self) -> Mapping[str, str]:
        return self.known.marks()
