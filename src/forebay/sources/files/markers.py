"""Files by which a sender says that its deliveries are complete."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from forebay.definition.address import Address
from forebay.definition.pattern import Pattern
from forebay.sources.files.listing import File, Listing

_TIME_TOKENS = {"hour": "%H", "minute": "%M", "second": "%S"}


class Markers:
    """A marker stands for the files in and below its folder; with `{date}`, for that date's."""

    def __init__(
        self, marker: str, source: Listing, elsewhere: Listing | None, day: datetime | None
    ) -> None:
        """`elsewhere` lists the marker as a path of its own. `day` dates the undated files."""
        self._address = Address.parse(marker)
        self._source, self._elsewhere, self._day = source, elsewhere, day
        path = self._address.path
        near = self._address.kind == "local" and not path.startswith(("/", "../", "./", "~/"))
        self._near = Pattern(f"**/{path}") if near else None
        # It stands for the whole of its day, hour or minute.
        self._unstated: dict[str, Any] = {
            unit: 0 for unit, token in _TIME_TOKENS.items() if token not in path
        }
        self._found: set[tuple[str, str]] = set()

    def __str__(self) -> str:
        return str(self._address)

    def look(self) -> Callable[[File], bool]:
        """Tells which files have their marker now."""
        near, far = self._beside_files(), self._elsewhere.files() if self._elsewhere else []
        self._found = {_identity(one) for one in near + far}
        depth = self._address.path.count("/") + 1
        dates: dict[str, set[datetime | None]] = {}
        for marker, folders in [
            *((one, one.entry.key.split("/")[:-depth]) for one in near),
            *((one, []) for one in far),
        ]:
            if marker.problem is None:
                dates.setdefault("/".join(folders), set()).add(marker.date)

        def marked(file: File) -> bool:
            folders, date = file.entry.key.split("/")[:-1], file.date or self._day
            above = (dates.get("/".join(folders[:n]), ()) for n in range(len(folders) + 1))
            if date is None:
                return any(above)
            period = date.replace(**self._unstated)
            return any(None in found or period in found for found in above)

        return marked

    def is_marker(self, file: File) -> bool:
        beside = self._near is not None and self._near.match(file.entry.key) is not None
        return beside or _identity(file) in self._found

    def _beside_files(self) -> list[File]:
        if self._near is None:
            return []
        folder, pattern = self._source.scope()
        reach = [pattern, self._near] if "/" in self._address.path else [pattern]
        return self._source.search(folder, self._near, *reach)


def _identity(file: File) -> tuple[str, str]:
    return file.entry.key.rpartition("/")[2], file.entry.mark
