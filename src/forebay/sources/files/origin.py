"""What Forebay needs from a place that files are delivered to. It only ever reads there."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple, Protocol

from forebay.sources.offer import Fetched

_BLOCK = 2**25
_MAPPING = threading.Semaphore(4)
"""Mapped blocks count as the process's memory."""


class Entry(NamedTuple):
    key: str
    size: int
    mark: str
    modified: float
    changed: float | None
    """When its bytes last changed, where that is known: a sender can set `modified` at will."""


class Search(NamedTuple):
    """Which paths below a folder are of interest."""

    takes: Callable[[str], object]
    enters: Callable[[str], bool]
    deep: bool


class Origin(Protocol):
    """A folder's path is empty or ends in a slash. A missing folder has no files."""

    has_folders: bool
    """False where a folder is only a prefix, and so cannot be both there and empty."""

    def walk(self, folder: str, search: Search) -> Iterable[Entry]:
        """Keys are relative to the folder."""

    def stat(self, folder: str, key: str) -> Entry | None:
        """None unless it is a file."""

    def children(self, folder: str) -> list[tuple[str, bool]] | None:
        """Each item's name, and whether it is a folder. None if the folder is missing."""

    def fetch(self, folder: str, entry: Entry, target: Path) -> Fetched | None:
        """None if the file is no longer as it was listed."""

    def close(self) -> None: ...


def digest_file(path: Path) -> Fetched:
    """For the lake's own copies. Each block has to win back the GIL, so they are large."""
    digest, size = hashlib.sha256(), path.stat().st_size
    with _MAPPING, open(path, "rb") as file:
        for start in range(0, size, _BLOCK):
            length = min(_BLOCK, size - start)
            with mmap(file.fileno(), length, offset=start, access=ACCESS_READ) as block:
                digest.update(block)
    return Fetched(digest.hexdigest(), digest.hexdigest(), size)
