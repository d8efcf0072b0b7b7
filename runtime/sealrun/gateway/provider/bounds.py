"""A call's limits of time and silence. A socket's own timeout starts again with every byte."""

import math
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sealrun.core.clock import awake_time
from sealrun.core.stop import Stop

# A deadline that is further off then never has to wake the thread, which so outlasts its calls.
LONGEST_SLEEP = 30.0


class Bounds:
    """Of one call. Past them, its socket is shut, which wakes the thread that reads."""

    def __init__(self, watcher: "Watcher", seconds: float, silence: float, size: int) -> None:
        self.size = size
        self.heard = self._began = awake_time()
        self.passed: str | None = None
        self.socket: Any = None  # False once it is back in the pool.
        self._watcher, self._seconds, self._silence = watcher, seconds, silence

    @property
    def deadline(self) -> float:
        return min(self._began + self._seconds, self.heard + self._silence)

    def hear(self, silence: float, *, excused: bool = False) -> None:
        """Not for a keep-alive. If `excused`, the time since the last hearing does not count."""
        with self._watcher.changed:
            now = awake_time()
            self._began += now - self.heard if excused else 0
            self.heard, self._silence = now, silence
            self._watcher.wake_by(self.deadline)

    def set_socket(self, sock: Any) -> None:
        with self._watcher.changed:
            self.socket = sock
            if self.passed:
                self.cut(self.passed)

    def enforce(self, now: float) -> None:
        if now >= self._began + self._seconds:
            self.cut(f"the reply was not complete after {self._seconds:g} s")
        elif now >= self.deadline:
            self.cut(f"nothing came from the model for {self._silence:g} s")

    def cut(self, reason: str) -> None:
        with self._watcher.changed, suppress(OSError):
            self.passed = self.passed or reason
            if self.socket:  # Beneath any TLS.
                bare = getattr(self.socket, "socket", self.socket)
                socket.socket.shutdown(bare, socket.SHUT_RDWR)


class Watcher:
    """One thread for all the calls to a provider. It sleeps until the earliest deadline."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._watched: set[Bounds] = set()
        self._wakes_at: float | None = None  # None while there is no thread.

    @contextmanager
    def watching(self, bounds: Bounds, abandoning: Stop) -> Iterator[None]:
        with self.changed:
            self._watched.add(bounds)
            if self._wakes_at is None:
                self._wakes_at = 0.0
                threading.Thread(target=self._watch, daemon=True).start()
            self.wake_by(bounds.deadline)
        try:
            with abandoning.calling(lambda: bounds.cut("the trial is over")):
                yield
        finally:
            with self.changed:
                self._watched.remove(bounds)

    def wake_by(self, deadline: float) -> None:
        with self.changed:
            if deadline < (self._wakes_at or 0.0):
                self.changed.notify()

    def close(self) -> None:
        self.wake_by(-math.inf)

    def _watch(self) -> None:
        with self.changed:
            while self._watched:
                now = awake_time()
                for bounds in self._watched:
                    bounds.enforce(now)
                pending = (bounds.deadline for bounds in self._watched if not bounds.passed)
                self._wakes_at = min([now + LONGEST_SLEEP, *pending])
                self.changed.wait(self._wakes_at - now)
            self._wakes_at = None
