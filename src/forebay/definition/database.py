"""Databases that a feed reads from or publishes to."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from forebay.definition.model import Model

VENDORS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
    "oracle": "oracle",
    "mssql": "mssql",
}
"""How a URL may start, and whose database it then is."""


def vendor_of(url: str) -> str:
    """Raises ValueError, with a message that does not repeat the URL and its password."""
    scheme = re.match(r"(\w+)(?:\+\w+)?://", url)
    if not scheme or scheme[1] not in VENDORS:
        raise ValueError(
            "a database URL starts with postgresql://, mysql://, mariadb://, sqlite:///, "
            "oracle:// or mssql://" + (f", not {scheme[0]}" if scheme else "")
        )
    return VENDORS[scheme[1]]


def _known_url(url: str) -> str:
    vendor_of(url)
    return url


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be empty")
    return text


DatabaseUrl = Annotated[str, AfterValidator(_known_url), Field(repr=False)]
_Text = Annotated[str, AfterValidator(_not_blank)]


class DatabaseSource(Model):
    database: DatabaseUrl
    """The database's URL, as SQLAlchemy spells it."""
    table: _Text | None = None
    """A table or view to read: NAME or SCHEMA.NAME."""
    query: _Text | None = None
    """A SELECT statement to read, in which `:date` and `:param` are bound values."""
    cursor: _Text | None = None
    """A column that grows with each new or changed row. Only newer rows are taken."""

    @model_validator(mode="after")
    def _one_thing_to_read(self) -> Self:
        if (self.table is None) == (self.query is None):
            found = "neither" if self.table is None else "both"
            raise ValueError(f"a database source needs either 'table' or 'query'; it has {found}")
        return self


class Publish(Model):
    database: DatabaseUrl
    """The warehouse's URL, as SQLAlchemy spells it."""
    table: _Text
    """The table to keep equal to the feed's: NAME or SCHEMA.NAME."""
    deliveries_table: _Text | None = None
    """A table that lists every delivery's name, layout, status and reasons. Feeds may share it."""
    overwrite: bool = False
    """Replace a table of that name even if this feed did not make it."""

    @model_validator(mode="after")
    def _two_tables(self) -> Self:
        if self.table.lower() == (self.deliveries_table or "").lower():
            raise ValueError("'deliveries_table' must be another table than 'table'")
        return self
