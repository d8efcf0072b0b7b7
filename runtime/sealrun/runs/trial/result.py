"""What is stored of a trial that has stopped."""

from dataclasses import asdict
from typing import Any

from sealrun.benchmarks.base import AGENT, Case, Finished, TrialContext
from sealrun.core.aliases import Json
from sealrun.core.statuses import AWAITING_SCORE, Cause, Status
from sealrun.core.text import printable
from sealrun.gateway.meter.meter import Meter
from sealrun.runs.load import Loaded
from sealrun.runs.trial.told import window_in_words
from sealrun.store.attempt import Attempt, Result, unscored_result
from sealrun.store.files import flush_to_disk


def result_of(
    loaded: Loaded,
    case: Case[Any],
    attempt: Attempt,
    context: TrialContext,
    meter: Meter,
    finished: Finished,
    report: Json,
    wall_seconds: float,
) -> Result:
    ending, verdict = finished.ending, finished.verdict
    answer = f"output/{loaded.benchmark.answer_file}"
    left = answer if (attempt.folder / answer).is_file() else None
    awaits_score = ending.status is Status.SUBMITTED and not verdict
    if awaits_score and left:
        flush_to_disk(attempt.folder / left)
    window = {"window": window_in_words(loaded.harness, context.model)}
    return unscored_result(
        attempt.header,
        meter.bill(),
        AWAITING_SCORE if awaits_score else ending.status,
        reason="not scored yet" if awaits_score else printable(ending.reason, 2000),
        cause=Cause.NOT_SCORED_YET if awaits_score else ending.cause,
        answer=left if awaits_score else None,
        draft=None if awaits_score else left,
        score=verdict.score if verdict else None,
        verdict=verdict,
        reference_digest=case.reference_digest if verdict else None,
        episode=report,
        malformed_tool_calls=meter.malformed_tool_calls,
        cut_replies=meter.cut_replies,
        dropped_thoughts=meter.dropped_thoughts,
        ran_with={} if meter.reasoning is None else meter.reasoning | window,
        seconds=round(context.clock.used(), 3),
        wall_seconds=round(wall_seconds, 3),
        environment=_environment(loaded, context),
        notes=context.events.notes,
    )


def _environment(loaded: Loaded, context: TrialContext) -> Json:
    facts: Json = {"endpoint": loaded.settings.model.base_url}
    if sandbox := context.sandboxes.get(AGENT):
        facts |= {"image": sandbox.spec.image.id, **asdict(sandbox.spec.resources)}
        facts |= {"volumes": dict(sandbox.spec.volumes)} if sandbox.spec.volumes else {}
    return facts
