"""The reasons for which a date's deliveries can be refused."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from forebay.definition.contract import name_key
from forebay.definition.feed import Feed, allowance
from forebay.definition.types import is_nested
from forebay.delivery import Delivery, Reason, Shape
from forebay.kernel.binding import is_bare, listing, propose_alias
from forebay.kernel.dtypes import polars_type
from forebay.lake.state import State
from forebay.pipeline.days import Columns, day_in
from forebay.pipeline.findings import Evidence, Finding, Tally

type Failures = dict[str, tuple[Reason, ...]]


@dataclass
class DateChecks:
    """Each check takes the date's candidates by name, and passes whatever is not known yet."""

    _name: str
    _feed: Feed
    _state: State
    _evidence: Evidence
    _date: datetime
    _reserved: Sequence[Shape]
    """In a rebuild, the shapes that were loaded. Their types stand, as they do in a run."""
    tallies: dict[str, Tally] = field(default_factory=dict)

    @property
    def of_each_part(self) -> list[Callable[[Sequence[Delivery]], Failures]]:
        return [self.alone, self._columns, self._conflicts]

    def surplus(self, parts: Sequence[Delivery], welcome: Collection[str]) -> Failures:
        """`welcome`: the slots that `parts` leaves room for."""
        expected = "one file" if self._feed.parts is None else f"{self._feed.parts} files"
        message = (
            f"Expected {expected} for {self._date.date()}, and this is one more. Say what several "
            "files of one date mean: `parts: all` (together), `parts: latest` (the last by name "
            "alone), or their number."
        )
        return {
            one.id: (Reason("parts", message),)
            for one in parts
            if one.slot not in welcome and not one.released
        }

    def as_a_snapshot(self, parts: Sequence[Delivery]) -> Reason | None:
        findings = [self._evidence.finding(one) for one in parts]
        if not parts or None in findings or any(one.released for one in parts):
            return None
        rows = sum(finding.rows - finding.bad_rows for finding in findings if finding)
        if self._feed.keyed and not any(finding and finding.rows for finding in findings):
            message = (
                "The snapshot has no rows, which would delete every key. If that is right, "
                f"{self._release(parts[0])}."
            )
            return Reason("empty_snapshot", message)
        if not self._before or self._feed.max_deletes == "100%":
            return None
        if self._feed.keyed:
            lacking, total = self._evidence.shortfall(self._before, parts) or (0, 0)
        else:
            total = sum(one.rows_loaded for one in self._before)
            lacking = total - rows
        if lacking <= allowance(self._feed.max_deletes, total):
            return None
        message = (
            f"The snapshot lacks {lacking:,} of the {total:,} "
            f"{'keys' if self._feed.keyed else 'rows'} of {self._before[0].date.date()}, and "
            f"`max_deletes` allows {self._feed.max_deletes}. If they are really gone, "
            f"{self._release(parts[0])}."
        )
        return Reason("max_deletes", message)

    @cached_property
    def _before(self) -> tuple[Delivery, ...]:
        date = self._state.date_before(self._date)
        return day_in(self._state, date, self._feed).loaded if date else ()

    def _release(self, delivery: Delivery) -> str:
        return f"run `forebay release {self._name} {delivery.id}`"

    def alone(self, parts: Sequence[Delivery]) -> Failures:
        failures = {}
        for one in parts:
            finding = self._evidence.finding(one) or Finding()
            reasons = [finding.refusal] if finding.refusal else []
            if not (one.released or finding.accepted):
                reasons += [*finding.drift, *self._too_many_rejects(one, finding, None)]
            if one.contested and not one.released:
                message = (
                    "A file of this name is already loaded, with other bytes. Say what a changed "
                    "file means: `on_change: append` (more rows) or `on_change: replace` (a "
                    "correction)."
                )
                reasons.append(Reason("on_change", message))
            if reasons:
                failures[one.id] = tuple(reasons)
        return failures

    def _too_many_rejects(
        self, delivery: Delivery, finding: Finding, conflicts: int | None
    ) -> list[Reason]:
        """`conflicts` is None before the keys have been checked."""
        bad = finding.bad_rows + (conflicts or 0)
        admitted = delivery.rows_rejected if delivery.status == "loaded" else 0
        if bad <= max(admitted, allowance(self._feed.max_rejects, finding.rows)):
            return []
        examples = list(finding.examples)
        if conflicts:
            examples.append(
                f"{conflicts:,} have a duplicate key with other values, and no `order_by` decides"
            )
        unchecked = self._feed.keyed and conflicts is None
        caveat = " (repeated keys are not checked yet)" * unchecked
        message = (
            f"{bad:,} of {finding.rows:,} rows {'is' if bad == 1 else 'are'} bad, and "
            f"`max_rejects` allows {self._feed.max_rejects}{caveat}: "
            f"{'; '.join(one.rstrip('.') for one in examples)}. `forebay rejects {self._name}` "
            f"lists them. To load the good rows, {self._release(delivery)}."
        )
        return [Reason("max_rejects", message)]

    def _columns(self, parts: Sequence[Delivery]) -> Failures:
        everywhere, so_far = Columns(self._feed), Columns(self._feed)
        for first, shape in self._state.shapes(apart_from=self._date):
            everywhere.add(shape)
            if first < self._date:
                so_far.add(shape)
        for shape in self._reserved:
            everywhere.add(shape)
        watchful = self._feed.follows_files
        before = self._before_with_values(so_far) if watchful else ()
        # Each layout has columns of its own, so a file is held to the last one in its layout.
        lasts = {one.layout: (one.name, one.shape or ()) for one in before}
        # A snapshot is held to the one before in any layout, since it takes that one's place.
        any_layout = self._feed.whole or not self._feed.layouts
        previous = lasts[before[-1].layout] if before and any_layout else None
        failures: Failures = {}
        admitted: set[Shape] = set()
        for one in parts:
            if not (finding := self._evidence.finding(one)):
                break
            last = lasts.get(finding.layout, previous)
            known = finding.shape in admitted and not self._feed.keyed
            if known or (last and finding.shape == last[1]):
                lasts[finding.layout] = one.name, finding.shape
                continue
            reasons = [_type_changed(*clash) for clash in everywhere.clashes(finding.shape)]
            if last and watchful and not (finding.only_deletes or self._may_drop(one, finding)):
                if self._feed.drift_rule == "add":
                    reasons += self._dropped(one, finding.shape, last, so_far)
                elif one.shape is None:  # as under a contract, what has loaded stands
                    reasons += self._drifted(one, finding.shape, last)
            if reasons:
                failures[one.id] = tuple(reasons)
                continue
            everywhere.add(finding.shape)
            so_far.add(finding.shape)
            admitted.add(finding.shape)
            if not (last and is_bare(self._feed, finding.shape)):
                lasts[finding.layout] = one.name, finding.shape
        return failures

    def _before_with_values(self, so_far: Columns) -> Sequence[Delivery]:
        """A file of bare deletes says nothing of the columns that the next one should have."""
        loaded = self._before
        if is_bare(self._feed, so_far.shape):
            return loaded
        while loaded and all(is_bare(self._feed, one.shape) for one in loaded):
            date = self._state.date_before(loaded[0].date)
            loaded = day_in(self._state, date, self._feed).loaded if date else ()
        return [one for one in loaded if not is_bare(self._feed, one.shape)]

    def _may_drop(self, delivery: Delivery, finding: Finding) -> bool:
        """Earlier versions loaded any file that had a layout, and what they loaded must stand."""
        mapped = any(one.map for one in self._feed.layouts if one.name == finding.layout)
        return delivery.released or mapped or bool(finding.layout and delivery.shape is not None)

    def _drifted(self, delivery: Delivery, shape: Shape, last: tuple[str, Shape]) -> list[Reason]:
        differences = (
            ("missing_column", "lacks {}, which {} has", _lacking(shape, last[1])),
            ("unknown_column", "has {}, which {} lacks", _lacking(last[1], shape)),
        )
        return [
            Reason(
                code,
                f"The file {words.format(listing(names), last[0])}, and `drift` is reject. "
                f"To load it as it is, {self._release(delivery)}.",
            )
            for code, words, names in differences
            if names
        ]

    def _dropped(
        self, delivery: Delivery, shape: Shape, last: tuple[str, Shape], known: Columns
    ) -> list[Reason]:
        unknown = [name for name, _ in shape if name not in known]
        if not (unknown or self._feed.keyed):
            return []
        if not (missing := _lacking(shape, last[1])):
            return []
        if unknown:
            declared = self._feed.columns or ()
            typed = [name for name, kind in last[1] if kind != "string" and name not in declared]
            problem = (
                f"and brings {listing(unknown)}, which may be a "
                f"rename.{propose_alias(missing, unknown, typed)}"
            )
            if not declared:
                problem += " Keep `drift: add` for the other columns"
                named = (name for name in self._feed.named_columns if name not in missing)
                listed = ", ".join(f"{name}: null" for name in named)
                problem += f", and declare these as they are sent: `{listed}`." if listed else "."
        else:
            marks = set(map(name_key, missing)) <= set(map(name_key, self._feed.deleted_when))
            problem = "so none of its rows is a delete." if marks else "so every row would change."
        message = (
            f"The file lacks {listing(missing)}, which {last[0]} has, {problem} "
            f"To load it as it is, {self._release(delivery)}."
        )
        return [Reason("possible_rename" if unknown else "missing_column", message)]

    def _conflicts(self, parts: Sequence[Delivery]) -> Failures:
        tallies = self._evidence.tallies(parts) if self._feed.keyed and parts else None
        self.tallies.update(tallies or {})
        failures = {}
        for one in parts if tallies else ():
            finding, conflicts = self._evidence.finding(one), self.tallies[one.id].conflicts
            if not finding or one.released:
                continue
            reasons = [self._unordered(one)] if self.tallies[one.id].unsure else []
            if not (finding.accepted and conflicts <= one.rows_conflicting):
                reasons += self._too_many_rejects(one, finding, conflicts)
            if reasons:
                failures[one.id] = tuple(reasons)
        return failures

    def _unordered(self, delivery: Delivery) -> Reason:
        untyped = (name for name in self._feed.order_by if not self._feed.declared_type(name))
        message = (
            f"Some rows share a key, and their `order_by` ({listing(untyped)}) does not say which "
            "is last: it mixes numbers, times and text, has numbers of several lengths inside "
            "text, or has dates or numbers with two readings. Declare its type under `columns`, "
            "with `formats` for dates, or as `string` to order it as text. "
            f"To let Forebay guess, {self._release(delivery)}."
        )
        return Reason("order_by", message)


def _lacking(shape: Shape, other: Shape) -> list[str]:
    present = _null_objects(shape, other) | {name_key(name) for name, _ in shape}
    return [name for name, _ in other if name_key(name) not in present]


def _null_objects(one: Shape, other: Shape) -> set[str]:
    """A JSON object is one column where it is always null, and elsewhere a column for each key."""
    found: set[str] = set()
    for bare, filled in ((one, other), (other, one)):
        keys = {name_key(name) for name, _ in filled}
        for name in {name_key(name) for name, type_name in bare if type_name == "null"} - keys:
            if inside := [key for key in keys if key.startswith(f"{name}_")]:
                found |= {name, *inside}
    return found


def _type_changed(name: str, expected: str, found: str) -> Reason:
    advice = " As `string`, nested values are JSON text." * any(map(is_nested, (expected, found)))
    expected, found = (
        str(polars_type(one)) if is_nested(one) else one.replace("int53", "integer")
        for one in (expected, found)
    )
    message = (
        f"The column '{name}' is {expected} in the table and {found} in this file, and neither "
        f"holds all values of the other. Give it a type under `columns`.{advice}"
    )
    return Reason("column_type", message)
