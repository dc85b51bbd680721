"""Paths into a JSON document, as `format.records` and Data Factory spell them."""

import re
from collections.abc import Sequence

type Route = tuple[str, ...]
"""The keys that lead to a value."""

_STEP = re.compile(r"\['([^']*)'\]|^\$(?![^.[])|\[\*?\]|((?:(?!\[\*?\]|\['[^']*'\])[^.])+)")


def read_route(path: str) -> Route:
    """From `a.b`, `$.a[*].b` or `a['b.c']`."""
    return tuple(filter(None, map("".join, _STEP.findall(path))))


def spell_route(route: Sequence[str]) -> str:
    return ".".join(key if read_route(key) == (key,) else f"['{key}']" for key in route)
