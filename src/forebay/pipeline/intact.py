"""Whether the lake's copy of a delivery still has the delivered bytes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from forebay.delivery import Delivery
from forebay.errors import SystemFault
from forebay.pipeline.job import Job
from forebay.sources.files.origin import digest_file

_AT_ONCE = 4
_WORTH_THREADS = 2**18


def is_intact(job: Job, delivery: Delivery) -> bool:
    return digest_file(job.zones.local_copy(delivery, job.scratch)).sha256 == delivery.sha256


def refuse_damaged(job: Job, deliveries: Sequence[Delivery]) -> None:
    """Rows that are read again must be the delivered ones, or the table would take the damage."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        large = sum(one.size for one in deliveries) > _WORTH_THREADS * len(deliveries)
        verdicts = (pool.map if large else map)(partial(is_intact, job), deliveries)
        for one, intact in zip(deliveries, verdicts, strict=True):
            if not intact:
                pool.shutdown(cancel_futures=True)
                raise SystemFault(
                    f"The lake's copy of {one.name}, at {job.zones.key(one)}, no longer has the "
                    f"delivered bytes, whose SHA-256 is {one.sha256}. Nothing was changed. Restore "
                    "it from a backup or from the source, or retract the delivery."
                )
