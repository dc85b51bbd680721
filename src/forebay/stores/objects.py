"""A folder in S3, Azure Blob Storage, ADLS Gen2 or GCS as a store."""

import builtins
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from obstore.exceptions import AlreadyExistsError, PreconditionError
lazy from obstore import GetOptions, ObjectMeta

from forebay.definition.address import Address
from forebay.definition.source import Connection
from forebay.errors import SystemFault
from forebay.stores.aws import with_keys
from forebay.stores.backlog import Backlog
from forebay.stores.clients import Client, client_for
from forebay.stores.failures import Unsettled, explained, insist
from forebay.stores.settings import settings_for
from forebay.stores.store import Content, Item, pour

_REQUESTS_AT_ONCE = 16
_LARGE_FILES_AT_ONCE = 2
_PARTS_AT_ONCE = 4
_PART = 8 << 20
_RANGE = 32 << 20
_MOST_PARTS = 9000
_LARGEST_COPY = 4 << 30
_PAGE = 1000
_PAST_THE_END = re.compile("InvalidRange|Wanted range starting at")


class ObjectStore:
    def __init__(self, address: Address, connection: Connection | None, folder: Path) -> None:
        self._address = address
        self._prefix = f"{address.path.strip('/')}/".lstrip("/")
        self._settings = settings_for(address, connection, folder)

    def __repr__(self) -> str:
        return f"ObjectStore({str(self._address)!r})"

    def local_path(self, key: str) -> None:
        return None

    def url(self, key: str) -> str:
        return self._address.spell(quote(self._prefix + key, safe="/="))

    def options(self) -> dict[str, str]:
        options = dict(with_keys(self._settings))
        if "aws_access_key_id" in options and "AWS_SESSION_TOKEN" in os.environ:
            options.setdefault("aws_session_token", "")  # or deltalake adds the environment's
        return options

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        if stop is not None and stop <= start:
            return b""
        options: GetOptions = {}
        if start or stop:
            options["range"] = (start, stop) if stop else {"offset": start}
        try:
            with self._doing("read", key):
                return self._client.get(self._prefix + key, options=options).bytes().to_bytes()
        except SystemFault as fault:
            if _PAST_THE_END.search(str(fault)):  # where a local file reads as empty
                return b""
            raise

    def stat(self, key: str) -> Item | None:
        with suppress(FileNotFoundError), self._doing("read", key):
            return self._item(self._client.head(self._prefix + key))
        return None

    def list(self, folder: str = "", *, after: str = "") -> Iterator[Item]:
        # Only S3 and GCS can be trusted to start a listing at a key.
        offset = self._prefix + after if after and self._address.kind != "azure" else None
        with self._doing("list", folder):
            for page in self._client.list(self._prefix + folder, offset=offset, chunk_size=_PAGE):
                yield from (item for item in map(self._item, page) if item.key > after)

    def children(self, folder: str) -> tuple[builtins.list[Item], builtins.list[str]]:
        """The files and the folders directly in a folder."""
        with self._doing("list", folder):
            found = self._client.list_with_delimiter(self._prefix + folder)
        folders = [path.removeprefix(self._prefix) for path in found["common_prefixes"]]
        files = [self._item(meta) for meta in found["objects"]]
        return [file for file in files if file.key != folder.rstrip("/")], folders

    def is_folder(self, key: str) -> bool:
        """Of an empty object. Consoles, Hadoop and ADLS each have a way to make one a folder."""
        try:
            with self._doing("read", key):
                found = self._client.get(self._prefix + key, options={"head": True})
        except FileNotFoundError:  # its name is `key/`, which lists as `key`
            return True
        marked = key.endswith("_$folder$") or found.attributes.get("hdi_isfolder") == "true"
        return marked or any(self.children(f"{key}/"))

    def put(self, key: str, content: Content, backlog: Backlog | None = None) -> int:
        size = pour(content, buffer := io.BytesIO())
        self._put(key, buffer.getbuffer(), size)
        return size

    def put_new(self, key: str, data: bytes) -> bool:
        return insist(lambda: self._claim(key, data))

    def upload(self, files: Iterable[tuple[str, Path]]) -> None:
        sized = [(key, path, path.stat().st_size) for key, path in files]
        small = [one for one in sized if one[2] <= _PART]
        large = [one for one in sized if one[2] > _PART]
        side_by_side(lambda one: self._put(*one), small)
        side_by_side(lambda one: self._put(*one), large, _LARGE_FILES_AT_ONCE)

    def download(self, key: str, target: Path) -> None:
        if not self.download_version(self.stat(key) or self._missing(key), target):
            target.unlink(missing_ok=True)
            raise SystemFault(f"{self._spell(key)} changed while it was being read.")

    def download_version(self, item: Item, target: Path) -> bool:
        """Large files come in ranges, side by side. False if it is no longer as it was listed."""
        target.write_bytes(b"")
        starts = range(0, item.size or 1, _RANGE)
        return all(
            side_by_side(lambda at: self._read_range(item, at, target), starts, _PARTS_AT_ONCE)
        )

    def copy(self, key: str, to: str) -> None:
        if (self.stat(key) or self._missing(key)).size <= _LARGEST_COPY:
            with self._doing("copy", key):
                self._client.copy(self._prefix + key, self._prefix + to)
            return
        with TemporaryDirectory() as folder:
            self.download(key, Path(folder, "copy"))
            self.upload([(to, Path(folder, "copy"))])

    def delete(self, keys: Iterable[str]) -> None:
        side_by_side(lambda key: insist(lambda: self._delete(key)), [*keys])

    @property
    def _client(self) -> Client:
        return client_for(self._address, self._settings)

    def _doing(self, action: str, key: str) -> AbstractContextManager[None]:
        return explained(action, self._spell(key))

    def _spell(self, key: str) -> str:
        return self._address.spell(self._prefix + key)

    def _missing(self, key: str) -> Item:
        raise FileNotFoundError(f"There is no file at {self._spell(key)}.")

    def _item(self, meta: ObjectMeta) -> Item:
        # Azure quotes an ETag in a header, but not in a listing.
        version = (meta["e_tag"] or meta["last_modified"].isoformat()).strip('"')
        key, size = meta["path"].removeprefix(self._prefix), meta["size"]
        return Item(key, size, meta["last_modified"], f"{size}:{version}")

    def _put(self, key: str, data: memoryview | Path, size: int) -> None:
        part = max(_PART, size // _MOST_PARTS)
        with self._doing("write", key):
            self._client.put(
                self._prefix + key, data, chunk_size=part, max_concurrency=_PARTS_AT_ONCE
            )

    def _claim(self, key: str, data: bytes) -> bool:
        with self._doing("write", key), suppress(AlreadyExistsError, PreconditionError):
            self._client.put(self._prefix + key, data, mode="create")
            return True
        with suppress(FileNotFoundError):
            return self.get(key) == data
        # S3 answers 409 while another write is in flight, and the client calls that "taken".
        raise Unsettled(
            f"Could not write {self._spell(key)}: another write was in the way. "
            "Running again may help."
        )

    def _read_range(self, item: Item, start: int, target: Path) -> bool:
        options: GetOptions = {}
        if item.size > _RANGE:
            options["range"] = (start, min(start + _RANGE, item.size))
        with self._doing("read", item.key):
            response = self._client.get(self._prefix + item.key, options=options)
            if self._item(response.meta).mark != item.mark:
                return False
            with open(target, "r+b") as file:
                file.seek(start)
                file.writelines(response.stream(1 << 20))
        return True

    def _delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._doing("delete", key):
            self._client.delete(self._prefix + key)


def side_by_side[T, R](
    task: Callable[[T], R], items: Sequence[T], threads: int = _REQUESTS_AT_ONCE
) -> list[R]:
    """After a failure, the tasks that have not started are dropped."""
    if len(items) < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, items))
