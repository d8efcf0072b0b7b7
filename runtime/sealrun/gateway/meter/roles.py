"""Who calls a model in a trial: the agent, a judge, a verifier or a model of the task's own."""

import threading

from sealrun.core.clock import Clock
from sealrun.core.statuses import TrialEnded
from sealrun.core.stop import Stop
from sealrun.gateway.meter.budgets import Budget

AGENT = "agent"
TASK_MODEL = "task model"  # A sidecar's, such as a simulated user.


class Role:
    """Each has its own budget and clock, and ends apart from the others."""

    def __init__(self, name: str, budget: Budget, clock: Clock, halting: Stop) -> None:
        self.name, self.budget, self.clock = name, budget, clock
        self.ended: TrialEnded | None = None
        self.ending = Stop()
        self.no_more_tries = Stop(self.ending, halting)
        self.reused = 0  # Replies that it was given from the record.
        self._lock = threading.Lock()

    def end(self, ending: TrialEnded) -> TrialEnded:
        """The first reason stands."""
        with self._lock:
            self.ended = first = self.ended or ending
        self.ending.set()
        return first

    def require_going(self) -> None:
        if self.ended:
            raise self.ended
