"""Temporary folders that go away, also after a crash."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = "forebay-scratch-"
_SECONDS_TO_LOCK = 60


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new private folder. Its lock dies with the process, which lets the next one remove it."""
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with FileLock(folder / "lock"):
            (folder / "locked").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(Timeout, OSError):
            # Without this, a folder could be taken between its making and its locking.
            settled = time.time() - folder.stat().st_mtime > _SECONDS_TO_LOCK
            if settled or (folder / "locked").exists():
                with FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder, ignore_errors=True)
