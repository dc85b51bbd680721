"""Exceptions. Bad data is never one of them: it becomes a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager


class ForebayError(Exception):
    """The root of everything that Forebay raises."""

    exit_code = 4

    def to_json(self) -> dict[str, object]:
        return {"error": str(self), "exit_code": self.exit_code}


class UsageError(ForebayError):
    """The command or its arguments are wrong."""

    exit_code = 2


class DefinitionError(UsageError):
    """The project file is wrong."""


class RebuildNeeded(UsageError):
    """The table no longer follows from the definition and the ledger."""


class NothingArrived(ForebayError):
    """The wait timed out, or the requested date has no delivery."""

    exit_code = 3


class SystemFault(ForebayError):
    """A disk, network or server failed. Running again may help."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional library, so that a missing one names its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs the package '{error.name}', which comes with Forebay's '{extra}' extra. "
            f"In Forebay's source folder, run: pip install '.[{extra}]'"
        ) from error
