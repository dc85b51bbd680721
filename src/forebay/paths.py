"""Tells a local file that is missing from one that cannot be reached."""

from pathlib import Path

MISSING = (FileNotFoundError, NotADirectoryError)


def is_missing(path: Path) -> bool:
    """Raises for a folder that may not be entered, where `Path.exists` would just say no."""
    try:
        path.stat()
    except MISSING:
        return True
    return False


def is_file(path: Path) -> bool:
    return not is_missing(path) and path.is_file()
