"""Reading a feed's rows and its bad rows."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from forebay.definition.feed import DATE, Feed
from forebay.definition.format import Format
from forebay.definition.types import stored_type
from forebay.delivery import Delivery, Shape
from forebay.errors import SystemFault, UsageError
from forebay.kernel.columns import cell, widen
from forebay.kernel.rules import read_stated
from forebay.lake.commit import TABLE_FACT
from forebay.lake.ledger import Ledger
from forebay.lake.state import to_micros
from forebay.lake.table import TableFile
from forebay.lake.zones import Zones
from forebay.pipeline.definition_record import recorded_feed
from forebay.pipeline.job import Job
from forebay.pipeline.rows import stored_end, table_files
from forebay.pipeline.versions import may_hold_current, may_hold_period

_BATCH = 32 * 2**20
REJECT_COLUMNS = pl.Schema(
    {
        "name": pl.String,
        "line": pl.Int64,
        "column": pl.String,
        "value": pl.String,
        "reason": pl.String,
        "delivery": pl.String,
    }
)


def rows(
    job: Job, as_of: datetime | None, key: Sequence[str | None] | None
) -> Iterator[pl.DataFrame]:
    """Current rows, those of an instant, or all versions of a key. The first batch may be empty."""
    state = Ledger(job.store, job.name).state
    fact, snapshot = state.fact(TABLE_FACT), job.table.open()
    if not (fact and snapshot):
        raise UsageError(f"The feed '{job.name}' has no table yet. Run `forebay run {job.name}`.")
    feed = recorded_feed(state, job.feed)
    shape: Shape = tuple((name, type_name) for name, type_name in fact["shape"])
    parts = _key_parts(feed, shape, key)
    wanted = _moment(feed, as_of, timeline=key is not None)
    skipped: set[str] = set()
    for name, value in parts.items():
        wanted &= pl.col(cell(name)).eq_missing(pl.lit(value).first())
        if value[0] is not None and (value.dtype.is_integer() or value.dtype == pl.String):
            skipped |= snapshot.without_value(name, value[0])
    digests = (
        (feed.history_columns.key_hash, feed.history_columns.non_key_hash)
        if feed.mode == "history"
        else ()
    )
    shown = [(name, type_name) for name, type_name in shape if name not in digests]
    yield pl.DataFrame([widen(pl.Series(name, []), type_name) for name, type_name in shown])
    files = table_files(job.table, feed, shape)
    found = (
        pl.DataFrame([kept[cell(name)].alias(name) for name, _ in shown])
        for file in snapshot.files
        if file.path not in skipped and _may_hold(file, feed, as_of, timeline=key is not None)
        for batch in files.read(file, _BATCH, [name for name, _ in shown])
        for kept in [batch.filter(wanted)]
    )
    if key is None or feed.mode != "history":
        yield from found
    elif versions := list(found):
        timeline = pl.concat(versions)
        yield timeline[timeline[feed.history_columns.valid_from].arg_sort()]


def rejects(zones: Zones, deliveries: Sequence[Delivery], most: int | None = None) -> pl.DataFrame:
    """`most` limits the rows of each delivery."""
    found = [REJECT_COLUMNS.to_frame()]
    for one in deliveries:
        parts: list[pl.DataFrame] = []
        for key in zones.rejects_keys(one):  # each is in order, and any may hold the first line
            parts.append(pl.read_parquet(_listed(zones, one, key), n_rows=most))
            if most is not None:
                parts = [_by_line(parts).head(most)]
        if parts:
            named = _by_line(parts).with_columns(name=pl.lit(one.name), delivery=pl.lit(one.id))
            found.append(named.select(REJECT_COLUMNS.names()))
    return pl.concat(found)


def count_rejects(zones: Zones, deliveries: Sequence[Delivery]) -> int:
    return sum(
        pl.scan_parquet(_listed(zones, one, key)).select(pl.len()).collect().item()
        for one in deliveries
        for key in zones.rejects_keys(one)
    )


def _by_line(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).sort("line", maintain_order=True)


def _listed(zones: Zones, delivery: Delivery, key: str) -> bytes:
    try:
        return zones.store.get(key)
    except FileNotFoundError:
        raise SystemFault(
            f"The list of {delivery.name}'s bad rows is missing: expected it at {key}. "
            f"`forebay rebuild {zones.feed}` makes it again."
        ) from None


def _moment(feed: Feed, as_of: datetime | None, timeline: bool) -> pl.Expr:
    if as_of is None:
        return (
            stored_end(feed).is_null() if feed.mode == "history" and not timeline else pl.lit(True)
        )
    if feed.mode == "append":
        return pl.col(cell(DATE)) <= as_of
    if feed.mode != "history":
        raise UsageError(
            "--as-of needs a feed that keeps its past (`history` or `append`), and this one is "
            f"`{feed.mode}`."
        )
    begun = pl.col(cell(feed.history_columns.valid_from)) <= as_of
    return begun & (stored_end(feed) > to_micros(as_of)).fill_null(True)


def _may_hold(file: TableFile, feed: Feed, as_of: datetime | None, timeline: bool) -> bool:
    if as_of is None:
        return timeline or may_hold_current(file, feed)
    if feed.mode == "append":
        return file.may_overlap(DATE, None, as_of)
    return may_hold_period(file, feed, to_micros(as_of), to_micros(as_of))


def _key_parts(feed: Feed, shape: Shape, key: Sequence[str | None] | None) -> dict[str, pl.Series]:
    """By the table's name for each key column, the one value that is asked for."""
    if key is None:
        return {}
    if len(key) != len(feed.key):
        expected = (
            f"a value for each of {', '.join(feed.key)}" if feed.key else "a feed that has a `key`"
        )
        raise UsageError(f"--key: expected {expected}, found {len(key)}.")
    by_cell = {cell(name): (name, stored_type(type_name)) for name, type_name in shape}
    parts = {}
    for asked, text in zip(feed.key, key, strict=True):
        if cell(asked) not in by_cell:  # nothing is loaded
            continue
        name, type_name = by_cell[cell(asked)]
        if not text:
            may_be_empty = type_name in ("string", "binary")
            parts[name] = widen(pl.Series([text if may_be_empty else None]), type_name)
            continue
        if type_name == "binary" and re.fullmatch("0x([0-9a-fA-F]{2})*", text):  # as it is shown
            parts[name] = pl.Series([bytes.fromhex(text[2:])])
            continue
        reading = read_stated((text,), type_name, Format(), ())
        if reading.problems is not None:
            raise UsageError(f"--key: '{text}' is no value of '{asked}': {reading.problems[0]}")
        parts[name] = reading.values
    return parts
