"""Guards the databases whose floats have no NaN and no infinity."""

from collections.abc import Iterable

import polars as pl

from forebay.errors import UsageError


def require_finite(frame: pl.DataFrame, names: Iterable[str], database: str) -> None:
    for name, series in zip(names, frame, strict=True):
        if series.dtype.is_float() and not series.is_finite().all():
            raise UsageError(
                f"The column '{name}' has a NaN or an infinity, which {database} cannot "
                "hold. Declare the column as string, or list that value in 'null_values'."
            )
