"""Finds the date in file names, and the pattern that some names have in common."""

import re
from calendar import month_name
from functools import cache
from itertools import takewhile
from typing import NamedTuple

DATE = "\0"
"""Stands for the date in a name."""

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_BARE_MONTH, _BARE_DAY = "(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_START, _END = r"(?<![^\W_])", r"(?![^\W_])"
_ANY_MONTH = "|".join([*month_name[1:], _MONTH_NAME])
_MONTH_WORD = re.compile(rf"(?i){_START}(?:{_ANY_MONTH}){_END}")
_TIME = r"([T_ .-]?)(?:[01]\d|2[0-3])([-:._]?)[0-5]\d\3[0-5]\d"
_SPELLINGS = [
    (re.compile(rf"(?<!\d){shape}(?!\d)", re.ASCII), formats)
    for shape, formats in (
        (rf"{_YEAR}([-_./]?){_MONTH}\1{_DAY}{_TIME}", [r"%Y\1%m\1%d\2%H\3%M\3%S"]),
        (rf"{_YEAR}([-_. ]?){_MONTH}\1{_DAY}", [r"%Y\1%m\1%d"]),
        (rf"{_YEAR}/(\w+=|){_BARE_MONTH}/(\w+=|){_BARE_DAY}", [r"%Y/\1%-m/\2%-d"]),
        (rf"{_YEAR}-{_BARE_MONTH}-{_BARE_DAY}", ["%Y-%-m-%-d"]),
        (rf"{_DAY}( ?){_DAY}\1{_YEAR}", [r"%d\1%m\1%Y", r"%m\1%d\1%Y"]),
        (rf"\d\d?([-_.])\d\d?\1{_YEAR}", [r"%-d\1%-m\1%Y", r"%-m\1%-d\1%Y"]),
        (rf"(?:{_DAY}|{_START}[1-9])([-_. ]?){_MONTH_NAME}\1{_YEAR}", [r"%-d\1%b\1%Y"]),
        (rf"{_YEAR}([-_.]?){_MONTH}", [r"%Y\1%m"]),
    )
]
_EXTENSION = re.compile(r"(?i)(\.[a-z]\w{0,7})?(\.(gz|bz2|zst|zip))?$")
_UNIQUE = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}"
_SERIAL = re.compile(rf"(?i){_UNIQUE}|\d+")
_RUNNING = re.compile(
    rf"""(?ix)
    (?<![^/=]) (?: [qw]?\d+ | {_ANY_MONTH} ) (?=/)  # a folder
    | {_START} (?: {_UNIQUE} | (?: {_YEAR} | 0\d+ ) (?!.*{DATE}) ) {_END}  # before a date: a code
    | (?: (?<=part) | (?<=part[-_]) | (?<={DATE}T) ) \d+ {_END}
    | (?<=-)c\d\d\d(?=\.)  # Spark's count of a task's files
    """
)
_AFTER_DATE = re.compile(rf"{_START}\d+{_END}")
_COPY = re.compile(r"(?i)(?: ?\(\d+\)|(?: - | |_)copy(?: \(?\d+\)?)?)(?=(?:\.\w+)*$)")
_TWIN = re.compile(r"(?i)(?:\.(?:gz|bz2|zst|zip|bak|old|orig)|~)$")
_DATED = re.compile(r"\{date|%-?[md]")
_OF_ANY_PART = {"part", "snappy"}
_TOKEN = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)


class Name(NamedTuple):
    marked: str
    """The path, with `DATE` in place of its date."""
    date_formats: tuple[str, ...]
    """The ways in which that date could be read."""
    date: str = ""

    @property
    def stem(self) -> str:
        """The same for files that differ only in their date, numbers and extension."""
        return outline(self.marked)

    @property
    def series(self) -> str:
        """The same too for files that differ in a month's name, or in letter case."""
        return _MONTH_WORD.sub("#", self.stem).casefold()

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
            return Name(marked, tuple(map(found.expand, formats)), found[0])
    return Name(key, ())


def original_of(key: str) -> str:
    """The path that this one would be a copy of. Undated, `a (1).csv` is just the next download."""
    key = _TWIN.sub("", key)
    return _COPY.sub("", key) if read_name(key).date_formats else key


def widened(path: str) -> str:
    """With a * for what the next file may change: periods, times, and the numbers of parts."""
    while (name := read_name(path.replace(DATE, "\1"))).date_formats:
        path = name.marked.replace(DATE, "*").replace("\1", DATE)
    before, date, after = _RUNNING.sub("*", path).partition(DATE)
    return re.sub(r"\*(?:[-_.:]\*)+", "*", before + date + _AFTER_DATE.sub("*", after))


def dated_patterns(keys: list[str], wide: bool) -> list[str]:
    """Patterns with a date that may fit these paths, if most of them have one."""
    names = [name for name in map(read_name, keys) if name.date_formats]
    if 2 * len(names) <= len(keys):
        return []
    paths = (widened(name.marked) if wide else name.marked for name in names)
    before, after = zip(*(path.split(DATE) for path in paths), strict=True)
    numbers = {number for name in names for number in re.findall(r"\d+", name.date)}
    # December 31 does not show how January 1 will be written.
    padded = any(one[0] == "0" for one in numbers) and min(map(len, numbers)) > 1
    formats = (
        one.replace("%-", "%") if padded else one for name in names for one in name.date_formats
    )
    tokens = dict.fromkeys(
        "{date}" if format in ("%Y-%m-%d", "%Y%m%d") else f"{{date:{format}}}" for format in formats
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


def with_wildcards_of(asked: str, pattern: str, whole: bool) -> str:
    """The folders that the user asked for, and if `whole` the file name, except around the date."""
    ours, theirs = pattern.split("/"), asked.split("/")
    if not any(map(_DATED.search, ours[:-1])):
        ours[:-1] = theirs[:-1]
    if len(ours) != len(theirs):
        return pattern
    if not whole:
        theirs[-1] = ours[-1]
    pairs = zip(ours, theirs, strict=True)
    return "/".join(one if _DATED.search(one) else other for one, other in pairs)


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
        words = re.findall(r"[^\W_]+", part)
        if words and not ("*" in pattern and _OF_ANY_PART.issuperset(words)):
            return "_".join(words).lower()
    return "feed"
