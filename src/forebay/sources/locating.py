"""Files that a command or a setting names, as paths on this machine."""

import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from forebay.definition.source import Connection, FileSource
from forebay.errors import SystemFault, UsageError
from forebay.paths import is_file
from forebay.sources.files.disk import Disk
from forebay.sources.files.listing import File, Listing, open_origin, safe_name
from forebay.sources.files.origin import Entry, Origin
from forebay.stores.opening import resolve

_FETCHES_AT_ONCE = 8


def locate(
    location: FileSource | str,
    folder: Path,
    scratch: Path,
    connections: Mapping[str, Connection] = {},
) -> Path:
    """One file. A remote one is copied below `scratch`, and keeps its own name."""
    address, connection = resolve(location, connections)
    if address.kind == "local":
        path = address.local(folder)
        if not is_file(path):
            raise UsageError(f"There is no file at {path}.")
        return path
    parent, slash, name = address.path.rpartition("/")
    origin = open_origin(address, connection, folder)
    try:
        entry = origin.stat(parent + slash, name) if name else None
        if entry is None:
            raise UsageError(f"There is no file at {address}.")
        return _fetch(origin, parent + slash, entry, scratch)
    finally:
        origin.close()


def local_files(listing: Listing, files: list[File], scratch: Path) -> list[Path]:
    """Some of a listing's files. Local ones stay where they are."""
    if isinstance(listing.origin, Disk):
        return [Path(listing.origin.full_path(one.folder + one.entry.key)) for one in files]
    with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
        return list(
            pool.map(lambda one: _fetch(listing.origin, one.folder, one.entry, scratch), files)
        )


def _fetch(origin: Origin, folder: str, entry: Entry, scratch: Path) -> Path:
    scratch.mkdir(parents=True, exist_ok=True)
    target = Path(tempfile.mkdtemp(dir=scratch), safe_name(entry.key).rpartition("/")[2])
    if origin.fetch(folder, entry, target) is None:
        raise SystemFault(f"{folder}{entry.key} changed while it was being copied. Try again.")
    return target
