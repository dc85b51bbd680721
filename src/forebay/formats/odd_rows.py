"""Rows of text that hold no data. One column rules out nearly all, so looking costs little."""

from collections.abc import Callable, Sequence

import polars as pl

SECOND_HEADER = (
    "The row repeats the header, as where two files were joined. Have them sent apart: the rows "
    "below it may have another order of columns."
)


def second_headers(cells: Sequence[pl.Series], names: Sequence[str]) -> pl.Series:
    """The positions of the rows that hold nothing but the columns' names."""
    if len(cells) < 2 or any(one.dtype != pl.String for one in cells):
        return pl.Series(dtype=pl.UInt32)
    keys = [name.lower() for name in names]

    def is_name(texts: pl.Series) -> pl.Series:
        return texts.str.strip_chars('\ufeff" ').str.to_lowercase().is_in(keys)

    # The last column, since the first may have a BOM.
    spellings = {one for name in names for one in (name, name.lower(), name.upper())}
    at = _narrowed(cells, cells[-1].is_in(list(spellings)), is_name)
    if len(cells) == 2:  # two words in another order are too easily data
        at = at.filter(cells[1].gather(at).str.to_lowercase() == keys[1])
    return at.filter(cells[0].gather(at) != cells[-1].gather(at))


def blank_rows(cells: Sequence[pl.Series]) -> pl.Series:
    """The positions of the rows that hold spaces at most."""

    def is_blank(texts: pl.Series) -> pl.Series:
        return ~texts.str.contains(r"\S").fill_null(False)

    return _narrowed(cells, cells[0].str.starts_with(" ").fill_null(True), is_blank)


def _narrowed(
    cells: Sequence[pl.Series], likely: pl.Series, test: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    at = likely.arg_true() if likely.any() else pl.Series(dtype=pl.UInt32)
    for one in cells:
        if at.is_empty():
            break
        at = at.filter(test(one.gather(at)))
    return at
