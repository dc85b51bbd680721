"""Takes in what a source has for a run."""

import time
from collections.abc import Sequence
from dataclasses import replace

from forebay.definition.feed import Definition
from forebay.definition.secrets import is_concealed
from forebay.errors import NothingArrived
from forebay.lake.state import State
from forebay.pipeline.job import Job
from forebay.pipeline.landing import Intake, Landing
from forebay.sources.files.novelty import from_main
from forebay.sources.finding import find_offers
from forebay.sources.naming import escaped, param_folders
from forebay.sources.offer import Request


def take_in(job: Job, state: State, request: Request, meanwhile: Sequence[str]) -> Intake:
    """Copies what is new. `meanwhile` names modules to import for as long as that takes."""
    request = replace(request, began=time.monotonic())
    landing = Landing(job, state, request, meanwhile)
    definition = job.definition.keeping_secret(_unnamed_params(job, state))
    intake, waits_for_news = landing.intake, job.feed.wait or job.feed.fallback
    while True:
        marks = dict(intake.marks)
        _land_offers(job, state, request, definition, landing)
        if intake.arrivals or request.rescan or not waits_for_news:
            break
        # A file that was only touched looks new until it is read, and must not end a wait.
        read = [name for name, mark in intake.marks.items() if marks.get(name) != mark]
        before = state.marks()
        late = any(from_main(intake.marks[one]) and not from_main(before.get(one)) for one in read)
        if late or not read:
            break
    return replace(intake, notes=list(dict.fromkeys(intake.notes)))


def _land_offers(
    job: Job, state: State, request: Request, definition: Definition, landing: Landing
) -> None:
    with find_offers(job.name, definition, request, landing) as offers:
        landing.offered = {offer.name for offer in offers}
        landing.land_refused([offer for offer in offers if offer.refusal])
        offers = [offer for offer in offers if not offer.refusal]
        if request.single and request.first and not offers:
            prefix = param_folders(definition.source_params.get(job.name, {}))
            if not any(one.name.startswith(prefix) for one in state.on(request.first)):
                raise NothingArrived(f"No delivery for {request.first.date()} is in the source.")
        offers.sort(key=lambda offer: offer.name)
        landing.land_dated([offer for offer in offers if offer.date])
        if undated := [offer for offer in offers if not offer.date]:
            (landing.land_snapshot if job.feed.whole else landing.land_undated)(undated)


def _unnamed_params(job: Job, state: State) -> list[str]:
    """A lake's names may lack a value that some secret has too. New ones would load it twice."""
    return [
        name
        for name, value in job.definition.params.items()
        if is_concealed(value) and state.has_name_without(f"{escaped(name)}=")
    ]
