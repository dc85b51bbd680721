"""What reading the rows can tell about deliveries. Verdicts are drawn from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from forebay.delivery import Delivery, Reason, Shape


@dataclass(frozen=True)
class Finding:
    """One delivery, read by itself."""

    refusal: Reason | None = None
    """It cannot be read, so not even a release loads it."""
    drift: tuple[Reason, ...] = ()
    layout: str | None = None
    shape: Shape = ()
    rows: int = 0
    bad_rows: int = 0
    examples: tuple[str, ...] = ()
    """Where the first bad rows are and why, without their values."""
    only_deletes: bool = False
    """And none of the columns that only other rows fill."""
    keys_unreadable: bool = False
    earliest_change: int | None = None
    latest_change: int | None = None
    rejects: tuple[str, ...] = ()
    accepted: bool = False
    """It is loaded already, and was not read again."""


class Tally(NamedTuple):
    """One delivery's rows that share a key and an instant with another row of its date."""

    repeats: int = 0
    conflicts: int = 0
    unsure: int = 0
    """Not 0 if an untyped `order_by` chose between some of them, and may have chosen wrongly."""


class Shortfall(NamedTuple):
    """How many of the earlier date's keys a snapshot lacks."""

    lacking: int
    of: int


class Evidence(Protocol):
    """A question whose answer is None has been noted, and `investigate` will answer it."""

    def finding(self, delivery: Delivery) -> Finding | None: ...

    def tallies(self, parts: Sequence[Delivery]) -> Mapping[str, Tally] | None: ...

    def shortfall(
        self, before: Sequence[Delivery], parts: Sequence[Delivery]
    ) -> Shortfall | None: ...

    def investigate(self) -> bool:
        """Returns whether there was an open question."""
