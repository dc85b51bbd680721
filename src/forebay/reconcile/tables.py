"""A Delta table or a feed as a side. A history table gives the rows of one instant."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

import polars as pl
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from forebay.definition import feed as own
from forebay.definition.feed import Definition, HistoryColumns
from forebay.definition.format import Format
from forebay.definition.secrets import scrub
from forebay.engines.engine import Engine
from forebay.errors import SystemFault, UsageError
from forebay.kernel.columns import END_OF_TIME, INSTANT
from forebay.kernel.compare_columns import Field
from forebay.kernel.compare_reading import LINE, ORIGIN
from forebay.kernel.dtypes import storable, type_name
from forebay.lake.slices import DamagedFile, Slice, TableColumns, cut_table, may_last_until
from forebay.lake.table import Snapshot, Table, TableFile
from forebay.reconcile.frames import as_cells
from forebay.reconcile.side import OpenSide, Side
from forebay.stores.opening import open_store
from forebay.stores.store import Store

_HISTORY_TYPES = [INSTANT, INSTANT, pl.Boolean, pl.Binary, pl.Binary]


@dataclass(frozen=True)
class _Moment:
    """Which of a table's rows count."""

    history: HistoryColumns | None
    as_of: datetime | None

    def may_hold(self, file: TableFile) -> bool:
        if self.history is None:
            return self.as_of is None or file.may_overlap(own.DATE, None, self.as_of)
        begun = self.as_of is None or file.may_overlap(self.history.valid_from, None, self.as_of)
        return begun and may_last_until(file, self.history.valid_to, self.as_of or END_OF_TIME)

    def holds(self, rows: pl.DataFrame) -> pl.Series | None:
        if self.history is None:
            return None if self.as_of is None else rows[own.DATE] <= self.as_of
        current = rows[self.history.is_current]
        if self.as_of is None:
            return current
        return (rows[self.history.valid_from] <= self.as_of) & (
            current | (rows[self.history.valid_to] > self.as_of)
        )


@dataclass(frozen=True)
class _TablePiece:
    columns: TableColumns
    slices: tuple[Slice, ...]
    moment: _Moment
    ours: bool
    format: Format

    def read(self) -> pl.DataFrame:
        return pl.concat(map(self._read, self.slices))

    def _read(self, part: Slice) -> pl.DataFrame:
        """A feed's rows are found by the delivery and the line that they came from."""
        numbers, stored = self.columns.read(part)
        cells = as_cells(stored, self.format)
        rows = pl.DataFrame(dict(zip(stored.columns, cells, strict=True)))
        files = pl.repeat(part.file.path, rows.height, eager=True)
        origin, line = (rows[own.DELIVERY], rows[own.LINE]) if self.ours else (files, numbers)
        frame = pl.DataFrame([line.alias(LINE), origin.alias(ORIGIN), *cells])
        wanted = self.moment.holds(rows)
        return frame if wanted is None else frame.filter(wanted)


def open_feed(
    name: str, definition: Definition, side: Side, word: str, format: Format, engine: Engine
) -> OpenSide:
    feed = definition.feeds[name]
    table = Table(open_store(definition.lake, definition.folder, definition.connections), name)
    if not any(table.store.list(f"{table.folder}/_delta_log")):
        raise UsageError(f"The feed '{name}' has no table yet. Run `forebay run {name}`.")
    if side.as_of is not None and feed.mode not in ("history", "append"):
        raise UsageError(
            f"--{word}-as-of needs a feed that keeps its past (`history` or `append`), "
            f"and '{name}' is `{feed.mode}`."
        )
    opened = open_table(table.store, f"feed {name}", side, word, format, engine, f"{table.folder}/")
    return replace(opened, contract=feed.columns or {})


def open_table(
    store: Store,
    label: str,
    side: Side,
    word: str,
    format: Format,
    engine: Engine,
    folder: str = "",
) -> OpenSide:
    snapshot = _snapshot(store, folder, label, side.version, word)
    columns = TableColumns.of(snapshot)
    schema = storable(columns.schema.to_frame()).schema
    ours = schema.get(own.DELIVERY) == pl.String and schema.get(own.LINE) == pl.Int64
    added = _added_columns(schema, snapshot) if ours else []
    moment = _Moment(_history_among(added, schema), _instant(side.as_of, word))
    historic = moment.history is not None
    if moment.as_of and not (historic or own.DATE in added):
        raise UsageError(
            f"--{word}-as-of needs a table that keeps its past, and {label} does not. "
            f"For an earlier commit, use --{word}-version."
        )
    files = list(filter(moment.may_hold, snapshot.files))
    try:
        packs = cut_table(snapshot, store, folder, files, engine.split_size)
    except DamagedFile as fault:
        if side.version is None:  # the table may just have moved on
            raise
        raise UsageError(f"--{word}-version: {fault}") from fault
    version = [] if side.version is None else [f"version {side.version}"]
    when = [f"as of {side.as_of}"] if moment.as_of else ["current rows"] * historic
    return OpenSide(
        ", ".join([label, *version, *when]),
        [Field(name, type_name(dtype), True) for name, dtype in schema.items()],
        [_TablePiece(columns, tuple(pack), moment, ours, format) for pack in packs],
        format,
        origin=own.DELIVERY if ours else "_file",
        own_columns=added,
    )


def _added_columns(schema: pl.Schema, snapshot: Snapshot) -> list[str]:
    """Forebay's own. It puts them last, but another tool's copy may have them anywhere."""
    names = schema.names()
    last = names[names.index(own.DELIVERY) :]
    if not snapshot.marker:
        return [name for name in names if name in own.USUAL_OWN_COLUMNS]
    if [schema[name] for name in last[2:7]] == _HISTORY_TYPES:
        return last[:7]
    return last[: 3 if last[2:3] == [own.DATE] else 2]


def _history_among(added: list[str], schema: pl.Schema) -> HistoryColumns | None:
    if [schema[name] for name in added[2:]] == _HISTORY_TYPES:
        return HistoryColumns(**dict(zip(HistoryColumns.model_fields, added[2:], strict=True)))
    usual = HistoryColumns()
    period = (usual.valid_from, usual.valid_to, usual.is_current)
    found = [schema[name] for name in period if name in added]
    return usual if found == _HISTORY_TYPES[:3] else None


def _snapshot(store: Store, folder: str, label: str, version: int | None, word: str) -> Snapshot:
    url, options = store.url(folder.rstrip("/")), store.options()
    try:
        table = DeltaTable(url, storage_options=options)
    except DeltaError as error:
        raise SystemFault(scrub(f"The Delta log of {label} cannot be read: {error}")) from error
    if version is not None:
        problem = (
            f"--{word}-version: {label} has no version {version}. Its newest is {table.version()}."
        )
        if not 0 <= version <= table.version():
            raise UsageError(problem)
        try:
            table.load_as_version(version)
        except DeltaError as error:
            raise UsageError(f"{problem} Its log no longer reaches back so far.") from error
    return Snapshot(table)


def _instant(when: str | date | None, word: str) -> datetime | None:
    if when is None:
        return None
    try:
        found = datetime.fromisoformat(when if isinstance(when, str) else when.isoformat())
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise UsageError(
            f"--{word}-as-of: expected a date such as 2026-01-31, found '{when}'."
        ) from None
