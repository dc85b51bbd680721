"""Which paths a source's pattern takes, and the business date in each."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
_YEAR, _MONTH, _DAY = "[12][0-9]{3}", "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_TWO = "[0-9]{2}"


class _Field(NamedTuple):
    unit: str
    likely: str
    """The values that it can have. They tell a date from the other numbers in a name."""
    shape: str


_FIELDS = {
    "{date}": _Field(
        "date",
        f"{_YEAR}-{_MONTH}-{_DAY}|{_YEAR}{_MONTH}{_DAY}",
        f"[0-9]{{4}}-{_TWO}-{_TWO}|[0-9]{{8}}",
    ),
    "%Y": _Field("year", _YEAR, "[0-9]{4}"),
    "%y": _Field("short_year", _TWO, _TWO),
    "%m": _Field("month", _MONTH, _TWO),
    "%-m": _Field("month", "1[0-2]|0?[1-9]", "[0-9]{1,2}"),
    "%b": _Field("month", f"(?ai:{'|'.join(_MONTH_NUMBERS)})", f"(?ai:{'|'.join(_MONTH_NUMBERS)})"),
    "%B": _Field("month", f"(?ai:{'|'.join(_MONTHS)})", f"(?ai:{'|'.join(_MONTHS)})"),
    "%d": _Field("day", _DAY, _TWO),
    "%-d": _Field("day", "[12][0-9]|3[01]|0?[1-9]", "[0-9]{1,2}"),
    "%j": _Field("day_of_year", "[0-3][0-9]{2}", "[0-9]{3}"),
    "%H": _Field("hour", "[01][0-9]|2[0-3]", _TWO),
    "%M": _Field("minute", "[0-5][0-9]", _TWO),
    "%S": _Field("second", "[0-5][0-9]", _TWO),
}
_SHORT_FIRST = {"%-m": "[1-9]|1[0-2]", "%-d": "[1-9]|[12][0-9]|3[01]"}
"""For the other reading of a name such as 2026111."""
_UNITS = ("year", "month", "day", "hour", "minute", "second")
_UNFINISHED = (".tmp", ".part", ".filepart", ".crdownload")
_VISIBLE = r"(?![._]|~\$)"
_STAR, _DEEP = ["*"], ["**"]
_MOST_WILDCARDS = 8


class Match(NamedTuple):
    date: datetime | None = None
    problem: str | None = None
    """Why a path of the right shape has no business date."""


_UNDATED = Match()


class Pattern:
    """Raises ValueError for a pattern that cannot mean anything.

    Wildcards pass over hidden and unfinished names; a name that is spelled out is taken.
    """

    def __init__(self, text: str) -> None:
        segments = _segments(text + "**" if text.endswith("/") else text)
        fixed = next((n for n, one in enumerate(segments) if not _plain(one)), len(segments) - 1)
        self.folder = "".join("".join(one) + "/" for one in segments[:fixed])
        """The fixed folder: empty, or ending in a slash. Keys are the paths below it."""
        self._segments = [one for one in segments[fixed:] if one not in ([], ["."])]
        tokens = [token for one in self._segments for token in one]
        self.name = "".join(segments[-1]) if _plain(segments[fixed]) else None
        """The one file or folder that a pattern without wildcards and dates names."""
        self._units = tuple(_FIELDS[token].unit for token in tokens if token in _FIELDS)
        self.dated = bool(self._units)
        self.timed = "hour" in self._units
        self.wild = "*" in tokens or "**" in tokens
        _check(self._segments, tokens, self._units)
        last = segments[-1]
        self._may_be_folder = self.dated and "*" not in last and "." not in last
        self.deep = len(self._segments) > 1 or self._may_be_folder
        self._unfinished = tuple(x for x in _UNFINISHED if not text.lower().endswith(x))
        self._first = re.compile(self._regex("likely", "?"), re.DOTALL).fullmatch
        last_regex = self._regex("likely", "")
        run_together = any({*pair} == _SHORT_FIRST.keys() for pair in pairwise(tokens))
        for token, short_first in _SHORT_FIRST.items() if run_together else ():
            last_regex = last_regex.replace(f"({_FIELDS[token].likely})", f"({short_first})")
        self._last = re.compile(last_regex, re.DOTALL).fullmatch
        self._shaped = re.compile(self._regex("shape", "?"), re.DOTALL).fullmatch
        self._floats = run_together or (self.dated and tokens.count("*") + tokens.count("**") > 1)
        self._entered = re.compile(self._folder_regex(), re.DOTALL).fullmatch

    def match(self, key: str) -> Match | None:
        """What a path below the fixed folder is to this pattern. None: nothing."""
        if self._shaped(key) is None or key.lower().endswith(self._unfinished):
            return None
        if not self.dated:
            return _UNDATED
        first = self._first(key)
        if first is None:
            return _IMPOSSIBLE
        found = _read_date(self._units, first.groups())
        last = self._last(key) if self._floats else None
        return _AMBIGUOUS if last and _read_date(self._units, last.groups()) != found else found

    def enters(self, folder: str) -> bool:
        """Whether a folder, given with its last slash, could hold a match."""
        return self._entered(folder) is not None

    def folders_of(self, date: datetime | None) -> set[str]:
        """The deepest folder that is known to hold a date's files, in each spelling."""
        known = []
        for one in self._segments[: None if self._may_be_folder else -1]:
            if date is None or "*" in one or one == _DEEP:
                break
            known += [*one, "/"]
        return {
            "".join(_spell(token, date, plain, padded) for token in known if date)
            for plain in ("%Y-%m-%d", "%Y%m%d")
            for padded in (False, True)
        }

    def _regex(self, values: str, lazy: str) -> str:
        regex = "".join(_segment_regex(one, values, lazy) for one in self._segments)[:-1]
        return regex + (f"(?:/{_VISIBLE}[^/]+)*" if self._may_be_folder else "")

    def _folder_regex(self) -> str:
        regex = ""
        for one in reversed(
            [*self._segments, _DEEP] if self._may_be_folder else self._segments[:-1]
        ):
            regex = f"(?:{_segment_regex(one, 'shape', '')}{regex})?"
        return regex


_IMPOSSIBLE = Match(problem="The date in its name is not in the calendar")
_CONTRADICTORY = Match(problem="The dates in its path contradict each other")
_AMBIGUOUS = Match(problem="Its path has more than one date where the pattern could find {date}")


def _tokens(text: str) -> Iterator[str]:
    """Single characters, `**`, and the keys of `_FIELDS`."""
    for found in re.finditer(r"\{date:([^{}]*)\}|\{date\}|(?i:(\{\s*date\b))|\*\*+|.", text, re.S):
        if found[2]:
            raise ValueError("expected {date}, or {date:FORMAT} as in {date:%m-%d-%Y}")
        if found[1] is None:
            yield "**" if found[0].startswith("**") else found[0]
            continue
        if "%" not in found[1]:
            raise ValueError(f"expected a format such as {{date:%Y%m%d}}, but found {found[0]}")
        for token in re.findall(r"%-?.?|.", found[1], re.DOTALL):
            if token.startswith("%") and token != "%%" and token not in _FIELDS:
                codes = " ".join(code for code in _FIELDS if code.startswith("%"))
                raise ValueError(f"{found[0]} has {token}, but a name's date can use only {codes}")
            yield "%" if token == "%%" else token


def _segments(text: str) -> list[list[str]]:
    """The tokens of each folder and of the file's name. `**` is always a segment of its own."""
    segments: list[list[str]] = [[]]
    for token in _tokens(text):
        if token == "/":
            segments.append([])
        elif segments[-1] == _DEEP:
            segments.append(["*", token])
        else:
            segments[-1].append("*" if token == "**" and segments[-1] else token)
    return [*segments, _STAR] if segments[-1] == _DEEP else segments


def _plain(segment: list[str]) -> bool:
    return all(len(token) == 1 and token != "*" for token in segment)


def _check(segments: list[list[str]], tokens: list[str], units: tuple[str, ...]) -> None:
    if tokens.count("*") + tokens.count("**") > _MOST_WILDCARDS:
        raise ValueError(f"a pattern can have at most {_MOST_WILDCARDS} wildcards")
    if len(segments) > 1 and [".", "."] in segments:
        raise ValueError("`..` cannot come after a wildcard or a date")
    implied = {"date": _UNITS[:3], "short_year": _UNITS[:1], "day_of_year": _UNITS[1:3]}
    given = {one for unit in units for one in implied.get(unit, (unit,))}
    if missing := [unit for unit in _UNITS[: len(given)] if unit not in given]:
        raise ValueError(f"the date in the pattern has no {missing[0]}. Add it, or use * instead")


def _segment_regex(segment: list[str], values: str, lazy: str) -> str:
    if segment == _DEEP:
        return f"(?:{_VISIBLE}[^/]+/)*{lazy}"
    parts = [_VISIBLE] if segment[0] == "*" else []
    for place, token in enumerate(segment):
        if token == "*":
            parts.append(f"[^/]*{lazy}")
        elif token in _FIELDS:
            # Between two wildcards, a date could otherwise start in the middle of a number.
            adrift = place and segment[place - 1] == "*" and "*" in segment[place:]
            parts.append(f"{'(?<![0-9])' if adrift else ''}({getattr(_FIELDS[token], values)})")
        else:
            parts.append(re.escape(token))
    return "".join(parts) + "/"


def _spell(token: str, date: datetime, plain: str, padded: bool) -> str:
    if token not in _FIELDS:
        return token
    spelled = date.strftime(plain if token == "{date}" else token.replace("-", ""))
    return spelled.lstrip("0") if "-" in token and not padded else spelled


@lru_cache(maxsize=4096)
def _read_date(units: tuple[str, ...], texts: tuple[str, ...]) -> Match:
    pairs: list[tuple[str, int]] = []
    for unit, text in zip(units, texts, strict=True):
        if unit == "date":
            digits = text.replace("-", "")
            pairs += zip(_UNITS, map(int, (digits[:4], digits[4:6], digits[6:])), strict=False)
        else:
            pairs.append((unit, int(text) if text.isdigit() else _MONTH_NUMBERS[text[:3].lower()]))
    given = dict(pairs)
    short = given.get("short_year", 0)
    year = given.get("year", short + (2000 if short < 69 else 1900))
    month, day = given.get("month", 1), given.get("day", 1)
    try:
        if "day_of_year" in given:
            counted = datetime(year, 1, 1) + timedelta(given["day_of_year"] - 1)
            if counted.year != year:
                return _IMPOSSIBLE
            month, day = counted.month, counted.day
        hour, minute, second = (given.get(unit, 0) for unit in _UNITS[3:])
        date = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return _IMPOSSIBLE
    actual = {unit: getattr(date, unit) for unit in _UNITS}
    actual |= {"short_year": year % 100, "day_of_year": date.timetuple().tm_yday}
    return Match(date) if all(actual[unit] == value for unit, value in pairs) else _CONTRADICTORY
