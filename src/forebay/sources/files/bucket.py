"""Files in an object store."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

from forebay.definition.address import Address
from forebay.definition.source import Connection
from forebay.sources.files.origin import Entry, Search, digest_file
from forebay.sources.offer import Fetched
from forebay.stores.objects import ObjectStore, side_by_side
from forebay.stores.store import Item


class Bucket:
    has_folders = False

    def __init__(self, address: Address, connection: Connection | None, start: Path) -> None:
        self._store = ObjectStore(replace(address, path=""), connection, start)

    def walk(self, folder: str, search: Search) -> list[Entry]:
        items = self._store.list(folder) if search.deep else self._store.children(folder)[0]
        taken = [
            item
            for item in items
            if item.key.startswith(folder) and search.takes(item.key[len(folder) :])
        ]
        empty = [item.key for item in taken if not item.size]
        folders = set(compress(empty, side_by_side(self._store.is_folder, empty)))
        return [_entry(folder, item) for item in taken if item.key not in folders]

    def stat(self, folder: str, key: str) -> Entry | None:
        item = self._store.stat(folder + key)
        is_file = item and (item.size or not self._store.is_folder(item.key))
        return _entry(folder, item) if item and is_file else None

    def children(self, folder: str) -> list[tuple[str, bool]] | None:
        files, folders = self._store.children(folder)
        found = [(item.key, False) for item in files] + [(key, True) for key in folders]
        if not found and folder:
            name = folder.rstrip("/")
            return [] if name in self._store.children(name.rpartition("/")[0])[1] else None
        return [(key.removeprefix(folder), is_folder) for key, is_folder in found] or None

    def fetch(self, folder: str, entry: Entry, target: Path) -> Fetched | None:
        modified = datetime.fromtimestamp(entry.modified, UTC)
        item = Item(folder + entry.key, entry.size, modified, entry.mark)
        try:
            return digest_file(target) if self._store.download_version(item, target) else None
        except FileNotFoundError as error:
            if error.filename:
                raise
            return None

    def close(self) -> None:
        pass


def _entry(folder: str, item: Item) -> Entry:
    modified = item.modified.timestamp()
    return Entry(item.key[len(folder) :], item.size, item.mark, modified, modified)
