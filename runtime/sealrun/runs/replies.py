"""Where a job's replies come from before a model is asked, or instead of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sealrun.core.statuses import Status
from sealrun.store.attempt import Attempt
from sealrun.store.forks import Fork
from sealrun.store.played import Past
from sealrun.store.record import (
    JUDGE,
    Call,
    RecordedReplies,
    first_hand_calls,
    judge_calls,
    read_calls,
)
from sealrun.store.replies import FinishedReplies, SteadyReplies, SteppedReplies
from sealrun.store.steps import first_calls


class Replies(ABC):
    @abstractmethod
    def for_trial(self, attempts: Sequence[Attempt], volatile: Sequence[str]) -> RecordedReplies:
        """For the last of the trial's attempts, which has just begun."""

    def for_judge(self, folder: Path, is_usable: Callable[[Call], bool]) -> RecordedReplies:
        """For the answer whose judge's record is in that folder."""
        return RecordedReplies(filter(is_usable, judge_calls(folder)))

    def past(self, run: Path, fork: Fork) -> Past:
        """What a trial of a fork plays before all else."""
        return Past.kept_in(run, fork)


@dataclass(frozen=True)
class AlreadyPaid(Replies):
    """A run's own, so that a resume pays for nothing twice."""

    moved_from: Path | None = None  # An attempt at the same task under another id.

    def for_trial(self, attempts: Sequence[Attempt], volatile: Sequence[str]) -> RecordedReplies:
        *earlier, latest = attempts
        earlier = [other for other in earlier if other.header.round == latest.header.round]
        if any(first_calls(other.folder) for other in earlier):
            return SteppedReplies(earlier, latest, volatile)
        if finished := [n for n, other in enumerate(earlier) if other.agents_ending]:
            return FinishedReplies(earlier[finished[-1]], earlier[finished[-1] + 1 :], volatile)
        inherited = read_calls(self.moved_from, salvage=True) if self.moved_from else ()
        own = first_hand_calls(other.folder for other in earlier)
        return SteadyReplies([*inherited, *own], volatile)

    def for_judge(self, folder: Path, is_usable: Callable[[Call], bool]) -> RecordedReplies:
        inherited = judge_calls(self.moved_from) if self.moved_from else ()
        in_trial = [call for call in read_calls(folder, salvage=True) if call.role == JUDGE]
        return RecordedReplies(filter(is_usable, [*inherited, *in_trial, *judge_calls(folder)]))


@dataclass(frozen=True)
class Replayed(Replies):
    """All of another run's attempt, as it happened."""

    original: Attempt

    def for_trial(self, attempts: Sequence[Attempt], volatile: Sequence[str]) -> RecordedReplies:
        if first_calls(self.original.folder):
            return SteppedReplies([self.original], attempts[-1], volatile)
        calls, result = read_calls(self.original.folder, salvage=True), self.original.result
        last = next((call for call in reversed(calls) if call.role != JUDGE), None)
        if result.status is Status.TIME_LIMIT and last and not last.ending:
            last.ending = {"kind": "late", "seconds": 0, "message": result.reason}
        return SteadyReplies([*calls, *judge_calls(self.original.folder)], volatile)

    def for_judge(self, folder: Path, is_usable: Callable[[Call], bool]) -> RecordedReplies:
        return RecordedReplies(judge_calls(self.original.folder))

    def past(self, run: Path, fork: Fork) -> Past:
        return Past.played_in(self.original.folder, read_calls(self.original.folder, salvage=True))
