"""Puts files where Spark's executors can reach them, for as long as a command lasts."""

import uuid
from pathlib import Path

from forebay.stores.local import LocalStore
from forebay.stores.store import Blob


class Staging:
    def __init__(self, folder: Blob | None, scratch: Path) -> None:
        """Without a folder, the executors are taken to see this machine's files."""
        self._store, self._scratch = folder.store if folder else None, scratch
        self._folder = f"{folder.key if folder else 'spark'}/{uuid.uuid4().hex}"
        self._shared: dict[Path, Blob] = {}
        self._waiting: list[tuple[str, Path]] = []
        self._used = False

    def share(self, path: Path) -> Blob:
        """The file is there after `flush`."""
        path = path.absolute()
        root = self._store and self._store.local_path("")
        if self._store is None or (root and path.is_relative_to(root.absolute())):
            return Blob(LocalStore(path.parent), path.name)
        if path not in self._shared:
            self._shared[path] = self._new_place()
            self._waiting.append((self._shared[path].key, path.resolve()))
        return self._shared[path]

    def new_marker(self) -> Blob:
        """An empty file. A task that can read it may write keys that start with its key."""
        marker = self._new_place()
        marker.store.put(marker.key, b"")
        return marker

    def flush(self) -> None:
        """Uploads side by side what `share` has promised."""
        if self._store and self._waiting:
            self._store.upload(self._waiting)
            self._waiting = []

    def close(self) -> None:
        if self._store and self._used:
            self._store.delete([item.key for item in self._store.list(self._folder)])

    def _new_place(self) -> Blob:
        self._used = True
        return Blob(self._store or LocalStore(self._scratch), f"{self._folder}/{uuid.uuid4().hex}")
