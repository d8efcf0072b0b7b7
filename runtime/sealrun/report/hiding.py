"""What --hide-references keeps out of the report and the exports."""

from copy import copy
from dataclasses import replace

from sealrun.core.statuses import Status
from sealrun.report.runs import StoredRun
from sealrun.store.attempt import Attempt
from sealrun.store.evidence import CHANGED_FILES
from sealrun.store.steps import STEP_RESULTS, step_results


def is_solution(run: StoredRun) -> bool:
    """All that its agent wrote or printed is the task's own solution."""
    return run.settings.harness == "oracle"


def may_quote_reference(run: StoredRun, status: Status) -> bool:
    """Of the reason for an ending: the error of a scorer or of a task's tests may."""
    return status in (Status.SCORING_ERROR, Status.TASK_ERROR) or is_solution(run)


def without_references(run: StoredRun) -> StoredRun:
    """For exports. Whoever copies an attempt's files must heed `hides_references`."""
    hidden = copy(run)
    hidden.hides_references = True
    hidden.attempts = [_hidden(run, attempt) for attempt in run.attempts]
    return hidden


def _hidden(run: StoredRun, attempt: Attempt) -> Attempt:
    if not (result := attempt.saved):
        return attempt

    def reason(status: Status, text: str) -> str:
        return "" if may_quote_reference(run, status) else text

    steps = [
        step.model_dump() | {"explanation": "", "reason": reason(step.status, step.reason)}
        for step in step_results(result)
    ]
    if verdict := result.verdict:
        kept = ("rewards",) if is_solution(run) else ("rewards", CHANGED_FILES)
        details = {key: verdict.details[key] for key in kept if key in verdict.details}
        verdict = replace(verdict, explanation="", details=details)
    changes = {
        "verdict": verdict,
        "reason": reason(result.status, result.reason),
        "episode": {STEP_RESULTS: steps} if steps else {},
    }
    return replace(attempt, saved=result.model_copy(update=changes))
