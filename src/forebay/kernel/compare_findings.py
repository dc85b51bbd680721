"""The rows that a comparison reports. Frames here still name their columns by cell."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from forebay.kernel.compare_cells import comparable, differs
from forebay.kernel.compare_columns import Pair, Read, Rules
from forebay.kernel.compare_reading import BROKEN, BROKEN_TEXT, LINE, ORIGIN, as_text, problem
from forebay.kernel.readings import only

_CELLS_AT_ONCE = 500_000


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
    places = pl.DataFrame(_places(rows)).with_row_index("row")
    found = [
        places.with_columns(
            column=pl.lit(read.name),
            value=as_text(rows, read.cell),
            reason=rows[problem(read.cell)],
        ).drop_nulls("reason")
        for read in reads
        if problem(read.cell) in rows
    ]
    if BROKEN in rows:
        nameless = pl.lit(None, pl.String)
        broken = places.with_columns(column=nameless, value=rows[BROKEN_TEXT], reason=rows[BROKEN])
        found.append(broken.drop_nulls("reason"))
    return (
        pl.concat(found)
        .sort(LINE if ORIGIN not in rows else "row", maintain_order=True)
        .drop("row")
    )


def changed_rows(
    source: pl.DataFrame, target: pl.DataFrame, rules: Rules, spelled: Collection[str]
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Of two aligned frames, the rows that differ, and how many do in each column.

    Each column that differs somewhere gives a flag and both values as text. `changed_cells` makes
    a row of each later, since that form can be many times larger.
    """
    key = [_shown(source, pair.reads[0].cell, spelled) for pair in rules.key]
    columns, counts, flags = (
        [*_places(source, "source "), *_places(target, "target "), *key],
        {},
        [],
    )
    for pair in rules.values:
        flag = differs(comparable(source, 0, pair, rules), comparable(target, 1, pair, rules), pair)
        if count := int(flag.sum()):
            counts[pair.name] = count
            flags.append(_flag(pair))
            columns.append(flag.alias(_flag(pair)))
            for side, rows in enumerate((source, target)):
                columns.append(
                    only(as_text(rows, pair.reads[side].cell), flag).alias(_value(pair, side))
                )
    changed = pl.DataFrame(columns)
    return (changed.filter(pl.any_horizontal(flags)) if flags else changed.clear()), counts


def first_changes(changed: pl.DataFrame, most: int) -> pl.DataFrame:
    """The rows that hold the first changes of each column."""
    flags = pl.col(r"^.* differs$")
    return changed.filter(pl.any_horizontal(flags & (flags.cum_sum() <= most)))


def changed_cells(changed: pl.DataFrame, rules: Rules) -> Iterator[pl.DataFrame]:
    """One row for each changed cell, in slices."""
    pairs = [pair for pair in rules.values if _flag(pair) in changed]
    wide = {name for pair in pairs for name in (_flag(pair), _value(pair, 0), _value(pair, 1))}
    for rows in changed.iter_slices(1 + _CELLS_AT_ONCE // len(pairs)):
        places = pl.DataFrame([one for one in rows if one.name not in wide]).with_row_index("row")
        cells = [
            places.with_columns(
                column=pl.lit(pair.name), source=rows[_value(pair, 0)], target=rows[_value(pair, 1)]
            ).filter(rows[_flag(pair)])
            for pair in pairs
        ]
        yield pl.concat(cells).sort("row", maintain_order=True).drop("row")


def _flag(pair: Pair) -> str:
    return f"{pair.reads[0].cell} differs"


def _value(pair: Pair, side: int) -> str:
    return f"{pair.reads[0].cell} on side {side}"
