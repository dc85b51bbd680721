"""A folder as a store."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from forebay.stores.store import Item

_SYNCS_AT_ONCE = 8


@dataclass(frozen=True)
class LocalStore:
    root: Path

    def local_path(self, key: str) -> Path:
        return self.root / key

    def url(self, key: str) -> str:
        return self.local_path(key).absolute().as_uri()

    def options(self) -> dict[str, str]:
        return {}

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        with open(self.local_path(key), "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def stat(self, key: str) -> Item | None:
        try:
            return _item(key, self.local_path(key).stat())
        except FileNotFoundError:
            return None

    def list(self, folder: str = "", *, after: str = "") -> Iterator[Item]:
        prefix = f"{folder.rstrip('/')}/" if folder else ""
        with suppress(FileNotFoundError), os.scandir(self.local_path(folder)) as entries:
            for entry in entries:
                key = prefix + entry.name
                if entry.is_dir():
                    yield from self.list(key, after=after)
                elif key > after:
                    with suppress(FileNotFoundError):
                        yield _item(key, entry.stat())

    def put(self, key: str, data: bytes | memoryview) -> None:
        with self._draft(key) as draft:
            _write(draft, data)
            draft.replace(self.local_path(key))

    def put_new(self, key: str, data: bytes) -> bool:
        with self._draft(key) as draft:
            _write(draft, data)
            try:
                os.link(draft, self.local_path(key))
            except FileExistsError:
                return False
        return True

    def upload(self, files: Iterable[tuple[str, Path]]) -> None:
        targets = {self.local_path(key): source for key, source in files}
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync, targets.values()))
            folders = {changed for target in targets for changed in _make_folder(target.parent)}
            for target, source in targets.items():
                _link(source, target)
            list(pool.map(_sync, folders))

    def download(self, key: str, target: Path) -> None:
        shutil.copyfile(self.local_path(key), target)

    def copy(self, key: str, to: str) -> None:
        self.upload([(to, self.local_path(key))])

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.local_path(key).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(key).parents[:-1]:
                    (self.root / folder).rmdir()

    @contextmanager
    def _draft(self, key: str) -> Iterator[Path]:
        """A hidden name beside the key, so that the key itself never shows half a file."""
        folder = self.local_path(key).parent
        changed = _make_folder(folder)
        draft = _hidden(folder)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
        for one in changed:
            _sync(one)


def _item(key: str, found: os.stat_result) -> Item:
    modified = datetime.fromtimestamp(found.st_mtime, UTC)
    return Item(key, found.st_size, modified, f"{found.st_size}:{found.st_ctime_ns}")


def _hidden(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex}.tmp"


def _make_folder(folder: Path) -> list[Path]:
    """Returns the folders that must be synced once a file has been put in this one."""
    changed = [folder]
    while not changed[-1].exists():
        changed.append(changed[-1].parent)
    folder.mkdir(parents=True, exist_ok=True)
    return changed


def _write(path: Path, data: bytes | memoryview) -> None:
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # the name is taken, or the source is on another file system
        draft = _hidden(target.parent)
        shutil.copyfile(source, draft)
        _sync(draft)
        draft.replace(target)


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
