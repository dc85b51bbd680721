"""Works out the rules for two open sides from a comparison's options."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import polars as pl

from forebay.definition.contract import Column, name_key
from forebay.definition.feed import DELIVERY, LINE, USUAL_OWN_COLUMNS
from forebay.definition.model import nearest
from forebay.definition.types import INTEGER_DIGITS
from forebay.errors import UsageError
from forebay.kernel.compare_columns import (
    TIMES,
    Field,
    Names,
    Pair,
    Read,
    Rules,
    Tolerance,
    common_type,
    is_number,
    meet,
    own_type,
)
from forebay.reconcile.filtering import RowFilter, row_filter
from forebay.reconcile.options import EVERY_NUMBER, Options
from forebay.reconcile.pandas_frames import UNNAMED_INDEX
from forebay.reconcile.side import SIDES, OpenSide

_TOLERANCE = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?) *(%|us|ms|s|m|h|d|)")
_SECONDS = {"us": "0.000001", "ms": "0.001", "s": "1", "m": "60", "h": "3600", "d": "86400"}


@dataclass(eq=False)
class _Column:
    """A column of one side or of both, while its rules are worked out."""

    places: tuple[int | None, int | None]
    fields: tuple[Field | None, Field | None]
    declared: Column | None = None
    ignored: bool = False
    tolerance: str | None = None

    @property
    def name(self) -> str:
        return next(one.name for one in self.fields if one)

    @property
    def shared(self) -> bool:
        return None not in self.places

    @property
    def blank_is_null(self) -> bool:
        return not all(one and one.typed for one in self.fields)


class Planner:
    def __init__(
        self, sides: Sequence[OpenSide], options: Options, contract: Mapping[str, Column]
    ) -> None:
        self._sides, self._options = sides, options
        self._names = [Names([one.name for one in side.fields]) for side in sides]
        self._hints = {**sides[0].contract, **sides[1].contract, **contract}
        self._aliases = {name_key(name): one.aliases for name, one in self._hints.items()}
        self._columns = self._meet()
        self._by_place = {(side, one.places[side]): one for one in self._columns for side in (0, 1)}
        self._key = [self._shared(name, "--key") for name in options.key]
        self._leave_out_own()
        self._declare(contract)
        for name in options.ignore:
            self._find(name, "--ignore").ignored = True
        for name, text in options.tolerance.items():
            if name != EVERY_NUMBER:
                self._shared(name, "--tolerance").tolerance = text
        self._check_key()

    def rules(self) -> Rules:
        reads = {one: (self._read(one, 0), self._read(one, 1)) for one in self._columns}
        pairs = {
            one: self._pair(one, source, target)
            for one in self._columns
            for source, target in [reads[one]]
            if source and target and not one.ignored
        }
        if self._options.ignore and all(one.ignored for one in self._columns):
            raise UsageError("--ignore: no column is left to compare.")
        key = tuple(pairs.pop(one) for one in self._key)
        if EVERY_NUMBER in self._options.tolerance and not any(
            one.tolerance for one in pairs.values()
        ):
            raise UsageError(
                "--tolerance: no compared column is a number. Text is compared as text, so name "
                "the column, as in --tolerance amount=0.01, or give it a --type."
            )
        source, target = (
            tuple(
                sorted(
                    filter(None, (one[side] for one in reads.values())),
                    key=lambda one: int(one.cell),
                )
            )
            for side in (0, 1)
        )
        formats = (self._sides[0].format, self._sides[1].format)
        return Rules(
            formats,
            (source, target),
            key,
            (*pairs.values(),),
            self._options.trim,
            self._options.ignore_case,
        )

    def undeclared_text(self) -> list[tuple[str, str]]:
        """The cells of each text column that nothing gives a type, on one side at least."""
        return [
            (str(one.places[0]), str(one.places[1]))
            for one in self._columns
            if not (one.declared or one.ignored or one.tolerance)
            and all(field and field.type == "string" for field in one.fields)
            and one.blank_is_null
        ]

    def row_filter(self, condition: str | pl.Expr, side: int, *, on_both: bool) -> RowFilter:
        def find(name: str) -> Read:
            if read := self._read(self._find(name, "--where"), side):
                return read
            raise UsageError(
                f"--where: the {SIDES[side]} has no column '{name}'. "
                f"To filter one side alone, use --{SIDES[1 - side]}-where."
            )

        # Rows that count as equal must both stay or both go.
        made = replace(row_filter(condition, find), trim=self._options.trim)
        blanks = (name for name in made.cells if self._find(name, "--where").blank_is_null)
        return replace(made, blank_is_null=frozenset(blanks)) if on_both else made

    def _meet(self) -> list[_Column]:
        source, target = (side.fields for side in self._sides)
        renamed = {
            self._place(old, 0, "--rename"): self._place(new, 1, "--rename")
            for old, new in self._options.rename.items()
        }
        if len(set(renamed.values())) < len(renamed):
            raise UsageError("--rename: two columns of the source have the same target column.")
        places = meet(self._names[0].names, self._names[1].names, renamed, self._hints)
        if places == renamed and not all(side.headed for side in self._sides):
            places |= _by_position(self._sides, renamed)
        columns = [
            _Column((at, places.get(at)), (field, target[places[at]] if at in places else None))
            for at, field in enumerate(source)
        ]
        taken = set(places.values())
        return columns + [
            _Column((None, at), (None, field)) for at, field in enumerate(target) if at not in taken
        ]

    def _place(self, name: str, side: int, option: str) -> int:
        place = self._names[side].find(name)
        if place is None:
            raise _no_column(
                option, f"the {SIDES[side]} has no column '{name}'", name, self._names[side].names
            )
        return place

    def _look_up(self, name: str) -> _Column | None:
        spellings = (name, *self._aliases.get(name_key(name), ()))
        places = (
            (side, names.find(one)) for one in spellings for side, names in enumerate(self._names)
        )
        return next((self._by_place[place] for place in places if place[1] is not None), None)

    def _find(self, name: str, option: str) -> _Column:
        if column := self._look_up(name):
            return column
        raise _no_column(
            option, f"neither side has a column '{name}'", name, [one.name for one in self._columns]
        )

    def _shared(self, name: str, option: str) -> _Column:
        column = self._find(name, option)
        if not column.shared:
            side = column.places.index(None)
            lack = (
                f"the {SIDES[side]} has no column '{name}' "
                "(for another name, use --rename SOURCE=TARGET)"
            )
            raise _no_column(option, lack, name, self._names[side].names)
        return column

    def _leave_out_own(self) -> None:
        """A column such as `_date` is the user's if a feed's files brought it, or if both sides
        have it and neither comes from a feed."""
        ours = any({DELIVERY, LINE} <= set(names.names) for names in self._names)
        for column in self._columns:
            known = [
                field.name in side.own_columns
                for side, field in zip(self._sides, column.fields, strict=True)
                if field and side.own_columns
            ]
            usual = column.name in USUAL_OWN_COLUMNS and (ours or not column.shared)
            numbering = column.name == UNNAMED_INDEX.format(0) and all(
                not field or field.type in INTEGER_DIGITS for field in column.fields
            )
            if column not in self._key and (any(known) if known else usual or numbering):
                column.ignored = True

    def _declare(self, contract: Mapping[str, Column]) -> None:
        """A feed's own contract gives only its formats: its table already has the types."""
        for name, declared in self._hints.items():
            if column := self._look_up(name):
                column.declared = (
                    declared if name in contract else declared.model_copy(update={"type": None})
                )
        for name, declared in self._options.types.items():
            self._find(name, "--type").declared = declared

    def _check_key(self) -> None:
        if self._options.tolerance and not self._key:
            raise UsageError("--tolerance needs --key: without one, nothing pairs the rows.")
        for place, column in enumerate(self._key):
            if column.ignored or column.tolerance or column in self._key[:place]:
                raise UsageError(
                    f"--key: '{column.name}' may be listed once, "
                    "and cannot be ignored or have a tolerance."
                )

    def _read(self, column: _Column, side: int) -> Read | None:
        own, other = column.fields[side], column.fields[1 - side]
        if own is None:
            return None
        declared = column.declared or Column(type=None)
        type_name = own_type(own, other, declared.type)
        if type_name == "null" or (type_name == "string" and not declared.type):
            type_name = _type_for(column.tolerance) if column.tolerance else "string"
        formats = (declared.formats or self._options.formats) if type_name in TIMES else ()
        # A type that only a side's values suggest makes no other value corrupt.
        guessed = other and not (other.typed or declared.type) and other.type == type_name
        lenient = (is_number(type_name) or type_name == "date") and bool(
            guessed or self._tolerance_text(column, type_name) is not None
        )
        return Read(
            str(column.places[side]),
            own.name,
            type_name,
            formats,
            column.ignored,
            lenient=lenient,
        )

    def _tolerance_text(self, column: _Column, type_name: str) -> str | None:
        general = is_number(type_name) and column.shared and column not in self._key
        return column.tolerance or (self._options.tolerance.get(EVERY_NUMBER) if general else None)

    def _pair(self, column: _Column, source: Read, target: Read) -> Pair:
        type_name = common_type(source.type, target.type)
        text = self._tolerance_text(column, type_name)
        tolerance = None if text is None else _tolerance(text, column.name, type_name)
        numeral = type_name == "string" and any(one and one.numeral for one in column.fields)
        spelled = {one and one.type for one in column.fields} == {"binary", "string"}
        return Pair(
            column.name,
            (source, target),
            type_name,
            column.blank_is_null,
            tolerance,
            numeral,
            spelled,
        )


def _by_position(sides: Sequence[OpenSide], renamed: Mapping[int, int]) -> dict[int, int]:
    places = [
        [
            at
            for at, one in enumerate(side.fields)
            if at not in taken and one.name not in (side.own_columns or USUAL_OWN_COLUMNS)
        ]
        for side, taken in zip(sides, (set(renamed), set(renamed.values())), strict=True)
    ]
    return dict(zip(*places, strict=True)) if len(places[0]) == len(places[1]) else {}


def _no_column(option: str, lack: str, name: str, known: Collection[str]) -> UsageError:
    hint = nearest(name, known) or f" The columns are: {', '.join(known)}"
    return UsageError(f"{option}: {lack}.{hint}")


def _type_for(tolerance: str) -> str:
    """In which text is read for a tolerance to apply."""
    found = _TOLERANCE.fullmatch(tolerance.strip())
    return "timestamp" if found and found[2] in _SECONDS else "float"


def _tolerance(text: str, name: str, type_name: str) -> Tolerance:
    found = _TOLERANCE.fullmatch(text.strip())
    if found and type_name in TIMES and found[2] in _SECONDS:
        return Tolerance(Decimal(found[1]) * Decimal(_SECONDS[found[2]]))
    if found and is_number(type_name) and found[2] in ("", "%"):
        return (
            Tolerance(Decimal(found[1]) / 100, True) if found[2] else Tolerance(Decimal(found[1]))
        )
    raise UsageError(
        f"--tolerance: '{name}' is compared as {type_name}, and '{text}' does not fit that. "
        "Numbers take 0.01 or 0.5%; dates and timestamps take 500ms, 2s, 5m, 1h or 1d; other types "
        "take none. To read text as one of these, use --type."
    )
