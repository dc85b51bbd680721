"""Stacked bars over time. However long the past, a chart has few bars."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from math import ceil, floor, log10
from typing import NamedTuple

_MOST_BARS = 100
_FEWEST_SLOTS = 8


class Block(NamedTuple):
    """Its place is in hundredths of the chart's height, from the top."""

    series: str
    top: float
    height: float


class Bar(NamedTuple):
    slot: float
    blocks: list[Block]
    note: str


class Chart(NamedTuple):
    series: list[str]
    bars: list[Bar]
    slots: int
    ceiling: int
    first: date
    last: date
    days_to_a_bar: int


def chart(
    counts: Mapping[date, Mapping[str, int]], series: Sequence[str], average: bool = False
) -> Chart | None:
    """A bar of several days shows their sum, or with `average` the mean of those that count."""
    shown = [name for name in series if any(one.get(name) for one in counts.values())]
    if not shown:
        return None
    first, last = min(counts), max(counts)
    span = (last - first).days + 1
    step = ceil(span / _MOST_BARS)
    groups: dict[int, list[Mapping[str, int]]] = {}
    for day, one in counts.items():
        groups.setdefault((day - first).days // step, []).append(one)
    heights = {
        slot: {
            name: sum(one.get(name, 0) for one in group) / (len(group) if average else 1)
            for name in shown
        }
        for slot, group in sorted(groups.items())
    }
    ceiling = _round_up(max(sum(one.values()) for one in heights.values()))
    used = ceil(span / step)
    slots = max(used, _FEWEST_SLOTS)
    bars = [
        Bar((slot + 0.5) * slots / used - 0.5, _stack(one, ceiling), _note(first, slot, step, one))
        for slot, one in heights.items()
    ]
    return Chart(shown, bars, slots, ceiling, first, last, step)


def _stack(heights: Mapping[str, float], ceiling: int) -> list[Block]:
    blocks, top = [], 100.0
    for name, value in heights.items():
        if value:
            height = max(100 * value / ceiling, 1.5)  # one bad row in a million must still show
            top -= height
            blocks.append(Block(name, round(top, 2), round(height, 2)))
    return blocks


def _note(first: date, slot: int, step: int, heights: Mapping[str, float]) -> str:
    start = first + timedelta(slot * step)
    when = str(start) if step == 1 else f"{step} days from {start}"
    return f"{when}: " + ", ".join(f"{ceil(value):,} {name}" for name, value in heights.items())


def _round_up(value: float) -> int:
    """The next even number of one or two digits and then zeros, so that its half is round too."""
    unit: int = 10 ** max(0, floor(log10(value)) - 1)
    return unit * next(
        n for n in (2, 4, 6, 8, 10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100) if n * unit >= value
    )
