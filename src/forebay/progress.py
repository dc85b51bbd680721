"""How long work tells its caller where it is."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Called with a step's label, the units done and the units in all, from any thread."""


def silent(label: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""
