"""One of several shapes in which a feed's files come."""

from forebay.definition.format import Format
from forebay.definition.model import Model


class When(Model):
    column_count: int | None = None
    first_cell: str | None = None
    file: str | None = None
    header: tuple[str, ...] | None = None


class Layout(Model):
    name: str
    when: When = When()
    format: Format = Format()
    map: dict[str, str | int] | None = None
