"""Parquet, in the types that it states."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forebay.definition.format import Format
from forebay.definition.types import MOST_DIGITS
from forebay.delivery import Refusal
from forebay.formats.cells import NO_BROKEN_ROWS, numbered, stack, tidy_text
from forebay.formats.document import Bytes, Document, Opening, Rows, Split, least_weight
from forebay.formats.heading import name_stated_columns
from forebay.formats.row_groups import Run, cut_groups, open_parquet, read_rows, regroup
from forebay.formats.unpacking import is_system_fault
from forebay.kernel.dtypes import storable, type_name
from forebay.kernel.instants import check_years
from forebay.kernel.nested_times import settle_nested
from forebay.kernel.spelling import spell

_MOST_SLICES = 32
_CLOCK_TIME = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2} [0-9:.]+$"
NOTES = "forebay"
"""The key in an extract's footer."""


class _Span(NamedTuple):
    file_size: int
    run: Run


@dataclass(frozen=True)
class ParquetReader:
    format: Format
    plain: bool
    """Whether Polars, which is faster than pyarrow, reads this file rightly."""
    int96: tuple[str, ...]
    in_utc: tuple[str, ...]
    """The places of text columns whose times are in UTC, and may not say so."""

    def read(self, parts: Sequence[tuple[_Span, Bytes]]) -> Rows:
        frames = []
        for part, (span, content) in enumerate(parts):
            with _refusing_damage():
                found = self._read(span, content)
                lines = pl.int_range(span.run.rows, eager=True) + (span.run.first + 1)
                cells = storable(settle_nested(found, self.format))
            cells = tidy_text(cells, self.format, keep_empty=True)
            if self.in_utc:
                cells = cells.with_columns(pl.col(self.in_utc).str.replace(_CLOCK_TIME, "${0}Z"))
            frames.append(numbered(cells.insert_column(0, lines.alias("line")), part))
        return Rows(stack(frames), NO_BROKEN_ROWS)

    def _read(self, span: _Span, content: Bytes) -> pl.DataFrame:
        if self.plain and (path := content.local_path()):
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            return _by_position(scan.slice(span.run.first, span.run.rows).collect())
        with open_parquet(content, span.file_size) as file:
            table = read_rows(file, span.run)
        frame = to_polars(table)
        if not self.int96 or self.format.truncate:
            return frame
        with open_parquet(content, span.file_size, "ns") as file:
            nanos = to_polars(read_rows(file, span.run, list(self.int96)))
        places = (str(table.schema.get_field_index(name)) for name in self.int96)
        return frame.with_columns(
            map(_with_nanos, map(frame.get_column, places), nanos, strict=True)
        )


def open_file(opening: Opening) -> Document:
    with (
        _refusing_damage(),
        pq.ParquetFile(opening.path, coerce_int96_timestamp_unit="us") as file,
    ):
        footer, schema = file.metadata, file.schema_arrow
        names = name_stated_columns(schema.names, opening)
        types = list(map(_type_of, schema))
        leaves = [footer.schema.column(at) for at in range(footer.num_columns)]
        int96 = [leaf.path for leaf in leaves if leaf.physical_type == "INT96"]
        odd = any(_for_polars(kind) != kind for kind in schema.types) or any(
            "BYTE_STREAM_SPLIT" in footer.row_group(0).column(at).encodings
            for at in range(len(leaves) if footer.num_row_groups else 0)
        )
        odd |= " (Variant" in str(footer.schema)
        plain = not (int96 or odd) and len(set(schema.names)) == len(names)
        top_int96 = tuple(name for name in int96 if name in schema.names)
        reader = ParquetReader(
            opening.format, plain, top_int96, _in_utc(footer, schema, opening.format)
        )
        # A wide group has few pages to a column, and each slice of it decodes whole ones. There
        # is room for longer slices, since typed cells are not held as text as well.
        size = opening.split_size * min(3, 1 + len(leaves) // 50)
        runs = list(cut_groups(footer, size, least_weight(1, len(leaves))))
        # Each slice reads all of its group's bytes, so a huge group would take quadratic time.
        slices = Counter(run.groups for run in runs)
        huge = [run.rows for run in runs if not run.skip and slices[run.groups] > _MOST_SLICES]
        if huge and not int96:
            regroup(opening.path, path := opening.scratch_file(), min(huge))
            return open_file(replace(opening, path=path))
    file_size = opening.path.stat().st_size
    splits = [Split(reader, _Span(file_size, run), run.weight, run.rows) for run in runs]
    return opening.document(opening.path, names, splits, types=types, headed=True)


def notes_in(footer: pq.FileMetaData) -> dict[str, Any]:
    return dict(json.loads((footer.metadata or {}).get(NOTES.encode(), "{}")))


def _in_utc(footer: pq.FileMetaData, schema: pa.Schema, format: Format) -> tuple[str, ...]:
    """An extract has a column of instants as text if one is no time, as MySQL's zero date is."""
    retyped = {} if format.timezone == "UTC" else notes_in(footer).get("retyped", {})
    return tuple(
        str(at)
        for at, name in enumerate(schema.names)
        if retyped.get(name) == ["instant", "string"]
    )


def to_polars(table: pa.Table) -> pl.DataFrame:
    """Its columns are named by position."""
    columns = [
        one if (fit := _for_polars(one.type)) == one.type else pc.cast(one, fit)
        for one in table.columns
    ]
    return pl.DataFrame(pa.table(columns, names=[str(at) for at in range(len(columns))]))


def _for_polars(kind: pa.DataType) -> pa.DataType:
    """A decimal too wide for Delta becomes exact text. Polars lacks zones such as +05:30."""
    if pa.types.is_decimal(kind):
        wide = kind.precision > MOST_DIGITS
        return pa.string() if wide else pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind) and (kind.tz or "").endswith((":15", ":30", ":45")):
        return pa.timestamp(kind.unit, "UTC")
    fields = [kind.field(at) for at in range(kind.num_fields)]
    # Polars cannot cast an extension type that lies inside another type.
    inner = (getattr(one.type, "storage_type", one.type) for one in fields)
    fitted = [one.with_type(_for_polars(its)) for one, its in zip(fields, inner, strict=True)]
    if fitted == fields:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*fitted[0].type)
    return pa.struct(fitted) if pa.types.is_struct(kind) else pa.large_list(fitted[0])


@lru_cache(maxsize=4096)
def _type_of(field: pa.Field) -> str:
    try:
        return type_name(to_polars(pa.Table.from_batches([], pa.schema([field]))).dtypes[0])
    except pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException:
        raise Refusal(
            "column_type",
            f"The column '{field.name}' has the type {field.type}, which Forebay cannot read. "
            "Have it sent in a plainer one.",
        ) from None


def _by_position(frame: pl.DataFrame) -> pl.DataFrame:
    frame.columns = [str(at) for at in range(frame.width)]
    return frame


def _with_nanos(micros: pl.Series, nanos: pl.Series) -> pl.Series:
    """Times with finer digits become text, so that each is refused where it stands."""
    # Far years wrap around in nanoseconds, and so does the product.
    rest = nanos.to_physical() - micros.to_physical() * 1000
    if not ((rest != 0) & check_years(micros).values.is_not_null()).any():
        return micros
    seconds = spell(micros).str.replace(r"\.[0-9]*$", "")
    digits = (micros.to_physical() % 10**6 * 1000 + rest).cast(pl.String).str.zfill(9)
    return (seconds + "." + digits).alias(micros.name)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        UnicodeError,
    ) as error:
        if is_system_fault(error):
            raise
        raise Refusal(
            "corrupt",
            "The file is not Parquet, or is cut short, damaged or encrypted. Have it sent again.",
        ) from None
