"""Does jobs, so many at a time. Which jobs, and what a failure means, is up to its clients."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any

from sealrun.core.control import Value, in_background
from sealrun.runs.execute import Run
from sealrun.runs.plan import Job
from sealrun.store.attempt import Attempt

SWITCH_SECONDS_PER_JOB, LONGEST_SWITCH_SECONDS = 0.0002, 0.05


class _Switching:
    """A thread that waits for the interpreter wakes in each switch interval, only to ask again.

    So the interval follows the number of workers, in all the pools of the process.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers = 0
        self._usual = 0.0

    def count(self, more: int) -> None:
        with self._lock:
            if not self._workers:
                self._usual = sys.getswitchinterval()
            self._workers += more
            wanted = min(self._workers * SWITCH_SECONDS_PER_JOB, LONGEST_SWITCH_SECONDS)
            sys.setswitchinterval(max(wanted, self._usual))


_switching = _Switching()


class Pool:
    """For one thread. Unlike an executor, it can be abandoned without holding up the exit."""

    def __init__(self, size: int, began: Callable[[Run, Attempt], None]) -> None:
        self.size = size
        self._began = began
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._workers: list[Future[None]] = []

    def submit(self, run: Run, job: Job) -> Future[Attempt]:
        """Jobs begin in this order. One that has not begun can be cancelled."""
        return self.call(partial(run.execute, job, self._began))

    def call(self, work: Callable[[], Value]) -> Future[Value]:
        if len(self._workers) < self.size:
            self._workers.append(in_background(self._work))
            _switching.count(1)
        future: Future[Value] = Future()
        self._waiting.put((work, future))
        return future

    def close(self, patience: float) -> None:
        """Waits so long for what was submitted."""
        for _ in self._workers:
            self._waiting.put(None)
        wait(self._workers, patience)
        _switching.count(-len(self._workers))
        self._workers = []

    def _work(self) -> None:
        for work, future in iter(self._waiting.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
