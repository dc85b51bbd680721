"""Looks at a source until what `wait` asks for is there."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from forebay.definition.source import Wait
from forebay.errors import SystemFault
from forebay.sources.files.listing import File, Listing
from forebay.sources.files.markers import Markers
from forebay.sources.files.novelty import Novelty

_log = logging.getLogger("forebay")
_SHORTEST_SLEEP = 0.05


class Sight(NamedTuple):
    """What one look at the source found."""

    files: list[File]
    """Those that a run may take."""
    held: dict[str, str]
    """The names of the others, each with what it lacks."""
    lack: str | None
    """What the wait is still for. None when it is over."""
    settles_in: float | None
    """Seconds until the next file has been unchanged for long enough."""


class Watch:
    def __init__(
        self, listing: Listing, wait: Wait, novelty: Novelty, markers: Markers | None = None
    ) -> None:
        self._listing, self._wait, self._novelty, self._markers = listing, wait, novelty, markers
        self._since: dict[str, tuple[str, float]] = {}

    def look(self, choose: Callable[[list[File]], list[File]] = list) -> Sight:
        # Markers come first: one that is written after the listing says nothing about it.
        marked = self._markers.look() if self._markers else None
        files = self._novelty.in_scope(self._listing.files())
        if self._markers:
            files = [file for file in files if not self._markers.is_marker(file)]
        files = choose(files)
        held, settling = {}, []
        for file in filter(self._novelty.is_new, files):
            unsettled = self._unsettled(file)
            if file.entry.size < self._wait.min_size:
                held[file.name] = f"has {file.entry.size} of {self._wait.min_size} bytes (min_size)"
            elif marked and not marked(file):
                held[file.name] = f"has no marker {self._markers} yet"
            elif unsettled > 0:
                held[file.name] = f"changed in the last {spell(self._wait.stable_for)} (stable_for)"
                settling.append(unsettled)
        ready = self._novelty.without(files, held)
        return Sight(ready, held, self._lack(ready, held), min(settling, default=None))

    def once_settled(self) -> Sight:
        """Waits for no file to come, but gives those that are there time to prove stable."""
        if (sight := self.look()).settles_in is None:
            return sight
        time.sleep(min(self._wait.stable_for, self._wait.timeout).total_seconds())
        return self.look()

    def until_ready(self) -> Sight:
        """The last look, whose `lack` says whether it timed out."""
        deadline = self._novelty.request.began + self._wait.timeout.total_seconds()
        told = None
        while True:
            pause = max(self._wait.sleep.total_seconds(), _SHORTEST_SLEEP)
            try:
                sight = self.look()
            except SystemFault as fault:
                if time.monotonic() >= deadline:
                    raise
                news = f"{fault} Trying again until the wait times out."
            else:
                if time.monotonic() >= deadline or not (sight.lack or sight.settles_in):
                    return sight
                if sight.lack is None:  # files that came with the ready ones get time to settle
                    patience = self._wait.stable_for.total_seconds()
                    deadline = min(deadline, time.monotonic() + patience)
                pause = min(pause, max(sight.settles_in or pause, _SHORTEST_SLEEP))
                news = f"Waiting for {self._listing.address}: {sight.lack or 'a file is changing'}."
            if news != told:
                _log.warning("%s", told := news)
            time.sleep(max(0, min(pause, deadline - time.monotonic())))

    def _unsettled(self, file: File) -> float:
        """The seconds that it must still stay unchanged."""
        now, entry = time.monotonic(), file.entry
        if file.name not in self._since:
            # With one look only, the sender's word is all there is.
            changed = entry.changed or (
                time.time() if self._novelty.request.waits else entry.modified
            )
            age = max(0, time.time() - changed)
            self._since[file.name] = (entry.mark, now - age)
        elif self._since[file.name][0] != entry.mark:
            self._since[file.name] = (entry.mark, now)
        return self._since[file.name][1] + self._wait.stable_for.total_seconds() - now

    def _lack(self, ready: list[File], held: dict[str, str]) -> str | None:
        if self._wait.child_items is not True:
            return self._folder_lack()
        count = sum(map(self._novelty.counts, self._novelty.complete(ready)))
        if count >= self._wait.min_files:
            return None
        if held:
            return describe(held)
        if count:
            return f"only {count} of {self._wait.min_files} files are there (min_files)"
        if any(map(self._novelty.counts, ready)):
            return f"not all of the {self._novelty.feed.parts} parts are there (parts)"
        misnamed = (f". {one.name} is there. {one.problem}" for one in ready if one.problem)
        return f"there is no {self._novelty.sought}{next(misnamed, '')}"

    def _folder_lack(self) -> str | None:
        origin = self._listing.origin
        folder, pattern = self._listing.scope()
        found = [origin.children(folder + one) for one in pattern.folders_of(self._novelty.day)]
        wants_empty = self._wait.child_items is False
        if wants_empty and any(found):
            return "the folder is not empty (child_items: false)"
        if all(one is None for one in found) and (origin.has_folders or not wants_empty):
            return "the folder does not exist"
        return None


def describe(held: dict[str, str]) -> str:
    name, reason = next(iter(held.items()))
    return f"{name} {reason}" + (f", and {len(held) - 1} more are not ready" * (len(held) > 1))


def spell(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds and seconds % size == 0:
            return f"{seconds / size:g}{unit}"
    return f"{seconds:g}s"
