"""Whether a column's text is numbers, and the type that holds all of them unchanged."""

from dataclasses import dataclass
from functools import cache

import polars as pl

from forebay.definition.format import Format
from forebay.definition.types import MOST_DIGITS
from forebay.kernel.numbers import without_marks
from forebay.kernel.values import read_values

Marks = tuple[str, str | None]
"""The decimal mark and the thousands mark."""

PLAIN: Marks = (".", None)
MARKS: tuple[Marks, ...] = (PLAIN, (".", ","), (",", None), (",", "."), (",", " "), (".", "'"))

# A leading zero or a plus sign belongs to a code or a phone number, and a number would lose it.
_NUMBER = r"^-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?$"
_FLOAT_DIGITS = 15
_CODE_DIGITS = 3
"""More digits after a point are a measurement's."""


@dataclass(frozen=True)
class Numbers:
    whole: int
    """The most digits before the point."""
    scales: frozenset[int]
    fractions: bool
    """Whether some digit after a point is not zero."""
    exponents: bool
    fit_integer: bool
    fit_float: bool
    twin: str | None
    """A number such as 1.10 that is also written with fewer zeros."""

    def __or__(self, other: Numbers) -> Numbers:
        return Numbers(
            max(self.whole, other.whole),
            self.scales | other.scales,
            self.fractions or other.fractions,
            self.exponents or other.exponents,
            self.fit_integer and other.fit_integer,
            self.fit_float and other.fit_float,
            self.twin or other.twin,
        )

    @property
    def type(self) -> str | None:
        scale = max(self.scales)
        if self.exponents:
            # 12E3 with no point anywhere is as likely a code.
            return "float" if self.fit_float and self.scales != {0} else None
        if not self.fractions and 0 in self.scales:
            return "integer" if self.fit_integer else None
        fixed = scale == 2 or (len(self.scales) == 1 and scale > 1)
        if self.fit_float and not fixed:
            return "float"
        if self.whole + scale > MOST_DIGITS:
            return None
        return f"decimal({18 if self.whole + scale <= 15 else MOST_DIGITS},{scale})"


@cache
def format_with(marks: Marks) -> Format:
    return Format(decimal=marks[0], thousands=marks[1])


def measure(cells: pl.Series, marks: Marks) -> Numbers | None:
    """None unless every cell is a number. The cells are stripped, and none is null."""
    if marks != PLAIN:
        if not _all_numbers(without_marks(cells.head(20), format_with(marks))):
            return None
        cells = without_marks(cells, format_with(marks))
    if not (_all_numbers(cells.head(20)) and _all_numbers(cells)):
        return None
    exponents = cells.str.contains("[eE]").any()
    mantissas = cells.str.replace("[eE].*", "") if exponents else cells
    length = mantissas.str.len_bytes()
    point = mantissas.str.find(".", literal=True)
    longest = length.arg_max() or 0
    scales = frozenset((length - point - 1).fill_null(0).unique())
    return Numbers(
        whole=point.fill_null(length).top_k(1).item(),
        scales=scales,
        fractions=mantissas.str.contains(r"\.0*[1-9]").any(),
        exponents=exponents,
        fit_integer=length[longest] < 19 or _reads(cells, "integer"),
        fit_float=_fit_float(cells, mantissas),
        twin=_twin(cells) if len(scales - {0}) > 1 and max(scales) <= _CODE_DIGITS else None,
    )


def _twin(cells: pl.Series) -> str | None:
    padded = cells.filter(cells.str.contains(r"\.[0-9]*[1-9]0+$"))
    twins = (
        padded.filter(padded.str.strip_chars_end("0").is_in(cells.implode()))
        if len(padded)
        else padded
    )
    return twins[0] if len(twins) else None


def _all_numbers(cells: pl.Series) -> bool:
    return not cells.has_nulls() and cells.str.contains(_NUMBER).all()


def _reads(cells: pl.Series, type_name: str) -> bool:
    return read_values(cells, type_name, format_with(PLAIN)).problems is None


def _fit_float(cells: pl.Series, mantissas: pl.Series) -> bool:
    """Whether each number's digits come back from a float."""
    long = cells.filter(mantissas.str.len_bytes() > _FLOAT_DIGITS)
    again = long.cast(pl.Float64).cast(pl.String)
    return (_digits(long) == _digits(again)).all() and _reads(cells, "float")


def _digits(numbers: pl.Series) -> pl.Series:
    return numbers.str.replace_all(r"[eE].*|[-.]", "").str.strip_chars("0")
