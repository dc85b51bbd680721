"""What Forebay needs from a place that files are delivered to. It only ever reads there."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from forebay.sources.offer import Fetched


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
    with open(path, "rb", buffering=0) as file:
        # Each block has to win back the GIL twice, so `hashlib.file_digest`'s are too small.
        digest = hashlib.sha256()
        while block := file.read(2**22):
            digest.update(block)
        return Fetched(digest.hexdigest(), digest.hexdigest(), file.tell())
