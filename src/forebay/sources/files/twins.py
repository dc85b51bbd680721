"""Which names, at a source and at its fallback, stand for one file."""

import re
from collections import defaultdict
from collections.abc import Iterable

_PACKING = re.compile(r"(\.(gz|bz2|xz|zst|zip))+$", re.IGNORECASE)
_FORMAT = re.compile(r"\.([ctp]sv|txt|dat|(nd)?jsonl?|parquet|xls[xmb]?)$", re.IGNORECASE)
_DATE_FOLDER = re.compile(r"(\w+=)?[\d_-]+")


def unpacked_name(name: str) -> str:
    return _PACKING.sub("", name)


def twins(names: Iterable[str], others: Iterable[str], dated: bool) -> dict[str, str]:
    """Pairs the closest first, and leaves out whatever could be paired in two ways.

    `dated` names all have one date, which their folders may spell differently.
    """
    left, right = ({name: _stem(name) for name in side} for side in (names, others))
    paired = {}
    for likeness in (str, lambda stem: _telling(stem, dated), lambda stem: stem.split("/")[-1]):
        groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, stems in enumerate((left, right)):
            for name, stem in stems.items():
                groups[likeness(stem)][side].append(name)
        for ours, theirs in groups.values():
            if len(ours) == len(theirs) == 1 and _agree(left[ours[0]], right[theirs[0]], dated):
                paired[ours[0]] = theirs[0]
                del left[ours[0]], right[theirs[0]]
    return paired


def _stem(name: str) -> str:
    return _FORMAT.sub("", unpacked_name(name))


def _telling(stem: str, dated: bool) -> str:
    *folders, last = stem.split("/")
    return "/".join(
        [*(one for one in folders if not (dated and _DATE_FOLDER.fullmatch(one))), last]
    )


def _agree(one: str, other: str, dated: bool) -> bool:
    """north/a is not south/a, and nor is 12/a 13/a. Either may be a."""
    if one != other and re.sub(r"\d", "9", one) == re.sub(r"\d", "9", other):
        return False
    short, long = sorted((f"/{_telling(stem, dated)}" for stem in (one, other)), key=len)
    return long.endswith(short)
