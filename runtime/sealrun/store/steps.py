"""What is stored of each step, where a trial has several."""

from bisect import bisect_right
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from sealrun.core.statuses import Status
from sealrun.core.usage import Usage, total_usage
from sealrun.store.attempt import AGENT_ENDED, Result
from sealrun.store.events import EVENTS_FILE
from sealrun.store.files import read_lines
from sealrun.store.record import Call, read_calls

STEPS_FOLDER = "steps"
STEP_RESULTS = "step_results"  # In an episode's report.
STEP_STARTED = "step_started"  # The event before a step is set up. It names its first call.


class StepResult(BaseModel):
    name: str
    status: Status = Status.STOPPED
    reason: str = ""
    score: float | None = None
    rewards: dict[str, float] | None = None
    explanation: str = ""
    verified: str | None = None
    started: float | None = None  # These three are Unix times.
    agent_ended: float | None = None
    ended: float | None = None


_STEP_RESULTS = TypeAdapter(list[StepResult])


def step_results(result: Result) -> list[StepResult]:
    try:
        return _STEP_RESULTS.validate_python(result.episode.get(STEP_RESULTS, []))
    except ValidationError:  # A user's own episode may report anything under that name.
        return []


def first_calls(attempt: Path) -> list[int]:
    """The number of each step's first call, for the steps that have begun."""
    events = read_lines(attempt / EVENTS_FILE)
    return [event["first_call"] for event in events if event.get("event") == STEP_STARTED]


def agents_endings(attempt: Path) -> list[object]:
    events = read_lines(attempt / EVENTS_FILE)
    return [event.get("status") for event in events if event.get("event") == AGENT_ENDED]


def agents_usage(calls: list[Call]) -> Usage:
    endings = (call.ending for call in calls if call.role == "agent" and call.ending)
    return total_usage(Usage.model_validate(ending.get("usage") or {}) for ending in endings)


def calls_by_step(attempt: Path) -> list[list[Call]]:
    firsts = first_calls(attempt)[1:]
    steps: list[list[Call]] = [[] for _ in range(len(firsts) + 1)]
    for call in read_calls(attempt, salvage=True):
        steps[bisect_right(firsts, call.number)].append(call)
    return steps
