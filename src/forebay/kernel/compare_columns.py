"""Decides which columns of two sides meet, and in which type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from forebay.definition.contract import Column, name_key
from forebay.definition.format import Format
from forebay.definition.types import FLOATS, INTEGER_DIGITS, decimal_size, is_nested, widest

TIMES = ("date", "timestamp")


@dataclass(frozen=True)
class Tolerance:
    amount: Decimal
    """For dates and timestamps, in seconds."""
    relative: bool = False
    """The amount is a share of the larger value."""


@dataclass(frozen=True)
class Field:
    """One column as its side offers it."""

    name: str
    type: str
    typed: bool
    """False where the file states no types, so that an empty cell may be null or ""."""
    numeral: bool = False
    """A database's number that no type holds, and so is exact text."""

    @property
    def is_text(self) -> bool:
        return not self.typed or self.type in ("string", "null")


@dataclass(frozen=True)
class Read:
    """How one side reads one column. `cell` is the column's name in that side's frames."""

    cell: str
    name: str
    type: str
    formats: tuple[str, ...] = ()
    ignored: bool = False
    holds_dates: bool = False
    """It stays text, and yet its dates are checked."""
    lenient: bool = False
    """A number that its type cannot hold, or a date with a time of day, is not corrupt."""


@dataclass(frozen=True)
class Pair:
    """A column that both sides have, under the source's name."""

    name: str
    reads: tuple[Read, Read]
    type: str
    blank_is_null: bool
    tolerance: Tolerance | None = None
    numeral: bool = False
    """It is compared as text, after each number is given one spelling."""
    spelled_bytes: bool = False
    """It is bytes on one side and text on the other."""


@dataclass(frozen=True)
class Rules:
    """Everything that a task needs to know to read and compare rows. Side 0 is the source."""

    formats: tuple[Format, Format]
    reads: tuple[tuple[Read, ...], tuple[Read, ...]]
    key: tuple[Pair, ...]
    values: tuple[Pair, ...]
    trim: bool = False
    ignore_case: bool = False

    def unpaired(self, side: int) -> list[Read]:
        paired = {pair.reads[side].cell for pair in (*self.key, *self.values)}
        return [read for read in self.reads[side] if read.cell not in paired and not read.ignored]


@dataclass(frozen=True)
class Names:
    """Finds a column as deliveries do: by its exact name, else whatever the case and spaces."""

    names: Sequence[str]
    _places: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for place, name in enumerate(self.names):
            self._places.setdefault(name_key(name), []).append(place)

    def find(self, name: str) -> int | None:
        alike = self._places.get(name_key(name), [])
        exact = [place for place in alike if self.names[place] == name]
        return exact[0] if exact else alike[0] if len(alike) == 1 else None


def meet(
    source: Sequence[str],
    target: Sequence[str],
    renamed: Mapping[int, int],
    contract: Mapping[str, Column],
) -> dict[int, int]:
    """For each source column that has one, the place of its target column."""
    places, taken = dict(renamed), set(renamed.values())
    known_as = {
        name_key(alias): name_key(name)
        for name, column in contract.items()
        for alias in column.aliases
    }
    for spell in (str, name_key, lambda name: known_as.get(name_key(name), name_key(name))):
        free = {
            spell(name): place
            for place, name in reversed(list(enumerate(target)))
            if place not in taken
        }
        for place, name in enumerate(source):
            if place not in places and spell(name) in free:
                places[place] = free.pop(spell(name))
                taken.add(places[place])
    return dict(sorted(places.items()))


def own_type(own: Field, other: Field | None, declared: str | None) -> str:
    """Text is read as declared, else in the other side's type. Typed cells keep theirs."""
    if not own.is_text:
        return own.type
    if declared:
        return declared
    if other is None or other.type == "null" or is_nested(other.type):
        return own.type
    if own.type == "boolean" and is_number(other.type):
        return own.type
    stated = other.typed and other.type != "string"
    return other.type if stated or own.type in ("string", "null") else own.type


def common_type(one: str, other: str) -> str:
    """A type that holds every value of at least one side.

    That is enough to be exact: a value that it cannot hold equals nothing on that side.
    """
    both = {one, other}
    if wide := widest(one, other):
        return wide
    if is_number(one) and is_number(other):
        return max(sorted(both), key=lambda name: (name in FLOATS, decimal_size(name) or (0, 0)))
    if both == set(TIMES):
        return "timestamp"
    if "boolean" in both and any(map(is_number, both)):
        return one if is_number(one) else other
    return "binary" if both == {"binary", "string"} else "string"


def is_number(type_name: str) -> bool:
    return type_name in FLOATS or type_name in INTEGER_DIGITS or bool(decimal_size(type_name))
