"""Where a feed's files come from, and how long to wait for them."""

from forebay.definition.model import Model


class FileSource(Model):
    path: str
    connection: str | None = None


class Connection(Model):
    """Credentials for one account or server."""


class Wait(Model):
    """What must be there before a run starts."""


class Lookup(Model):
    lookup: str


class Hook(Model):
    command: tuple[str, ...] | None = None
    webhook: str | None = None
