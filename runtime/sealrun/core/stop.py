"""The one way to tell work that it is no longer wanted. Whoever waits is woken, and never polls."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet


class Stop:
    """Set once, by `set` or by any of its parents."""

    def __init__(self, *parents: "Stop") -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._parents = parents  # Keeps a chain alive, since parents hold their children weakly.
        self._children: WeakSet[Stop] = WeakSet()
        self._callbacks: list[Callable[[], object]] = []
        for parent in parents:
            with parent._lock:
                parent._children.add(self)
            if parent.is_set:
                self.set()

    def child(self) -> "Stop":
        """One that can also be set by itself."""
        return Stop(self)

    @property
    def is_set(self) -> bool:
        return self._event.is_set()

    def set(self) -> None:
        with self._lock:
            if self.is_set:
                return
            self._event.set()
            waiting = [*self._callbacks, *(child.set for child in self._children)]
        for wake in waiting:
            wake()

    def wait(self, seconds: float | None = None) -> bool:
        """Sleeps, and says whether it was stopped."""
        return self._event.wait(seconds and min(seconds, threading.TIMEOUT_MAX))

    def wait_for(self, work: Future[Any], seconds: float | None = None) -> bool:
        """Says whether the work is done."""
        either = self.child()
        work.add_done_callback(lambda _: either.set())
        either.wait(seconds)
        return work.done()

    def wait_until(self, changed: threading.Condition, is_ready: Callable[[], object]) -> bool:
        """With `changed` held, as for its `wait_for`. False if it was stopped first."""

        def wake() -> None:
            with changed:
                changed.notify_all()

        if not (self.is_set or is_ready()):
            with self.calling(wake):
                changed.wait_for(lambda: self.is_set or is_ready())
        return not self.is_set

    @contextmanager
    def or_after(self, seconds: float) -> Iterator["Stop"]:
        """A child that sets itself once that time has passed."""
        child = self.child()
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), child.set)
        timer.daemon = True
        timer.start()
        try:
            yield child
        finally:
            timer.cancel()

    @contextmanager
    def calling(self, wake: Callable[[], object]) -> Iterator[None]:
        """Meanwhile, a stop calls `wake` in the thread that sets it, or at once if it is set."""
        with self._lock:
            self._callbacks.append(wake)
            was_set = self.is_set
        try:
            if was_set:
                wake()
            yield
        finally:
            with self._lock:
                self._callbacks.remove(wake)


NEVER = Stop()
