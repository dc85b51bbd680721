"""The rows that a comparison reports. Frames here still name their columns by cell."""

import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce

import polars as pl

from forebay.kernel.compare_cells import comparable, differs
from forebay.kernel.compare_columns import Pair, Read, Rules
from forebay.kernel.compare_reading import BROKEN, BROKEN_TEXT, LINE, ORIGIN, as_text, problem

type Flags = Sequence[tuple[Pair, pl.Series]]


def whole_rows(rows: pl.DataFrame, reads: Sequence[Read], spelled: Collection[str]) -> pl.DataFrame:
    """`spelled` names the cells that are shown as text, since some have no typed value."""
    cells = [_shown(rows, read.cell, spelled) for read in reads if not read.ignored]
    return pl.DataFrame([*_places(rows), *cells])


def _places(rows: pl.DataFrame, prefix: str = "") -> list[pl.Series]:
    return [rows[name].alias(prefix + name) for name in (ORIGIN, LINE) if name in rows]


def _shown(rows: pl.DataFrame, cell: str, spelled: Collection[str]) -> pl.Series:
    return as_text(rows, cell) if cell in spelled else rows[cell]


def corrupt_cells(rows: pl.DataFrame, reads: Sequence[Read]) -> pl.DataFrame:
    """One row for each broken row, with no `column`, and one for each corrupt value."""
    places, names = pl.DataFrame(_places(rows)).with_row_index("row"), set(rows.columns)
    found = [
        places.with_columns(
            column=pl.lit(read.name),
            value=as_text(rows, read.cell, rows[problem(read.cell)].is_not_null()),
            reason=rows[problem(read.cell)],
        ).drop_nulls("reason")
        for read in reads
        if problem(read.cell) in names
    ]
    if BROKEN in rows:
        nameless = pl.lit(None, pl.String)
        broken = places.with_columns(column=nameless, value=rows[BROKEN_TEXT], reason=rows[BROKEN])
        found.append(broken.drop_nulls("reason"))
    return _by_row(found)


def _by_row(cells: Sequence[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(cells)
    return (rows if rows["row"].is_sorted() else rows.sort("row", maintain_order=True)).drop("row")


def changed_flags(source: pl.DataFrame, target: pl.DataFrame, rules: Rules) -> Flags:
    """Of two aligned frames, the columns that differ somewhere, and in which rows."""
    flags = (
        (
            pair,
            differs(comparable(source, 0, pair, rules), comparable(target, 1, pair, rules), pair),
        )
        for pair in rules.values
    )
    return [(pair, flag) for pair, flag in flags if flag.any()]


def any_of(flags: Iterable[pl.Series]) -> pl.Series:
    return reduce(operator.or_, flags)


def changed_rows(
    source: pl.DataFrame,
    target: pl.DataFrame,
    flags: Flags,
    rules: Rules,
    spelled: Collection[str],
    most: int | None,
) -> pl.DataFrame:
    """The rows that differ, or those that hold the first `most` changes of some column.

    Each column that differs somewhere gives a flag and both values as text. `changed_cells` makes
    a row of each later, since that form can be many times larger.
    """
    listed = any_of(flag if most is None else flag & (flag.cum_sum() <= most) for _, flag in flags)
    source, target = source.filter(listed), target.filter(listed)
    key = [_shown(source, pair.reads[0].cell, spelled) for pair in rules.key]
    columns = [*_places(source, "source "), *_places(target, "target "), *key]
    for pair, everywhere in flags:
        flag = everywhere.filter(listed)
        columns.append(flag.alias(_flag(pair)))
        for side, rows in enumerate((source, target)):
            read = pair.reads[side]
            if (read.type, pair.type) == ("float32", "float"):  # else both could be spelled 0.1
                rows = rows.cast({read.cell: pl.Float64})
            columns.append(as_text(rows, read.cell, flag).alias(_value(pair, side)))
    return pl.DataFrame(columns)


def changed_cells(changed: pl.DataFrame, rules: Rules, at_once: int) -> Iterator[pl.DataFrame]:
    """One row for each changed cell, in slices of about `at_once`."""
    names = set(changed.columns)
    pairs = [pair for pair in rules.values if _flag(pair) in names]
    wide = {name for pair in pairs for name in (_flag(pair), _value(pair, 0), _value(pair, 1))}
    cells_in_all = sum(int(changed[_flag(pair)].sum()) for pair in pairs)
    for rows in changed.iter_slices(1 + at_once * changed.height // cells_in_all):
        places = pl.DataFrame([one for one in rows if one.name not in wide]).with_row_index("row")
        cells = [
            places.with_columns(
                column=pl.lit(pair.name), source=rows[_value(pair, 0)], target=rows[_value(pair, 1)]
            ).filter(rows[_flag(pair)])
            for pair in pairs
            if rows[_flag(pair)].any() or pair is pairs[0]
        ]
        yield _by_row(cells)


def _flag(pair: Pair) -> str:
    return f"{pair.reads[0].cell} differs"


def _value(pair: Pair, side: int) -> str:
    return f"{pair.reads[0].cell} on side {side}"
