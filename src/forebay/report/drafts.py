"""Output files appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from forebay.errors import UsageError

_WRONG_FOLDER = (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft, in a folder of its own, that takes the place of `path` when the block ends."""
    if path.is_dir():
        raise UsageError(f"--out: expected a file's name, found the folder '{path}'.")
    if path.exists() and not path.is_file():
        raise UsageError(f"--out: expected a file's name, found the device or pipe '{path}'.")
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        drafts = TemporaryDirectory(prefix=".forebay-", dir=target.parent)
    except _WRONG_FOLDER as error:
        raise UsageError(f"--out: cannot write in '{path.parent}': {error.strerror}.") from None
    with drafts as folder:
        draft = Path(folder, path.name)
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
