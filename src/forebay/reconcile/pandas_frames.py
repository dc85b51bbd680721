"""What a pandas frame holds, where Arrow's own conversion would leave some of it out."""

from typing import Any

import pyarrow as pa

UNNAMED_INDEX = "__index_level_{}__"
"""As `to_parquet` calls it."""


def pandas_as_arrow(frame: Any) -> pa.Table:
    """An index is data, as after `groupby`, unless it only numbers the rows or repeats a column."""
    plain = frame.reset_index(drop=True)
    for level, name in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level).to_series(index=plain.index)
        if name is None and values.dtype.kind not in "iu":
            plain.insert(0, UNNAMED_INDEX.format(level), values)
        elif name is not None and name not in frame.columns:
            plain.insert(0, name, values)
        elif name is not None and not values.equals(plain[name]):
            plain.insert(0, f"{name} (index)", values)
    for place, dtype in enumerate(plain.dtypes):
        if dtype.name.startswith(("period", "interval")):  # Arrow keeps only their numbers
            values = plain.iloc[:, place]
            plain.isetitem(place, values.astype(str).where(values.notna()))
    return pa.Table.from_pandas(plain, preserve_index=False)
