"""The lake's report: one page that says whether anything is wrong, and what to do."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from forebay.definition.contract import name_key
from forebay.delivery import Delivery, Reason, Shape
from forebay.errors import ForebayError, RebuildNeeded
from forebay.project import Project
from forebay.report import wording
from forebay.report.calendar import Calendar, calendar
from forebay.report.charts import Chart, chart
from forebay.report.destinations import check_destination
from forebay.report.drafts import replacing
from forebay.report.pages import write_page

_IN_DETAIL = 20
_BAD_LINES = 8
# Other reasons can quote a file's header, which is data if the sender left the header out.
_NEVER_QUOTE = ("max_rejects", "max_deletes", "empty", "empty_snapshot", "parts", "on_change")


class Problem(NamedTuple):
    delivery: Delivery
    reasons: list[str]
    bad_lines: list[dict[str, Any]]
    steps: list[wording.Step]


class SchemaChange(NamedTuple):
    delivery: Delivery
    added: Shape
    absent: list[str]
    retyped: list[tuple[str, str, str]]


@dataclass(frozen=True)
class FeedView:
    name: str
    mode: str
    deliveries: list[Delivery]
    problems: list[Problem]
    """Newest first."""
    calendar: Calendar
    rows: Chart | None
    keys: Chart | None
    schema: list[SchemaChange]
    verification: dict[str, Any] | None
    needs_rebuild: str | None
    """Why, if it does."""

    @property
    def loaded(self) -> list[Delivery]:
        return [one for one in self.deliveries if one.status == "loaded"]

    @property
    def disproved(self) -> bool:
        return self.verification is not None and not self.verification["match"]

    @property
    def unverified(self) -> int:
        """How many loaded deliveries arrived after the last verification."""
        since = self.verification and datetime.fromisoformat(self.verification["time"])
        return sum(not since or one.arrived > since for one in self.loaded)

    @property
    def needs_a_person(self) -> bool:
        return bool(self.problems) or self.disproved or bool(self.needs_rebuild)


def write_report(
    project: Project,
    out: str | PathLike[str] = "report.html",
    *,
    feeds: Sequence[str] = (),
    values: bool = True,
    options: Sequence[str] = (),
) -> list[str]:
    """Writes the page, and returns the names of the feeds that need a person.

    Without `values` it holds no cell of any file. `options` end each command that it suggests.
    """
    check_destination(Path(out), project, project.definition.feeds)
    names = dict.fromkeys(feeds or project.definition.feeds)
    views = [_view(project, name, values, options) for name in names]
    with replacing(Path(out)) as draft:
        write_page(
            "overview.html",
            draft,
            project=project.definition.folder.resolve().name,
            feeds=sorted(views, key=lambda view: not view.needs_a_person),
            values=values,
            in_detail=_IN_DETAIL,
            now=datetime.now(UTC),
            command=lambda *words: wording.command(*words, options=options),
            count=wording.count,
            day=wording.day,
        )
    return [view.name for view in views if view.needs_a_person]


def _view(project: Project, name: str, values: bool, options: Sequence[str]) -> FeedView:
    record = project.record(name)
    waiting = [one for one in reversed(record.deliveries) if one.status == "quarantined"]
    bad_lines = _bad_lines(project, name, waiting[:_IN_DETAIL])
    problems = [
        Problem(
            one,
            [_explanation(reason, values, one.id in bad_lines) for reason in one.reasons],
            bad_lines.get(one.id, []),
            wording.remedies(name, one, options),
        )
        for one in waiting
    ]
    keys: dict[date, Counter[str]] = {}
    # On the first date every key is new, which would dwarf all that follows.
    for instant, counts in list(record.changes.items())[1:]:
        keys.setdefault(instant.date(), Counter()).update(counts)
    return FeedView(
        name,
        project.definition.feeds[name].mode,
        record.deliveries,
        problems,
        calendar(record.deliveries),
        chart(_rows(record.deliveries), ("loaded", "duplicate", "rejected"), average=True),
        chart(keys, ("new", "changed", "deleted")),
        _schema_changes(record.deliveries),
        record.verification,
        _why_rebuild(project, name) if record.deliveries else None,
    )


def _why_rebuild(project: Project, name: str) -> str | None:
    # The report is of the lake, and must not fail for a contract that is out of reach.
    with suppress(ForebayError, OSError):
        try:
            project.check_definition(name)
        except RebuildNeeded as error:
            return str(error)
    return None


def _explanation(reason: Reason, values: bool, lines_follow: bool) -> str:
    if lines_follow and reason.code == "max_rejects":
        return wording.explanation(reason).partition("\n")[0]
    if values or reason.code in _NEVER_QUOTE:
        return wording.explanation(reason)
    return f"{reason.code.replace('_', ' ').capitalize()}. `forebay status` has the details."


def _bad_lines(
    project: Project, feed: str, deliveries: list[Delivery]
) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = {}
    if ids := [one.id for one in deliveries if one.rejects]:
        for row in project.rejects(feed, *ids, most=_BAD_LINES).to_dicts():
            found.setdefault(row["delivery"], []).append(row)
    return found


def _rows(deliveries: list[Delivery]) -> dict[date, Counter[str]]:
    rows: dict[date, Counter[str]] = {}
    for one in deliveries:
        if one.status in ("loaded", "quarantined"):
            rows.setdefault(one.date.date(), Counter()).update(
                loaded=one.rows_loaded, duplicate=one.rows_duplicate, rejected=one.rows_rejected
            )
    return rows


def _schema_changes(deliveries: list[Delivery]) -> list[SchemaChange]:
    """The first shape, and each loaded delivery that differs from the one before it."""
    changes = []
    last: Shape = ()
    for one in deliveries:
        if one.status != "loaded" or not one.shape or one.shape == last:
            continue
        before = {name_key(name): kind for name, kind in last}
        now = {name_key(name) for name, _ in one.shape}
        added = tuple((name, kind) for name, kind in one.shape if name_key(name) not in before)
        absent = [name for name, _ in last if name_key(name) not in now]
        retyped = [
            (name, before[name_key(name)], kind)
            for name, kind in one.shape
            if before.get(name_key(name), kind) != kind
        ]
        if added or absent or retyped:
            changes.append(SchemaChange(one, added, absent, retyped))
        last = one.shape
    return changes
