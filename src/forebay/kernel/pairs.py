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


def all_but(positions: pl.Series, length: int) -> pl.Series:
    """A mask that is false at these positions."""
    return pl.Series([True]).new_from_index(0, length).scatter(positions, False)
