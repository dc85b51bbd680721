"""The grammar of delimited text, and where its rows end."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from forebay.formats.limits import MOST_COLUMNS
from forebay.formats.lines import whole_lines

_QUOTES_TO_LOOK_BACK = 500


@dataclass(frozen=True)
class Dialect:
    """A quote opens a field only at its start. Text after the closing quote spoils the row."""

    separator: str
    quote: str
    escape: str
    padded: bool
    """Whether spaces before a field are not part of it."""

    @cached_property
    def _parts(self) -> tuple[str, str, str, str]:
        """Patterns for the separator, the padding, a quoted field and an unquoted one."""
        s, q, e = re.escape(self.separator), re.escape(self.quote), re.escape(self.escape)
        quoted = f"{q}[^{q}{e}]*+(?:(?:{q}{q}{f'|{e}.' if e else ''})[^{q}{e}]*+)*+{q}"
        plain = f"[^{s}{e}\r\n]*+"
        if len(self.separator.encode()) > 1:
            plain = f"(?:(?!{s})[^{e}\r\n])*+"
        bare = f"{plain}(?:{e}(?:\r\n|.){plain})*+" if e else plain
        return s, " *+" if self.padded else "", quoted if q else "(?!)", bare

    @cached_property
    def _field(self) -> str:
        _, pad, quoted, bare = self._parts
        return f"{pad}(?:{quoted}|(?!{re.escape(self.quote) or '(?!)'})){bare}"

    @cached_property
    def row(self) -> re.Pattern[bytes]:
        """Matches one row with its line end, spoilt or not."""
        return _compile(f"{self._field}(?:{self._parts[0]}{self._field})*+(?:\r\n|\n|\r)")

    @cached_property
    def sound_row(self) -> re.Pattern[bytes]:
        """Matches one row that has nothing but spaces after each closing quote."""
        separator, pad, quoted, bare = self._parts
        field = f"{pad}(?:{quoted} *?|(?!{re.escape(self.quote) or '(?!)'}){bare})"
        return _compile(f"(?:{field}{separator})*+{field}(?:\r\n|\n|\r)")

    @cached_property
    def _rows(self) -> re.Pattern[bytes]:
        return re.compile(b"(?:%s)*+" % self.row.pattern, re.DOTALL)

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        separator, pad, quoted, bare = self._parts
        return _compile(f"{pad}({quoted})?({bare})({separator}|\r|\n|\\Z)")

    @cached_property
    def unescaped(self) -> dict[str, str]:
        """What each escape stands for. Before any other character, as in a path, it is text."""
        marks = (self.escape, self.quote, self.separator, "\n", "\r")
        return {self.escape + mark: mark for mark in marks if mark and self.escape}

    def cells(self, row: bytes) -> list[str]:
        """One row's cells, up to just past the limit. For the few rows that show a file's shape."""
        if not self._has_marks(row):
            cells = row.decode(errors="replace").rstrip("\r\n").split(self.separator, MOST_COLUMNS)
            return [cell.lstrip(" ") for cell in cells] if self.padded else cells
        cells = []
        for found in self._cell.finditer(row):
            quoted, bare, end = (part.decode(errors="replace") for part in found.groups(b""))
            cell = quoted[1:-1].replace(self.quote * 2, self.quote) + bare
            cells.append(cell.replace(self.escape + self.quote, self.quote))
            if end != self.separator or len(cells) > MOST_COLUMNS:
                break
        return cells

    def has_width(self, row: bytes, width: int) -> bool:
        """Whether this is one row of so many fields."""
        return bool(_row_of_width(self._field, self._parts[0], width).fullmatch(row))

    def rows(self, data: bytes) -> Iterator[bytes]:
        """The rows of a block, up to a quote that it does not close."""
        offset = 0
        while found := self.row.match(data, offset):
            yield found[0]
            offset = found.end()

    def whole_rows(self, data: bytes) -> int:
        """Where the last whole row of a block ends. The block starts at a row."""
        stop = whole_lines(data)
        if not self._has_marks(data):
            return stop
        if len(self.separator) == 1 and (end := self._look_back(data, stop)):
            return end
        found = self._rows.match(data, 0, stop)
        return found.end() if found else 0

    def _has_marks(self, data: bytes) -> bool:
        return any(mark and mark.encode() in data for mark in (self.quote, self.escape))

    def _look_back(self, data: bytes, stop: int) -> int:
        """Finds a line end outside quotes from the last few quotes alone; 0 if they do not tell.

        An even run of quotes changes nothing. An odd run at a field's start opens or closes a
        field, and an odd run anywhere else always leaves the text outside quotes. An escape among
        them could undo all that.
        """
        quote, at = ord(self.quote), stop
        toggles: list[int] = []
        for _ in range(_QUOTES_TO_LOOK_BACK):
            at = last = data.rfind(quote, 0, at)
            while at > 0 and data[at - 1] == quote:
                at -= 1
            if last >= 0 and (last - at) % 2:
                continue
            if last >= 0 and self._starts_field(data, at):
                toggles.append(at)
            elif len(toggles) % 2 == 0:
                escapes = self.escape and data.find(self.escape.encode(), max(at - 1, 0)) >= 0
                return 0 if escapes else stop
            else:
                at = stop = whole_lines(data, toggles[0])
                toggles = []
        return 0

    def _starts_field(self, data: bytes, at: int) -> bool:
        while self.padded and at and data[at - 1] == ord(" "):
            at -= 1
        return not at or data.endswith((self.separator.encode(), b"\n", b"\r"), 0, at)


@lru_cache(maxsize=256)
def dialect_of(separator: str, quote: str, escape: str | None, padded: bool) -> Dialect:
    """Files that are written alike share one dialect, and so its compiled patterns."""
    escape = "" if escape in (None, quote) else str(escape)
    return Dialect(separator, quote, escape, padded and " " not in separator)


@lru_cache(maxsize=256)
def _row_of_width(field: str, separator: str, width: int) -> re.Pattern[bytes]:
    return _compile(f"(?:{field}{separator}){{{width - 1}}}+{field}[\r\n]*")


def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL)
