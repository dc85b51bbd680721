"""Files on an SFTP server, over one connection that all threads share."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY as FOLDER
from asyncssh.constants import FILEXFER_TYPE_REGULAR as FILE
from asyncssh.constants import FILEXFER_TYPE_SYMLINK as LINK

from forebay.definition.address import Address
from forebay.definition.secrets import scrub
from forebay.definition.source import Connection
from forebay.errors import DefinitionError, SystemFault
from forebay.sources.files.origin import Entry, Search, digest_file
from forebay.sources.files.ssh import log_in
from forebay.sources.offer import Fetched

_PAUSES = (0.2, 0.5, 1.0)
"""Seconds before each new try."""
_LONGEST_SILENCE = 60
"""Seconds. SSH's keepalives are still answered when the SFTP program behind them hangs."""
_OPEN_AT_ONCE = 8
_READS_AT_ONCE = 32
_MISSING = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory)
_LOST = (OSError, asyncssh.DisconnectError, asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection)


class Server:
    has_folders = True

    def __init__(self, address: Address, connection: Connection, start: Path) -> None:
        self._address, self._given, self._start = address, connection, start
        self._login: asyncio.Task[tuple[asyncssh.SSHClientConnection, SFTPClient]] | None = None
        self._handles = asyncio.Semaphore(_OPEN_AT_ONCE)
        self._heard = 0.0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def walk(self, folder: str, search: Search) -> list[Entry]:
        return self._do("list", folder, lambda sftp: self._walk(sftp, folder, "", search, ()))

    def stat(self, folder: str, key: str) -> Entry | None:
        found = self._do("read", folder + key, lambda sftp: _stat(sftp, folder + key))
        return _entry(key, found) if found and found.type == FILE else None

    def children(self, folder: str) -> list[tuple[str, bool]] | None:
        found = self._do("list", folder, lambda sftp: self._read_folder(sftp, folder))
        return None if found is None else [(name, one.type == FOLDER) for name, one, _ in found]

    def fetch(self, folder: str, entry: Entry, target: Path) -> Fetched | None:
        # SFTP's times are whole seconds: a second write within one would leave the mark as it is.
        if 0 <= (age := time.time() - entry.modified) < 1:
            time.sleep(1 - age)
        path = folder + entry.key
        after = self._do("read", path, lambda sftp: self._download(sftp, path, target))
        if after is None or _entry(entry.key, after).mark != entry.mark:
            return None
        fetched = digest_file(target)
        return fetched if fetched.size == entry.size else None

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do[T](self, action: str, path: str, task: Callable[[SFTPClient], Awaitable[T]]) -> T:
        failure = f"Could not {action} {self._address.spell(path)}"
        try:
            return asyncio.run_coroutine_threadsafe(self._persist(task), self._loop).result()
        except asyncssh.SFTPPermissionDenied:
            raise DefinitionError(f"{failure}: this user has no permission to.") from None
        except (asyncssh.Error, OSError) as error:
            cause = scrub(str(error) or "the server does not answer").rstrip(".")
            raise SystemFault(f"{failure}: {cause}. Running again may help.") from None

    async def _persist[T](self, task: Callable[[SFTPClient], Awaitable[T]]) -> T:
        for pause in _PAUSES:
            with suppress(*_LOST):
                return await self._attempt(task)
            await asyncio.sleep(pause)
        return await self._attempt(task)

    async def _attempt[T](self, task: Callable[[SFTPClient], Awaitable[T]]) -> T:
        """Tasks share one login, so a wrong password is tried only once."""
        login = self._login = self._login or asyncio.create_task(self._log_in())
        connection = None
        try:
            connection, sftp = await asyncio.shield(login)
            return await self._unless_silent(task(sftp))
        except _LOST:
            if self._login is login:
                self._login = None
            if connection:
                connection.abort()
            raise

    async def _log_in(self) -> tuple[asyncssh.SSHClientConnection, SFTPClient]:
        connection = await log_in(self._address, self._given, self._start)
        try:
            starting = connection.start_sftp_client(path_errors="surrogateescape")
            return connection, await self._unless_silent(starting)
        except BaseException:
            connection.abort()
            raise

    async def _unless_silent[T](self, work: Awaitable[T]) -> T:
        """An answer to any task counts, since a request may queue behind large downloads."""
        working = asyncio.ensure_future(work)
        while not (await asyncio.wait([working], timeout=_LONGEST_SILENCE))[0]:
            if time.monotonic() - self._heard >= _LONGEST_SILENCE:
                working.cancel()
                raise TimeoutError
        self._hear()
        return working.result()

    def _hear(self, *_: object) -> None:
        self._heard = time.monotonic()

    async def _hang_up(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        if self._login:
            with suppress(Exception, asyncio.CancelledError):
                connection, _ = await self._login
                connection.close()
                await asyncio.wait_for(connection.wait_closed(), 5)

    async def _walk(
        self, sftp: SFTPClient, root: str, below: str, search: Search, links: tuple[str, ...]
    ) -> list[Entry]:
        entries, visits = [], []

        def wanted(name: str) -> object:
            return search.takes(below + name) or (search.deep and search.enters(f"{below}{name}/"))

        for name, found, linked in await self._read_folder(sftp, root + below, wanted) or ():
            key = below + name
            if found.type == FILE and search.takes(key):
                entries.append(_entry(key, found))
            elif found.type == FOLDER and search.deep and search.enters(key + "/"):
                trail = (*links, await _real(sftp, root + below)) if linked else links
                target = await _real(sftp, root + key) if linked else None
                if not (target and any(one.startswith(target) for one in trail)):
                    visits.append((key + "/", trail))
        deeper = (self._walk(sftp, root, folder, search, trail) for folder, trail in visits)
        return entries + [entry for part in await asyncio.gather(*deeper) for entry in part]

    async def _read_folder(
        self, sftp: SFTPClient, folder: str, wanted: Callable[[str], object] = bool
    ) -> list[tuple[str, SFTPAttrs, bool]] | None:
        """Each item's name, its attributes with links followed, and whether it is a link."""
        names = []
        try:
            async with self._handles:
                async for one in sftp.scandir(_remote(folder)):
                    self._hear()
                    names.append(one)
        except _MISSING:
            return None
        items = []
        for one in names:
            name, linked = os.fsdecode(one.filename), one.attrs.type == LINK
            if name not in ("", ".", "..") and "/" not in name and wanted(name):
                plain = one.attrs.type in (FILE, FOLDER)
                if found := one.attrs if plain else await _stat(sftp, folder + name):
                    self._hear()
                    items.append((name, found, linked))
        return items

    async def _download(self, sftp: SFTPClient, path: str, target: Path) -> SFTPAttrs | None:
        """Returns the file's attributes after the copy."""
        try:
            async with self._handles:
                await sftp.get(
                    _remote(path),
                    target,
                    follow_symlinks=True,
                    sparse=False,
                    max_requests=_READS_AT_ONCE,
                    progress_handler=self._hear,
                )
        except _MISSING:
            return None
        except asyncssh.SFTPFailure as error:
            if "Unexpected EOF" not in error.reason:  # which means that it shrank
                raise
            return None
        return await _stat(sftp, path)


def _remote(path: str) -> str:
    """`/~/` is the user's home. Not every server takes a folder's last slash."""
    return f".{path[2:]}".rstrip("/") if path.startswith("/~/") else path.rstrip("/") or "/"


async def _stat(sftp: SFTPClient, path: str) -> SFTPAttrs | None:
    try:
        return await sftp.stat(_remote(path))
    except _MISSING:
        return None


async def _real(sftp: SFTPClient, path: str) -> str:
    return str(await sftp.realpath(_remote(path))).rstrip("/") + "/"


def _entry(key: str, found: SFTPAttrs) -> Entry:
    size, modified = found.size or 0, found.mtime or 0
    return Entry(key, size, f"{size}:{modified}", modified, None)
