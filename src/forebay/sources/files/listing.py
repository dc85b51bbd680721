"""The files that one pattern matches, wherever they are."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from forebay.definition.address import Address
from forebay.definition.pattern import Pattern
from forebay.definition.source import Connection, FileSource
from forebay.errors import DefinitionError, needs_extra
from forebay.sources.files.disk import Disk, real_folder
from forebay.sources.files.origin import Entry, Origin, Search
from forebay.stores.opening import resolve
from forebay.stores.settings import account_of
lazy from forebay.sources.files.bucket import Bucket

LAKE_FOLDERS = ("raw/", "quarantine/", "rejects/", "ledger/", "tables/", ".work/")
_EVERYTHING = Pattern("**")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\\udc80-\udcff]|(?<![^/])\.\.?(?![^/])|(?<![^/])/")


class File(NamedTuple):
    folder: str
    entry: Entry
    name: str
    """Its key, made safe to use as a path in the lake."""
    date: datetime | None
    problem: str | None
    """Why it has no date, though the pattern asks for one."""


class Listing:
    """Holds its connection open until it is closed."""

    def __init__(
        self,
        source: FileSource | str,
        start: Path,
        connections: Mapping[str, Connection],
        lake: FileSource | None = None,
        prefix: str = "",
    ) -> None:
        """Relative paths begin at `start`. Each name gets `prefix`."""
        self.address, connection = resolve(source, connections)
        try:
            self.pattern = Pattern(self.address.path or "**")
        except ValueError as error:
            raise DefinitionError(f"The pattern {self.address} is wrong: {error}.") from None
        self._start, self._prefix, self._connection = start, prefix, connection
        self._own = _own_paths(lake, connections, start) if lake else ()
        self.origin = open_origin(self.address, connection, start, self._own)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.origin.close()

    def files(self) -> list[File]:
        """The matches as they are now, by name."""
        folder, pattern = self.scope()
        if pattern.name is None:
            return self.search(folder, pattern, pattern)
        self._below(folder)
        entry = self.origin.stat(folder, pattern.name)
        return [File(folder, entry, self._name(entry.key), None, None)] if entry else []

    def scope(self) -> tuple[str, Pattern]:
        """The fixed folder, and the pattern below it. A plain folder means all that it holds."""
        folder, name = self.pattern.folder, self.pattern.name
        if name is None or self.origin.stat(folder, name):
            return folder, self.pattern
        return f"{folder}{name}/", _EVERYTHING

    def search(self, folder: str, pattern: Pattern, *reach: Pattern) -> list[File]:
        """The matches of `pattern` in the folders that any of `reach` enters."""
        own = self._below(folder)
        search = Search(
            pattern.match,
            lambda below: not below.startswith(own) and any(one.enters(below) for one in reach),
            any(one.deep for one in reach),
        )
        files = [
            File(folder, entry, self._name(entry.key), *match)
            for entry in self.origin.walk(folder, search)
            if (match := pattern.match(entry.key)) and not (entry.key + "/").startswith(own)
        ]
        return sorted(files, key=lambda file: file.name)

    def _name(self, key: str) -> str:
        return self._prefix + safe_name(key)

    def _below(self, folder: str) -> tuple[str, ...]:
        """The project's own files, as paths below a folder."""
        whole = _canonical(self.address, self._connection, folder, self._start)
        if whole.startswith(self._own):
            raise DefinitionError(
                f"The source {self.address} lies among the lake's own files. "
                f"Deliveries must arrive outside these folders of it: {' '.join(LAKE_FOLDERS)}"
            )
        return tuple(own.removeprefix(whole) for own in self._own if own.startswith(whole))


def safe_name(key: str) -> str:
    """Percent-encodes whatever could lead out of a folder, or cannot be a key in a store."""
    return _UNSAFE.sub(_escape, key)


def _escape(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))


def _canonical(address: Address, connection: Connection | None, folder: str, start: Path) -> str:
    """One spelling for a folder, so that two can be compared."""
    if address.kind == "local":
        return real_folder(Address("local", folder).local(start))
    account, bucket = account_of(address, connection, start), address.host.partition("@")[0]
    return f"{address.kind}://{account}/{bucket}/{folder}".rstrip("/") + "/"


def _own_paths(
    lake: FileSource, connections: Mapping[str, Connection], start: Path
) -> tuple[str, ...]:
    address, connection = resolve(lake, connections)
    root = _canonical(address, connection, address.path, start)
    return (*(root + zone for zone in LAKE_FOLDERS), f"{real_folder(start)}forebay.yaml/")


def open_origin(
    address: Address, connection: Connection | None, start: Path, own: tuple[str, ...] = ()
) -> Origin:
    if address.kind == "local":
        return Disk(start.absolute(), own)
    if address.kind == "sftp":
        with needs_extra("sftp"):
            from forebay.sources.files.sftp import Server
        return Server(address, connection or Connection(), start)
    return Bucket(address, connection, start)
