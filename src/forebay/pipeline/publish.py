"""Keeps a database's tables equal to a feed's table and to its list of deliveries."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

lazy import polars as pl

from forebay.definition.feed import DELIVERY, LINE, Feed
from forebay.definition.secrets import scrub
from forebay.definition.types import widest
from forebay.delivery import Delivery
from forebay.errors import UsageError
from forebay.lake.ledger import Ledger
from forebay.lake.table import Snapshot, Table
from forebay.sources.databases.statements import name_parts
from forebay.sources.databases.warehouse import Marker, Warehouse
from forebay.stores.store import Blob
lazy from forebay.kernel.dtypes import polars_type
lazy from forebay.pipeline.table_changes import TableRows
lazy from forebay.sources.databases.connecting import connect, vendor_part

_LISTED = {
    "feed": "label",
    "id": "label",
    "name": "string",
    "date": "timestamp",
    "status": "label",
    "layout": "string",
    "rows_read": "integer",
    "rows_loaded": "integer",
    "rows_rejected": "integer",
    "rows_duplicate": "integer",
    "reasons": "string",
    "size": "integer",
    "sha256": "label",
    "arrived": "timestamp",
}
_LINES_AT_ONCE = 1000  # the longest IN list that Oracle takes


def publish(name: str, feed: Feed, folder: Path, table: Blob, ledger: Ledger) -> None:
    """Rolls the feed's published tables forward, from wherever their markers say they are."""
    if feed.publish is None:
        return
    with connect(feed.publish.database, folder, writable=True) as session:
        open_table = vendor_part(session.vendor, "writing").VendorWarehouse
        publisher = _Publisher(
            name,
            Table(table.store, name),
            scrub(table.store.url(table.key)),
            feed.publish.overwrite,
        )
        snapshot = publisher.table.open()
        # The list first: it is most wanted when the rows cannot be published.
        if feed.publish.deliveries_table:
            listing = open_table(session, name_parts(feed.publish.deliveries_table))
            publisher.list_deliveries(listing, snapshot, ledger)
        publisher.copy_rows(open_table(session, name_parts(feed.publish.table)), snapshot)


def _identity(snapshot: Snapshot | None) -> str:
    return str(snapshot.delta.metadata().id) if snapshot else ""


def _state(snapshot: Snapshot | None) -> tuple[str, int | None, str]:
    return (_identity(snapshot), snapshot.version, snapshot.content) if snapshot else ("", None, "")


@dataclass(frozen=True)
class _Publisher:
    feed: str
    table: Table
    lake: str
    overwrite: bool

    def copy_rows(self, target: Warehouse, snapshot: Snapshot | None) -> None:
        if self._is_current(target, *_state(snapshot)):
            return
        if snapshot is None and self.feed not in target.markers():
            return
        with target.writing():
            # Looked at again under the lock, so that a slow run cannot undo a faster one's work.
            snapshot = self.table.open()
            if self._is_current(target, *_state(snapshot)):
                return
            before = self._claim(target, _identity(snapshot), (DELIVERY, LINE), shared=False)
            if snapshot:
                self._send(target, before, snapshot)
            elif before:
                target.delete({})
                target.mark(
                    self.feed, before._replace(identity="", version=None, rows=0, content="")
                )

    def list_deliveries(self, target: Warehouse, snapshot: Snapshot | None, ledger: Ledger) -> None:
        entry, deliveries, content = ledger.number, ledger.state.deliveries, ledger.mark()
        # With no Delta table, the first arrival tells this ledger from an earlier one.
        identity = _identity(snapshot) or str(
            min((one.arrived for one in deliveries()), default="")
        )
        # Another feed may have filled an emptied table again.
        if self._is_current(target, identity, entry, content) and (
            target.count({"feed": self.feed}) == target.markers()[self.feed].rows
        ):
            return
        frame = _listing(self.feed, deliveries())
        marker = Marker(self.lake, identity, entry, _LISTED, frame.height, content)
        with target.writing():
            before = self._claim(target, identity, _LISTED, shared=True)
            if before is None:
                target.replace(self.feed, marker, [frame], ["feed"])
            elif (
                before.identity != identity
                or (before.version or 0) <= entry
                or not ledger.has_moved_on()
            ):
                with target.receiving(_LISTED):
                    target.delete({"feed": self.feed})
                    target.insert([frame], list(_LISTED))
                    target.mark(self.feed, marker)

    def _is_current(
        self, target: Warehouse, identity: str, version: int | None, content: str
    ) -> bool:
        marker = target.markers().get(self.feed)
        return (
            marker is not None
            and (marker.identity, marker.version, marker.content) == (identity, version, content)
            and target.exists()
            and target.present(marker.columns) == marker.columns.keys()
            and target.is_empty() <= (marker.rows == 0)
        )

    def _claim(
        self, target: Warehouse, identity: str, signature: Collection[str], *, shared: bool
    ) -> Marker | None:
        """What the feed may build on; None if the table is to be made anew.

        A table of Forebay's has a marker and the `signature` columns. Several feeds may fill a
        `shared` one.
        """
        if not target.exists():
            return None
        markers = target.markers()
        mine = markers.get(self.feed)
        if not markers or len(target.present(signature)) < len(signature):
            self._require_overwrite(target, "Forebay did not make it")
            return None
        if mine is None and not shared:
            self._require_overwrite(target, f"the feed '{min(markers)}' is published there")
            return None
        if mine and mine.lake != self.lake and mine.identity != identity:
            self._require_overwrite(target, f"it is published from another lake, {mine.lake}")
        return mine or Marker(self.lake, "", None, {}, 0)

    def _require_overwrite(self, target: Warehouse, why: str) -> None:
        if not self.overwrite:
            raise UsageError(
                f"The feed '{self.feed}' is not published: the table {'.'.join(target.parts)} "
                f"already exists in {target.session.place}, and {why}. Name another table, or "
                "set 'overwrite: true' under 'publish' to replace it and lose its rows."
            )

    def _send(self, target: Warehouse, before: Marker | None, snapshot: Snapshot) -> None:
        rows = TableRows(self.table, snapshot)
        columns = rows.columns | {DELIVERY: "label"}
        marker = Marker(
            self.lake,
            _identity(snapshot),
            snapshot.version,
            columns,
            rows.count(),
            snapshot.content,
        )
        if before is None or not _extend(target, before.columns, columns):
            target.replace(self.feed, marker, rows.all(), [DELIVERY, LINE])
            return
        if before.columns != columns:
            target.mark_altered(self.feed, before._replace(columns=columns))
        with target.receiving(columns):
            change = (
                rows.since(before.version, before.content)
                if before.identity == marker.identity
                else None
            )
            if change:
                for gone in change.gone:
                    _delete_rows(target, gone)
                target.insert(change.new, list(columns))
            # The count differs if someone else has added or deleted rows.
            if not change or target.count({}) != marker.rows:
                target.delete({})
                target.insert(rows.all(), list(columns))
            target.mark(self.feed, marker)


def _extend(target: Warehouse, before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Adds and widens columns, if that is all that the table needs."""
    added = [name for name in now if name not in before]
    retyped = [name for name in before if before[name] != now.get(name)]
    if not before or target.present({*before, *now}) != before.keys():
        return False
    if any(name not in now or widest(before[name], now[name]) != now[name] for name in retyped):
        return False
    if not target.never_added.isdisjoint(map(str.lower, added)):
        return False
    widened = [one for one in retyped if target.sql_type(before[one]) != target.sql_type(now[one])]
    if widened and target.widen_column is None:
        return False
    for name in widened:
        target.alter(target.widen_column or "", name, now[name])
    for name in added:
        target.alter(target.add_column, name, now[name])
    return True


def _delete_rows(target: Warehouse, identities: pl.DataFrame) -> None:
    column = target.column(LINE)
    for (delivery,), rows in identities.partition_by(DELIVERY, as_dict=True).items():
        lines = rows[LINE].unique().sort()
        if lines[-1] - lines[0] + 1 == len(lines):
            target.delete({DELIVERY: delivery}, f"{column} BETWEEN {lines[0]} AND {lines[-1]}")
            continue
        for start in range(0, len(lines), _LINES_AT_ONCE):
            listed = lines.slice(start, _LINES_AT_ONCE).cast(str).str.join(",").item()
            target.delete({DELIVERY: delivery}, f"{column} IN ({listed})")


def _listing(feed: str, deliveries: list[Delivery]) -> pl.DataFrame:
    rows = [
        vars(one)
        | {
            "feed": feed,
            "name": one.name.encode(errors="backslashreplace").decode(),
            "reasons": json.dumps(one.to_json()["reasons"], ensure_ascii=False),
        }
        for one in deliveries
    ]
    return pl.DataFrame(
        [
            pl.Series(
                name, [row[name] for row in rows], polars_type(kind.replace("label", "string"))
            )
            for name, kind in _LISTED.items()
        ]
    )
