"""One rollout's signals: it can be cancelled alone, but shares its faults and its money."""

from collections.abc import Callable

from sealrun.core.control import Control
from sealrun.core.statuses import Cause, TrialEnded
from sealrun.core.stop import Stop


class RolloutControl(Control):
    """The cap is the pool's. A fault halts only the step, since the next may have a new server."""

    def __init__(self, pool: Control, step: Control) -> None:
        super().__init__(pool.max_cost)
        self.halting = Stop(self.interruption, step.halting, pool.halting)
        self.met_a_fault = False
        self._pool, self._step = pool, step

    def halt(
        self, reason: str, *, needs_fixing: bool = False, cause: Cause | None = None
    ) -> TrialEnded:
        if not self.interrupted:
            self.met_a_fault = True
            self._step.halt(reason)
        return super().halt(reason, needs_fixing=needs_fixing, cause=cause)

    def interrupt(self) -> None:
        super().halt("The rollout was cancelled.")
        self.interruption.set()
        self.hanging_up.set()

    def may_spend(self) -> bool:
        for shared in (self._pool, self._step):
            if not shared.may_spend():
                super().halt(str(shared.halt_reason))
        return self.halt_reason is None

    def add_cost(self, dollars: float) -> None:
        self._pool.add_cost(dollars)

    def reserve(self, dollars: Callable[[], float], stop: Stop) -> float | None:
        return self._pool.reserve(dollars, stop)

    def release(self, dollars: float) -> None:
        self._pool.release(dollars)
