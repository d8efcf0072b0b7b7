"""What the report shows of one trial."""

import math
import time
from itertools import count, pairwise
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.core.sequences import shared_length
from sealrun.core.statuses import Status
from sealrun.core.text import printable
from sealrun.gateway.apis.form import MALFORMED
from sealrun.report.hiding import is_solution, may_quote_reference
from sealrun.report.runs import StoredRun
from sealrun.report.viewer.content import MAX_TEXT_CHARACTERS, Pictures, read_inside, shown
from sealrun.report.viewer.evidence import evidence_of
from sealrun.report.viewer.transcript import named, turns, usage_shown
from sealrun.store.attempt import PENDING, QUEUED, RUNNING, SCORING, Attempt
from sealrun.store.events import EVENTS_FILE
from sealrun.store.evidence import CHANGED_FILES, FAILED_TESTS
from sealrun.store.files import read_lines
from sealrun.store.forks import PLAYED
from sealrun.store.played import DIFFERS
from sealrun.store.record import CALLS_FILE, Call, read_calls
from sealrun.store.steps import STEP_RESULTS, STEP_STARTED, step_results

MAX_ANSWER_BYTES = MAX_LOG_BYTES = MAX_TEXT_CHARACTERS // 2

_CUT_SHORT = [str(s) for s in Status if s.is_final and s is not Status.SUBMITTED]
# Each outcome's kind, which sets its colour, in the order of the charts.
OUTCOMES = {
    **{
        name: kind
        for grade, kind in (("right", "right"), ("partly right", "partial"))
        for name in (grade, *(f"{grade} ({status})" for status in _CUT_SHORT))
    },
    "wrong": "wrong",
    "format failure": "wrong",
    **dict.fromkeys(_CUT_SHORT, "failed"),
    **{str(s): "unscored" for s in Status if not s.is_final},
    "no reference": "none",
    RUNNING: "running",
    SCORING: "running",
    QUEUED: "waiting",
    "not started": "waiting",
}


def outcome_of(run: StoredRun, attempt: Attempt) -> str:
    result = attempt.result
    is_submitted = result.status is Status.SUBMITTED
    # A task's tests can pass after a limit or a crash.
    if result.status.is_final and (score := result.score or 0) > 0:
        grade = "right" if score >= 1 else "partly right"
        return grade if is_submitted else f"{grade} ({result.status})"
    if not is_submitted:
        return attempt.status_shown(run.is_live)
    if result.score is None:
        return "no reference"
    return "format failure" if result.verdict and result.verdict.format_failure else "wrong"


def trial_page(run: StoredRun, attempt: Attempt, pictures: Pictures, hide_references: bool) -> Json:
    result, verdict = attempt.result, attempt.result.verdict
    events = list(read_lines(attempt.folder / EVENTS_FILE))
    earlier = run.history[result.task_id, result.epoch][:-1]
    outcome = outcome_of(run, attempt)
    has_reason = (
        attempt.saved
        and outcome not in PENDING
        and not (hide_references and may_quote_reference(run, result.status))
    )
    log = "" if hide_references and is_solution(run) else _end_of_log(attempt)
    seconds = result.seconds if attempt.saved else None
    since = attempt.began() if outcome == RUNNING and not attempt.saved else None
    page: Json = {
        "outcome": outcome,
        "score": result.score,
        "running": since and {"since": since, "seconds": time.time() - since},
        "prompt": shown(next((e.get("prompt") for e in events if e.get("event") == "started"), "")),
        "reason": shown(run.shareable(_without_log(result.reason, log))) if has_reason else "",
        "log": shown(run.shareable(log)),
        "notes": [shown(run.shareable(note)) for note in result.notes],
        "extracted": shown(verdict and verdict.extracted),
        "answer": _answer(attempt),
        "is_draft": not result.answer,
        "usage": usage_shown(result.usage, seconds) | {"turns": result.usage.calls},
        "side_usage": [
            [name, usage_shown(usage, None) | {"calls": usage.calls}]
            for name, usage in (
                ("judge", result.judge_usage),
                ("task model", result.task_model_usage),
            )
            if usage.calls
        ],
        "earlier_attempts": [str(other.result.status) for other in earlier],
        "refused": [shown(e.get("what")) for e in events if e.get("event") == "refused"],
    }
    page["turns"] = told_turns(attempt.folder, pictures, hide_references, events)
    page["task_steps"] = _task_steps(run, attempt, events, hide_references)
    page |= evidence_of(run, attempt, pictures, hide_references)
    return page if hide_references else page | _scorers_side(attempt, pictures)


def told_turns(
    folder: Path, pictures: Pictures, hide_references: bool, events: list[Json] | None = None
) -> list[Json]:
    """Only the agent's calls have a number, which is the one that `shell` and `fork` take."""
    try:
        # A task's own model, such as an oracle, is told the reference.
        calls = [call for call in read_calls(folder) if call.role == "agent" or not hide_references]
        told = _turns_by_step(calls, events or list(read_lines(folder / EVENTS_FILE)), pictures)
    except MALFORMED:
        return [{"inputs": [], "rewritten": [], "problem": f"{CALLS_FILE} is damaged."}]
    numbers = count(1)
    for turn, call in zip(told, calls, strict=False):
        turn["number"] = next(numbers) if call.role == "agent" else None
        if call.ending and PLAYED in call.ending:
            turn |= {"is_played": True, "differs": call.ending.get(DIFFERS)}
    return told


def _turns_by_step(calls: list[Call], events: list[Json], pictures: Pictures) -> list[Json]:
    """Each step has a main conversation of its own. Its first turn bears its name."""
    steps = [(e["first_call"], e["step"]) for e in events if e.get("event") == STEP_STARTED]
    told: list[Json] = []
    for (first, name), (end, _) in pairwise([*(steps or [(0, "")]), (math.inf, "")]):
        own = turns([call for call in calls if first <= call.number < end], pictures)
        told += [own[0] | {"step": shown(name)}, *own[1:]] if own and name else own
    return told


def _task_steps(run: StoredRun, attempt: Attempt, events: list[Json], hides: bool) -> list[Json]:
    started = (event for event in events if event.get("event") == STEP_STARTED)
    prompts = {event.get("step"): event.get("prompt") for event in started}
    return [
        {
            "name": shown(step.name),
            "status": str(step.status),
            "score": step.score,
            "prompt": shown(prompts.get(step.name)),
            "explanation": "" if hides else shown(run.shareable(step.explanation or step.reason)),
        }
        for step in step_results(attempt.result)
    ]


def _end_of_log(attempt: Attempt) -> str:
    """Whole lines, unless the last alone is too long."""
    content = read_inside(attempt.folder, "stderr.log", -1) or b""
    text = content[-MAX_LOG_BYTES:].decode(errors="replace").rstrip()
    if len(content) <= MAX_LOG_BYTES:
        return text
    return "[the earlier lines are in the run's folder]\n" + (text.partition("\n")[2] or text)


def _without_log(reason: str, log: str) -> str:
    """A crash's reason ends with a piece of its log, which the page shows in full."""
    repeated = shared_length(reversed(reason), reversed(printable(log)))
    head = reason[: len(reason) - repeated].rstrip("\ufffd")
    return head.rstrip(". \n") + "." if repeated and head.rstrip().endswith(".") else reason


def _answer(attempt: Attempt) -> str:
    name = attempt.result.answer or attempt.result.draft
    content = read_inside(attempt.folder, name, MAX_ANSWER_BYTES + 1) if name else None
    text = shown((content or b"")[:MAX_ANSWER_BYTES].decode("utf-8-sig", errors="replace"))
    is_cut = content and len(content) > MAX_ANSWER_BYTES
    return f"{text}\n[the rest is left out of this report]" if is_cut else text


def _scorers_side(attempt: Attempt, pictures: Pictures) -> Json:
    verdict, episode = attempt.result.verdict, dict(attempt.result.episode)
    steps, dialogue = _take_records(episode, "steps"), _take_records(episode, "dialogue")
    if step_results(attempt.result):
        del episode[STEP_RESULTS]
    details = verdict.other_scores | verdict.details if verdict else {}
    if "tampering" in details:  # A task folder's, whose page has a card for each of these.
        details = {k: v for k, v in details.items() if k not in (FAILED_TESTS, CHANGED_FILES)}
    return {
        "explanation": shown(verdict and verdict.explanation),
        "details": named(details) + named(episode),
        "dialogue": [named(exchange) for exchange in dialogue],
        "steps": [
            {name: shown(step.get(name) or None) for name in ("action", "arguments", "note")}
            | {"pictures": _screenshots(attempt, step, pictures)}
            for step in steps
        ],
    }


def _take_records(episode: Json, name: str) -> list[Json]:
    """Removes and returns a list of records. A value of any other shape stays, as a detail."""
    value = episode.get(name)
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return list(episode.pop(name))
    return []


def _screenshots(attempt: Attempt, step: Json, pictures: Pictures) -> list[str | None]:
    name = step.get("screenshot")
    return [pictures.from_file(attempt.folder, name)] if name else []
