"""The last steps that rows share, whatever their format."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from forebay.definition.format import Format
from forebay.formats.document import BROKEN
from forebay.formats.heading import Heading
from forebay.formats.odd_rows import blank_rows
from forebay.kernel.pairs import all_but
from forebay.kernel.readings import only
from forebay.kernel.spelling import spell
from forebay.kernel.values import read_values

CELLS = pl.exclude("part", "line")
NO_BROKEN_ROWS = pl.DataFrame(schema=BROKEN)


def drop_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    blank = blank_rows([cells for cells in frame if cells.name.isdigit()])
    return frame.filter(all_but(blank, frame.height)) if len(blank) else frame


def tidy_text(frame: pl.DataFrame, format: Format, *, keep_empty: bool = False) -> pl.DataFrame:
    """Applies `trim` and `null_values`. In text, where nothing is null, it drops empty rows."""
    text = pl.col(pl.String)
    if format.trim:
        trimmed = text.str.strip_chars()
        frame = frame.with_columns(trimmed if keep_empty else trimmed.replace("", None))
    if not keep_empty:
        frame = drop_empty_rows(frame)
    if format.null_values:
        frame = frame.with_columns(pl.when(~text.is_in(format.null_values)).then(text))
    return frame


def tidy_column(cells: pl.Series, format: Format) -> pl.Series:
    return tidy_text(cells.to_frame("cells"), format, keep_empty=True).to_series()


def without_row_numbers(frame: pl.DataFrame, heading: Heading) -> pl.DataFrame:
    """Anything else in the first column stays, as a value with no name."""
    if not heading.numbered:
        return frame
    cells = frame["0"].cast(pl.String)
    return frame.with_columns(only(cells, cells.cast(pl.UInt64, strict=False).is_null()))


def keep_named(
    frame: pl.DataFrame, heading: Heading, separator: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Drops the columns that have no name. A row with a value in one of them is broken."""
    positions = heading.positions
    frame = without_row_numbers(frame, heading)
    unnamed = {str(at) for at in range(frame.width - 1)} - {str(at) for at in positions}
    stray = pl.any_horizontal(pl.col(unnamed).str.contains(r"\S")).fill_null(False)
    broken = frame.filter(stray).select(
        "line",
        value=pl.concat_str(CELLS.fill_null(""), separator=separator),
        reason=pl.lit(f"Expected {len(positions)} fields, found a value in a column with no name."),
    )
    named = (pl.col(str(at)).alias(str(index)) for index, at in enumerate(positions))
    return frame.filter(~stray).select("line", *named), broken


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One frame. A column whose type differs among them becomes text, which loses nothing."""
    dtypes: dict[str, set[pl.DataType]] = defaultdict(set)
    for frame in frames if len(frames) > 1 else ():
        for cells in frame:
            if cells.dtype != pl.Null:
                dtypes[cells.name].add(cells.dtype)
    if mixed := [name for name, found in dtypes.items() if len(found) > 1]:
        frames = [frame.with_columns(_as_text(frame[name]) for name in mixed) for frame in frames]
    return pl.concat(frames, how="vertical_relaxed")


def _as_text(cells: pl.Series) -> pl.Series:
    """An instant is spelled as it would be if its file were read alone."""
    texts = spell(cells)
    if not (isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone):
        return texts
    exact = texts.str.ends_with("Z")
    if cells.dtype.time_zone != "UTC":  # offsets once had seconds, which that spelling drops
        exact &= (texts >= "1973") & (texts < "9999")
    spelled = read_values(only(cells, exact.fill_null(False)), "string", Format()).values
    return spelled.fill_null(texts)


def numbered(frame: pl.DataFrame, part: int) -> pl.DataFrame:
    return frame.clone().insert_column(
        0, pl.repeat(part, len(frame), dtype=pl.UInt32, eager=True).alias("part")
    )
