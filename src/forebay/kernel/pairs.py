"""Finding the equal digests of two lists."""

import polars as pl

from forebay.kernel.fingerprint import low_half


def equal_pairs(left: pl.Series, right: pl.Series) -> pl.DataFrame:
    """The `left` and `right` position of each pair of equal digests. Null equals nothing."""
    sides = {"left": left, "right": right}
    one, other = (
        low_half(digests).to_frame("half").lazy().with_row_index(side)
        for side, digests in sides.items()
    )
    pairs = one.join(other, on="half").select(*sides).collect(engine="streaming")
    equal = left.rechunk()[pairs["left"]] == right.rechunk()[pairs["right"]]
    return pairs if equal.all() else pairs.filter(equal)


def lone(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """For each list, which of its 64-bit digests stand only once in the two together.

    Where most have an equal, one sort finds the rest in half the time of a join.
    """
    both = pl.concat([left, right]).drop_nulls().sort()
    steps = both[1:] != both[:-1]
    edge = pl.Series([True])
    once = pl.concat([edge, steps]) & pl.concat([steps, edge])
    found = both.filter(once.head(len(both)))
    # Looking a digest up is quick only among few.
    few = 2 * len(found) < len(both)
    among = (found if few else both.filter(~pl.concat([edge, steps]))).implode()
    one, other = ((digests.is_in(among) == few).fill_null(False) for digests in (left, right))
    return one, other


def all_but(positions: pl.Series, length: int) -> pl.Series:
    """A mask that is false at these positions."""
    return pl.Series([True]).new_from_index(0, length).scatter(positions, False)
