"""Logs in to an SFTP server, and only to one whose host key is trusted."""

import os
from pathlib import Path
from typing import Any

import asyncssh

from forebay.definition.address import Address
from forebay.definition.source import Connection
from forebay.errors import DefinitionError

_TRANSPORT: dict[str, Any] = {
    "connect_timeout": 30,
    "keepalive_interval": 15,
    "keepalive_count_max": 4,
    # Processors speed these up, unlike ChaCha20, which the library would choose.
    "encryption_algs": "^aes128-gcm@openssh.com,aes256-gcm@openssh.com",
}


async def log_in(address: Address, given: Connection, start: Path) -> asyncssh.SSHClientConnection:
    """What trying again cannot mend is a DefinitionError."""
    server, host = address.spell(""), address.host.strip("[]")
    try:
        options = _identity(address, given, start) | {"known_hosts": _trusted(given, start)}
        return await asyncssh.connect(host, address.port or (), **(options | _TRANSPORT))
    except asyncssh.PermissionDenied:
        raise DefinitionError(
            f"{server} refused the login. Check the user, and the password or private key."
        ) from None
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        if "host key" not in error.reason.lower():
            raise DefinitionError(f"Could not agree with {server}: {error.reason}.") from None
        place = "`host_key`" if given.host_key else given.known_hosts or "~/.ssh/known_hosts"
        raise DefinitionError(
            f"The host key of {server} does not match {place}, so no credentials were sent. "
            f"`ssh-keyscan -p {address.port or 22} {host}` shows its key. Confirm that with the "
            "server's owner, then add it to known_hosts or give it as a connection's `host_key`."
        ) from None
    except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError, ValueError) as error:
        raise DefinitionError(f"A key or setting for {server} cannot be read: {error}.") from None


def _identity(address: Address, given: Connection, start: Path) -> dict[str, Any]:
    """Whatever is left out comes from ~/.ssh and the SSH agent, as it does for `sftp`."""
    options: dict[str, Any] = {
        "username": address.user or given.user or (),
        "password": address.password or given.password,
        "passphrase": given.passphrase,
    }
    if key := given.private_key:
        text = (
            key.encode() if key.lstrip().startswith("-----") else _read(key, start, "private_key")
        )
        options["client_keys"] = [asyncssh.import_private_key(text, given.passphrase)]
        options["agent_path"] = None
    elif options["password"]:
        # Servers count each key that is offered as a failed login.
        options |= {"client_keys": None, "agent_path": None}
    return options


def _trusted(given: Connection, start: Path) -> Any:
    if given.host_key:
        return asyncssh.import_known_hosts(f"* {given.host_key}")
    if given.known_hosts:
        return asyncssh.import_known_hosts(_read(given.known_hosts, start, "known_hosts").decode())
    # Always named, since `UserKnownHostsFile none` in ~/.ssh/config would turn the check off.
    usual = (os.path.expanduser("~/.ssh/known_hosts"), "/etc/ssh/ssh_known_hosts")
    return asyncssh.read_known_hosts([path for path in usual if os.path.isfile(path)])


def _read(path: str, start: Path, key: str) -> bytes:
    try:
        return (start / os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise DefinitionError(
            f"Cannot read a connection's `{key}` file: {error.strerror}."
        ) from None
