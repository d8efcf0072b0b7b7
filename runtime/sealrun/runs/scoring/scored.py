"""Scores a stopped trial from what was saved. No model is called but a judge."""

from typing import Any

from sealrun.benchmarks.base import Benchmark, Case
from sealrun.core.control import in_background
from sealrun.core.errors import UserError
from sealrun.core.statuses import Status
from sealrun.core.text import printable
from sealrun.runs.scoring.judging import Judge, scorer_version
from sealrun.store.attempt import Attempt, Result, with_judge_bill


def scored(
    benchmark: Benchmark[Any], case: Case[Any], attempt: Attempt, timeout: float, judge: Judge
) -> Result:
    """The attempt's result, with its score against the case's present reference."""
    result, control, version = attempt.result, judge.control, scorer_version(benchmark, judge.model)
    if result.status.is_retried:
        return result
    if benchmark.is_scored_in_trial:
        if result.reference_digest != case.reference_digest:
            raise UserError(f"The tests of {case.task.id} have changed. Resume the run instead.")
        return result.model_copy(update={"scorer_version": version})
    has_reference = case.reference is not None
    changes: dict[str, Any] = {"reference_digest": case.reference_digest, "verdict": None}
    changes["scorer_version"] = version
    if result.verdict and result.scorer_version != version:
        changes["earlier_scorer"] = result.scorer_version
    if not result.status.has_answer:
        return result.model_copy(update=changes | {"score": 0.0 if has_reference else None})
    changes |= {"status": Status.SUBMITTED, "reason": "", "cause": None, "score": None}
    if not has_reference:
        return result.model_copy(update=changes)
    scoring = in_background(
        lambda: judge.score(benchmark, case.reference, attempt.read_answer(), attempt.folder)
    )
    control.interruption.wait_for(scoring, timeout)
    if control.interrupted and (not scoring.done() or scoring.exception()):
        return with_judge_bill(result, attempt.folder)
    if not scoring.done():
        changes |= {"status": Status.SCORING_ERROR, "reason": f"no verdict in {timeout:g} s"}
    elif error := scoring.exception():
        reason = printable(f"{type(error).__name__}: {error}", 2000)
        changes |= {"status": Status.SCORING_ERROR, "reason": reason}
    else:
        changes |= {"score": scoring.result().score, "verdict": scoring.result()}
    return with_judge_bill(result.model_copy(update=changes), attempt.folder)
