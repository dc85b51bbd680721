"""Changing the Delta table, in one commit that follows a ledger entry.

A commit is first set aside beside the table, then named by the ledger, then put in the Delta log.
Whoever finds the ledger ahead of the table finishes it.

Forebay writes the commit file itself. deltalake's `create_write_transaction` cannot add columns
and rows at once, and drops a change of partition columns without a word.
"""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from forebay.definition.types import DELTA_TYPES, is_nested, stored_type
from forebay.delivery import Shape
from forebay.lake.ledger import Ledger
from forebay.lake.log import Action, actions_of, checkpoint, deletion_vectors, entry_of
from forebay.lake.table import MARKER, Snapshot, Table, TableFile, files_digest

TABLE_FACT = "table"
PENDING = "_forebay"
_COMMITS_TO_A_CHECKPOINT = 20
# Forebay's own columns come last, and readers look at the statistics of only the first 32.
_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "-1"}


class NewFile(NamedTuple):
    path: str
    size: int
    rows: int
    partition: dict[str, str | None]
    statistics: str


@dataclass
class TableChange:
    shape: Shape
    partition_by: tuple[str, ...]
    added: list[NewFile] = field(default_factory=list)
    removed: list[TableFile] = field(default_factory=list)
    replaces_all: bool = False
    changes_data: bool = True


class CannotFinish(Exception):
    """The files of a commit that was set aside are gone, so the table must be made again."""


def set_aside(
    table: Table, ledger: Ledger, base: Snapshot | None, change: TableChange
) -> dict[str, Any]:
    """Stores the commit, and returns the fact by which the next ledger entry names it.

    The commit itself stays out of the ledger, since statistics and partitions are cell values.
    """
    name = f"{PENDING}/{uuid.uuid4().hex}.json"
    body = {
        "shape": change.shape,
        "partition_by": change.partition_by,
        "added": change.added,
        "removed": [file.path for file in change.removed],
        "changes_data": change.changes_data,
    }
    table.put(name, json.dumps(body).encode())
    kept = set() if change.replaces_all or not base else {file.path for file in base.files}
    kept -= {file.path for file in change.removed}
    return {
        "entry": ledger.number + 1,
        "commit": name,
        "base_version": base.version if base else -1,
        "base_marker": base.marker if base else 0,
        "replaces_all": change.replaces_all,
        "shape": change.shape,
        "files": files_digest([*kept, *(file.path for file in change.added)]),
    }


def finish(
    table: Table, ledger: Ledger, snapshot: Snapshot | None, *, ours: bool = False
) -> Snapshot | None:
    """Brings the table up to the ledger. `ours`: this process has only just written the files."""
    fact = ledger.state.fact(TABLE_FACT)
    while fact and is_behind(snapshot, fact):
        try:
            actions = _actions(table, fact, snapshot, check_files=not ours)
        except CannotFinish:
            latest = table.open()
            if (latest and latest.version) == (snapshot and snapshot.version):
                raise
            snapshot = latest  # a racing run finished it
            continue
        version = snapshot.version + 1 if snapshot else 0
        text = "".join(json.dumps(action) + "\n" for action in actions)
        won = table.store.put_new(table.log_key(version), text.encode())
        snapshot = table.open()
        if won and snapshot:
            table.store.delete([table.blob(fact["commit"]).key])
            if version and version % _COMMITS_TO_A_CHECKPOINT == 0:
                checkpoint(table, snapshot)
    return snapshot


def untouched_version(table: Table, fact: dict[str, Any]) -> int | None:
    """The table's version, if the ledger's commit is its newest. An idle run asks no more."""
    version: int = fact["base_version"] + 1
    try:
        is_ours = entry_of(actions_of(table, version)) == fact["entry"]
    except FileNotFoundError, ValueError:
        return None
    return version if is_ours and not table.store.stat(table.log_key(version + 1)) else None


def is_behind(snapshot: Snapshot | None, fact: dict[str, Any]) -> bool:
    # A rebuild may follow a table whose marker is ahead, as after the ledger was restored.
    return (
        not snapshot
        or snapshot.marker < fact["entry"]
        or (fact["replaces_all"] and snapshot.version == fact["base_version"])
    )


def foreign_operations(table: Table, fact: dict[str, Any], snapshot: Snapshot) -> list[str] | None:
    """What other tools have done to the rows or columns since. None: the log no longer says."""
    found, replaced = [], not fact["replaces_all"]
    for version in range(fact["base_version"] + 1, snapshot.version + 1):
        try:
            actions = list(actions_of(table, version))
        except FileNotFoundError:
            return None
        if entry_of(actions) is not None:
            replaced = True
        elif replaced and any(map(_changes_data, actions)):
            info: dict[str, Any] = next(
                (action["commitInfo"] for action in actions if "commitInfo" in action), {}
            )
            found.append(f"{info.get('operation', 'a write')} in version {version}")
    return found


def has_shape(snapshot: Snapshot, shape: Sequence[Sequence[str]]) -> bool:
    fields = json.loads(snapshot.delta.schema().to_json())["fields"]
    expected = [(name, _outline(_delta_type(type_name))) for name, type_name in shape]
    return [(field["name"], _outline(field["type"])) for field in fields] == expected


def _outline(delta_type: Any) -> Any:
    """A type without what writers spell in different ways, such as nullability."""
    if not isinstance(delta_type, dict):
        return delta_type
    inner = [delta_type.get(key) for key in ("elementType", "keyType", "valueType")]
    fields = [(one["name"], _outline(one["type"])) for one in delta_type.get("fields", ())]
    return [*map(_outline, inner), *fields]


def _changes_data(action: Action) -> bool:
    return any(action.get(kind, {}).get("dataChange") for kind in ("add", "remove"))


def _actions(
    table: Table, fact: dict[str, Any], snapshot: Snapshot | None, check_files: bool
) -> list[dict[str, Any]]:
    try:
        commit = json.loads(table.blob(fact["commit"]).read())
    except FileNotFoundError:
        raise CannotFinish from None
    added = [NewFile(*file) for file in commit["added"]]
    if check_files and not all(table.store.stat(table.blob(file.path).key) for file in added):
        raise CannotFinish
    now = int(time.time() * 1000)
    changes_data = commit["changes_data"]
    removed = _removed(table, fact, snapshot, commit["removed"])
    vectors = deletion_vectors(table, snapshot) if snapshot and removed else {}
    operation = "WRITE" if changes_data else "OPTIMIZE"
    return [
        {
            "commitInfo": {
                "timestamp": now,
                "operation": operation,
                "operationParameters": {},
                "engineInfo": "Forebay",
            }
        },
        *_metadata(snapshot, commit["shape"], commit["partition_by"], now),
        {"txn": {"appId": MARKER, "version": fact["entry"]}},
        *(
            {
                "remove": {
                    "path": file.logged_as,
                    "deletionTimestamp": now,
                    "dataChange": changes_data,
                }
                | ({"deletionVector": vectors[file.path]} if file.path in vectors else {})
            }
            for file in removed
        ),
        *(
            {
                "add": {
                    "path": quote(file.path, safe="/="),
                    "size": file.size,
                    "partitionValues": file.partition,
                    "modificationTime": now,
                    "dataChange": changes_data,
                    "stats": file.statistics,
                }
            }
            for file in added
        ),
    ]


def _removed(
    table: Table, fact: dict[str, Any], snapshot: Snapshot | None, paths: list[str]
) -> list[TableFile]:
    if fact["replaces_all"]:
        return snapshot.files if snapshot else []
    if (snapshot.marker if snapshot else 0) != fact["base_marker"]:
        raise CannotFinish
    if not (snapshot and paths):
        return []
    live = {file.path: file for file in snapshot.files}
    if not live.keys() >= set(paths) or foreign_operations(table, fact, snapshot):
        raise CannotFinish
    return [live[path] for path in paths]


def _metadata(
    snapshot: Snapshot | None, shape: Shape, partition_by: list[str], now: int
) -> list[dict[str, Any]]:
    fields = [
        {"name": name, "type": _delta_type(type_name), "nullable": True, "metadata": {}}
        for name, type_name in shape
    ]
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "partitionColumns": partition_by,
        "configuration": _PROPERTIES,
        "createdTime": now,
    }
    actions: list[dict[str, Any]] = [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}]
    if snapshot:
        old = snapshot.delta.metadata()
        if has_shape(snapshot, shape) and old.partition_columns == partition_by:
            return []
        # Users' comments on the table and its columns stay.
        old_fields = json.loads(snapshot.delta.schema().to_json())["fields"]
        comments = {one["name"]: one["metadata"] for one in old_fields}
        fields = [{**one, "metadata": comments.get(one["name"], {})} for one in fields]
        metadata.update(
            id=old.id,
            name=old.name,
            description=old.description,
            configuration={**_PROPERTIES, **old.configuration},
            createdTime=old.created_time,
        )
        actions = []
    schema = json.dumps({"type": "struct", "fields": fields})
    return [*actions, {"metaData": {**metadata, "schemaString": schema}}]


def _delta_type(type_name: str) -> Any:
    name = stored_type(type_name)
    return json.loads(name) if is_nested(name) else DELTA_TYPES.get(name, name)
