"""Does jobs, so many at a time. Which jobs, and what a failure means, is up to its clients."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any

from sealrun.core.control import Value, in_background
from sealrun.runs.execute import Run
from sealrun.runs.plan import Job
from sealrun.store.attempt import Attempt

# A thread that waits for the interpreter wakes once in each switch interval, only to ask again.
# Hundreds of them would spend a tenth of the runner's time on that.
SWITCH_SECONDS_PER_JOB, LONGEST_SWITCH_SECONDS = 0.0002, 0.05


class Pool:
    """For one thread. Unlike an executor, it can be abandoned without holding up the exit."""

    def __init__(self, size: int, began: Callable[[Run, Attempt], None]) -> None:
        self.size = size
        self._began = began
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._workers: list[Future[None]] = []
        self._usual_interval = sys.getswitchinterval()

    def submit(self, run: Run, job: Job) -> Future[Attempt]:
        """Jobs begin in this order. One that has not begun can be cancelled."""
        return self.call(partial(run.execute, job, self._began))

    def call(self, work: Callable[[], Value]) -> Future[Value]:
        if len(self._workers) < self.size:
            self._workers.append(in_background(self._work))
            interval = min(len(self._workers) * SWITCH_SECONDS_PER_JOB, LONGEST_SWITCH_SECONDS)
            sys.setswitchinterval(max(interval, sys.getswitchinterval()))
        future: Future[Value] = Future()
        self._waiting.put((work, future))
        return future

    def close(self, patience: float) -> None:
        """Waits so long for what was submitted."""
        for _ in self._workers:
            self._waiting.put(None)
        wait(self._workers, patience)
        sys.setswitchinterval(self._usual_interval)

    def _work(self) -> None:
        for work, future in iter(self._waiting.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
