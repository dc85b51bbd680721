"""The Delta log's own files: what commits and checkpoints say, and how they are cleared away."""

import io
import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import unquote

lazy import polars as pl
lazy import pyarrow.parquet as pq

from forebay.lake.table import MARKER, Snapshot, Table

type Action = dict[str, Any]
_VERSIONED = re.compile(r"/_delta_log/(\d{20})\.([^/]+)$")


def actions_of(table: Table, version: int) -> Iterator[Action]:
    """Raises FileNotFoundError if there is no such commit, or it has expired."""
    return map(
        json.loads, filter(bytes.strip, table.store.get(table.log_key(version)).split(b"\n"))
    )


def entry_of(actions: Iterator[Action] | list[Action]) -> int | None:
    """The ledger entry that a commit follows. None if another tool made it."""
    markers = (action["txn"] for action in actions if "txn" in action)
    return next((marker["version"] for marker in markers if marker["appId"] == MARKER), None)


def log_files(table: Table) -> list[tuple[int, str, str]]:
    """The version, the rest of the name and the key of each file, oldest first."""
    keys = (item.key for item in table.store.list(table.log_folder))
    return sorted(
        (int(found[1]), found[2], key) for key in keys if (found := _VERSIONED.search(key))
    )


def checkpoint(table: Table, snapshot: Snapshot) -> None:
    """Writes a checkpoint, and removes the commits that are past the table's log retention."""
    snapshot.delta.create_checkpoint()
    # deltalake does not sync local files, and the commits before a checkpoint rest on it.
    for key in (table.log_key(snapshot.version, "checkpoint.parquet"), _hint_key(table)):
        if table.store.local_path(key):
            table.store.put(key, table.store.get(key))
    configuration = snapshot.delta.metadata().configuration
    if configuration.get("delta.enableExpiredLogCleanup", "true").lower() == "true":
        snapshot.delta.cleanup_metadata()


def forget_past(table: Table, snapshot: Snapshot, stored: set[str]) -> None:
    """Leaves nothing in the log about files that are neither in the table nor among `stored`.

    Commits hold cell values as statistics, and a removed file's path holds its partition.
    """
    checkpoint(table, snapshot)
    key = table.log_key(snapshot.version, "checkpoint.parquet")
    rows = pq.read_table(io.BytesIO(table.store.get(key)))
    removed = (
        rows["remove"]
        .combine_chunks()
        .flatten()[rows.schema.field("remove").type.get_field_index("path")]
    )
    rows = rows.filter([path is None or unquote(path) in stored for path in removed.to_pylist()])
    pq.write_table(rows, buffer := io.BytesIO())
    # The hint states the checkpoint's size, so it must not outlive the checkpoint it describes.
    table.store.delete([_hint_key(table)])
    table.store.put(key, buffer.getbuffer())
    hint = {"version": snapshot.version, "size": rows.num_rows}
    table.store.put(_hint_key(table), json.dumps(hint).encode())
    table.store.delete(key for version, _, key in log_files(table) if version < snapshot.version)


def removed_before_the_log(table: Table, since: datetime) -> set[str]:
    """Files that left the table since then, by commits that `forget_past` has taken away."""
    first = [version for version, _, _ in log_files(table)[:1]]
    item = first and table.store.stat(table.log_key(first[0], "checkpoint.parquet"))
    if not item or item.modified <= since:
        return set()
    removed = pl.read_parquet(table.store.get(item.key), columns=["remove"]).unnest("remove")
    recent = removed.filter(pl.col("deletionTimestamp") > since.timestamp() * 1000)
    return set(map(unquote, recent["path"]))


def deletion_vectors(table: Table, snapshot: Snapshot) -> dict[str, Action]:
    """By path. A commit removes such a file only if it names the vector too.

    deltalake gives the rows that a vector removes, but not its descriptor.
    """
    if "deletionVectors" not in snapshot.features:
        return {}
    snapshot.delta.create_checkpoint()
    rows = pl.read_parquet(
        table.store.get(table.log_key(snapshot.version, "checkpoint.parquet")), columns=["add"]
    )
    added = rows["add"].struct.unnest().select("path", "deletionVector").drop_nulls()
    return {
        unquote(path): {name: value for name, value in vector.items() if value is not None}
        for path, vector in added.iter_rows()
    }


def _hint_key(table: Table) -> str:
    return f"{table.log_folder}/_last_checkpoint"
