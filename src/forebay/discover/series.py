"""What only the other files of a series can tell about a file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from forebay.discover.names import read_name
from forebay.discover.samples import Attempt, Sample, best_attempt, grouped_by, letters
from forebay.kernel.spelling import spell

_Retake = Callable[[Sample, dict[str, Any]], Attempt]


def read_as_series(samples: list[Sample], given: dict[str, Any], scratch: Path) -> list[Sample]:
    """The same files, each with the settings that its series shows it to need."""

    def retake(sample: Sample, settings: dict[str, Any]) -> Attempt:
        return best_attempt(sample.key, sample.path, given | settings, scratch)

    better: dict[str, Sample] = {}
    anywhere = {path: table for one in samples for path, table in _arrays(one).items()}
    for series in grouped_by(samples, lambda one: read_name(one.key).stem):
        if "records" not in given:
            usual = _usual_arrays(series) or anywhere
            better |= {one.key: _with_arrays(one, usual, retake) for one in series}
        for one in _start_with_data(series) if "header" not in given else ():
            other = retake(one, {"header": False}).sample
            if other.document and not other.document.headed:
                better[one.key] = other
    return [better.get(one.key, one) for one in samples]


def _arrays(sample: Sample) -> dict[str, Sample]:
    if "records" not in sample.settings:
        return {}
    return sample.tables or {sample.settings["records"]: sample}


def _usual_arrays(series: list[Sample]) -> dict[str, Sample]:
    """The paths with rows in the most documents, or the most rows, each with one of its tables."""
    tables = [pair for one in series for pair in _arrays(one).items()]
    files, rows = Counter(path for path, _ in tables), Counter[str]()
    for path, table in tables:
        rows[path] += sum(split.rows for split in table.document.splits) if table.document else 0
    return {
        path: table
        for path, table in tables
        if any(counts[path] == max(counts.values()) for counts in (files, rows))
    }


def _with_arrays(sample: Sample, usual: dict[str, Sample], retake: _Retake) -> Sample:
    """Alone, a document without the usual rows seems a row, or to have its rows elsewhere."""
    own, tables = _arrays(sample), {}
    dated = bool(read_name(sample.key).date_formats)
    for path, table in usual.items():
        # Much the same columns under another path are the same rows.
        unlike = 2 * len(sample.columns & table.columns) < len(sample.columns)
        if path in own:
            tables[path] = own[path]
        elif own and dated and unlike:
            tables[path] = retake(sample, {"records": path}).sample
        elif letters(path) in sample.columns:
            other = retake(sample, {"records": path})
            tables |= {path: other.sample} if other.code == "empty" else {}
    if not tables:
        return sample
    first = min(tables.values(), key=lambda one: one.document is None)
    unused = tuple(path for path in own if path not in tables)
    return replace(first, tables=tables if len(tables) > 1 else {}, unused=unused)


def _start_with_data(series: list[Sample]) -> list[Sample]:
    """Dated files whose first rows are equally wide, and have no name that most of them share."""
    headers = {
        one.key: one.document.names
        for one in series
        if one.document and one.document.headed and not one.document.typed and not one.tables
    }
    headed = [one for one in series if one.key in headers]
    if len(set(map(len, headers.values()))) != 1 or not read_name(series[0].key).date_formats:
        return []
    commonest = max(Counter(name for one in headed for name in one.columns).values())
    # Half of the files may have another header, but then that one is repeated too.
    unshared = 2 * commonest <= len(headed) < 2 * len(set(headers.values()))
    return headed if unshared and not any(map(_names_numbers, headed)) else []


def _names_numbers(sample: Sample) -> bool:
    """Whether a word stands above a column of nothing but numbers or dates."""
    rows = next(sample.batches(), None)
    if not (rows and sample.document):
        return False
    return any(
        cells.count()
        and not spell(cells).str.contains(r"\pL").any()
        and any(map(str.isalpha, name))
        for name, cells in zip(sample.document.names, rows.frame.drop("part", "line"), strict=True)
    )
