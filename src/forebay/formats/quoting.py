"""Which physical lines of a block start a row, and which have quotes that cannot be trusted."""

import re
from dataclasses import dataclass, field

import polars as pl

from forebay.formats import masks
from forebay.formats.dialect import Dialect
from forebay.formats.lines import (
    byte_series,
    count_lines,
    line_ends,
    line_offsets,
    texts_between,
)

_TEXT_AFTER_QUOTE = (
    "Text follows a closing quote. Double the quotes inside a quoted field, or set `escape` if "
    'they follow a backslash, or `quote: ""` if quotes are plain text.'
)
_STRAY_QUOTE = (
    "This line is caught between a quote that opens a field and a later one that does not end it. "
    "Close the first quote."
)


@dataclass(frozen=True)
class Survey:
    """Lines are counted from 0."""

    data: bytes
    """The block, with its spoilt lines left empty."""
    continued: pl.Series | None = None
    """The lines that continue the row above them."""
    spoilt: list[tuple[int, str, str]] = field(default_factory=list)
    """Each spoilt line, with its text and the reason."""
    spaced: bool = False
    """Whether spaces may follow a closing quote."""
    separators: int | None = None
    """How many lie outside quotes. None unless every quote opens, closes or doubles one."""
    doubled: bool = False
    """Whether two quotes stand side by side, as in an empty field."""


def survey_quotes(data: bytes, dialect: Dialect) -> Survey:
    """The dialect's separator must be one byte."""
    if not (dialect.escape and dialect.escape.encode() in data):
        if not (dialect.quote and dialect.quote.encode() in data):
            separators = (byte_series(data) == ord(dialect.separator)).sum()
            return Survey(data, separators=int(separators))
        if not dialect.padded and (survey := _survey_pairs(data, dialect)):
            return survey
    return _survey_lines(data, dialect)


def survey_as_doubled(data: bytes, dialect: Dialect) -> Survey | None:
    """With its escaped quotes doubled instead, if it has those only inside quotes, and no other
    escapes. Spark writes such text."""
    escape, quote = dialect.escape.encode(), dialect.quote.encode()
    if not (escape and quote and escape in data) or dialect.padded:
        return None
    doubled = data.replace(escape + quote, quote + quote)
    if escape in doubled:
        return None
    return _survey_pairs(doubled, dialect, masks.packed(byte_series(data) == escape[0]))


def _survey_pairs(data: bytes, dialect: Dialect, closing: pl.Series | None = None) -> Survey | None:
    """Proves from their neighbours alone that the quotes pair up as they should, if they do.

    The quotes in the mask `closing` must each come where a quote is open.
    """
    numbers = byte_series(data)
    quotes, separators, breaks = (
        masks.packed(numbers == ord(mark)) for mark in (dialect.quote, dialect.separator, "\n")
    )
    if b"\r" in data:
        breaks = breaks | masks.packed(numbers == ord("\r"))
    inside, past_quotes = masks.odd_so_far(quotes), masks.after(quotes)
    bare = ~(inside | quotes | separators | breaks)
    misplaced = (masks.after(bare) & quotes) | (past_quotes & bare)
    if closing is not None:
        misplaced = misplaced | (closing & inside)
    if misplaced.max() or masks.count(quotes) % 2:
        return None
    continued = None
    if (breaks & inside).max():
        continued = masks.unpacked(inside).gather(line_ends(data)).arg_true().cast(pl.Int64) + 1
    return Survey(
        data,
        continued,
        separators=masks.count(separators & ~inside),
        doubled=bool((past_quotes & quotes).max()),
    )


def _survey_lines(data: bytes, dialect: Dialect) -> Survey:
    """Follows the grammar through just those lines that are not plainly a whole row."""
    offsets = line_offsets(data)
    doubtful = _doubtful_lines(texts_between(data, offsets), dialect)
    continued: list[int] = []
    spoilt: list[tuple[int, str, str]] = []
    pieces, kept, stop, spaced = [], 0, 0, False
    for line, start in zip(doubtful.to_list(), offsets.gather(doubtful).to_list(), strict=True):
        if start < stop:
            continue
        sound = dialect.sound_row.match(data, start)
        found = sound or dialect.row.match(data, start)
        stop = found.end() if found else len(data)
        row = data[start:stop]
        if sound:
            continued.extend(range(line + 1, line + count_lines(row)))
            spaced = spaced or f"{dialect.quote} ".encode() in row
            continue
        # Every line counts as a bad row, so that one stray quote cannot hide many rows.
        texts = row.splitlines()
        reason = _STRAY_QUOTE if len(texts) > 1 else _TEXT_AFTER_QUOTE
        spoilt += [(at, text.decode(), reason) for at, text in enumerate(texts, line) if text]
        pieces += [data[kept:start], b"\r\n" * len(texts)]
        kept = stop
    data = b"".join([*pieces, data[kept:]])
    return Survey(data, pl.Series(continued) if continued else None, spoilt, spaced)


def _doubtful_lines(lines: pl.Series, dialect: Dialect) -> pl.Series:
    s, q, e = (literal(mark) for mark in (dialect.separator, dialect.quote, dialect.escape))
    marked = lines.str.contains(f"[{q}{e}]").arg_true()
    if not q:
        return marked
    pad, space = (" *", " ") if dialect.padded else ("", "")
    quoted = f"{q}(?:[^{q}{e}]|{q}{q}{f'|{e}.' if e else ''})*{q}"
    cell = f"{pad}(?:{quoted}|[^{q}{s}{e}{space}][^{s}{e}]*)?"
    return marked.filter(~lines.gather(marked).str.contains(f"^{cell}(?:{s}{cell})*[\r\n]*$"))


def literal(text: str) -> str:
    """The text as a pattern for Polars, safe inside brackets too."""
    return re.sub(r"(?s).", lambda found: f"\\x{{{ord(found[0]):x}}}", text)
