"""Writes runs of any benchmark as one job folder of Harbor's, for its viewer and its readers."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from math import fsum
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from sealrun.core.aliases import Json
from sealrun.core.scores import Verdict
from sealrun.core.settings.schema import NO_MODEL
from sealrun.core.statuses import Status
from sealrun.core.text import digest, folder_name, printable
from sealrun.report.compare.conclusions import counted
from sealrun.report.exports.atif import write_trajectory
from sealrun.report.hiding import is_solution
from sealrun.report.runs import StoredRun
from sealrun.store.attempt import PENDING, Attempt, Result
from sealrun.store.events import EVENTS_FILE
from sealrun.store.evidence import PATCH_FILE, VERIFIER_FOLDER
from sealrun.store.files import read_lines, write_json
from sealrun.store.metrics import headline
from sealrun.store.steps import STEPS_FOLDER, StepResult, agents_usage, calls_by_step, step_results

# Harbor's names for the same endings. It counts a reward after the first five, as we do.
_EXCEPTIONS = {
    Status.TIME_LIMIT: "AgentTimeoutError",
    Status.CONTEXT_LIMIT: "ContextWindowExceededError",
    Status.OUTPUT_LIMIT: "OutputTokenExceededError",
    Status.REFUSED: "AgentSafetyRefusalError",
    Status.CRASHED: "NonZeroAgentExitCodeError",
    Status.PROVIDER_ERROR: "ApiError",
    Status.STOPPED: "CancelledError",
}
_USAGE = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")


def write_job(runs: Sequence[StoredRun], folder: Path, name: str) -> list[str]:
    """Returns what the user should know of it."""
    job_id = _id([[run.manifest.created, run.manifest.fingerprint] for run in runs])
    trials = [
        _write_trial(run, attempt, folder, job_id, number)
        for number, run in enumerate(runs)
        for attempt in run.attempts
        if attempt.status_shown(run.is_live) not in PENDING
    ]
    planned = sum(run.metrics["counts"]["trials"] for run in runs)
    started = sum(len(run.attempts) for run in runs)
    config = {
        "job_name": name,
        "n_attempts": max(1, *(run.metrics["counts"]["epochs"] for run in runs)),
        "n_concurrent_trials": runs[0].settings.concurrency,
        "agents": list({digest(_agent(run)): _agent(run) for run in runs}.values()),
        "datasets": [{"path": source} for source in dict.fromkeys(map(_source, runs))],
    }
    write_json(folder / "config.json", config)
    last = max((trial["finished_at"] for trial in trials), default=None)
    progress = {"n_running_trials": started - len(trials), "n_pending_trials": planned - started}
    result: Json = {
        "id": job_id,
        "started_at": min((t["started_at"] for t in trials), default=runs[0].manifest.created),
        "updated_at": last,
        "finished_at": last if len(trials) == planned else None,
        "n_total_trials": planned,
        "stats": _statistics(trials) | progress,
    }
    is_cut_short = any(run.is_cut_short for run in runs)
    if is_cut_short or any(run.manifest.rollouts for run in runs):
        for evaluation in result["stats"]["evals"].values():
            evaluation["metrics"] = []  # Harbor would show a mean as the benchmark's score.
    write_json(folder / "result.json", result)
    unscored = planned - sum(bool(trial["verifier_result"]) for trial in trials)
    note = f"Harbor's means leave out the {counted(unscored, 'trial')} with no score."
    note = "The job has no means, as --until-decided cut it short." if is_cut_short else note
    ranges = [f"{run.name}: {headline(run.metrics)}." for run in runs if run.metrics["score_range"]]
    return [note, *ranges] if unscored else []


def _id(value: object) -> str:
    """The same for each export of the same thing."""
    return str(uuid5(NAMESPACE_URL, digest(value)))


def _agent(run: StoredRun) -> Json:
    # Harbor pools the trials of one agent, model and data set, so a variant needs its own name.
    model = None if run.model == NO_MODEL else run.model
    return {"name": (run.settings.name or run.settings.harness) + run.variant, "model_name": model}


def _source(run: StoredRun) -> str:
    settings = run.settings
    if settings.benchmark == "harbor" and settings.data:
        return settings.data.name
    return folder_name("-".join(filter(None, [settings.benchmark, settings.split])))


def _write_trial(run: StoredRun, attempt: Attempt, job: Path, job_id: str, number: int) -> Json:
    result, agent, usage = attempt.result, _agent(run), attempt.result.usage
    id, task = _id([job_id, number, result.task_id, result.epoch]), folder_name(result.task_id)
    folder = job / f"{task}__{id[:7]}"
    (folder / "verifier").mkdir(parents=True)
    config = {
        "task": {"path": task, "source": _source(run)},
        "trial_name": folder.name,
        "agent": agent,
        "job_id": job_id,
    }
    times, rewards = _times(attempt), _rewards(result)
    figures = (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.cost)
    ours = result.model_dump(mode="json", include={"status", "epoch", "score", "notes"})
    trial = {
        "id": id,
        "task_name": printable(result.task_id),
        "trial_name": folder.name,
        "trial_uri": folder.name,
        "task_id": {"path": task},
        "source": _source(run),
        "task_checksum": result.task_digest,
        "config": config,
        "agent_info": {
            "name": agent["name"],
            "version": run.manifest.versions.get(run.settings.harness, "unknown"),
            "model_info": agent["model_name"] and {"name": run.model},
        },
        "agent_result": dict(zip(_USAGE, figures, strict=True)) | {"metadata": {"sealrun": ours}},
        "verifier_result": {"rewards": rewards} if rewards else None,
        "exception_info": _exception(run, result, times["finished_at"]),
        "agent_execution": times,
        **times,
    }
    if steps := _write_steps(run, attempt, folder):
        trial["step_results"] = steps
        if rewards:  # Harbor keeps an agent's failure with its step.
            trial["exception_info"] = None
    write_json(folder / "config.json", config)
    write_json(folder / "result.json", trial)
    write_trajectory(run.manifest, attempt, folder / "agent" / "trajectory.json")
    _write_evidence(run, attempt, trial, folder)
    return trial


def _write_steps(run: StoredRun, attempt: Attempt, folder: Path) -> list[Json]:
    """Writes the trajectory of each, and returns Harbor's `step_results`."""
    steps, written = step_results(attempt.result), []
    for step, calls in zip(steps, calls_by_step(attempt.folder) if steps else (), strict=False):
        usage = agents_usage(calls)
        figures = (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.cost)
        own = folder / STEPS_FOLDER / Path(step.name).name / "agent" / "trajectory.json"
        write_trajectory(run.manifest, attempt, own, calls)
        rewards = None if step.score is None else step.rewards or {"reward": step.score}
        written.append(
            {
                "step_name": step.name,
                "agent_result": dict(zip(_USAGE, figures, strict=True)) if step.started else None,
                "verifier_result": {"rewards": rewards} if rewards else None,
                "exception_info": _exception(run, step, _times(attempt)["finished_at"]),
                "agent_execution": _span(step.started, step.agent_ended),
                "verifier": _span(step.agent_ended, step.ended),
            }
        )
    return written


def _span(start: float | None, end: float | None) -> Json | None:
    first, last = (t and datetime.fromtimestamp(t, UTC).isoformat() for t in (start, end))
    return {"started_at": first, "finished_at": last} if first else None


def _write_evidence(run: StoredRun, attempt: Attempt, trial: Json, folder: Path) -> None:
    result = attempt.result
    # A task folder's trial has these, as Harbor's does, and its diff besides.
    names = (VERIFIER_FOLDER, "artifacts", STEPS_FOLDER, PATCH_FILE)
    for name in () if run.hides_references and is_solution(run) else names:
        for file in (attempt.folder / name, *(attempt.folder / name).rglob("*")):
            is_of_tests = VERIFIER_FOLDER in file.relative_to(attempt.folder).parts
            if file.is_file() and not (file.is_symlink() or (run.hides_references and is_of_tests)):
                copy = folder / file.relative_to(attempt.folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
    if verified := trial["verifier_result"]:
        write_json(folder / "verifier" / "reward.json", verified["rewards"])
    if result.verdict and not (output := folder / "verifier" / "test-stdout.txt").exists():
        output.write_text(printable(result.verdict.explanation), encoding="utf-8")
    if exception := trial["exception_info"]:
        (folder / "exception.txt").write_text(exception["exception_message"], encoding="utf-8")
    if result.answer and (answer := attempt.folder / result.answer).is_file():
        (folder / "artifacts").mkdir(exist_ok=True)
        shutil.copyfile(answer, folder / "artifacts" / answer.name)


def _times(attempt: Attempt) -> Json:
    times = [event["time"] for event in read_lines(attempt.folder / EVENTS_FILE) if "time" in event]
    times = times or [attempt.folder.stat().st_mtime]
    first, last = (datetime.fromtimestamp(t, UTC).isoformat() for t in (times[0], times[-1]))
    return {"started_at": first, "finished_at": last}


def _rewards(result: Result) -> dict[str, float] | None:
    if result.score is None:
        return None
    verdict = result.verdict or Verdict(result.score)
    own = verdict.details.get("rewards")
    if not (own and isinstance(own, dict) and {*map(type, own.values())} <= {int, float}):
        own = verdict.other_scores | {"reward": result.score}
    return {name: float(value) for name, value in own.items()}


def _exception(run: StoredRun, result: Result | StepResult, time: str) -> Json | None:
    """An ending that Harbor has no name for is an exception only if it left the trial unscored."""
    if result.status.is_final and result.status not in _EXCEPTIONS:
        return None
    return {
        "exception_type": _EXCEPTIONS.get(result.status) or result.status.title().replace("_", ""),
        "exception_message": printable(run.shareable(result.reason)),
        "exception_traceback": "",
        "occurred_at": time,
    }


def _statistics(trials: Sequence[Json]) -> Json:
    groups = defaultdict(list)
    for trial in trials:
        agent = trial["config"]["agent"]
        parts = filter(None, [agent["name"], agent["model_name"], trial["source"]])
        groups["__".join(parts)].append(trial)
    failures = [t["exception_info"]["exception_type"] for t in trials if t["exception_info"]]
    return {
        "n_completed_trials": len(trials),
        "n_errored_trials": len(failures),
        "n_cancelled_trials": failures.count(_EXCEPTIONS[Status.STOPPED]),
        "evals": {key: _evaluation(group) for key, group in groups.items()},
        **{name: _total(trial["agent_result"][name] for trial in trials) for name in _USAGE},
    }


def _total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _evaluation(trials: Sequence[Json]) -> Json:
    rewards = {t["trial_name"]: v["rewards"] for t in trials if (v := t["verifier_result"])}
    by_reward: dict[str, dict[float, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, own in rewards.items():
        for key, value in own.items():
            by_reward[key][value].append(name)
    by_exception = defaultdict(list)
    for trial in trials:
        if exception := trial["exception_info"]:
            by_exception[exception["exception_type"]].append(trial["trial_name"])
    means = {
        key if len(by_reward) > 1 else "mean": fsum(own.get(key, 0) for own in rewards.values())
        / len(rewards)
        for key in by_reward
    }
    return {
        "n_trials": len(rewards),
        "n_errors": sum(map(len, by_exception.values())),
        "metrics": [means] if means else [],
        "reward_stats": by_reward,
        "exception_stats": by_exception,
    }
