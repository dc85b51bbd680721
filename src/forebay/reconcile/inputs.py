"""Tells whether a file that is about to be written is one that something reads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forebay.definition.address import Address
from forebay.errors import ForebayError
from forebay.sources.files.listing import Listing
from forebay.sources.locating import local_files
lazy from forebay.sources.databases.connecting import whereabouts


class Input(NamedTuple):
    """A side or a source as its user named it, and where relative paths start."""

    location: str
    start: Path


def inputs_among(sides: Iterable[object], start: Path) -> tuple[Input, ...]:
    named = (one for one in sides if isinstance(one, str | os.PathLike))
    return tuple(Input(os.fspath(one), start) for one in named if one)


def taken(paths: Iterable[Path], inputs: Iterable[Input]) -> Iterator[tuple[Path, Input]]:
    """Each path that an input reads, or would read once it is written."""
    by_name = {os.path.realpath(path): path for path in paths}
    by_file = {_identity(path): path for path in by_name.values() if os.path.isfile(path)}
    for one in dict.fromkeys(inputs):
        # Whatever reads an input tells of its faults.
        with suppress(ForebayError, OSError, ValueError):
            if (location := _on_this_machine(one)) is None:
                continue
            with Listing(location, one.start, {}) as listing:
                folder, pattern = listing.scope()
                root = Address("local", folder).local(one.start)
                below = os.path.join(os.path.realpath(root), "")
                missing = listing.pattern.name and not root.is_dir()  # or a feed's name
                listed = not (missing or (root / "_delta_log").is_dir())
                for name, path in by_name.items() if listed else ():
                    key = name.removeprefix(below).replace(os.sep, "/")
                    if name.startswith(below) and pattern.match(key):
                        yield path, one
                # A link gives a file a name that no pattern shows.
                for file in local_files(listing, listing.files(), root) if by_file else ():
                    if linked := by_file.get(_identity(file)):
                        yield linked, one


def _on_this_machine(one: Input) -> str | None:
    if one.location.startswith("sqlite") and "://" in one.location:
        return str(whereabouts(one.location, one.start)[-1])
    return one.location if Address.parse(one.location).kind == "local" else None


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino
