"""What the trials of one command share: the signals to stop, and the money spent."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from sealrun.core.statuses import Cause, Status, TrialEnded
from sealrun.core.stop import Stop

Value = TypeVar("Value")


class Control:
    """After `halt`, nothing new is paid for, but calls in flight are awaited and recorded.

    After `interrupt`, every trial stops at once.
    """

    def __init__(self, max_cost: float | None = None, spent: float = 0.0) -> None:
        self.max_cost = max_cost
        self.spent = spent
        self.halt_reason: str | None = None
        self.needs_fixing = False  # The halt was for bad settings, not for a spent budget.
        self.interruption = Stop()
        self.halting = self.interruption.child()
        self.hanging_up = Stop()  # Cuts the calls in flight, whose replies nobody will ever use.
        self._changed = threading.Condition()
        self._reserved: list[float] = []

    @property
    def interrupted(self) -> bool:
        return self.interruption.is_set

    def halt(
        self, reason: str, *, needs_fixing: bool = False, cause: Cause | None = None
    ) -> TrialEnded:
        """Returns the ending of the trial that called, ready to raise."""
        with self._changed:
            if self.halt_reason is None:
                self.halt_reason, self.needs_fixing = reason, needs_fixing
        self.halting.set()
        return TrialEnded(Status.STOPPED, reason, cause)

    def interrupt(self) -> None:
        self.halt("The run was interrupted.")
        self.interruption.set()

    def add_cost(self, dollars: float) -> None:
        with self._changed:
            self.spent += dollars
            self._changed.notify_all()

    def reserve(self, dollars: Callable[[], float], stop: Stop) -> float | None:
        """Waits while the calls in flight could reach the cap. None if no call may follow."""
        cap = math.inf if self.max_cost is None else self.max_cost
        with self._changed:
            stop.wait_until(
                self._changed, lambda: not self.spent < cap <= self.spent + sum(self._reserved)
            )
            if stop.is_set or self.spent >= cap:
                return None
            self._reserved.append(held := dollars() if self.max_cost else 0.0)
            return held

    def release(self, dollars: float) -> None:
        with self._changed:
            self._reserved.remove(dollars)
            self._changed.notify_all()

    def may_spend(self) -> bool:
        if self.max_cost is not None and self.spent >= self.max_cost:
            self.halt(
                f"The run has spent ${self.spent:.4f} of its ${self.max_cost:g} cap. "
                "Resume with a higher --max-run-cost to go on."
            )
        return self.halt_reason is None


def exit_code(*, interrupted: bool, needs_fixing: bool, is_done: bool) -> int:
    """How every command that does paid work ends."""
    return 130 if interrupted else 2 if needs_fixing else 0 if is_done else 1


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """Unlike an executor's, this thread can be abandoned without holding up the exit."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
