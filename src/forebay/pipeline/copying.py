"""Fetches offers: side by side if that means waiting, and one by one if it does not."""

import importlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from forebay.pipeline.forking import beside, may_fork
from forebay.sources.offer import Fetched, Offer

_TRANSFERS_AT_ONCE = 12
_MANY = 100
_QUICK_SECONDS, _WARM_UP_SECONDS = 0.0004, 0.03

type Report = Callable[[int, int], None]


def copy_all(
    offers: Sequence[Offer], paths: Sequence[Path], meanwhile: Sequence[str], report: Report
) -> list[Fetched | None]:
    """`meanwhile` names modules to import for as long as the copying takes."""
    report(0, len(offers))
    results: list[Fetched | None] = []
    if len(offers) >= _MANY and may_fork():  # what the child leaves undone is done again here
        quickly = partial(_copy_while_quick, offers, paths, lambda *_: None)
        results = beside(quickly, partial(_import_all, meanwhile)) or []
    elif len(offers) >= _MANY:
        results = _copy_while_quick(offers, paths, report)
    step = 1 + len(offers) // (8 * _TRANSFERS_AT_ONCE)

    def fetch_some(start: int) -> list[Fetched | None]:
        return [offers[n].fetch(paths[n]) for n in range(start, min(start + step, len(offers)))]

    pool = ThreadPoolExecutor(_TRANSFERS_AT_ONCE)
    try:
        batches = [pool.submit(fetch_some, at) for at in range(len(results), len(offers), step)]
        for module in meanwhile:
            if not all(batch.done() for batch in batches):
                importlib.import_module(module)
        for batch in batches:
            results += batch.result()
            report(len(results), len(offers))
    except BaseException as error:
        pool.shutdown(wait=not isinstance(error, KeyboardInterrupt), cancel_futures=True)
        raise
    pool.shutdown()
    return results


def _import_all(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)


def _copy_while_quick(
    offers: Sequence[Offer], paths: Sequence[Path], report: Report
) -> list[Fetched | None]:
    """Small files on a fast disk keep nobody waiting, and threads would only fight for the GIL."""
    results: list[Fetched | None] = []
    due = time.monotonic() + _WARM_UP_SECONDS
    for offer, path in zip(offers, paths, strict=True):
        results.append(offer.fetch(path))
        report(len(results), len(offers))
        now = time.monotonic()
        due = min(due + _QUICK_SECONDS, now + _WARM_UP_SECONDS)
        if now > due:
            break
    return results
