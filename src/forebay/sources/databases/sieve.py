"""Strikes the rows of earlier extracts off a new one, each as many times as it was taken."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from forebay.definition.contract import name_key
from forebay.definition.format import Format
from forebay.definition.types import widest
from forebay.kernel.columns import INSTANT
from forebay.kernel.dtypes import polars_type, type_name
from forebay.kernel.readings import nulls
from forebay.kernel.values import read_values
from forebay.sources.databases.parquet import columns_of, row_digests

type _Compared = tuple[tuple[str, pl.DataType], ...]
"""Column names, each with the type in which it is compared."""


class Sieve:
    def __init__(self, offered: Path, cursor: str, key: Sequence[str], timezone: str) -> None:
        self._offered, self._cursor = offered, cursor
        self._digest = partial(_digests, Format(timezone=timezone))
        self._key: _Compared = tuple((name, pl.String()) for name in key)
        self.empty = columns_of(offered).to_frame()
        self._unseen = pl.repeat(True, pq.read_metadata(offered).num_rows, eager=True)
        self._digests: dict[_Compared, pl.Series] = {}
        self._later_keys = pl.Series(dtype=pl.UInt128)
        least = [_least(frame[cursor]) for frame in _groups(offered, [cursor])]
        self._least = _least(pl.concat([self.empty[cursor], *least]))

    def strike_off(self, earlier: Path) -> bool:
        """Whether any offered row was in that extract. Give the newest extract first."""
        before = self._respelled(columns_of(earlier).to_frame()).schema
        compared = _comparable(before, self.empty.schema, bool(self._key), self._cursor)
        if not (compared and self._unseen.any()):
            return False
        if compared not in self._digests:
            groups = _groups(self._offered)
            self._digests[compared] = pl.concat(self._digest(frame, compared) for frame in groups)
        taken = self._taken(earlier, before, compared)
        struck = _matched(self._digests[compared], self._unseen, taken)
        self._unseen &= ~struck
        return bool(struck.any())

    def remaining(self) -> Iterator[pl.DataFrame]:
        start = 0
        for frame in _groups(self._offered) if self._unseen.any() else ():
            yield frame.filter(self._unseen.slice(start, frame.height))
            start += frame.height

    def _taken(self, earlier: Path, before: pl.Schema, compared: _Compared) -> pl.Series:
        keyed = self._key and all(name in before for name, _ in self._key)
        rows, keys = [pl.Series(dtype=pl.UInt128)], [pl.Series(dtype=pl.UInt128)]
        for frame in self._within_reach(earlier, before):
            rows.append(self._digest(frame, compared))
            if keyed:
                keys.append(self._digest(frame, self._key))
        if not keyed:
            return pl.concat(rows)
        # A key that went from A to B may go back to A at the same cursor value.
        replaced = pl.concat(keys).is_in(self._later_keys.implode())
        self._later_keys = pl.concat([self._later_keys, *keys])
        return pl.concat(rows).filter(~replaced)

    def _within_reach(self, earlier: Path, before: pl.Schema) -> Iterator[pl.DataFrame]:
        """An extract's rows, apart from those whose cursor is below every offered one."""
        if before.get(self._cursor) != self._least.dtype or self._least.dtype == pl.Null:
            yield from map(self._respelled, _groups(earlier))
            return
        with pq.ParquetFile(earlier) as file:
            cursor = file.schema_arrow.names[before.names().index(self._cursor)]
            for group in range(file.num_row_groups):
                values = pl.DataFrame(file.read_row_group(group, [cursor]))[cursor]
                wanted = values.is_null() | (values >= self._least).fill_null(False)
                if wanted.any():
                    yield self._respelled(pl.DataFrame(file.read_row_group(group))).filter(wanted)

    def _respelled(self, earlier: pl.DataFrame) -> pl.DataFrame:
        """With its columns in today's letter case."""
        today = {name_key(name): name for name in self.empty.columns if name not in earlier.columns}
        earlier.columns = [
            name if name in self.empty.columns else today.pop(name_key(name), name)
            for name in earlier.columns
        ]
        return earlier


def _least(values: pl.Series) -> pl.Series:
    return values.to_frame("value").min().to_series()


def _groups(extract: Path, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
    with pq.ParquetFile(extract) as file:
        for group in range(file.num_row_groups):
            yield pl.DataFrame(file.read_row_group(group, columns))


def _comparable(before: pl.Schema, now: pl.Schema, keyed: bool, cursor: str) -> _Compared:
    """Without a key, only the columns in which an unchanged row is sure to be equal.

    With one, a row that is taken twice does no harm, so a new or retyped column counts too. The
    cursor always does, or an old row would strike off a new one that is like it.
    """
    common = {name: _common(before[name], now[name]) for name in now if name in before}
    if cursor in common and common[cursor] is None:
        timed = before[cursor].is_temporal() or now[cursor].is_temporal()
        common[cursor] = INSTANT if timed else pl.String()
    return tuple(
        (name, common.get(name) or pl.String()) for name in now if keyed or common.get(name)
    )


def _common(one: pl.DataType, other: pl.DataType) -> pl.DataType | None:
    if one == other:
        return one
    if all(dtype.is_integer() or dtype in (pl.String, pl.Date, pl.Null) for dtype in (one, other)):
        return pl.String()
    if pl.Null in (one, other):
        return one if other == pl.Null else other
    if not (one.is_numeric() and other.is_numeric()):
        return None
    if one.is_integer() and other.is_float():
        return other
    wide = widest(type_name(one), type_name(other))
    return polars_type(wide) if wide else None


def _digests(format: Format, frame: pl.DataFrame, compared: _Compared) -> pl.Series:
    cells, nothing = frame.to_dict(), nulls(pl.Null, frame.height)
    columns = [
        _in_type(one, dtype, format).alias(str(place))
        for place, (name, dtype) in enumerate(compared)
        for one in [cells.get(name, nothing).alias("")]
    ]
    return row_digests(pl.DataFrame(columns))


def _in_type(values: pl.Series, dtype: pl.DataType, format: Format) -> pl.Series:
    if values.dtype in (dtype, pl.Binary):
        return values
    return (
        read_values(values, "timestamp", format).values if dtype == INSTANT else values.cast(dtype)
    )


def _matched(offered: pl.Series, unseen: pl.Series, taken: pl.Series) -> pl.Series:
    """Marks as many of each still unseen row as were taken."""
    matched = pl.repeat(False, len(offered), eager=True)
    if taken.is_empty():
        return matched
    rows = offered.to_frame("digest").with_row_index("place").filter(unseen).sort("digest", "place")
    digests, taken = rows["digest"], taken.sort()
    times_taken = taken.search_sorted(digests, "right") - taken.search_sorted(digests, "left")
    repeat = pl.int_range(len(digests), eager=True) - digests.search_sorted(digests, "left")
    return matched.scatter(rows["place"].filter(repeat < times_taken), True)
