"""Which names, at a source and at its fallback, stand for one file."""

import re
from collections import defaultdict
from collections.abc import Iterable

from forebay.definition.pattern import Pattern
from forebay.formats.names import unpacked_name

_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_DATE_FOLDER = re.compile(r"(\w+=)?[\d_-]+|.*\d{4}.*")


def twins(main: Iterable[str], others: Iterable[str], pattern: Pattern) -> dict[str, str]:
    """Pairs the closest first, and leaves out whatever could be paired in two ways.

    `pattern` is the main source's. If it is dated, all names have one date.
    """

    def telling(name: str) -> str:
        """Without the folders that may spell the date."""
        *folders, last = _stem(name).split("/")
        kept = (one for one in folders if not (pattern.dated and _DATE_FOLDER.fullmatch(one)))
        return "/".join(["", *kept, last])

    sides, paired = (set(main), set(others)), {}
    for likeness in (unpacked_name, _stem, telling, lambda name: _stem(name).split("/")[-1]):
        groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate(sides):
            for name in names:
                groups[likeness(name)][side].append(name)
        for ours, theirs in groups.values():
            if len(ours) == len(theirs) == 1 and not _is_sibling(ours[0], theirs[0], pattern):
                short, long = sorted(map(telling, ours + theirs), key=len)
                if long.endswith(short):  # north/a is not south/a, though either may be a
                    paired[ours[0]] = theirs[0]
                    sides[0].remove(ours[0])
                    sides[1].remove(theirs[0])
    return paired


def _stem(name: str) -> str:
    return _EXTENSION.sub("", unpacked_name(name))


def _is_sibling(name: str, other: str, pattern: Pattern) -> bool:
    """Whether the main source could deliver `other` as well, as a file beside `name`."""
    spellings = {unpacked_name(other), _stem(other) + name.removeprefix(_stem(name))}
    return name.count("/") == other.count("/") and any(
        pattern.match(one) == pattern.match(name) for one in spellings - {name, unpacked_name(name)}
    )
