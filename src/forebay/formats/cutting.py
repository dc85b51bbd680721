"""Cuts a block of delimited text into cells, and keeps each row's line."""

import codecs
import re

import polars as pl
import pyarrow as pa
from pyarrow import csv

from forebay.delivery import Refusal
from forebay.formats.cells import CELLS
from forebay.formats.dialect import Dialect, dialect_of
from forebay.formats.lines import has_bare_returns, line_offsets, texts_between, without_line_end
from forebay.formats.quoting import Survey, literal, survey_as_doubled, survey_quotes
from forebay.kernel.pairs import all_but

_BLOCK = 2**20
_ENDS_IN_SPACE = re.compile(rb"[ \t][\r\n]")
_IF_A_FOOTER = " If it is a footer, set `skip_footer`."
_AS_TEXT = csv.ConvertOptions(
    default_column_type=pa.string(), strings_can_be_null=True, null_values=[""], check_utf8=False
)
_MISCOUNTED = pl.Schema({"line": pl.Int64, "value": pl.String, "fields": pl.Int64})
_SPOILT = pl.Schema({"line": pl.Int64, "value": pl.String, "reason": pl.String})


def cut_cells(
    data: bytes, lines: int, dialect: Dialect, width: int, record_type: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows as `line` and cells, and the broken ones as `line`, `value` and `reason`."""
    if len(dialect.separator.encode()) > 1:
        return _cut_at_long_separator(data, lines, dialect, width, record_type)
    doubled = survey_as_doubled(data, dialect) if record_type is None else None
    # Only if no row is broken, since those are listed as they were written.
    if (
        doubled
        and _suits_arrow(doubled, dialect, width, lines)
        and (cut := _cut_regular(doubled, _starts(doubled, lines), dialect, width))
    ):
        return cut[0], _SPOILT.to_frame()
    survey = survey_quotes(data, dialect)
    starts = _starts(survey, lines)
    if record_type is None and _suits_arrow(survey, dialect, width, lines):
        rows, miscounted = _cut_regular(survey, starts, dialect, width) or _cut_with_arrow(
            survey, starts, dialect, width
        )
        if dialect.padded:
            rows = rows.with_columns(CELLS.str.strip_chars_start(" ").replace("", None))
    else:
        rows, miscounted = _cut_with_patterns(survey.data, starts, dialect, width, record_type)
    broken = pl.DataFrame(survey.spoilt, _SPOILT, orient="row")
    if record_type is not None:
        broken = broken.filter(pl.col("value").str.contains(of_record_type(record_type, dialect)))
    if len(miscounted):
        broken = pl.concat([broken, _explain(miscounted, dialect, width)])
    return rows, broken


def _starts(survey: Survey, lines: int) -> pl.Series:
    """The lines on which rows start."""
    starts = pl.int_range(lines, eager=True).alias("line")
    return starts if survey.continued is None else _without(starts, survey.continued)


def _suits_arrow(survey: Survey, dialect: Dialect, width: int, lines: int) -> bool:
    """Whether Arrow's parser, which is several times faster, reads this block rightly."""
    data = survey.data
    return not (
        survey.spaced
        or (dialect.escape and dialect.escape.encode() in data)
        or (dialect.padded and dialect.quote and dialect.quote.encode() in data)
        or data.startswith(codecs.BOM_UTF8)
        or (width == 1 and _ENDS_IN_SPACE.search(data))
        or lines * width > 2 * len(data)  # it would fill every empty line with nulls
    )


def _cut_regular(
    survey: Survey, starts: pl.Series, dialect: Dialect, width: int
) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Polars' parser is faster still, but pads a short row in silence.

    It does refuse a long one, so the right number of separators proves every row right.
    """
    data = survey.data
    if width == 1 or survey.separators != len(starts) * (width - 1) or has_bare_returns(data):
        return None
    try:
        rows = pl.read_csv(
            data,
            has_header=False,
            separator=dialect.separator,
            quote_char=dialect.quote or None,
            schema={str(position): pl.String for position in range(width)},
            null_values=[""] if survey.doubled else None,
        )
    except pl.exceptions.PolarsError, OSError:  # the latter if it takes "x^" for zlib's mark
        return None
    return rows.insert_column(0, starts), _MISCOUNTED.to_frame()


def _cut_with_arrow(
    survey: Survey, starts: pl.Series, dialect: Dialect, width: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    # Arrow's own blocks can neither hold a long row nor keep a quoted CRLF on their border.
    whole = len(survey.data) + 1
    try:
        table, skipped = _parse(
            survey.data, dialect, width, _BLOCK if survey.continued is None else whole
        )
    except pa.ArrowInvalid:
        table, skipped = _parse(survey.data, dialect, width, whole)
    miscounted = pl.DataFrame(skipped, _MISCOUNTED, orient="row")
    if skipped:
        numbers = miscounted.get_column("line")
        miscounted = miscounted.with_columns(starts.gather(numbers))
        starts = _without(starts, numbers)
    rows = pl.DataFrame(pl.from_arrow(table, rechunk=False))
    return rows.insert_column(0, starts), miscounted


def _parse(
    data: bytes, dialect: Dialect, width: int, block_size: int
) -> tuple[pa.Table, list[tuple[int, str, int]]]:
    skipped = []

    def skip(row: csv.InvalidRow) -> str:
        skipped.append((row.number - 1, row.text, row.actual_columns))
        return "skip"

    names = [str(position) for position in range(width)]
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size)
    parsing = csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote or False,
        ignore_empty_lines=False,
        invalid_row_handler=skip,
    )
    return csv.read_csv(pa.BufferReader(data), reading, parsing, _AS_TEXT), skipped


def _cut_with_patterns(
    data: bytes, starts: pl.Series, dialect: Dialect, width: int, record_type: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    s, q, e = (literal(mark) for mark in (dialect.separator, dialect.quote, dialect.escape))
    offsets = line_offsets(data)
    texts = without_line_end(texts_between(data, offsets.gather(starts).append(offsets.tail(1))))
    wanted = r"[^ \t]" if record_type is None else of_record_type(record_type, dialect)
    rows = pl.DataFrame({"line": starts, "value": texts}).filter(texts.str.contains(wanted))
    escaped = f"|{e}." if e else ""
    quoted = f"(?:{q}(?:[^{q}{e}]|{q}{q}{escaped})*{q})?" if q else ""
    pattern = f"(?s){' *' if dialect.padded else ''}{quoted}(?:[^{s}{e}]{escaped})*{s}"
    fields = (rows.get_column("value") + dialect.separator).str.extract_all(pattern)
    counts = fields.list.len().cast(pl.Int64).alias("fields")
    fits = counts == width
    cells = _unquote(fields.filter(fits).explode(empty_as_null=False), dialect)
    columns = [cells.gather_every(width, at).alias(str(at)) for at in range(width)]
    good = pl.DataFrame([rows.get_column("line").filter(fits), *columns])
    return good, rows.with_columns(counts).filter(~fits)


def of_record_type(record_type: str, dialect: Dialect) -> str:
    """A pattern for the rows whose first cell is the record type."""
    quote = f"{literal(dialect.quote)}?" if dialect.quote else ""
    return f"^ *{quote}{literal(record_type)}{quote} *(?:{literal(dialect.separator)}|[\r\n]*$)"


def _unquote(fields: pl.Series, dialect: Dialect) -> pl.Series:
    cell = pl.first().str.strip_suffix(dialect.separator)
    if dialect.padded:
        cell = cell.str.strip_chars_start(" ")
    value = cell.str.replace_many(dialect.unescaped) if dialect.escape else cell
    if quote := dialect.quote:
        inner = cell.str.strip_chars_end(" ").str.strip_prefix(quote).str.strip_suffix(quote)
        inner = inner.str.replace_many({**dialect.unescaped, quote * 2: quote})
        value = pl.when(cell.str.starts_with(quote)).then(inner).otherwise(value)
    return fields.to_frame().select(value.replace("", None)).to_series()


def _cut_at_long_separator(
    data: bytes, lines: int, dialect: Dialect, width: int, record_type: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Lets an unused control character stand in for the separator."""
    spare = next((chr(byte) for byte in range(31, 13, -1) if byte not in data), None)
    if spare is None:
        raise Refusal("not_text", "The file is full of control characters, so it is not text.")
    short = dialect_of(spare, dialect.quote, dialect.escape, dialect.padded)
    data = data.replace(dialect.separator.encode(), spare.encode())
    restore = pl.col(pl.String).str.replace_many({spare: dialect.separator})
    rows, broken = cut_cells(data, lines, short, width, record_type)
    return rows.with_columns(restore), broken.with_columns(restore)


def _explain(miscounted: pl.DataFrame, dialect: Dialect, width: int) -> pl.DataFrame:
    separator, quote = literal(dialect.separator), literal(dialect.quote)
    nothing = f"[ \t]*(?:{quote}{quote})?"
    empty = pl.col("value").str.contains(f"^{nothing}(?:{separator}{nothing})*$")
    reason = f"Expected {width} field{'s' * (width > 1)}, found {{}}."
    if width == 1:
        reason += " If the first line is a title, set `skip_rows`; if not, set `separator`."
    footer = pl.when(pl.col("fields") == 1).then(pl.lit(_IF_A_FOOTER)).otherwise(pl.lit(""))
    why = pl.format(reason, "fields") + footer
    return miscounted.filter(~empty).select("line", "value", reason=why)


def _without(values: pl.Series, positions: pl.Series) -> pl.Series:
    return values.filter(all_but(positions, len(values)))
