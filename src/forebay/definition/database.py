"""Databases that a feed reads from or publishes to."""

from forebay.definition.model import Model


class DatabaseSource(Model):
    database: str
    table: str | None = None
    query: str | None = None
    cursor: str | None = None


class Publish(Model):
    database: str
    table: str
    deliveries_table: str | None = None
