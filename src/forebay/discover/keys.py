"""Looks for columns whose values no file repeats."""

import re
from collections.abc import Mapping
from itertools import combinations

import polars as pl

_ID_LIKE = re.compile(r"(?i:(?:^|[\W_])(?:id|key|code|no|number|symbol))$|[a-z]I[dD]$")


class KeySearch:
    """Holds eight bytes a row for each candidate that is still unique, for one file at a time."""

    def __init__(self, names: list[str]) -> None:
        """`names` are the columns that every file has."""
        likely = [name for name in names if _ID_LIKE.search(name)][:3]
        first = list(dict.fromkeys([*likely[:2], *names[:4]]))[:4]
        singles = [(name,) for name in dict.fromkeys([*likely, *names[:1]])]
        others = [(name,) for name in names[1:4]]
        several = [*combinations(first, 2), *combinations(first, 3)]
        # A later column that happens to be unique is less likely than the first two together.
        ranked = [*singles, *several[:1], *others, *several[1:]]
        self._hashes: dict[tuple[str, ...], list[pl.Series]] = {key: [] for key in ranked}

    def see(self, cells: Mapping[str, pl.Series]) -> None:
        for key in list(self._hashes):
            parts = pl.DataFrame({str(at): cells[name] for at, name in enumerate(key)})
            unfit = any(part.dtype.is_nested() or part.dtype.is_float() for part in parts)
            if unfit or parts.select(pl.all_horizontal(pl.all().is_null()).any()).item():
                del self._hashes[key]
                continue
            self._hashes[key].append(hashes := parts.hash_rows())
            if hashes.n_unique() < len(hashes):
                del self._hashes[key]

    def end_file(self) -> None:
        self._hashes = {
            key: []
            for key, batches in self._hashes.items()
            if len(batches) < 2 or pl.concat(batches).n_unique() == sum(map(len, batches))
        }

    def best(self, unfit: set[str]) -> tuple[str, ...]:
        return next((key for key in self._hashes if unfit.isdisjoint(key)), ())
