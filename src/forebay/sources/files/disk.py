"""Files on this machine."""

import errno
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from forebay.errors import SystemFault
from forebay.paths import MISSING
from forebay.sources.files.origin import Entry, Search, digest_file
from forebay.sources.offer import Fetched

_SMALL = 1 << 20
_CLOCK_TICK = 0.02


class Disk:
    has_folders = True

    def __init__(self, start: Path, avoided: tuple[str, ...] = ()) -> None:
        """`avoided` are real paths of folders, each with its last separator, that links skip."""
        self._start = str(start)
        self._avoided = avoided

    def full_path(self, path: str) -> str:
        return os.path.join(self._start, os.path.expanduser(path) if path[:1] == "~" else path)

    def walk(self, folder: str, search: Search) -> Iterator[Entry]:
        root = self.full_path(folder)
        pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
        while pending:
            below, links = pending.pop()
            # A link may lead to a folder that holds the lake.
            real = real_folder(root + below) if links else None
            for found in _scan(root + below):
                if real and f"{real}{found.name}/".startswith(self._avoided):
                    continue
                key = below + found.name
                try:
                    if search.takes(key) and found.is_file():
                        yield _entry(key, found.stat())
                    elif search.deep and search.enters(key + "/") and found.is_dir():
                        if not found.is_symlink():
                            pending.append((key + "/", links))
                        elif self._may_follow(found.path, (*links, root + below)):
                            pending.append((key + "/", (*links, root + below)))
                except OSError as error:
                    if not (isinstance(error, MISSING) or error.errno == errno.ELOOP):
                        raise

    def stat(self, folder: str, key: str) -> Entry | None:
        try:
            found = os.stat(self.full_path(folder + key))
        except MISSING:
            return None
        return _entry(key, found) if stat.S_ISREG(found.st_mode) else None

    def children(self, folder: str) -> list[tuple[str, bool]] | None:
        path = self.full_path(folder)
        return [(one.name, one.is_dir()) for one in _scan(path)] if os.path.isdir(path) else None

    def fetch(self, folder: str, entry: Entry, target: Path) -> Fetched | None:
        path = self.full_path(folder + entry.key)
        # A second write within one tick of the file system's clock would leave the mark as it is.
        if 0 <= (age := time.time() - (entry.changed or 0)) < _CLOCK_TICK:
            time.sleep(_CLOCK_TICK - age)
        try:
            fetched = (_copy_small if entry.size <= _SMALL else _copy_large)(path, target)
            unchanged = _mark(os.stat(path)) == entry.mark and fetched.size == entry.size
        except OSError as error:
            if isinstance(error, MISSING) and error.filename == path:
                return None
            raise SystemFault(f"Could not copy {path} to {target}: {error.strerror}.") from error
        return fetched if unchanged else None

    def close(self) -> None:
        pass

    def _may_follow(self, link: str, came_through: tuple[str, ...]) -> bool:
        """Not into the lake, and not in a circle."""
        target = real_folder(link)
        return not target.startswith(self._avoided) and not any(
            real_folder(folder).startswith(target) for folder in came_through
        )


def real_folder(path: str | Path) -> str:
    return os.path.realpath(path).replace(os.sep, "/").rstrip("/") + "/"


def _scan(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except MISSING:
        return
    except OSError as error:
        raise SystemFault(f"Could not list the folder {folder}: {error.strerror}.") from error


def _mark(found: os.stat_result) -> str:
    # On Windows the ctime is the time of creation, so the mtime has to be part of it.
    return f"{found.st_size}:{found.st_ctime_ns}:{found.st_mtime_ns}"


def _entry(key: str, found: os.stat_result) -> Entry:
    changed = found.st_mtime if os.name == "nt" else found.st_ctime
    return Entry(key, found.st_size, _mark(found), found.st_mtime, changed)


def _copy_small(path: str, target: Path) -> Fetched:
    with open(path, "rb", buffering=0) as file:
        data = file.readall()
    with open(target, "wb") as copy:
        copy.write(data)
    digest = hashlib.sha256(data).hexdigest()
    return Fetched(digest, digest, len(data))


def _copy_large(path: str, target: Path) -> Fetched:
    shutil.copyfile(path, target)
    return digest_file(target)
