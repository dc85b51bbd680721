"""The columns that a feed expects."""

from forebay.definition.model import Model


def name_key(name: str) -> str:
    """Column names match whatever their letter case or surrounding spaces."""
    return name.strip().casefold()


class Column(Model):
    type: str | None = "string"
    """None keeps the source's own type."""
    required: bool = False
    aliases: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    min: str | None = None
    max: str | None = None
    pattern: str | None = None
    allowed: tuple[str, ...] | None = None


class ContractHome(Model):
    like: str | None = None
    file: str | None = None
    database: str | None = None
    query: str | None = None
