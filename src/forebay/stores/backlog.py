"""Writes that the disk finishes while the work goes on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

_AT_ONCE = 4


class Backlog:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._started: list[Future[None]] = []

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Another process gets None, since nobody would wait for its backlog."""
        return type(None), ()

    def add(self, finish: Callable[[], None]) -> None:
        self._started.append(self._pool.submit(finish))

    def clear(self) -> None:
        """Waits for all of it, and then raises the first failure."""
        started, self._started = self._started, []
        wait(started)
        for one in started:
            one.result()
