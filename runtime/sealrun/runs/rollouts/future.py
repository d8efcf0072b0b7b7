"""What a trainer is handed: a future, and then its rollout."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from sealrun.core.aliases import Json
from sealrun.core.statuses import Status
from sealrun.report.training import read_training
from sealrun.runs.rollouts.control import RolloutControl
from sealrun.store.attempt import Attempt


@dataclass(frozen=True)
class Rollout:
    """One trial, as a trainer needs it."""

    task_id: str
    epoch: int  # The first rollout of a task is 1.
    status: Status
    reward: float | None  # None if it is unscored. Leave it out of training.
    reason: str
    folder: Path
    messages: list[Json] = field(repr=False)
    tools: list[Json] = field(repr=False)
    sequences: list[Json] = field(repr=False)  # Empty without `token_ids`.
    left_out: dict[str, int]  # The agent's replies that are not trained on, by the reason.

    @classmethod
    def of(cls, attempt: Attempt, *, has_ids: bool) -> "Rollout":
        result, training = attempt.result, read_training(attempt)
        return cls(
            result.task_id,
            result.epoch,
            result.status,
            result.score,
            result.verdict.explanation if result.verdict else result.reason,
            attempt.folder,
            training.messages,
            training.tools,
            training.sequences,
            dict(training.left_out(of_tokens=has_ids)),
        )

    @property
    def turns(self) -> list[Json]:
        """Each sampled stretch with all that came before it, as OpenEnv's `TrainingTurn`."""
        turns: list[Json] = []
        for sequence in self.sequences:
            ids, end = sequence["token_ids"], 0
            for is_sampled, stretch in groupby(sequence["loss_mask"]):
                start, end = end, end + len(list(stretch))
                if is_sampled:
                    turn = {
                        "node_id": f"{self.task_id}/{self.epoch}/{len(turns)}",
                        "prompt_token_ids": ids[:start],
                        "completion_token_ids": ids[start:end],
                        "per_token_logps": sequence["logprobs"][start:end],
                        "loss_mask": [0] * start + [1] * (end - start),
                    }
                    turns.append(turn)
        return turns


class RolloutFuture(Future[Rollout]):
    """It stays pending while its trial runs, since only a pending future can be cancelled."""

    def __init__(self, control: RolloutControl) -> None:
        super().__init__()
        self.control = control
        self.has_begun = False
        super().add_done_callback(_stop_if_cancelled)

    def running(self) -> bool:
        return self.has_begun and not self.done()

    def __await__(self) -> Generator[Any, None, Rollout]:
        return asyncio.wrap_future(self).__await__()

    def add_done_callback(self, fn: Callable[[Future[Rollout]], object]) -> None:
        """`asyncio.wait` wraps nothing, and would not wake if it were called from our thread."""
        if getattr(fn, "__module__", None) == "asyncio.tasks":
            fn = partial(_call_in, asyncio.get_running_loop(), fn)
        super().add_done_callback(fn)

    def remove_done_callback(self, fn: object) -> int:
        """For `asyncio.wait`, whose callback does no harm if it stays."""
        return 0


def _stop_if_cancelled(future: Future[Rollout]) -> None:
    if future.cancelled():
        assert isinstance(future, RolloutFuture)
        future.control.interrupt()
        future.set_running_or_notify_cancel()  # Only this wakes `wait` and `as_completed`.


def _call_in(loop: asyncio.AbstractEventLoop, fn: Callable[[Any], object], future: object) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(fn, future)
