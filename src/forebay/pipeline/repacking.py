"""A file that is compressed or unpacked where it lies is no new delivery."""

from collections.abc import Collection
from pathlib import Path

from forebay.delivery import Delivery, Refusal
from forebay.formats.names import plain_name
from forebay.lake.state import State
from forebay.pipeline.job import Job
from forebay.sources.files.origin import digest_file
lazy from forebay.formats.unpacking import unpack


def former_self(
    job: Job, state: State, name: str, copy: Path, offered: Collection[str]
) -> Delivery | None:
    """The delivery with this content, whose name has another packing and has left the source."""
    plain = plain_name(name)
    earlier = [
        one
        for other in state.marked_names(plain)
        if other not in offered and plain_name(other) == plain
        for one in state.versions(other)[-1:]
    ]

    def content_of(one: Delivery) -> str | None:
        if one.name == plain or one.status == "purged":
            return one.sha256
        return _digest_of_content(job.zones.local_copy(one, job.scratch), job.scratch)

    content = _digest_of_content(copy, job.scratch) if earlier else None
    return next((one for one in earlier if content and content_of(one) == content), None)


def _digest_of_content(path: Path, scratch: Path) -> str | None:
    try:
        plain, *_ = unpack(path, "", scratch)
    except Refusal, FileNotFoundError:
        return None
    digest = digest_file(plain).sha256
    if plain != path:
        plain.unlink()
    return digest
