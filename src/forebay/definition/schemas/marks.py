"""A document states number marks for each column, where a feed has one pair for all."""

from collections.abc import Mapping
from typing import NamedTuple

from forebay.definition.schemas.vocabulary import Schema


class Marks(NamedTuple):
    decimal: str | None
    """None for whole numbers, which any decimal mark leaves as they are."""
    thousands: str | None
    """None for digits that are not grouped, which any other mark leaves as they are."""


def settle_marks(columns: Mapping[str, Marks], schema: Schema) -> None:
    points = {name: one.decimal for name, one in columns.items() if one.decimal}
    groups = {name: one.thousands for name, one in columns.items() if one.thousands}
    point = schema.agree("decimal", "decimal mark", points)
    group = schema.agree("thousands", "thousands mark", groups)
    if group and group == point and "decimal" not in schema.given:
        schema.leave(
            "thousands",
            f"'{group}' groups the digits of '{next(iter(groups))}' and is the decimal mark of "
            f"'{next(iter(points))}', but a feed has one pair of marks. Make one of them a string",
            unless="its files have one pair",
        )
    elif group and "thousands" not in schema.given:
        schema.format["thousands"] = group
        point = point or ("," if group == "." else None)
    if point not in (None, "."):
        schema.format["decimal"] = point
