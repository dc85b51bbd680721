"""The `formats` of a date or timestamp column, and the exact text that each one stands for."""

import re
from functools import cache
from typing import NamedTuple

EPOCH_MILLISECONDS = "%Q"
_SHORT = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M", "%h": "%b"}
_SHORT |= {"%P": "%p", "%k": "%H", "%l": "%I", "%e": "%d", "%z": "%#z", "%:z": "%#z"}
_SHORT |= {f"%{flag}{letter}": f"%{letter}" for flag in "-#" for letter in "mdHIMSj"}
_SHORT |= dict.fromkeys((".%f", "%.3f", "%.6f", "%.9f"), "%.f")
_TOKEN = re.compile(r"\.%f|%[-#:.]?[0-9]?.?|.", re.DOTALL)
_TWO_DIGITS = dict.fromkeys(("%m", "%d", "%H", "%I", "%M"), "[0-9]") | {"%S": "[0-5]"}
_NUMBERS = {"%Y": "[0-9]{4}", "%y": "[0-9]{2}", "%j": "[0-9]{3}", "%s": "-?[0-9]{1,12}"}
_NUMBERS |= {"%3f": "[0-9]{3}", "%6f": "[0-9]{6}", EPOCH_MILLISECONDS: "-?[0-9]{1,15}"}
_OTHERS = {
    "%b": "[A-Za-z]{3}",
    "%B": "[A-Za-z]{3,9}",
    "%a": "[A-Za-z]{3}",
    "%A": "[A-Za-z]{3,9}",
    "%p": "[AaPp][Mm]",
    "%#z": "(?:[Zz]|[+-][0-9]{2}(?::?[0-9]{2})?)",
    # Other abbreviations name several zones each.
    "%Z": "(?:UTC|GMT|Z)",
    "%%": "%",
}

_ZONE_NAME = re.compile(r"(?<![a-z])(?:utc|gmt|z)(?![a-z])(?:([+-])(\d\d?)(?::?([0-5]\d))?)?", re.I)
# A lone -00 after the time is more likely its seconds.
_OFFSET = re.compile(r"\n ?(\+|-(?=\d\d:?\d\d))([01]\d)(?::?([0-5]\d))?(?!\d)")
_TIME_ENDS = ("%M", "%S", "%.f", "%3f", "%6f", "%p")


class DateFormat(NamedTuple):
    chrono: str
    """The format as Polars takes it."""
    shape: str
    """A regex of the text that it reads. Polars alone takes `24` for %Y and `60` for %S."""
    zoned: bool
    timed: bool
    short_year: bool
    offset: int | None
    """The microseconds by which its times are ahead of UTC, if it spells their zone out."""


@cache
def date_format(text: str, truncate: bool = False) -> DateFormat:
    """Raises ValueError for a format that cannot give one exact date."""
    tokens = _TOKEN.findall("".join(_SHORT.get(one, one) for one in _TOKEN.findall(text)))
    shape = "".join(_shape(tokens, at, truncate) for at in range(len(tokens)))
    if EPOCH_MILLISECONDS in tokens:
        if len(tokens) > 1:
            raise ValueError(f"'{text}': {EPOCH_MILLISECONDS} must stand alone")
        return DateFormat(text, f"^{shape}$", zoned=True, timed=True, short_year=False, offset=None)
    used = set(tokens)
    _check_complete(text, used)
    zoned = bool(used & {"%#z", "%Z", "%s"})
    return DateFormat(
        chrono="".join(tokens),
        shape=f"^{shape}$",
        zoned=zoned,
        timed=bool(used & {"%H", "%I", "%s"}),
        short_year="%y" in used,
        offset=None if zoned else _literal_offset(tokens),
    )


def _literal_offset(tokens: list[str]) -> int | None:
    # Only the plain text is searched. A line end stands for a code that can end a time.
    text = "".join("\n" if one in _TIME_ENDS else one[0] for one in tokens)
    if not (found := _OFFSET.search(text) or _ZONE_NAME.search(text)):
        return None
    sign, hours, minutes = found.groups("0")
    return (-1 if sign == "-" else 1) * (int(hours) * 60 + int(minutes)) * 60_000_000


def _shape(tokens: list[str], at: int, truncate: bool) -> str:
    token = tokens[at]
    if token in _TWO_DIGITS:
        neighbours = tokens[max(at - 1, 0) : at] + tokens[at + 1 : at + 2]
        packed = any(one in _TWO_DIGITS or one in _NUMBERS for one in neighbours)
        return _TWO_DIGITS[token] + ("" if packed else "?") + "[0-9]"
    if token == "%.f":
        return r"(?:\.[0-9]+)?" if truncate else r"(?:\.[0-9]{1,6}0*)?"
    if token == " ":
        return " +"
    if not token.startswith("%"):
        return "\\" + token if token in r"\.+*?()|[]{}^$" else token
    if known := _NUMBERS.get(token) or _OTHERS.get(token):
        return known
    raise ValueError(
        f"'{token}' is not a date code. The codes are %Y %y %m %b %B %d %j %a %A %H %I %p %M %S "
        ".%f %z %Z %s and %Q"
    )


def _check_complete(text: str, used: set[str]) -> None:
    if not used & {"%Y", "%y", "%s"}:
        raise ValueError(f"'{text}' has no year. Write formats as in '%d/%m/%Y %H:%M:%S'")
    if "%d" in used and not used & {"%m", "%b", "%B"}:
        raise ValueError(f"'{text}' has a day but no month. %m is the month, and %M the minute")
    hour = bool(used & {"%H", "%I"})
    if hour != ("%M" in used) or ("%S" in used and not hour):
        raise ValueError(f"'{text}' needs both an hour (%H) and a minute (%M), or neither")
    if ("%I" in used) != ("%p" in used):
        raise ValueError(f"'{text}' needs both %I and %p (AM or PM), or %H alone")
    if used & {"%.f", "%3f", "%6f"} and not used & {"%S", "%s"}:
        raise ValueError(f"'{text}' has a fraction but no seconds (%S)")
    if "%#z" in used and not hour:
        raise ValueError(f"'{text}' has an offset but no time of day")
