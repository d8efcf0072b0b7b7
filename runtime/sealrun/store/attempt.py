"""tasks/ID/run_N: one attempt at one task and epoch. These folders are the run's truth."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from sealrun.core import quick_json
from sealrun.core.errors import UserError
from sealrun.core.scores import Verdict
from sealrun.core.statuses import AWAITING_SCORE, Cause, Status
from sealrun.core.usage import NO_USAGE, Usage
from sealrun.store.bill import Bill
from sealrun.store.events import EVENTS_FILE
from sealrun.store.files import read_bytes, read_lines, write_json
from sealrun.store.record import judge_bill, read_bill
from sealrun_data.locks import is_locked, take_lock

HEADER_FILE = "attempt.json"
RESULT_FILE = "run.json"
WORK_LOCK_FILE = ".working"
# These stand in the place of a status while a runner is not done with a trial.
PENDING = RUNNING, SCORING, QUEUED = "running", "scoring", "queued"
AGENT_ENDED = "agent_ended"  # The event before a sandbox is verified.
# A runner that died is rarely the task's fault, so that counts for a tenth of a failure. One that
# was told to stop counts for nothing.
KILLS_PER_FAILURE = 10
_TOLD = {
    Cause.OUTPUT_LIMIT_TOO_HIGH: "--max-output-tokens",
    Cause.NO_SOLUTION: "the task has no solution",
}


class Header(BaseModel):
    """attempt.json: written before anything is spent."""

    model_config = ConfigDict(frozen=True)

    task_id: str
    epoch: int
    task_digest: str
    # Attempts of one round share recorded replies. A changed task, or a request to retry a
    # finished one, begins the next round.
    round: int = 1
    retried_on_request: bool = False


class Result(Header):
    """run.json: written when the agent has stopped, and again whenever it is scored."""

    status: Status
    reason: str = ""  # For people. Decide on the status and the cause.
    cause: Cause | None = None
    score: float | None = None
    verdict: Verdict | None = None
    reference_digest: str | None = None
    scorer_version: str = "1"
    earlier_scorer: str | None = None  # The version whose verdict this one replaced.
    answer: str | None = None  # Relative to the attempt's folder.
    draft: str | None = None  # An answer file that was not handed in.
    episode: dict[str, Any] = {}
    usage: Usage = Usage()
    task_model_usage: Usage = NO_USAGE
    judge_usage: Usage = NO_USAGE
    paid: Usage = Usage()
    unanswered_calls: int = 0
    malformed_tool_calls: int = 0
    cut_replies: int = 0  # At the output limit.
    dropped_thoughts: int = 0  # Earlier turns whose thinking the provider no longer took.
    # The effort and thinking that were sent, unless left to the provider, and the harness's window.
    ran_with: dict[str, str] = {}
    called_a_tool: bool | None = None  # As in Bill.
    seconds: float = 0.0  # On the agent's clock.
    wall_seconds: float = 0.0
    environment: dict[str, Any] = {}
    notes: list[str] = []  # See EventLog.note.

    @model_validator(mode="before")
    @classmethod
    def _with_cause(cls, stored: Any) -> Any:
        """A result that was stored without one tells its cause only in its reason."""
        if not isinstance(stored, dict) or "cause" in stored:
            return stored
        reason = str(stored.get("reason"))
        return stored | {"cause": next((c for c, said in _TOLD.items() if said in reason), None)}


def unscored_result(header: Header, bill: Bill, status: Status, **fields: Any) -> Result:
    return Result(
        **{name: getattr(header, name) for name in Header.model_fields},
        status=status,
        usage=bill.used,
        task_model_usage=bill.task_models,
        judge_usage=bill.judge,
        paid=bill.paid,
        unanswered_calls=bill.unanswered_calls,
        called_a_tool=bill.called_a_tool,
        **fields,
    )


def with_judge_bill(result: Result, folder: Path) -> Result:
    used, paid, unanswered = judge_bill(folder)
    if not (used.calls or paid.calls or unanswered):
        return result
    own = read_bill(folder)
    totals = {"paid": paid + own.paid, "unanswered_calls": unanswered + own.unanswered_calls}
    return result.model_copy(update={"judge_usage": used, **totals})


@dataclass
class Attempt:
    folder: Path
    number: int
    header: Header
    saved: Result | None = None  # None while it runs, and if its runner was killed.
    is_under_way: bool = False  # When it was read, a runner was working on it.

    @property
    def result(self) -> Result:
        return self.saved or self._cut_short

    @property
    def agents_ending(self) -> Status | None:
        """How the agent finished, if it did, whatever became of the verification."""
        if self.result.status.is_final:
            return self.result.status
        final = {status.value: status for status in Status if status.is_final}
        for event in read_lines(self.folder / EVENTS_FILE):
            if event.get("event") in (AGENT_ENDED, "verified"):
                return final.get(str(event.get("status", Status.SUBMITTED)))
        return None

    def status_shown(self, run_is_live: bool) -> str:
        if self.is_under_way and not self.result.status.is_final:
            return SCORING if self.result.status is AWAITING_SCORE else RUNNING
        if run_is_live and (not self.saved or self.saved.cause is Cause.NOT_SCORED_YET):
            return QUEUED  # An earlier runner left it so.
        return str(self.result.status)

    def began(self) -> float | None:
        """As `time.time()`."""
        return next((event.get("time") for event in read_lines(self.folder / EVENTS_FILE)), None)

    @cached_property
    def _cut_short(self) -> Result:
        return unscored_result(
            self.header, read_bill(self.folder), Status.STOPPED, reason="did not finish"
        )

    def save(self, result: Result) -> None:
        write_json(self.folder / RESULT_FILE, result.model_dump())
        self.saved = result

    def read_answer(self) -> bytes:
        assert self.result.answer
        return (self.folder / self.result.answer).read_bytes()


@contextmanager
def working_on(folder: Path) -> Iterator[None]:
    """Tells readers that the attempt is under way. The kernel ends that if the runner dies."""
    with (path := folder / WORK_LOCK_FILE).open("ab") as lock:
        take_lock(lock, wait=True)  # A reader holds it for an instant.
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def begin_attempt(task_folder: Path, header: Header, work: ExitStack) -> Attempt:
    """It is under way until `work` is closed."""
    task_folder.mkdir(parents=True, exist_ok=True)
    number = max(_attempt_numbers(task_folder), default=0)
    while True:  # Another epoch of this task may be taking a number too.
        number += 1
        folder = task_folder / f"run_{number}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        work.enter_context(working_on(folder))
        write_json(folder / HEADER_FILE, header.model_dump())
        return Attempt(folder, number, header)


def read_attempts(task_folder: Path) -> list[Attempt]:
    attempts = []
    for number in sorted(_attempt_numbers(task_folder)):
        folder = task_folder / f"run_{number}"
        attempt = _read_attempt(folder, number)
        if attempt and not (attempt.saved and attempt.saved.status.is_final):
            # Read again after the lock, as the work may have ended in between.
            attempt.is_under_way = is_locked(folder / WORK_LOCK_FILE)
            attempt = attempt if attempt.is_under_way else _read_attempt(folder, number)
        if attempt:
            attempts.append(attempt)
    return attempts


def _read_attempt(folder: Path, number: int) -> Attempt | None:
    if isinstance(result := _read(folder, RESULT_FILE, Result), Result):
        if result.status is Status.SCORING_ERROR:  # A kill may have come while it was judged.
            result = with_judge_bill(result, folder)
        return Attempt(folder, number, result, result)
    header = _read(folder, HEADER_FILE, Header)
    return Attempt(folder, number, header) if header else None


def _attempt_numbers(task_folder: Path) -> list[int]:
    try:
        names = os.listdir(task_folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [int(name[4:]) for name in names if name.startswith("run_") and name[4:].isdecimal()]


def _read(folder: Path, name: str, kind: type[Header]) -> Header | None:
    path = f"{folder}/{name}"
    try:
        return kind.model_validate(_sharing_usages(quick_json.loads(read_bytes(path))))
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError):
        raise UserError(
            f"{path} is damaged. Restore it, or delete it and resume: "
            "the task then runs again from its recorded replies."
        ) from None


def _sharing_usages(stored: Any) -> Any:
    """Of a result's four usages, two are mostly empty and two alike. Each is slow to make."""
    if isinstance(stored, dict):
        for name in ("task_model_usage", "judge_usage"):
            if stored.get(name) == vars(NO_USAGE):
                stored[name] = NO_USAGE
        if "paid" in stored and stored["paid"] == stored.get("usage"):
            stored["paid"] = stored["usage"] = Usage.model_validate(stored["usage"])
    return stored


def is_capped(attempts: Sequence[Attempt], max_attempts: int) -> bool:
    last = attempts[-1].result
    results = [a.saved for a in attempts if a.header.round == last.round]
    failures = sum(result.status is not Status.STOPPED for result in results if result)
    failures += results.count(None) // KILLS_PER_FAILURE
    return last.status.is_retried and failures >= max_attempts
