"""A file that is compressed or unpacked where it lies is no new delivery."""

from collections.abc import Collection, Sequence
from pathlib import Path

from forebay.delivery import Delivery, Refusal
from forebay.formats.names import plain_name
from forebay.lake.state import State
from forebay.pipeline.job import Job
from forebay.sources.files.origin import digest_file
from forebay.sources.offer import Offer
lazy from forebay.formats.unpacking import unpack


def under_other_packing(state: State, offer: Offer, offered: Collection[str]) -> list[Delivery]:
    """For a name with no delivery, the latest of the file that it has taken the place of."""
    plain = plain_name(offer.name)
    names = [one for one in state.marked_names(plain) if plain_name(one) == plain]
    if names in ([], [offer.name]) or state.versions(offer.name):
        return []
    if state.marks().get(offer.name) == offer.mark:  # it stayed out, whatever has come since
        return [one for name in names for one in state.versions(name)]
    return [one for name in names if name not in offered for one in state.versions(name)[-1:]]


def with_content_of(job: Job, copy: Path, earlier: Sequence[Delivery]) -> Delivery | None:
    def content_of(one: Delivery) -> str | None:
        if one.name == plain_name(one.name) or one.status == "purged":
            return one.sha256
        return _digest_of_content(job.zones.local_copy(one, job.scratch), job.scratch)

    content = _digest_of_content(copy, job.scratch) if earlier else None
    return next((one for one in reversed(earlier) if content and content_of(one) == content), None)


def _digest_of_content(path: Path, scratch: Path) -> str | None:
    try:
        plain, *_ = unpack(path, "", scratch)
    except Refusal, FileNotFoundError:
        return None
    digest = digest_file(plain).sha256
    if plain != path:
        plain.unlink()
    return digest
