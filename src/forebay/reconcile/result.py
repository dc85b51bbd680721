"""What a comparison found."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any

import polars as pl

from forebay.definition.secrets import scrub
from forebay.reconcile.findings import EXAMPLES, Findings
from forebay.reconcile.inputs import Input
lazy from forebay.reconcile.summary import summarize


@dataclass(frozen=True)
class SideSummary:
    name: str
    rows: int
    columns: int
    duplicates: int
    corrupt: int

    def to_json(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("rows", "columns", "duplicates", "corrupt")}


class Differences:
    """The rows behind the counts, as lazy frames, each in the order of its side's lines."""

    def __init__(self, findings: Findings) -> None:
        self._lists, self._changes = findings.lists, findings.changes

    @property
    def changed(self) -> pl.LazyFrame:
        """One row for each changed cell: both lines, the key, `column`, `source` and `target`."""
        return self._lists["changed"].lazy()

    @property
    def only_in_source(self) -> pl.LazyFrame:
        return self._lists["only_in_source"].lazy()

    @property
    def only_in_target(self) -> pl.LazyFrame:
        return self._lists["only_in_target"].lazy()

    @property
    def duplicates_source(self) -> pl.LazyFrame:
        return self._lists["duplicates_source"].lazy()

    @property
    def duplicates_target(self) -> pl.LazyFrame:
        return self._lists["duplicates_target"].lazy()

    @property
    def corrupt(self) -> pl.LazyFrame:
        """One row for each corrupt value, and one with no `column` for each broken row."""
        return self._lists["corrupt"].lazy()

    def batches(self, name: str) -> Iterator[pl.DataFrame]:
        """One of the lists above, a little at a time. There is at least one batch."""
        return self._lists[name].batches()

    def examples(self, name: str, to_a_column: int = EXAMPLES) -> pl.DataFrame:
        """The first rows of a list; for `changed`, the first of each column."""
        if name != "changed":
            return self._lists[name].lazy().head(EXAMPLES).collect()
        early = pl.int_range(pl.len()).over("column") < min(to_a_column, EXAMPLES)
        changes = pl.concat(self._changes.batches())
        return changes.filter(changes.select(early).to_series())

    def discard(self) -> None:
        """Frees the lists' memory and temporary files before the process ends."""
        for spool in self._lists.values():
            spool.discard()


@dataclass(frozen=True)
class Comparison:
    source: SideSummary
    target: SideSummary
    key: tuple[str, ...]
    columns_only_in_source: list[str]
    columns_only_in_target: list[str]
    equal: int
    changed: int
    only_in_source: int
    only_in_target: int
    changed_by_column: dict[str, int]
    text_columns: list[str]
    """The compared columns that were text on both sides."""
    leniencies: list[str]
    """In words, each option that lets a difference pass."""
    differences: Differences = field(repr=False, compare=False)
    inputs: tuple[Input, ...] = field(default=(), repr=False, compare=False)

    @property
    def match(self) -> bool:
        return not self.faults()

    @property
    def exit_code(self) -> int:
        return 0 if self.match else 1

    def __str__(self) -> str:
        return summarize(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"

    def faults(self) -> list[str]:
        """In words, everything that keeps the sides from matching."""
        counts = [
            (self.changed, "changed row{}"),
            (self.only_in_source, "row{} only in the source"),
            (self.only_in_target, "row{} only in the target"),
            (self.source.corrupt, "corrupt row{} in the source"),
            (self.target.corrupt, "corrupt row{} in the target"),
            (len(self.columns_only_in_source), "column{} only in the source"),
            (len(self.columns_only_in_target), "column{} only in the target"),
        ]
        return [f"{count:,} {words.format('s' * (count != 1))}" for count, words in counts if count]

    def to_json(self) -> dict[str, Any]:
        by_column: Counter[str] = Counter()
        for name, count in self.changed_by_column.items():
            by_column[scrub(name)] += count
        return {
            "match": self.match,
            "source": self.source.to_json(),
            "target": self.target.to_json(),
            "columns_only_in_source": list(map(scrub, self.columns_only_in_source)),
            "columns_only_in_target": list(map(scrub, self.columns_only_in_target)),
            "equal": self.equal,
            "changed": self.changed,
            "only_in_source": self.only_in_source,
            "only_in_target": self.only_in_target,
            "changed_by_column": dict(by_column),
        }
