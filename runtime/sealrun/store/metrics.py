"""A run's figures, worked out from its attempts: the lines of results.jsonl, and metrics.json."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import fsum
from statistics import fmean
from typing import NamedTuple, Protocol

from sealrun.core.aliases import Json
from sealrun.core.rounding import rounded
from sealrun.core.scores import EpisodeResult, Verdict
from sealrun.core.statuses import AWAITING_SCORE, Cause
from sealrun.core.usage import Usage, total_usage
from sealrun.store.attempt import PENDING, RUNNING, Attempt, Result, is_capped
from sealrun.store.evidence import CHANGED_FILES, FAILED_TESTS, changed_files, failed_tests
from sealrun.store.folder import History, Manifest
from sealrun_eval.intervals import mean_interval
from sealrun_eval.passes import pass_rates

MAX_NOTES_SHOWN = 20
SCRIPTED_CAVEAT = "The model is scripted: this shows that the machinery works, and rates no model."
CUT_SHORT_CAVEAT = (
    "Under --until-decided, only some tasks were run, so this is not the benchmark's score. "
    "For that, resume with --no-until-decided."
)
ROLLOUTS_CAVEAT = (
    "These are a trainer's rollouts, on tasks that it chose and weights that may have changed, so "
    "they give no score. The figures cover those that are still in the folder."
)


class OwnMetrics(Protocol):
    """What a benchmark adds to the figures."""

    def extra_metrics(self, scores: Mapping[str, Sequence[float]]) -> dict[str, float]: ...

    def episode_metrics(self, trials: Sequence[EpisodeResult]) -> dict[str, float]: ...


class Try(NamedTuple):
    """One planned trial of a task, or one prediction."""

    score: float | None  # None while it is unscored or to do.
    verdict: Verdict | None = None


Tries = Mapping[str, Sequence[Try]]  # By task. Every task weighs the same, however often tried.


def score_summary(scores: Mapping[str, Sequence[float]]) -> Json:
    """The mean over tasks, and its 95% interval. The epochs of a task count as one observation."""
    means = [fsum(epochs) / len(epochs) for epochs in scores.values()]
    if not means:
        return {"score": None, "interval": None}
    return {"score": fsum(means) / len(means), "interval": list(mean_interval(means))}


def _filled(tries: Tries, unscored: float) -> dict[str, list[float]]:
    return {id: [unscored if t.score is None else t.score for t in ts] for id, ts in tries.items()}


def _standing(tries: Tries) -> Json:
    """While any try is unscored, `score` is only the low end of `score_range`."""
    every = [t.score for own in tries.values() for t in own]
    scored = [score for score in every if score is not None]
    figures, ends = score_summary(_filled(tries, 0.0)), None
    if None in every:
        ends = [figures["score"], fmean(map(fmean, _filled(tries, 1.0).values()))]
    return figures | {"score_of_scored": fmean(scored) if scored else None, "score_range": ends}


def score_figures(
    tries: Tries, own_metrics: Callable[[Mapping[str, Sequence[float]]], Mapping[str, float]]
) -> Json:
    """For a run and for predictions alike. `own_metrics` is given some tasks' scores."""

    def others(some: Tries) -> Json:
        if not (scores := _filled(some, 0.0)):
            return {}
        return {**_further_scores(some), **own_metrics(scores), **pass_rates(scores.values())}

    done = {id: own for id, own in tries.items() if all(t.score is not None for t in own)}
    return _standing(tries) | {
        "other_metrics": others(tries),
        "other_metrics_so_far": others(done) if len(done) < len(tries) else None,
    }


def _further_scores(tries: Tries) -> dict[str, float]:
    """Each over the tasks that give it. If all do, then a task with no usable answer earns 0."""
    names = {
        id: dict.fromkeys(name for verdict in verdicts for name in verdict.other_scores)
        for id, own in tries.items()
        if (verdicts := [v for _, v in own if v and (v.other_scores or not v.format_failure)])
    }
    givers = defaultdict(list)
    for id, given in names.items():
        for name in given:
            givers[name].append(id)
    return {
        name: fmean(
            fmean(v.other_scores.get(name, 0.0) if v else 0.0 for _, v in tries[id])
            for id in (tries if len(ids) == len(names) else ids)
        )
        for name, ids in givers.items()
    }


def range_text(ends: Sequence[float], form: str = ".1%") -> str:
    return " to ".join(rounded(end, form) for end in ends)


def headline(figures: Json, form: str = ".1%") -> str:
    """The score in words. It is never one bare figure while trials are unscored or to do."""
    if figures.get("rollouts"):
        mean = figures["score_of_scored"]
        reward = "" if mean is None else f", with a mean reward of {mean:.3g}"
        return f"none, as these are a trainer's rollouts{reward}"
    if ends := figures["score_range"]:
        so_far = figures["score_of_scored"]
        if figures["score"] is None and so_far is not None:
            score = rounded(so_far, form)
            return f"{score} on the tasks that were run, which is not the benchmark's score"
        start = "nothing scored" if so_far is None else rounded(so_far, form)
        return f"{start} so far; the whole must end at {range_text(ends, form)}"
    if figures["score"] is None:
        return "none, as no task has a reference"
    interval = range_text(figures["interval"], form)
    return f"{rounded(figures['score'], form)} (95% interval {interval})"


def other_metrics_shown(figures: Json) -> dict[str, float]:
    so_far = figures["other_metrics_so_far"]
    if so_far is None:
        return dict(figures["other_metrics"])
    return {f"{name} so far": value for name, value in so_far.items()}


def usage_figures(usage: Usage) -> Json:
    figures = vars(usage) | {"cost": usage.cost}
    del figures["known_cost"], figures["unpriced_calls"]
    return figures


def result_line(attempt: Attempt, run_is_live: bool = False) -> Json:
    result, verdict = attempt.result, attempt.result.verdict
    usage = usage_figures(result.usage)
    line = {
        "task_id": result.task_id,
        "epoch": result.epoch,
        "status": result.status,
        "score": result.score,
        "cost": usage.pop("cost"),
        "usage": usage,
        "seconds": result.seconds,
        "explanation": verdict.explanation if verdict else result.reason,
        "extracted": verdict.extracted if verdict else None,
        "retried_on_request": result.retried_on_request,
        "attempt": "/".join(attempt.folder.parts[-3:]),
    }
    if (shown := attempt.status_shown(run_is_live)) in PENDING:
        line |= {"status": shown, "explanation": ""}
    if shown == RUNNING and not attempt.saved and (began := attempt.began()):
        line["seconds"] = round(time.time() - began, 3)
    named = {FAILED_TESTS: failed_tests(attempt), CHANGED_FILES: changed_files(attempt)}
    line |= {key: names for key, names in named.items() if names}
    return line | ({"episode": result.episode} if result.episode else {})


def latest_attempts(manifest: Manifest, history: History) -> list[Attempt]:
    """One score never mixes two scorers: during a change, the old verdicts are withheld."""
    if manifest.rollouts:  # They make up no score.
        epochs = manifest.epochs_by_task(history)
        return [history[id, epoch][-1] for id, own in epochs.items() for epoch in own]
    latest = [history[trial][-1] for trial in manifest.trials() if history.get(trial)]
    version = manifest.versions.get("scorer", "1")
    if len({each.result.scorer_version for each in latest if each.result.verdict}) < 2:
        return latest
    withheld: Json = {"score": None, "verdict": None, "status": AWAITING_SCORE}
    withheld["cause"] = Cause.NOT_SCORED_YET
    withheld["reason"] = f"not scored yet by scorer version {version}"
    return [
        replace(each, saved=each.result.model_copy(update=withheld))
        if each.result.verdict and each.result.scorer_version != version
        else each
        for each in latest
    ]


def run_metrics(manifest: Manifest, history: History, benchmark: OwnMetrics | None) -> Json:
    settings = manifest.settings
    results = [attempt.result for attempt in latest_attempts(manifest, history)]
    by_trial = {(result.task_id, result.epoch): result for result in results}
    epochs = manifest.epochs_by_task(history)
    with_reference = {
        task.id: [by_trial.get((task.id, epoch)) for epoch in epochs[task.id]]
        for task in manifest.tasks
        if task.has_reference and task.id in epochs
    }
    tries = {
        id: [Try(r.score, r.verdict) if r else Try(None) for r in rs]
        for id, rs in with_reference.items()
    }
    scored = sum(t.score is not None for own in tries.values() for t in own)

    def own_metrics(scores: Mapping[str, Sequence[float]]) -> dict[str, float]:
        if not benchmark:
            return {}
        episodes = [
            EpisodeResult(
                id,
                r.score,
                r.seconds,
                r.episode,
                r.status.has_answer,
                r.verdict.details if r.verdict else {},
            )
            if r
            else EpisodeResult(id, None, 0, {})
            for id in scores
            for r in with_reference[id]
        ]
        return benchmark.extra_metrics(scores) | benchmark.episode_metrics(episodes)

    trials, in_score = sum(map(len, epochs.values())), sum(map(len, tries.values()))
    counts = {
        "tasks": len(epochs),
        "epochs": settings.epochs,
        "trials": trials,
        "scored": scored,
        "unscored": in_score - scored,
        "no_reference": trials - in_score,
        "not_started": trials - len(results),
        "left": trials - sum(result.status.is_final for result in results),
        "at_attempt_cap": sum(
            is_capped(history[trial], settings.max_attempts)
            for trial, result in by_trial.items()
            if result.status.is_retried
        ),
        "format_failures": sum(bool(r.verdict and r.verdict.format_failure) for r in results),
        "retried_on_request": sum(result.retried_on_request for result in results),
    }
    metrics = {
        "benchmark": settings.benchmark,
        "harness": settings.harness,
        "model": settings.model.name,
        "name": settings.name or None,
        "protocol": manifest.protocol.label,
        "metric": manifest.protocol.metric,
        **score_figures({} if manifest.rollouts else tries, own_metrics),
        "until_decided": settings.until_decided,
        "rollouts": manifest.rollouts,
        "fork": manifest.fork and manifest.fork.summary(),
        "counts": counts,
        "statuses": dict(Counter(str(result.status) for result in results).most_common()),
        "totals": _totals(results, history),
        "breakdown": breakdown(tries, {task.id: task.tags for task in manifest.tasks}),
        "caveats": [
            *_scorer_notes(manifest, results),
            *_caveats(manifest, counts),
            *_hints(manifest, results),
            *_trial_notes(results),
        ],
    }
    if fork := manifest.fork:
        protocol = f"{metrics['protocol']}; forked after turn {fork.turn}"
        return metrics | {"protocol": protocol, "caveats": [fork.caveat(), *metrics["caveats"]]}
    if manifest.rollouts:
        return _of_a_pool(metrics, results)
    if not (manifest.is_raced(history) and counts["unscored"]):
        return metrics
    never_run = sum(own.count(None) for own in with_reference.values())
    return _cut_short(metrics | {"counts": counts | {"unscored": counts["unscored"] - never_run}})


def _of_a_pool(metrics: Json, results: Sequence[Result]) -> Json:
    """Nothing is left to do: only the trainer can ask for a task again."""
    rewards = [result.score for result in results if result.score is not None]
    epochs = max((result.epoch for result in results), default=0)
    return metrics | {
        "score_of_scored": fmean(rewards) if rewards else None,
        "protocol": f"{metrics['protocol']}; rollouts for training",
        "counts": metrics["counts"] | {"epochs": epochs, "left": 0, "at_attempt_cap": 0},
        "breakdown": {},
        "caveats": [ROLLOUTS_CAVEAT, *metrics["caveats"]],
    }


def _cut_short(metrics: Json) -> Json:
    """Tasks that a race never ran are not zeros, and where it stopped biases the rest."""
    withheld = {"score": None, "interval": None}
    return metrics | {
        **withheld,
        "protocol": f"{metrics['protocol']}; cut short by --until-decided",
        "other_metrics": {},
        "breakdown": {
            axis: {value: _only_so_far(own) | withheld for value, own in groups.items()}
            for axis, groups in metrics["breakdown"].items()
        },
        "caveats": [CUT_SHORT_CAVEAT, *metrics["caveats"]],
    }


def _only_so_far(figures: Json) -> Json:
    return figures | {"score_range": figures["score_range"] or [figures["score"]] * 2}


def _totals(results: Sequence[Result], history: History) -> Json:
    everything = [attempt.result for attempts in history.values() for attempt in attempts]
    ended = (each for attempts in history.values() for each in attempts if not each.is_under_way)
    paid = total_usage(result.paid for result in everything)
    used = total_usage(result.usage for result in results)
    task_models = total_usage(result.task_model_usage for result in results)
    judge = total_usage(result.judge_usage for result in results)
    return {
        "paid": usage_figures(paid),
        "agent": usage_figures(used),
        "task_models": usage_figures(task_models),
        "judge": usage_figures(judge),
        "abandoned": usage_figures(paid - used - task_models - judge),
        "unanswered_calls": sum(each.result.unanswered_calls for each in ended),
        "malformed_tool_calls": sum(result.malformed_tool_calls for result in results),
        "seconds": round(fsum(result.seconds for result in results), 3),
        "abandoned_seconds": round(
            fsum(a.result.seconds for attempts in history.values() for a in attempts[:-1]), 3
        ),
    }


def breakdown(tries: Tries, tags: Mapping[str, Mapping[str, str]]) -> Json:
    groups: dict[str, dict[str, dict[str, Sequence[Try]]]] = defaultdict(dict)
    for id, own in tries.items():
        for axis, value in tags[id].items():
            groups[axis].setdefault(value, {})[id] = own
    return {
        axis: {v: _standing(group) | {"tasks": len(group)} for v, group in sorted(by.items())}
        for axis, by in groups.items()
    }


def _scorer_notes(manifest: Manifest, results: Sequence[Result]) -> list[str]:
    version = manifest.versions.get("scorer", "1")
    again = sum(result.earlier_scorer is not None for result in results)
    others = any(r.verdict and r.scorer_version != version for r in results)
    notes = {
        f"Saved answers that were scored again, by scorer version {version}: {again}.": again,
        f"An earlier scorer gave this score. Resume the run to score by version {version}.": others,
    }
    return [note for note, applies in notes.items() if applies]


def _hints(manifest: Manifest, results: Sequence[Result]) -> list[str]:
    if manifest.fork or {result.called_a_tool for result in results} - {None} != {False}:
        return []
    advice = "Check that its server supports tool calls"
    if manifest.settings.harness != "direct":
        advice += ", or ask it with no tools: --harness direct"
    return [f"The model never called a tool. {advice}."]


def _trial_notes(results: Sequence[Result]) -> list[str]:
    noted = Counter(note for result in results for note in result.notes).most_common()
    lines = [f"{note} ({n} trial{'s' * (n > 1)})." for note, n in noted[:MAX_NOTES_SHOWN]]
    if dropped := [result.dropped_thoughts for result in results if result.dropped_thoughts]:
        lines.append(
            f"Thinking was dropped from {sum(dropped):,} turn(s) of {len(dropped):,} trial(s): "
            "the provider refused it once the harness had changed what came before it."
        )
    if rest := noted[MAX_NOTES_SHOWN:]:
        lines.append(f"{len(rest)} more notes are in the run's folder, in tasks/*/run_*/run.json.")
    return lines


def _caveats(manifest: Manifest, counts: Mapping[str, int]) -> list[str]:
    notes = {
        SCRIPTED_CAVEAT: manifest.settings.model.is_scripted,
        f"A replay of {manifest.replay_of}: the replies come from its record.": manifest.replay_of,
        f"Covers {counts['tasks']} of the {manifest.available_tasks} tasks.": (
            counts["tasks"] < manifest.available_tasks
        ),
        f"Trials with no reference, left out of the score: {counts['no_reference']}.": (
            counts["no_reference"]
        ),
        f"Trials run again on request, latest result shown: {counts['retried_on_request']}.": (
            counts["retried_on_request"]
        ),
    }
    return [*(note for note, applies in notes.items() if applies), *manifest.protocol.caveats]
