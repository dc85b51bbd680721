"""From a location in the project file to the store behind it."""

from collections.abc import Mapping
from pathlib import Path

from forebay.definition.address import Address
from forebay.definition.source import Connection, FileSource
from forebay.errors import DefinitionError
from forebay.stores.local import LocalStore
from forebay.stores.store import Store
lazy from forebay.stores.objects import ObjectStore


def open_store(
    location: FileSource | str, folder: Path, connections: Mapping[str, Connection] = {}
) -> Store:
    """The store whose keys start at `location`. Nothing is read or written yet."""
    address, connection = resolve(location, connections)
    if address.kind == "local":
        return LocalStore(address.local(folder))
    if address.kind == "sftp":
        raise DefinitionError(
            f"{address} cannot hold a lake or a Delta table, since SFTP has no atomic writes. "
            "Use a folder, s3://, az://, abfss:// or gs://."
        )
    return ObjectStore(address, connection, folder)


def resolve(
    location: FileSource | str, connections: Mapping[str, Connection]
) -> tuple[Address, Connection | None]:
    """A location's address, and the connection that it names."""
    path, name = (
        (location, None) if isinstance(location, str) else (location.path, location.connection)
    )
    try:
        address = Address.parse(path)
    except ValueError as error:
        raise DefinitionError(f"A location is wrong: {error}.") from None
    if name is not None and name not in connections:
        raise DefinitionError(
            f"{address} uses the connection '{name}', but `connections` has "
            f"{', '.join(connections) or 'no entries'}."
        )
    return address, None if name is None else connections[name]
