"""The resume rules: given a trial's earlier attempts, what is left to do."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass

from sealrun.core.errors import UserError
from sealrun.core.statuses import Status
from sealrun.core.text import split_epoch
from sealrun.store.attempt import Attempt, Header, is_capped
from sealrun.store.folder import TrialKey


@dataclass(frozen=True)
class RetryRequest:
    """Trials that the user wants run again, whatever the rules say."""

    tasks: Collection[str] = ()
    statuses: Collection[Status] = ()
    trials: Collection[TrialKey] = ()

    @classmethod
    def by_name(cls, tasks: Collection[str], statuses: Collection[str]) -> "RetryRequest":
        if unknown := [name for name in statuses if name.lower() not in set(Status)]:
            raise UserError(f"There is no status '{unknown[0]}'. Choose from: {', '.join(Status)}.")
        return cls(tasks, [Status(name.lower()) for name in statuses])

    def among(self, ids: Container[str], epochs: int) -> "RetryRequest":
        """With each ID#EPOCH read as one trial, unless a task has that very id."""
        named = [(name, None) if name in ids else split_epoch(name) for name in self.tasks]
        named = [(id, n) for id, n in named if id in ids and n is not None]
        for id, epoch in named:
            require_epoch(f"{id}#{epoch}", epoch, epochs)
        rest = [name for name in self.tasks if name in ids or split_epoch(name) not in named]
        return RetryRequest(rest, self.statuses, {(id, epoch or 0) for id, epoch in named})

    def covers(self, attempt: Attempt) -> bool:
        id, epoch = attempt.header.task_id, attempt.header.epoch
        is_named = id in self.tasks or (id, epoch) in self.trials
        return is_named or attempt.result.status in self.statuses


NO_RETRIES = RetryRequest()


def require_epoch(name: object, epoch: int | None, epochs: int) -> None:
    if epoch is not None and not 1 <= epoch <= epochs:
        raise UserError(f"'{name}' names epoch {epoch}, and that run has epochs 1 to {epochs}.")


def next_header(
    task_id: str, epoch: int, digest: str, attempts: Sequence[Attempt], request: RetryRequest
) -> Header:
    if not attempts:
        return Header(task_id=task_id, epoch=epoch, task_digest=digest)
    last = attempts[-1].result
    changed = digest != last.task_digest
    is_asked_anew = request.covers(attempts[-1]) and not last.status.is_retried
    return Header(
        task_id=task_id,
        epoch=epoch,
        task_digest=digest,
        round=last.round + (changed or is_asked_anew),
        retried_on_request=request.covers(attempts[-1])
        or (last.retried_on_request and not changed),
    )


def must_run(
    attempts: Sequence[Attempt], digest: str, request: RetryRequest, max_attempts: int
) -> bool:
    last = attempts[-1]
    if digest != last.header.task_digest or request.covers(last):
        return True
    return last.result.status.is_retried and not is_capped(attempts, max_attempts)


def must_score(attempt: Attempt, reference_digest: str | None) -> bool:
    result = attempt.result
    if result.status.is_retried:
        return False
    return result.status is Status.SCORING_ERROR or result.reference_digest != reference_digest
