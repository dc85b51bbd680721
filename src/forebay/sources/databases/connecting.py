"""From a database URL to a session."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from forebay.definition.database import vendor_of
from forebay.definition.secrets import SECRET_OPTION, conceal
from forebay.errors import UsageError, needs_extra
from forebay.sources.databases.session import Session

_EXTRAS = {
    "postgresql": "postgres",
    "mysql": "mysql",
    "sqlite": "all",
    "oracle": "oracle",
    "mssql": "mssql",
}
_USUAL_PORTS = {"postgresql": 5432, "mysql": 3306, "oracle": 1521, "mssql": 1433}
_LOOPBACK = ("127.0.0.1", "::1")


def parse_url(text: str) -> URL:
    """The URL under its vendor's name: Forebay chooses the driver. Its secrets are concealed."""
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        url = None
    # A second @ ends the rest of a password, so the URL cannot be shown.
    if url is None or "@" in (url.host or "") or re.match(r"[\w+]+://[^:/]*:[^@]*@[^=]*@", text):
        raise UsageError(
            "A database URL cannot be read. Write it like postgresql://USER:PASSWORD@HOST:PORT/NAME"
            " or sqlite:///FILE, and percent-encode the password (@ is %40)."
        )
    if url.password:
        conceal(url.password)
    for key, values in url.normalized_query.items():
        if re.fullmatch(SECRET_OPTION, key.lower()):
            conceal(values[0])
    try:
        return url.set(drivername=vendor_of(text))
    except ValueError as error:
        raise UsageError(f"Forebay does not know this database: {error}.") from None


def vendor_part(vendor: str, part: str) -> Any:
    """A vendor's `session`, `reading` or `writing` module. Only that vendor's driver is loaded."""
    with needs_extra(_EXTRAS[vendor]):
        return import_module(f"{__package__}.{vendor}.{part}")


@contextmanager
def connect(url: str, folder: Path, *, writable: bool = False) -> Iterator[Session]:
    """A session whose driver's errors leave the block as Forebay's."""
    address = _address(url, folder)
    session = vendor_part(address.drivername, "session").VendorSession(address, writable=writable)
    with closing(session), session.explained():
        yield session


def whereabouts(url: str, folder: Path) -> tuple[object, ...]:
    """Equal for two URLs of one database, whoever logs in."""
    address = _address(url, folder)
    vendor, host = address.drivername, (address.host or "").lower()
    return (
        vendor,
        "localhost" if host in _LOOPBACK else host,
        address.port or _USUAL_PORTS.get(vendor),
        address.database or address.query,
    )


def _address(url: str, folder: Path) -> URL:
    address = parse_url(url)
    if address.drivername != "sqlite":
        return address
    file = (address.database or "").removeprefix("file:" if "uri" in address.query else "")
    if file in ("", ":memory:"):
        raise UsageError("A SQLite URL must name a file: sqlite:///FILE.")
    return address.set(database=str((folder / file).absolute()))
