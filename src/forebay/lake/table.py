"""A feed's Delta table as it stands: its version, its marker and its files."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import unquote

lazy import polars as pl
lazy from deltalake import DeltaTable
lazy from deltalake.exceptions import DeltaError

from forebay.errors import SystemFault
from forebay.stores.backlog import Backlog
from forebay.stores.store import Blob, Content, Store

MARKER = "forebay"
"""The Delta application id under which each commit names its ledger entry."""

_BINDING_SETTINGS = (
    "delta.appendOnly",
    "delta.columnMapping.mode",
    "delta.constraints.",
    "delta.enableInCommitTimestamps",
)
# These ask nothing of a writer that only adds and removes whole files, unless a setting does.
_HARMLESS_FEATURES = {
    *("appendOnly", "changeDataFeed", "checkConstraints", "clustering", "columnMapping"),
    *("deletionVectors", "domainMetadata", "generatedColumns", "identityColumns"),
    *("inCommitTimestamp", "invariants", "timestampNtz", "typeWidening"),
    *("vacuumProtocolCheck", "variantType"),
}


@dataclass(frozen=True)
class TableFile:
    path: str
    """Below the table's folder."""
    size: int
    rows: int | None
    partition: Mapping[str, Any] = field(default_factory=dict)
    low: Mapping[str, Any] = field(default_factory=dict)
    high: Mapping[str, Any] = field(default_factory=dict)
    nulls: Mapping[str, int | None] = field(default_factory=dict)
    logged_as: str = ""
    """The path exactly as the log spells it."""

    def may_overlap(self, column: str, first: datetime | None, last: datetime | None) -> bool:
        """Whether a value of a timestamp column may lie between these, both included."""
        only = self.partition.get(column)
        low, high = only or self.low.get(column), only or self.high.get(column)
        if self.rows is not None and self.nulls.get(column) == self.rows:
            return False
        # Other writers cut the greatest timestamp to whole milliseconds.
        too_early = first and high and (first - high).total_seconds() >= 0.001
        return not (too_early or (last and low and low > last))


def files_digest(paths: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(paths)).encode()).hexdigest()


class Snapshot:
    """One version of the table."""

    def __init__(self, delta: DeltaTable) -> None:
        self.delta = delta
        self.version = delta.version()
        self.marker = delta.transaction_version(MARKER) or 0

    @cached_property
    def content(self) -> str:
        """A digest of the data files' names, which are never used twice."""
        return files_digest(address.rpartition("/")[2] for address in self.delta.file_uris())

    @cached_property
    def _actions(self) -> pl.DataFrame:
        return pl.DataFrame(self.delta.get_add_actions(flatten=False))

    @cached_property
    def files(self) -> list[TableFile]:
        actions = self._actions
        statistics = [name for name in ("min", "max", "null_count") if name in actions.columns]
        if "min" in statistics:
            # Only timestamps are used to choose files, and a wide table has many other columns.
            fields = actions["min"].struct.schema
            times = [name for name, dtype in fields.items() if isinstance(dtype, pl.Datetime)]
            narrow = pl.Struct({name: fields[name] for name in times})
            counts = pl.Struct(dict.fromkeys(times, pl.Int64))
            actions = (
                actions.cast({"min": narrow, "max": narrow, "null_count": counts}, strict=False)
                if times
                else actions.drop(statistics)
            )
        return [
            TableFile(
                path=unquote(action["path"]),
                size=action["size_bytes"],
                rows=action.get("num_records"),
                partition=action.get("partition") or {},
                low=action.get("min") or {},
                high=action.get("max") or {},
                nulls=action.get("null_count") or {},
                logged_as=action["path"],
            )
            for action in actions.sort("path").iter_rows(named=True)
        ]

    def without_value(self, column: str, value: int | str) -> set[str]:
        """The paths of the files whose statistics rule out this value of a column."""
        actions = self._actions
        if "min" not in actions.columns:
            return set()
        low, high = (
            actions[bound].struct.unnest().get_column(column, default=None)
            for bound in ("min", "max")
        )
        if low is None or high is None:
            return set()
        # Other writers cut long texts short.
        return {
            unquote(path)
            for path, least, most in zip(actions["path"], low, high, strict=True)
            if None not in (least, most)
            and (value < least or (value[: len(most)] if isinstance(value, str) else value) > most)
        }

    @property
    def features(self) -> list[str]:
        """What another tool has switched on that plain Parquet readers do not honour."""
        protocol = self.delta.protocol()
        mapping = self.delta.metadata().configuration.get("delta.columnMapping.mode", "none")
        listed = [name for name in protocol.reader_features or () if name == "deletionVectors"]
        return listed + ["columnMapping"] * (mapping != "none")

    @property
    def demands(self) -> list[str]:
        """What another tool has switched on that binds every writer, and Forebay cannot honour."""
        settings = self.delta.metadata().configuration
        found = [
            name
            for name, value in settings.items()
            if name.startswith(_BINDING_SETTINGS) and value.lower() not in ("false", "none")
        ]
        features = set(self.delta.protocol().writer_features or ()) - _HARMLESS_FEATURES
        return sorted(found) + sorted(features)


@dataclass(frozen=True)
class Table:
    store: Store
    feed: str
    unnamed: set[str] = field(default_factory=set, compare=False, repr=False)
    """The keys of the data files that this command has written, and no entry may name yet."""
    backlog: Backlog = field(default_factory=Backlog, compare=False, repr=False)
    """Those that the disk is still taking."""

    @property
    def folder(self) -> str:
        return f"tables/{self.feed}"

    def blob(self, path: str) -> Blob:
        return Blob(self.store, f"{self.folder}/{path}")

    def put(self, path: str, content: Content) -> int:
        return self.store.put(self.note(path), content, self.backlog)

    def note(self, path: str) -> str:
        """Counts a file as `unnamed`, also if a task wrote it in another process. Gives its key."""
        self.unnamed.add(key := self.blob(path).key)
        return key

    @property
    def log_folder(self) -> str:
        return f"{self.folder}/_delta_log"

    def log_key(self, version: int, kind: str = "json") -> str:
        return f"{self.log_folder}/{version:020}.{kind}"

    def open(self, version: int | None = None) -> Snapshot | None:
        """The newest version, unless one is named. None when there is no table."""
        log = self.store.list(self.log_folder)
        if not any(item.key.endswith((".json", ".parquet")) for item in log):
            return None
        try:
            url, options = self.store.url(self.folder), self.store.options()
            return Snapshot(DeltaTable(url, version, storage_options=options))
        except DeltaError as error:
            raise SystemFault(
                f"The Delta log of {self.folder} cannot be read: {error}\nIf it is damaged, delete "
                f"the folder {self.folder} and run `forebay rebuild {self.feed}`."
            ) from error
