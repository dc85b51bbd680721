"""A place that holds files under slash-separated keys."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from forebay.stores.backlog import Backlog

type Content = bytes | memoryview | Callable[[BinaryIO], object]
"""Bytes, or a function that writes them, so that a disk can take them without a copy."""

_DRAFT = re.compile(r"/\.[0-9a-f]{32}\.tmp$")


class Item(NamedTuple):
    key: str
    size: int
    modified: datetime
    mark: str
    """Changes whenever the content may have: the size with the ETag, or locally the ctime."""

    @property
    def is_draft(self) -> bool:
        """Whether it is a write in progress, or one that a killed process left."""
        return _DRAFT.search(self.key) is not None


class Store(Protocol):
    """Can be pickled. A missing key raises FileNotFoundError; other failures, OSError
    or SystemFault.

    Every write is atomic, and durable when it returns.
    """

    def local_path(self, key: str) -> Path | None:
        """Where the key lies on this machine; None for an object store."""

    def url(self, key: str) -> str:
        """The key's location as deltalake takes it, with `options()`."""

    def options(self) -> dict[str, str]: ...

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes: ...

    def stat(self, key: str) -> Item | None: ...

    def list(self, folder: str = "", *, after: str = "") -> Iterator[Item]:
        """The files at any depth below a folder whose key sorts after `after`, in any order."""

    def put(self, key: str, content: Content, backlog: Backlog | None = None) -> int:
        """Returns the size. With a backlog, the file may be there only once that is cleared."""

    def put_new(self, key: str, data: bytes) -> bool:
        """Writes only if the key is free. Returns whether it now holds this data, since a request
        that a network repeats can find the key taken by its own first try."""

    def upload(self, files: Iterable[tuple[str, Path]]) -> None:
        """Stores local files that nobody will change, side by side. A folder may hard-link them."""

    def download(self, key: str, target: Path) -> None: ...

    def copy(self, key: str, to: str) -> None: ...

    def delete(self, keys: Iterable[str]) -> None:
        """Missing keys are fine. Folders that this leaves empty go too."""


def pour(content: Content, file: BinaryIO) -> int:
    """Fills an empty file, and returns its size."""
    if callable(content):
        content(file)
    else:
        file.write(content)
    return file.tell()


@dataclass(frozen=True)
class Blob:
    """One stored file, as a task on any machine can reach it."""

    store: Store
    key: str

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        return self.store.get(self.key, start, stop)

    def local_path(self) -> Path | None:
        return self.store.local_path(self.key)
