"""Finds the date in file names, and the pattern that some names have in common."""

import re
from functools import cache
from itertools import takewhile
from typing import NamedTuple

DATE = "\0"
"""Stands for the date in a name."""

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_TIME = r"([T_ .-]?)(?:[01]\d|2[0-3])([-:._]?)[0-5]\d\3[0-5]\d"
_SPELLINGS = [
    (re.compile(rf"(?<!\d){shape}(?!\d)", re.ASCII), formats)
    for shape, formats in (
        (rf"{_YEAR}([-_./]?){_MONTH}\1{_DAY}{_TIME}", [r"%Y\1%m\1%d\2%H\3%M\3%S"]),
        (rf"{_YEAR}([-_./ ]?){_MONTH}\1{_DAY}", [r"%Y\1%m\1%d"]),
        (rf"{_YEAR}/(\w+=){_MONTH}/(\w+=){_DAY}", [r"%Y/\1%m/\2%d"]),
        (rf"{_DAY}([-_. ]?){_DAY}\1{_YEAR}", [r"%d\1%m\1%Y", r"%m\1%d\1%Y"]),
        (rf"\d\d?([-_.])\d\d?\1{_YEAR}", [r"%-d\1%-m\1%Y", r"%-m\1%-d\1%Y"]),
        (rf"{_DAY}([-_. ]?){_MONTH_NAME}\1{_YEAR}", [r"%d\1%b\1%Y"]),
        (rf"{_YEAR}([-_.]?){_MONTH}", [r"%Y\1%m"]),
    )
]
_EXTENSION = re.compile(r"(?i)(\.[a-z]\w{0,7})?(\.(gz|bz2|zst|zip))?$")
_SERIAL = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}|\d+")
_TOKEN = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)


class Name(NamedTuple):
    marked: str
    """The path, with `DATE` in place of its date."""
    date_formats: tuple[str, ...]
    """The ways in which that date could be read."""

    @property
    def stem(self) -> str:
        """The same for files that differ only in their date, numbers and extension."""
        return outline(self.marked)

    @property
    def extension(self) -> str:
        found = _EXTENSION.search(self.marked)
        return (found[1] or "").lower() if found else ""


def outline(key: str) -> str:
    """The same for paths that differ only in their numbers and extension."""
    return _SERIAL.sub("#", _EXTENSION.sub("", key, count=1))


@cache
def read_name(key: str) -> Name:
    for shape, formats in _SPELLINGS:
        if matches := list(shape.finditer(key)):
            found = matches[-1]
            marked = key[: found.start()] + DATE + key[found.end() :]
            return Name(marked, tuple(map(found.expand, formats)))
    return Name(key, ())


def dated_patterns(keys: list[str]) -> list[str]:
    """Patterns with a date that may fit these paths, if most of them have one."""
    names = [name for name in map(read_name, keys) if name.date_formats]
    if 2 * len(names) <= len(keys):
        return []
    before, after = zip(*(name.marked.split(DATE) for name in names), strict=True)
    tokens = dict.fromkeys(
        "{date}" if format in ("%Y-%m-%d", "%Y%m%d") else f"{{date:{format}}}"
        for name in names
        for format in name.date_formats
    )
    # A format without padding reads the padded names too.
    loose = [token for token in tokens if "%-" in token]
    return [
        common_pattern(list(before)) + one + common_pattern(list(after)) for one in loose or tokens
    ]


def common_pattern(paths: list[str]) -> str:
    """What the paths share, with a * in each folder or name where they differ."""
    split = [path.split("/") for path in paths]
    if len(set(map(len, split))) > 1:
        return "**/" + _common([segments[-1] for segments in split])
    return "/".join(_common(list(segments)) for segments in zip(*split, strict=True))


def common_start(lists: list[list[str]]) -> list[str]:
    same = takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))
    return [words[0] for words in same]


def _common(texts: list[str]) -> str:
    words = [_TOKEN.findall(text) for text in dict.fromkeys(texts)]
    if len(words) == 1:
        shared = texts[0]
    else:
        start = common_start(words)
        end = common_start([one[len(start) :][::-1] for one in words])
        shared = "".join(start) + "*" + "".join(reversed(end))
    # A pattern cannot hold its own marks, or bytes that are not text, but * matches them.
    return re.sub(r"\*+", "*", re.sub(r"(?i)\{(?=\s*date\b)|[\udc80-\udcff]", "*", shared))


def feed_name(pattern: str, folder: str) -> str:
    """The words of a pattern's last part that has any, or else the folder's name."""
    fixed = re.sub(r"\{date[^}]*\}|\*|\w+=", " ", _EXTENSION.sub("", pattern, count=1))
    for part in reversed([folder, *fixed.split("/")]):
        if words := re.findall(r"[^\W_]+", part):
            return "_".join(words).lower()
    return "feed"
