"""A folder as a store."""

import os
import shutil
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
lazy import ctypes

from forebay.stores.backlog import Backlog
from forebay.stores.store import Content, Item, pour

_SYNCS_AT_ONCE = 8
_MANY_FILES = 200
_WORTH_FORGETTING = 2**22
_FULL_USE = os.R_OK | os.W_OK
_TRIES_TO_KEEP_A_FOLDER = 10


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
        with open(os.path.join(self.root, key), "rb") as file:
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

    def put(self, key: str, content: Content, backlog: Backlog | None = None) -> int:
        return self._store(key, content, os.replace, backlog)

    def put_new(self, key: str, data: bytes) -> bool:
        try:
            self._store(key, data, os.link)
        except FileExistsError:
            if not self.local_path(key).exists():
                raise
            return self.get(key) == data
        return True

    def upload(self, files: Iterable[tuple[str, Path]]) -> None:
        sources = dict(files)
        if not sources:
            return
        if _are_many(sources):
            self._upload_many(sources)
            return
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync, sources.values()))
            for key, source in sources.items():
                _in_its_folder(self.local_path(key), partial(_link, source))
            list(pool.map(_sync_folder, self._folders_above(sources)))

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

    def _upload_many(self, sources: dict[str, Path]) -> None:
        """One sync of the whole file system takes the place of two for each file."""
        for key, source in sources.items():
            target = f"{self.root}/{key}"
            try:  # the usual case, in a third less time
                os.mkdir(os.path.dirname(target))
                os.link(source, target)
            except OSError:
                _in_its_folder(Path(target), partial(_link, source))
        for zone in {key.partition("/")[0] for key in sources}:
            _sync_file_system(self.root / zone)

    def _store(
        self,
        key: str,
        content: Content,
        name: Callable[[Path, Path], None],
        backlog: Backlog | None = None,
    ) -> int:
        def settle(draft: Path, size: int, drafting: ExitStack) -> None:
            with drafting:
                _sync(draft, forget=size > _WORTH_FORGETTING)
                name(draft, self.local_path(key))
            for folder in self._folders_above([key]):
                _sync_folder(folder)

        def write(target: Path) -> int:
            with ExitStack() as drafting:
                draft = drafting.enter_context(_draft(target))
                with draft.open("wb") as file:
                    size = pour(content, file)
                rest = partial(settle, draft, size, drafting.pop_all())
            if backlog:
                backlog.add(rest)
            else:
                rest()
            return size

        return _in_its_folder(self.local_path(key), write)

    def _folders_above(self, keys: Iterable[str]) -> set[Path]:
        """Those to sync after writing. One that exists may be the unsynced work of a killed run."""
        folders = {self.root / folder for key in keys for folder in Path(key).parents}
        # The folder that holds the lake's own name may be closed to us, or on a read-only disk.
        return folders | {self.root.parent} if os.access(self.root.parent, _FULL_USE) else folders


@contextmanager
def syncing(paths: Collection[Path]) -> Iterator[None]:
    """Lets the disk take one folder's files meanwhile, so that `upload` has little to wait for."""
    backlog = Backlog()
    if _are_many(paths):
        backlog.add(partial(_sync_file_system, next(iter(paths)).parent))
    else:
        for path in paths:
            backlog.add(partial(_sync, path))
    yield
    backlog.clear()  # a write's failure is reported to one sync only


def _are_many(files: Sized) -> bool:
    return len(files) > _MANY_FILES and sys.platform == "linux"


def _item(key: str, found: os.stat_result) -> Item:
    modified = datetime.fromtimestamp(found.st_mtime, UTC)
    return Item(key, found.st_size, modified, f"{found.st_size}:{found.st_ctime_ns}")


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    """A hidden name beside the target, so that the target itself never shows half a file."""
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _in_its_folder[T](target: Path, write: Callable[[Path], T]) -> T:
    """Another run removes a folder that it finds empty, which a new one is for a moment."""
    tries_left = _TRIES_TO_KEEP_A_FOLDER
    while True:
        tries_left -= 1
        try:
            os.makedirs(target.parent, exist_ok=True)
            return write(target)
        except FileNotFoundError, FileExistsError:
            if not tries_left or target.exists():
                raise


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileNotFoundError:
        raise
    except OSError:  # the name is taken, or the source is on another file system
        with _draft(target) as draft:
            shutil.copyfile(source, draft)
            _sync(draft)
            draft.replace(target)


def _sync_folder(folder: Path) -> None:
    if os.name != "nt":
        with suppress(FileNotFoundError):  # another run has removed the file, and then its folder
            _sync(folder)


def _sync(path: Path, forget: bool = False) -> None:
    """`forget` frees its cached pages, which take the next file faster than untouched ones do."""
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if forget and sys.platform == "linux":
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def _sync_file_system(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)
