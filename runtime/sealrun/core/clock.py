"""The agent's wall clock, which stands still while the provider fails or the runner is paused."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sealrun.core.stop import Stop

PAUSE_SECONDS = 2.0
READING_INTERVAL = 0.1  # While the next word from a model could use up a clock's time.


class _AwakeTime:
    """A thread reads the time often, so a long gap between two readings was a pause."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._read_at: float | None = None
        self._awake = 0.0

    def __call__(self) -> float:
        with self._lock:
            now = time.monotonic()
            if self._read_at is None:
                threading.Thread(target=self._keep_reading, daemon=True).start()
            elif now - self._read_at < PAUSE_SECONDS:
                self._awake += now - self._read_at
            self._read_at = now
            return self._awake

    def _keep_reading(self) -> None:
        while True:
            time.sleep(PAUSE_SECONDS / 10)
            self()


# As time.monotonic, without the spans in which this process was stopped or its machine slept.
awake_time = _AwakeTime()
os.register_at_fork(after_in_child=awake_time.reset)


@dataclass(eq=False)
class Wait:
    """A span of a clock's running time that was spent waiting for a provider."""

    began: float
    heard: float  # When the model was last seen at work.


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.given_back = 0.0  # What a busy host has cost the program that it times.
        self._lock = threading.Lock()
        self._banked = 0.0
        self._charged = 0.0
        self._used_before = 0.0  # Under earlier limits.
        self._pauses = 1  # Container start-up is not the agent's time.
        self._since = 0.0
        self._waits: set[Wait] = set()
        self._lost: list[tuple[float, float]] = []  # To calls that failed.
        self._wakers: list[Callable[[], object]] = []

    def start(self) -> None:
        self._change_pauses(-1)

    def stop(self) -> None:
        self._change_pauses(+1)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    def begin_wait(self) -> Wait:
        """A silent call may be hung, so its time counts only once the model is heard."""
        with self._lock:
            now = self._running_time()
            self._waits.add(wait := Wait(now, now))
            return wait

    def hear(self, wait: Wait) -> None:
        with self._lock:
            wait.heard = self._running_time()

    def end_wait(self, wait: Wait, *, counts: bool) -> None:
        with self._lock:
            self._waits.remove(wait)
            if not counts:
                self._lost = _merged([*self._lost, (wait.began, self._running_time())])

    def longest_silence(self) -> float:
        """Of the calls in flight."""
        with self._lock:
            return max((self._running_time() - wait.heard for wait in self._waits), default=0.0)

    def charge(self, seconds: float) -> None:
        """Adds time that was spent elsewhere."""
        with self._lock:
            self._charged += seconds
        for wake in [*self._wakers]:
            wake()

    @contextmanager
    def calling(self, wake: Callable[[], object]) -> Iterator[None]:
        """Meanwhile, `wake` is called whenever an earlier `patience` has ceased to hold."""
        self._wakers.append(wake)
        try:
            yield
        finally:
            self._wakers.remove(wake)

    def patience(self) -> float:
        """How long a watcher may sleep, even if each silent call comes to count. 0 at the end."""
        with self._lock:
            most = self._charged + self._running_time() - sum(b - a for a, b in self._lost)
        if (least := self.limit + self.given_back + self._used_before - most) > READING_INTERVAL:
            return least
        return READING_INTERVAL if self.remaining() > 0 else 0.0

    def run_out(self, stop: Stop) -> None:
        """Sleeps until the time is up, or the stop."""
        woken = threading.Event()
        with stop.calling(woken.set), self.calling(woken.set):
            while not stop.is_set and (patience := self.patience()):
                woken.wait(min(patience, threading.TIMEOUT_MAX))
                woken.clear()

    def used(self) -> float:
        with self._lock:
            now = self._running_time()
            excused = _merged([*self._lost, *((wait.heard, now) for wait in self._waits)])
            return self._charged + max(0.0, now - sum(end - start for start, end in excused))

    def remaining(self) -> float:
        return self.limit + self.given_back + self._used_before - self.used()

    def renew(self, limit: float) -> None:
        """A whole new limit, from now on. What was used stays counted."""
        self.limit, self.given_back, self._used_before = limit, 0.0, self.used()

    def _running_time(self) -> float:
        return self._banked + (0.0 if self._pauses else awake_time() - self._since)

    def _change_pauses(self, change: int) -> None:
        with self._lock:
            self._banked = self._running_time()
            self._since = awake_time()
            self._pauses += change


def _merged(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Time that several calls lost together is given back once."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
