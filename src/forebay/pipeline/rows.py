"""Forebay's own columns: adding them to conformed rows, and reading them back."""

import polars as pl

from forebay.definition.feed import DATE, DELIVERY, LINE, Feed
from forebay.delivery import Shape
from forebay.kernel.columns import END_OF_TIME, INSTANT, cell
from forebay.kernel.fingerprint import to_bytes
from forebay.lake.parquet import TableFiles
from forebay.lake.table import Table
from forebay.pipeline.pieces import Piece


def table_files(table: Table, feed: Feed, shape: Shape) -> TableFiles:
    # A change feed's run does little but copy the current rows, and a disk's bytes are cheap.
    fleeting = None
    if feed.keyed and not feed.full_snapshots and table.store.local_path(""):
        history = feed.mode == "history"
        fleeting = pl.col(cell(feed.history_columns.is_current)) if history else pl.lit(True)
    searched = (*feed.key, *feed.own_columns)
    spelled = {cell(name): name for name, _ in shape}  # the log must name them as its schema does
    partition_by = tuple(spelled[cell(name)] for name in feed.partition_by)
    return TableFiles(table, shape, partition_by, searched, fleeting=fleeting)


def table_rows(frame: pl.DataFrame, piece: Piece) -> pl.DataFrame:
    """Conformed rows as the table holds them. For `history` they have a `start` and an `end`."""
    feed = piece.feed
    own = {DELIVERY: piece.lookup("delivery", frame["part"]), LINE: frame["line"]}
    if feed.mode == "history":
        names = feed.history_columns
        own[names.valid_from] = frame["start"].cast(INSTANT)
        own |= ending(frame["end"], feed)
        own[names.key_hash], own[names.non_key_hash] = (
            to_bytes(frame["key"]),
            to_bytes(frame["hash"]),
        )
    elif not feed.keyed:
        own[DATE] = piece.lookup("day", frame["part"]).cast(INSTANT)
    values = [column for column in frame if column.name.startswith(cell(""))]
    return pl.DataFrame([*values, *(column.alias(cell(name)) for name, column in own.items())])


def ending(end: pl.Series, feed: Feed) -> dict[str, pl.Series]:
    """The two columns that say when a version ends."""
    valid_to = end.cast(INSTANT)
    names = feed.history_columns
    return {
        names.valid_to: valid_to.fill_null(END_OF_TIME) if feed.end_of_time else valid_to,
        names.is_current: end.is_null(),
    }


def stored_end(feed: Feed) -> pl.Expr:
    """A table row's end in microseconds; null while it is current."""
    names = feed.history_columns
    return pl.when(~pl.col(cell(names.is_current))).then(
        pl.col(cell(names.valid_to)).dt.epoch("us")
    )
