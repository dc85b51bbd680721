"""Whether today's definition still gives the rows that are loaded."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from forebay.definition.contract import name_key
from forebay.definition.feed import Feed
from forebay.definition.types import stored_type
from forebay.delivery import Delivery
from forebay.errors import RebuildNeeded
from forebay.kernel.binding import is_bare
from forebay.lake.state import State
from forebay.pipeline.days import day_in
from forebay.pipeline.definition_record import (
    DEFINITION_FACT,
    forgotten_keys,
    is_recorded,
    recorded_feed,
)
from forebay.pipeline.job import Job
from forebay.pipeline.suspects import declared_columns, suspects_among
lazy from forebay.pipeline.rereading import differences, shapes_today

_STRUCTURE = (
    "mode",
    "key",
    "full_snapshots",
    "ignore",
    "valid_from",
    "order_by",
    "deleted_when",
    "partition_by",
    "own_columns",
    "end_of_time",
)
_SETTING_NAMES = {"full_snapshots": "snapshot", "own_columns": "history_columns"}


@dataclass(frozen=True)
class Redefinition:
    changed: bool = False
    doubted: list[Delivery] = field(default_factory=list)
    """Loaded deliveries that now do more to the table, as when their bad rows have become good."""


def review(job: Job, state: State) -> Redefinition:
    """Raises RebuildNeeded if loaded rows would change."""
    if state.fact(DEFINITION_FACT) is None or is_recorded(state, job.feed):
        return Redefinition()
    old, new = recorded_feed(state, job.feed), job.feed
    loaded = state.deliveries("loaded")
    if not loaded:
        return Redefinition(changed=True)
    for name in structural_changes(state, new):
        _stop(job, f"`{_SETTING_NAMES.get(name, name)}` has changed")
    _review_columns(job, state, old)
    _review_lost_types(job, old, loaded)
    _review_order(job, old, loaded)
    completed = _review_parts(job, state, old) if new.whole and new.parts != old.parts else []
    if not (suspects := suspects_among(old, new, loaded)):
        return Redefinition(True, completed)
    altered, mended = differences(job, old, suspects)
    if altered:
        _stop(job, f"{altered[0].name} would now be read differently")
    return Redefinition(True, [*completed, *mended])


def refuse_unloading(job: Job, doubted: Collection[str], decided: Mapping[str, Delivery]) -> None:
    """Mended rows can contradict loaded ones, and so put their delivery over a limit."""
    for one in decided.values():
        if one.id in doubted and one.status == "quarantined":
            _stop(job, f"{one.name} would now be quarantined")


def structural_changes(state: State, new: Feed) -> list[str]:
    old = recorded_feed(state, new)
    changed = [name for name in _STRUCTURE if getattr(old, name) != getattr(new, name)]
    return changed + forgotten_keys(state, new)


def _stop(job: Job, what: str) -> NoReturn:
    raise RebuildNeeded(
        f"The definition of '{job.name}' no longer gives the rows that are loaded: {what}. "
        f"Run `forebay rebuild {job.name}` to make the table again from raw, or undo the change."
    )


def _review_columns(job: Job, state: State, old: Feed) -> None:
    new, declared = job.feed, declared_columns(job.feed)
    aliases = {
        name_key(alias): name
        for name, column in (new.columns or {}).items()
        for alias in column.aliases
    }
    for _, shape in state.shapes():
        for name, type_name in shape:
            column = declared.get(name_key(name))
            if (
                column
                and column.type
                and type_name != "null"
                and column.type != stored_type(type_name)
            ):
                _stop(
                    job,
                    f"'{name}' is loaded as {stored_type(type_name)} and declared as {column.type}",
                )
            if not column and name_key(name) in aliases:
                _stop(
                    job,
                    f"'{name}' is loaded as a column of its own, and is now an alias of "
                    f"'{aliases[name_key(name)]}'",
                )
            if not column and name_key(name) in declared_columns(old) and new.drift_rule != "add":
                _stop(job, f"'{name}' is no longer declared")
        filled = {name_key(name) for name, _ in shape}
        excused = is_bare(new, shape)
        for name, column in (new.columns or {}).items():
            if column.required and name_key(name) not in filled and not excused:
                _stop(job, f"'{name}' is required, and some loaded deliveries do not have it")


def _review_order(job: Job, old: Feed, loaded: list[Delivery]) -> None:
    """Untyped text ranks by the number or the time that it holds."""

    def ranking(feed: Feed, name: str) -> object:
        declared = feed.declared_type(name)
        return declared or (feed.format.decimal, feed.format.thousands, feed.format.minus)

    for name in job.feed.order_by if any(one.rows_duplicate for one in loaded) else ():
        as_text = {old.declared_type(name), job.feed.declared_type(name)} <= {"string", None}
        if as_text and ranking(old, name) != ranking(job.feed, name):
            _stop(job, f"'{name}' may now put rows in another order")


def _review_lost_types(job: Job, old: Feed, loaded: list[Delivery]) -> None:
    """A column without a declared type takes that of its files."""
    declared = declared_columns(job.feed)
    lost = {
        key
        for key, column in declared_columns(old).items()
        if column.type and not (key in declared and declared[key].type)
    }
    for one, shape in shapes_today(job, loaded) if lost else ():
        now = {name_key(name): type_name for name, type_name in shape if name_key(name) in lost}
        for name, was in one.shape or ():
            found = now.get(name_key(name), "null")
            if found != "null" and stored_type(found) != stored_type(was):
                _stop(job, f"'{name}' is loaded as {was}, and would now be {stored_type(found)}")


def _review_parts(job: Job, state: State, old: Feed) -> list[Delivery]:
    """Gives the deliveries of the dates that now count as whole."""
    completed: list[Delivery] = []
    for date in state.dates():
        names = {one.name for one in state.on(date) if one.status in ("loaded", "superseded")}
        was, now = (day_in(state, date, feed) for feed in (old, job.feed))
        same_files = job.feed.parts == len(names) or (
            job.feed.parts == "all" and old.parts != "latest"
        )
        if (len(names) > 1 and not same_files) or was.whole > now.whole:
            files = f"{len(names)} file{'s' * (len(names) > 1)}"
            _stop(job, f"`parts` has changed, and {date.date()} was loaded with {files}")
        completed += now.loaded if now.whole > was.whole else ()
    return completed
