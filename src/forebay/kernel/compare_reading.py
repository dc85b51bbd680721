"""Gives a side's cells their types, and keeps what could not be read.

A typed frame has each value under its `Read.cell`. Only where some cell needs them, it also has
`leftover(cell)`, the text of a value that the type could not hold, and `problem(cell)`, why that
value is corrupt. So an unreadable value is never mistaken for null.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from forebay.definition.format import Format
from forebay.definition.types import is_nested
from forebay.kernel.compare_columns import Read
from forebay.kernel.compare_floats import rounded_texts
from forebay.kernel.dtypes import polars_type
from forebay.kernel.instants import CORRUPT_YEAR, FINER_DIGITS, TOO_FINE
from forebay.kernel.nested import recast
from forebay.kernel.readings import Reading, nulls, only
from forebay.kernel.spelling import spell
from forebay.kernel.values import read_values

LINE, ORIGIN = "line", "origin"
BROKEN, BROKEN_TEXT = "broken", "broken text"
"""Only in a frame that has broken rows: why, and their text. Their cells are null."""

_TIME = r"(?:[T ][0-9]{1,2}:[0-9]{2}.*)?$"
_YEAR_FIRST = rf"^[0-9]{{4}}[-/](?:0[0-9]|1[0-2])[-/](?:[0-2][0-9]|3[01]){_TIME}"
_YEAR_LAST = rf"^[0-3]?[0-9][-/.][0-3]?[0-9][-/.][0-9]{{4}}{_TIME}"
_EARLY_YEAR_LAST = rf"^[0-3]?[0-9][-/.][0-3]?[0-9][-/.]0[0-9]{{3}}{_TIME}"
_DOUBTFUL = (
    r"^\s*(?:0[0-9]{3}|[0-9]{4}[-/](?:00|..[-/]00|02[-/](?:29|3)|(?:0[469]|11)[-/]31)"
    r"|[0-9]{1,2}[-/.][0-9]{1,2}[-/.]0)"
)
_PLACEHOLDER_LAST = r"^0?1[-/.]0?1[-/.]0001"


def leftover(cell: str) -> str:
    return f"{cell} leftover"


def problem(cell: str) -> str:
    return f"{cell} problem"


def type_rows(cells: pl.DataFrame, reads: Iterable[Read], format: Format) -> pl.DataFrame:
    kept = [cells[name] for name in (LINE, ORIGIN, BROKEN, BROKEN_TEXT) if name in cells]
    typed = [column for read in reads for column in _type_column(cells[read.cell], read, format)]
    return pl.DataFrame([*kept, *typed])


def _type_column(cells: pl.Series, read: Read, format: Format) -> Iterator[pl.Series]:
    if is_nested(read.type):
        cells = recast(cells, polars_type(read.type))
    elif cells.dtype.is_nested() or (cells.dtype == pl.Float64 and read.type == "float32"):
        cells = spell(cells)
    values, problems = read_values(cells, read.type, format, read.formats)
    texts = None
    if problems is not None:
        texts = spell(only(cells, problems.is_not_null()))
        texts, problems = _excuse(texts, problems, read, format)
    elif read.holds_dates and values.null_count() < len(values):
        problems = _date_problems(values)
    if (rounded := rounded_texts(cells, values, format)) is not None:
        values = only(values, rounded.is_null())
        texts = rounded if texts is None else texts.fill_null(rounded)
    yield values.alias(read.cell)
    if texts is not None:
        yield texts.alias(leftover(read.cell))
    if problems is not None and not read.ignored and problems.null_count() < len(problems):
        yield problems.alias(problem(read.cell))


def _excuse(texts: pl.Series, problems: pl.Series, read: Read, format: Format) -> Reading:
    """Sound values that are finer than their type can differ, but are not corrupt.

    They get one spelling, so that they still equal each other.
    """
    if read.lenient and read.type == "date":
        sound = spell(read_values(texts, "timestamp", Format(), read.formats).values)
    elif read.lenient:
        sound = spell(read_values(texts, "float", format).values)
    elif read.type == "timestamp" and (fine := problems == TOO_FINE).any():
        coarse = format.model_copy(update={"truncate": True})
        micros = read_values(only(texts, fine), read.type, coarse, read.formats).values
        sound = micros.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f") + texts.str.extract(FINER_DIGITS) + "Z"
    else:
        return Reading(texts, problems)
    return Reading(sound.fill_null(texts), only(problems, sound.is_null()))


def holds_dates(samples: Iterable[pl.Series]) -> bool:
    """Whether at least half of some texts look like dates."""
    texts = pl.concat([sample.cast(pl.String) for sample in samples]).drop_nulls().str.strip_chars()
    return 2 * texts.str.contains(f"{_YEAR_FIRST}|{_YEAR_LAST}").sum() >= len(texts)


def _date_problems(texts: pl.Series) -> pl.Series | None:
    """Only for what looks like a date. With the year last, day and month are not told apart."""
    at = texts.str.contains(_DOUBTFUL).arg_true()
    if at.is_empty():
        return None
    return nulls(texts.dtype, len(texts)).scatter(
        at, _judge_dates(texts.gather(at).str.strip_chars())
    )


def _judge_dates(texts: pl.Series) -> pl.Series:
    days = only(texts, texts.str.contains(_YEAR_FIRST)).str.head(10)
    problems = read_values(days, "date", Format()).problems
    early = texts.str.contains(_EARLY_YEAR_LAST)
    if early.any():
        early &= ~texts.str.contains(_PLACEHOLDER_LAST)
    return pl.select(pl.when(early).then(pl.lit(CORRUPT_YEAR)).otherwise(problems)).to_series()


def is_corrupt(rows: pl.DataFrame) -> pl.Series | None:
    """None when no row can be."""
    reasons = [name for name in rows.columns if name == BROKEN or name.endswith(problem(""))]
    return (
        rows.select(pl.any_horizontal(pl.col(reasons).is_not_null())).to_series()
        if reasons
        else None
    )


def as_text(rows: pl.DataFrame, cell: str, wanted: pl.Series | None = None) -> pl.Series:
    """A column's values, and its leftovers among them. Those not `wanted` may be null."""
    text = spell(rows[cell] if wanted is None else only(rows[cell], wanted))
    leftovers = rows.get_column(leftover(cell), default=None)
    return text if leftovers is None else text.fill_null(leftovers)
