"""Reading and writing the table's Parquet files."""

import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import quote

import polars as pl

from forebay.definition.types import stored_type
from forebay.delivery import Shape
from forebay.kernel.columns import cell, widen
from forebay.kernel.dtypes import polars_type
from forebay.lake.commit import NewFile
from forebay.lake.encoding import Encoder
from forebay.lake.table import Table, TableFile

_COLUMNS_WITH_STATISTICS = 32
_LONGEST_TEXT_STATISTIC = 64
_LONGEST_FOLDER_NAME = 240
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class TableFiles:
    """Frames here name their columns by `kernel.columns.cell`; files use the table's names."""

    table: Table
    shape: Shape
    partition_by: tuple[str, ...]
    searched: tuple[str, ...]
    """The columns that always get statistics."""
    prefix: str = "part-"
    """Starts the names of the files that it writes."""
    fleeting: pl.Expr | None = field(default=None, compare=False)
    """Tells the rows that nearly every run writes again."""
    encoder: Encoder = field(default_factory=Encoder, compare=False)

    def write(self, frame: pl.DataFrame) -> NewFile:
        """Writes rows that all belong to one partition."""
        partition = {name: _partition_text(frame[cell(name)][0]) for name in self.partition_by}
        cells = frame.to_dict()
        columns = [
            widen(cells[cell(name)], type_name).alias(name)
            for name, type_name in self.shape
            if cell(name) in cells and name not in partition and type_name != "null"
        ]
        searched = {one.name for one in columns if cell(one.name) in map(cell, self.searched)}
        folders = [_folder(name, text) for name, text in partition.items()]
        path = "/".join([*folders, f"{self.prefix}{uuid.uuid4().hex}.parquet"])
        fleeting = self.fleeting is not None and frame.head(1).select(self.fleeting).item()
        encode = partial(self.encoder.write, pl.DataFrame(columns), searched, fleeting)
        size = self.table.put(path, encode)
        return NewFile(path, size, frame.height, partition, _statistics(columns, searched))

    def read(
        self, file: TableFile, size: int, names: Sequence[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        """A file's rows in the table's types, in slices of about `size` bytes."""
        blob = self.table.blob(file.path)
        scan = pl.scan_parquet(
            blob.local_path() or blob.read(), glob=False, hive_partitioning=False
        )
        places = {cell(name): place for place, name in enumerate(scan.collect_schema())}
        types = {cell(name): type_name for name, type_name in self.shape}
        partition = {cell(name): value for name, value in file.partition.items()}
        wanted = list(types) if names is None else [cell(name) for name in names]
        stored = [pl.nth(places[name]).alias(name) for name in wanted if name in places]
        rows = scan.select(pl.len()).collect().item() if file.rows is None else file.rows
        step = -(-rows // (1 + self.weight(file) // (2 * size))) or 1
        for start in range(0, rows, step):
            found = scan.slice(start, step).select(stored).collect() if stored else pl.DataFrame()
            height = min(step, rows - start)
            yield pl.DataFrame(
                [
                    widen(found[name], types[name])
                    if name in places and name not in partition
                    else _repeated(name, partition.get(name), types[name], height)
                    for name in wanted
                ]
            )

    def weight(self, file: TableFile) -> int:
        """Roughly the bytes of a file's rows as text."""
        return max(2 * file.size, 4 * len(self.shape) * (file.rows or 0))


def _statistics(columns: list[pl.Series], searched: set[str]) -> str:
    low, high, nulls = {}, {}, {}
    for place, column in enumerate(columns):
        wanted = column.name in searched
        if column.dtype.is_nested() or not (wanted or place < _COLUMNS_WITH_STATISTICS):
            continue
        nulls[column.name] = column.null_count()
        # Readers differ on NaN and parse decimals as floats, so those get no bounds.
        exact = column.dtype.is_integer() or column.dtype.is_temporal()
        cheap = exact or (wanted and column.dtype in (pl.String, pl.Boolean))
        if cheap and (bounds := _bounds(column.min(), column.max())):
            low[column.name], high[column.name] = bounds
    rows = len(columns[0])
    return json.dumps({"numRecords": rows, "minValues": low, "maxValues": high, "nullCount": nulls})


def _repeated(name: str, value: Any, type_name: str, height: int) -> pl.Series:
    return pl.Series(name, [value], polars_type(stored_type(type_name))).new_from_index(0, height)


def _bounds(low: Any, high: Any) -> tuple[Any, Any] | None:
    if low is None or (isinstance(low, str) and max(len(low), len(high)) > _LONGEST_TEXT_STATISTIC):
        return None
    if isinstance(low, datetime):
        # Delta keeps milliseconds here. Rounding outwards is right for every reader.
        room = datetime.max - high.replace(tzinfo=None)
        high += min(room, timedelta(microseconds=-high.microsecond % 1000))
        low, high = (
            one.isoformat(timespec="milliseconds").replace("+00:00", "Z") for one in (low, high)
        )
    elif isinstance(low, date):
        low, high = low.isoformat(), high.isoformat()
    return low, high


def _partition_text(value: Any) -> str | None:
    """A value as the Delta protocol spells partition values."""
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case datetime():
            return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
        case Decimal():
            return f"{value:f}"
        case float():
            return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(
                str(value), str(value)
            )
    return str(value)


def _folder(name: str, text: str | None) -> str:
    """The log holds the value. The folder's name is for people, and may be cut short."""
    value = _NULL_FOLDER if text is None else quote(text, safe="")
    return f"{quote(name, safe='')}={value}"[:_LONGEST_FOLDER_NAME]
