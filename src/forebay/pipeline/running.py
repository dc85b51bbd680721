"""The commands that change which deliveries are loaded: run, release, retract and rebuild."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

from forebay.definition.contract import name_key
from forebay.definition.database import DatabaseSource
from forebay.definition.model import nearest
from forebay.definition.secrets import scrub
from forebay.delivery import Delivery
from forebay.errors import ForebayError, NothingArrived, UsageError
from forebay.lake.ledger import Entry, Ledger
from forebay.lake.state import State
from forebay.pipeline.catching_up import Standing, catch_up
from forebay.pipeline.committing import Interrupted, until_unopposed
from forebay.pipeline.definition_record import DEFINITION_FACT, is_recorded, record_of
from forebay.pipeline.intake import take_in
from forebay.pipeline.job import Job
from forebay.pipeline.landing import Intake
from forebay.pipeline.redefinition import (
    refuse_unloading,
    review,
    structural_changes,
)
from forebay.pipeline.results import VERIFICATION_FACT, FeedResult
from forebay.sources.naming import escaped
from forebay.sources.offer import Request
from forebay.stores.store import Blob
lazy from forebay.pipeline.deciding import Case, decide
lazy from forebay.pipeline.publish import publish

_NEEDED_NEXT = (
    "forebay.pipeline.deciding",
    "deltalake",
    "forebay.formats.delimited",
    "pyarrow.compute",
    "pyarrow.parquet",
)
_NAMES_IN_A_MESSAGE = 5


def run(job: Job, request: Request) -> FeedResult:
    arrived = False
    missed: NothingArrived | None = None

    def attempt(ledger: Ledger, number: int) -> FeedResult:
        nonlocal arrived, missed
        standing, prompts, doubted = _prepare(job, ledger)
        if missed and not arrived:
            return _failed(_advance(job, ledger, standing, "run", prompts, doubted), missed)
        # The run that got there first may have taken the very files that this one waited for.
        asked = replace(request, waits=False) if number else request
        try:
            intake = take_in(job, ledger.state, asked, meanwhile=_NEEDED_NEXT)
        except NothingArrived as error:
            missed = error
            result = _advance(job, ledger, standing, "run", prompts, doubted)
            return result if arrived else _failed(result, error)
        arrived = True
        prompts |= {one.id: one for one in intake.arrivals}
        result = _advance(job, ledger, standing, "run", prompts, doubted, intake)
        waiting = [
            one
            for one in ledger.state.deliveries("quarantined")
            if one.id in intake.landed or _in_scope(job, request, one)
        ]
        listed = {one.id: one for one in (*result.deliveries, *waiting)}
        result.deliveries = sorted(
            listed.values(), key=lambda one: (one.date, one.name, one.sequence)
        )
        result.exit_code = NothingArrived.exit_code if intake.incomplete else int(bool(waiting))
        return result

    return _to_the_end(job, attempt)


def overrule(job: Job, which: str, action: Literal["release", "retract", "purge"]) -> FeedResult:
    def attempt(ledger: Ledger, _: int) -> FeedResult:
        target = find_delivery(job.name, ledger.state, which)
        standing, prompts, doubted = _prepare(job, ledger)
        prompts[target.id] = (
            _released(target) if action == "release" else _withdrawn(target, action)
        )
        result = _advance(job, ledger, standing, action, prompts, doubted)
        now = ledger.state.get(target.id) or target
        if now not in result.deliveries:
            result.deliveries.append(now)
        result.exit_code = int(action == "release" and now.status == "quarantined")
        return result

    return _to_the_end(job, attempt)


def rebuild(job: Job, force: bool) -> FeedResult:
    def attempt(ledger: Ledger, _: int) -> FeedResult:
        standing = catch_up(job, ledger, rebuilding=True)
        everyone = ledger.state.deliveries()
        if not everyone:
            return FeedResult(job.name, notes=["There are no deliveries yet."])

        def approve(decided: Mapping[str, Delivery]) -> None:
            lost = [
                decided[one.id]
                for one in everyone
                if one.status == "loaded" and decided[one.id].status != "loaded"
            ]
            if lost and not force:
                raise UsageError(_would_unload(job.name, lost))

        entry = Entry("rebuild", facts={DEFINITION_FACT: record_of(job.feed)})
        if ledger.state.fact(VERIFICATION_FACT):
            entry.facts[VERIFICATION_FACT] = None  # it was of another table
        prompts = {one.id: one for one in _with_changes_settled(job, ledger.state, everyone)}
        decision = decide(job, ledger, standing, Case(entry, prompts, afresh=True, approve=approve))
        deliveries = ledger.state.deliveries()
        unloaded = {one.id for one in everyone if one.status == "loaded"}
        needs_a_person = any(
            one.status == "quarantined" and one.id in unloaded for one in deliveries
        )
        return FeedResult(job.name, deliveries, decision.keys, exit_code=int(needs_a_person))

    return _to_the_end(job, attempt)


def find_delivery(feed: str, state: State, which: str) -> Delivery:
    """By id, or by name for its latest version."""
    found = state.get(which) or next(reversed(state.versions(which)), None)
    if not found:
        raise UsageError(
            f"The feed '{feed}' has no delivery with the id or name '{which}'. `forebay status "
            f"{feed}` lists them."
        )
    return found


def _to_the_end(job: Job, attempt: Callable[[Ledger, int], FeedResult]) -> FeedResult:
    def with_publishing(ledger: Ledger, number: int) -> tuple[FeedResult, Ledger]:
        return attempt(ledger, number), ledger

    try:
        result, ledger = until_unopposed(job, with_publishing)
    except Interrupted:
        return _to_the_end(job, attempt)
    if job.feed.publish and job.writes:
        table = Blob(job.store, job.table.folder)
        try:
            publish(job.name, job.feed, job.definition.folder, table, ledger)
        except ForebayError as error:
            return _failed(result, error)
    return result


def _failed(result: FeedResult, error: ForebayError) -> FeedResult:
    """What was done before the failure is still reported."""
    code = max(result.exit_code, error.exit_code)
    return replace(result, error=scrub(str(error)), exit_code=code)


def _prepare(job: Job, ledger: Ledger) -> tuple[Standing, dict[str, Delivery], set[str]]:
    """The table's standing, the deliveries to judge again, and those to read again."""
    state = ledger.state
    redefinition = review(job, state)
    standing = catch_up(job, ledger)
    # A contract that goes by name can change without the definition showing it.
    if not (redefinition.changed or job.own_contract):
        return standing, {}, set()
    if structural_changes(state, job.feed):
        standing = replace(
            standing, sound=False
        )  # nothing is loaded, or `review` would have stopped
    again = _with_changes_settled(
        job, state, [*state.deliveries("quarantined"), *redefinition.doubted]
    )
    return standing, {one.id: one for one in again}, {one.id for one in redefinition.doubted}


def _advance(
    job: Job,
    ledger: Ledger,
    standing: Standing,
    command: str,
    prompts: Mapping[str, Delivery],
    doubted: set[str],
    intake: Intake | None = None,
) -> FeedResult:
    intake = intake or Intake()
    entry = Entry(command, marks=intake.marks)
    result = FeedResult(job.name, notes=intake.notes)
    if not (prompts or ledger.number):
        return result
    if not is_recorded(ledger.state, job.feed):
        entry.facts[DEFINITION_FACT] = record_of(job.feed)
    if prompts or entry.facts or not standing.sound:
        approve = partial(refuse_unloading, job, doubted)
        case = Case(entry, prompts, intake.landed, doubted, approve=approve)
        decision = decide(job, ledger, standing, case)
        result.deliveries, result.keys = decision.handled, decision.keys
        result.notes += _ignored_in_vain(job, ledger.state)
    elif entry.marks and job.writes:
        ledger.append(entry)
        ledger.checkpoint_if_due()
    return result


def _ignored_in_vain(job: Job, state: State) -> list[str]:
    """Without a contract, nothing else finds a misspelled name there."""
    unsure = [name for name in job.feed.ignore if name not in (job.feed.columns or ())]
    names = [name for _, shape in (state.shapes() if unsure else ()) for name, _ in shape]
    return [
        f"`ignore` names '{name}', which no loaded file has.{nearest(name, names)}"
        for name in unsure
        if names and name_key(name) not in map(name_key, names)
    ]


def _with_changes_settled(job: Job, state: State, deliveries: list[Delivery]) -> list[Delivery]:
    """Applies `on_change` to the changed files that were waiting for it."""

    def settled(one: Delivery) -> Delivery:
        if not (one.contested and one.status == "quarantined" and job.feed.on_change):
            return one
        loaded = [other for other in state.versions(one.name) if other.status == "loaded"]
        corrects = job.feed.on_change == "replace" and loaded
        return replace(one, contested=False, slot=loaded[-1].slot if corrects else one.slot)

    return list(map(settled, deliveries))


def _in_scope(job: Job, request: Request, delivery: Delivery) -> bool:
    """Deliveries of other dates, or of the source's other parameters, are another run's."""
    if delivery.dated and not request.covers(delivery.date):
        return False
    folders = dict(folder.partition("=")[::2] for folder in delivery.name.split("/")[:-1])
    params = job.definition.source_params.get(job.name, {})
    if isinstance(job.feed.source, DatabaseSource):
        params = job.definition.params  # a query's bound values are in its names too
    return all(folders.get(key) in (None, escaped(value)) for key, value in params.items())


def _released(delivery: Delivery) -> Delivery:
    if delivery.status == "retracted":
        return replace(
            delivery,
            status="quarantined",
            released=delivery.released or delivery.zone == "quarantine",
        )
    if delivery.status == "quarantined":
        return replace(delivery, released=True)
    if delivery.status == "loaded":
        return delivery
    advice = {
        "superseded": "Retract the version that replaced it.",
        "duplicate": "Its rows are loaded from its original.",
        "purged": "Its bytes have been erased.",
    }
    raise UsageError(
        f"{delivery.name} ({delivery.id}) is {delivery.status}, so it cannot be released. "
        f"{advice[delivery.status]}"
    )


def _withdrawn(delivery: Delivery, action: str) -> Delivery:
    if action == "purge":
        # Reasons can quote a header, and in a file without one that is data.
        return replace(delivery, status="purged", reasons=(), rejects=())
    return delivery if delivery.status == "purged" else replace(delivery, status="retracted")


def _would_unload(feed: str, lost: list[Delivery]) -> str:
    lines = [
        f"  {one.name}: {one.reasons[0].message if one.reasons else one.status}"
        for one in lost[:_NAMES_IN_A_MESSAGE]
    ]
    return "\n".join(
        [
            f"Under today's definition, rebuilding '{feed}' would unload {len(lost)} of its "
            "deliveries. Nothing was changed.",
            *lines,
            f"Correct the definition, or run `forebay rebuild {feed} --force`.",
        ]
    )
