"""What a file, folder or table is, in the words of Data Factory's Get Metadata."""

import base64
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

lazy from deltalake import DeltaTable
lazy from deltalake.exceptions import DeltaError

from forebay.definition.address import Address
from forebay.definition.binding import bind_options
from forebay.definition.format import Format
from forebay.definition.secrets import scrub
from forebay.definition.types import FROM_DELTA
from forebay.delivery import Refusal, spell_instant
from forebay.discover.databases import database_name, database_url
from forebay.errors import SystemFault, UsageError
from forebay.sources.files.listing import open_origin
from forebay.sources.files.origin import Entry, Origin
from forebay.sources.locating import locate
from forebay.stores.opening import open_store, resolve
lazy from forebay.formats.opening import open_document
lazy from forebay.sources.databases.querying import describe_tables

_FACTORY_TYPES = {"integer": "Int64", "int32": "Int32", "int16": "Int16", "int8": "Int16"}
_FACTORY_TYPES |= {"float": "Double", "float32": "Single", "decimal": "Decimal"}
_FACTORY_TYPES |= {"boolean": "Boolean", "date": "DateTime", "timestamp": "DateTime"}
_FACTORY_TYPES |= {"binary": "Byte[]", "string": "String", "null": "String"}
_DELTA_TYPES = FROM_DELTA | {"timestamp_ntz": "timestamp"}

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Inspection:
    """A field that does not apply to the item is None."""

    name: str
    kind: str | None = None
    """File, Folder, Table or Database; None if there is no such item."""
    size: int | None = None
    modified: datetime | None = None
    children: Pairs | None = None
    md5: str | None = None
    structure: Pairs | None = None
    problem: str | None = None
    """Why a file has no columns."""

    def to_json(self) -> dict[str, Any]:
        return {
            "itemName": self.name,
            "itemType": self.kind,
            "size": self.size,
            "lastModified": self.modified and spell_instant(self.modified.replace(microsecond=0)),
            "exists": self.kind is not None,
            "childItems": _named(self.children),
            "contentMD5": self.md5,
            "columnCount": None if self.structure is None else len(self.structure),
            "structure": _named(self.structure),
        } | ({"problem": self.problem} if self.problem else {})


def inspect(
    path: str | os.PathLike[str], *, table: str | None = None, format: Mapping[str, Any] = {}
) -> Inspection:
    """Describes a file, a folder, a Delta table, a database, or with `table` one of its tables.

    `format` takes the keys of a feed's `format`. Something that is not there is no error.
    """
    location = os.fspath(path)
    if url := database_url(location):
        return _database(url, table)
    if table is not None:
        raise UsageError(f"--table is for a database, and {scrub(location)} is none.")
    settings = bind_options(Format, format, "format")
    address, connection = resolve(location, {})
    whole = str(address.local(Path())) if address.kind == "local" else address.path
    parent, slash, name = whole.rstrip("/").rpartition("/")
    with closing(open_origin(address, connection, Path())) as origin:
        entry = origin.stat(parent + slash, name) if name else None
        if entry:
            return _file(location, entry, settings)
        return _folder(location, address, origin, parent + slash, name)


def _named(pairs: Pairs | None) -> list[dict[str, str]] | None:
    return None if pairs is None else [{"name": name, "type": kind} for name, kind in pairs]


def _structure(columns: Iterable[tuple[str, str]]) -> Pairs:
    return tuple(
        (name, _FACTORY_TYPES.get(kind.partition("(")[0], "Object")) for name, kind in columns
    )


def _file(location: str, entry: Entry, format: Format) -> Inspection:
    with tempfile.TemporaryDirectory() as scratch:
        path = locate(location, Path(), Path(scratch))
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        found = Inspection(
            entry.key,
            "File",
            entry.size,
            datetime.fromtimestamp(entry.modified, UTC),
            md5=base64.b64encode(digest.digest()).decode(),
        )
        try:
            return replace(found, structure=_columns_of(path, format, Path(scratch)))
        except Refusal as refusal:
            return replace(found, structure=(), problem=str(refusal))


def _columns_of(path: Path, format: Format, scratch: Path) -> Pairs:
    try:
        document = open_document(path, path.name, format, split_size=2**26, scratch=scratch)
    except Refusal as refusal:
        if refusal.reason.code != "no_header":
            raise
        return _columns_of(path, format.under(Format(header=False)), scratch)
    return _structure(zip(document.names, document.types, strict=True))


def _folder(location: str, address: Address, origin: Origin, parent: str, name: str) -> Inspection:
    children = origin.children(f"{parent}{name}/" if name else "/" if address.path == "/" else "")
    found = Inspection(name or address.host)
    if children is None:
        return found
    items = sorted((key.rstrip("/"), "Folder" if inner else "File") for key, inner in children)
    found = replace(found, kind="Folder", children=tuple(items))
    if address.kind == "local":
        folder = address.local(Path())
        modified = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
        found = replace(found, name=Path(os.path.abspath(folder)).name, modified=modified)
    is_table = ("_delta_log", "Folder") in items and address.kind != "sftp"
    return _delta_table(location, found) if is_table else found


def _delta_table(location: str, folder: Inspection) -> Inspection:
    store = open_store(location, Path())
    try:
        table = DeltaTable(store.url(""), storage_options=store.options())
        sizes = table.get_add_actions().column("size_bytes").to_pylist()
        committed = next(iter(table.history(1)), {}).get("timestamp")
    except DeltaError as error:
        return replace(folder, problem=scrub(f"Its Delta log cannot be read: {error}"))
    except OSError as error:
        raise SystemFault(scrub(f"Could not read the Delta table {location}: {error}")) from None
    fields = json.loads(table.schema().to_json())["fields"]
    types = [(one["name"], _DELTA_TYPES.get(str(one["type"]), str(one["type"]))) for one in fields]
    modified = datetime.fromtimestamp(committed / 1000, UTC) if committed else folder.modified
    return replace(
        folder, kind="Table", size=sum(sizes), modified=modified, structure=_structure(types)
    )


def _database(url: str, table: str | None) -> Inspection:
    if table is None or table.endswith(".*"):
        tables = describe_tables(url, Path(), table)
        items = tuple((one.name, "Table") for one in tables)
        return Inspection(database_name(url), "Database", children=items)
    try:
        (found,) = describe_tables(url, Path(), table)
    except UsageError:
        # Listing fails too if the fault was the login's, and tells if the table is merely closed.
        schema = table.rpartition(".")[0]
        listed = describe_tables(url, Path(), f"{schema}.*" if schema else None)
        if table.casefold() in {one.name.casefold() for one in listed}:
            raise
        return Inspection(table)
    return Inspection(found.name, "Table", structure=_structure(found.columns.items()))
