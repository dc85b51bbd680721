"""Tells a local file that is missing from one that cannot be reached."""

from pathlib import Path


def is_missing(path: Path) -> bool:
    """Raises for a folder that may not be entered, where `Path.exists` would just say no."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return True
    return False
