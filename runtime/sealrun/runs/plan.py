"""Step two: sets what was loaded against what a folder holds, and says what is left to do."""

import difflib
import logging
import platform
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from sealrun.benchmarks.base import Case
from sealrun.benchmarks.cases import data_digest
from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.scores import Protocol
from sealrun.core.settings.schema import RunSettings
from sealrun.core.text import digest, printable
from sealrun.runs.load import Loaded
from sealrun.runs.replies import AlreadyPaid, Replayed, Replies
from sealrun.runs.resume.advice import follow_advice
from sealrun.runs.resume.forks import with_changes
from sealrun.runs.resume.identity import (
    OWN_SETTINGS,
    case_digest,
    identity_changes,
    require_same_files,
    run_identity,
)
from sealrun.runs.resume.rules import NO_RETRIES, RetryRequest, must_run, must_score
from sealrun.runs.trial.environment import MAX_WASTED_TURNS, TOOL_LIST, WASTED_TURNS, image_identity
from sealrun.store.attempt import Attempt
from sealrun.store.folder import History, Manifest, PlannedTask, RunFolder, TrialKey
from sealrun.store.metrics import latest_attempts

log = logging.getLogger(__name__)

SELECTION = ("tasks", "limit", "shard")


@dataclass(frozen=True)
class Job:
    """One trial to run and score, or only to score."""

    case: Case[Any]
    epoch: int
    only_score: bool = False
    replies: Replies = field(default_factory=AlreadyPaid)


@dataclass(frozen=True)
class Plan:
    loaded: Loaded
    manifest: Manifest
    history: History
    jobs: Sequence[Job]
    request: RetryRequest = NO_RETRIES


def plan_run(
    loaded: Loaded, resumed: RunFolder | None = None, request: RetryRequest = NO_RETRIES
) -> Plan:
    stored, history = None, {}
    identity = run_identity(loaded.settings, loaded.harness, image_identity(loaded))
    identity |= loaded.extras.identity()
    if resumed and resumed.exists():
        stored, history = resumed.read_manifest(), resumed.read_history()
        before, stored = follow_advice(
            resumed, stored, history, identity, loaded.benchmark.has_kept_work
        )
        if before["harness"] == identity["harness"] and OWN_SETTINGS in identity.keys() - before:
            raise UserError(
                f"{resumed.path} was begun by an earlier Sealrun, which hid the model's name from "
                f"{loaded.harness.name} and dropped its own model settings. Going on would mix two "
                "systems. Start a new run with another --run-dir. This one still opens and scores."
            )
        if changes := identity_changes(before, identity):
            raise UserError(
                "\n  ".join([f"{resumed.path} was run with other settings:", *changes])
                + "\nResume with the same ones, or start a new run with another --run-dir."
            )
        require_same_files(resumed, loaded.kept)
    planned = [task.id for task in stored.tasks] if stored else []
    epochs = max(loaded.settings.epochs, stored.settings.epochs if stored else 1)
    request = request.among(loaded.cases, epochs)
    ids = selected(loaded, [*planned, *((stored and stored.settings.tasks) or ())], request)
    if stored and all(
        getattr(loaded.settings, n) == getattr(stored.settings, n) for n in SELECTION
    ):
        ids = list(dict.fromkeys([*planned, *ids]))
    if gone := [id for id in planned if id not in loaded.cases]:
        names = printable(", ".join(gone[:5])) + (", ..." if gone[5:] else "")
        log.warning("No longer in the data, so out of the score. Their attempts stay: %s", names)
    ids = [id for id in ids if id in loaded.cases]
    manifest = _manifest(loaded, stored, identity, ids)
    manifest.tasks = [task for task in manifest.tasks if task.id in loaded.cases]
    if gone and not manifest.tasks:
        raise UserError("None of the run's tasks is in the data any more. Check --data.")
    moved = cache(lambda: _moved(loaded, history, resumed))
    if manifest.settings.shard:
        manifest.input_digests = _input_digests(manifest.settings, loaded.cases)
    jobs = []
    for epoch in range(1, manifest.settings.epochs + 1):
        for id in ids:
            case, attempts = loaded.cases[id], history.get((id, epoch))
            if not attempts or must_run(
                attempts, case_digest(case, resumed), request, loaded.settings.max_attempts
            ):
                is_asked_anew = attempts and request.covers(attempts[-1])
                origin = moved().get((case_digest(case, resumed), epoch)) if moved() else None
                jobs.append(
                    Job(case, epoch, replies=AlreadyPaid(None if is_asked_anew else origin))
                )
            elif must_score(attempts[-1], case.reference_digest):
                # A sandbox is gone, so it is made again, from the recorded replies.
                is_saved = not loaded.benchmark.is_scored_in_trial
                jobs.append(Job(case, epoch, only_score=is_saved))
    jobs += _scored_by_another(loaded, history, jobs)
    return Plan(loaded, manifest, history, jobs, request)


def _moved(loaded: Loaded, history: History, run: RunFolder | None) -> dict[tuple[str, int], Path]:
    """By task digest and epoch, the latest attempt at each task that has lost its id.

    Deleting a row renumbers those below it. They take their replies along, and are not paid twice.
    """
    asked = dict.fromkeys(id for id, _ in history if id in loaded.cases)
    digests = {id: case_digest(loaded.cases[id], run) for id in sorted(asked)}
    left = [
        attempt
        for (id, _), attempts in history.items()
        for attempt in attempts
        if attempt.header.task_digest != digests.get(id) and not attempt.result.status.is_retried
    ]
    left.sort(key=lambda attempt: attempt.folder.stat().st_mtime_ns)
    return {(a.header.task_digest, a.header.epoch): a.folder for a in left}


def _scored_by_another(loaded: Loaded, history: History, jobs: Sequence[Job]) -> list[Job]:
    """Whatever tasks were selected, since one run never mixes two versions of a scorer."""
    version, planned = loaded.scorer_version, {(j.case.task.id, j.epoch) for j in jobs}
    stale = [
        (id, epoch)
        for (id, epoch), (*_, last) in history.items()
        if last.result.verdict and last.result.scorer_version != version and id in loaded.cases
    ]
    if stale:
        log.warning("The scorer is at version %s, so saved answers are scored again.", version)
    # What another judge said of a sandbox cannot be scored again. The sandbox is made again.
    gone = {
        key
        for key in stale
        if loaded.benchmark.is_scored_in_trial and history[key][-1].result.judge_usage.calls
    }
    return [
        Job(loaded.cases[id], n, only_score=(id, n) not in gone)
        for id, n in stale
        if (id, n) not in planned
    ]


def with_versions_of(plan: Plan, stored: Manifest) -> Plan:
    """For a new run that must install, and tell the agent, what a stored one did."""
    ours = {k: v for k, v in plan.manifest.versions.items() if k not in (TOOL_LIST, WASTED_TURNS)}
    versions = {name: v for name, v in stored.versions.items() if name != "engine"} | ours
    return replace(plan, manifest=plan.manifest.model_copy(update={"versions": versions}))


def plan_scoring(loaded: Loaded, folder: RunFolder) -> Plan:
    """Every saved answer, unless its task has changed since it was given."""
    stored, history = folder.read_manifest(), folder.read_history()
    cases = as_answered(loaded.cases, stored, history)
    ids = [task.id for task in stored.tasks if task.id in cases]
    if gone := len(stored.tasks) - len(ids):
        log.warning("Tasks that are no longer in the data, which a resume leaves out: %d.", gone)
    jobs = []
    for (id, epoch), (*_, last) in history.items():
        if (case := cases.get(id)) and not last.result.status.is_retried:
            if case_digest(case, folder) != last.header.task_digest:
                raise UserError(
                    f"Task {id} has changed since it was answered. Give the data it ran on "
                    "with --data, or resume the run to answer it again."
                )
            jobs.append(Job(case, epoch, only_score=True))
    unmoved = [id for id in ids if cases[id] is loaded.cases.get(id)]
    return Plan(loaded, _manifest(loaded, stored, stored.identity, unmoved), history, jobs)


def as_answered(
    cases: Mapping[str, Case[Any]], stored: Manifest, history: History
) -> dict[str, Case[Any]]:
    """The cases, each under the id that it was answered by."""
    by_digest = defaultdict(list)
    for case in cases.values():
        if not case.task.inputs:
            by_digest[case_digest(case, None)].append(case)
    renamed, present = {}, set()
    for attempt in latest_attempts(stored, history):
        id, same = attempt.header.task_id, by_digest[attempt.header.task_digest]
        if len(same) == 1 and same[0].task.id != id:
            renamed[id] = replace(same[0], task=replace(same[0].task, id=id))
            present.add(same[0].task.id)
    return {id: case for id, case in cases.items() if id not in present} | renamed


def plan_replay(loaded: Loaded, originals: Mapping[TrialKey, Attempt], source_name: str) -> Plan:
    plan = plan_run(loaded)
    return replace(
        plan,
        manifest=plan.manifest.model_copy(update={"replay_of": source_name}),
        jobs=[
            Job(loaded.cases[id], epoch, replies=Replayed(original))
            for (id, epoch), original in originals.items()
        ],
    )


def selected(
    loaded: Loaded, planned: Sequence[str] = (), request: RetryRequest = NO_RETRIES
) -> list[str]:
    settings, cases = loaded.settings, loaded.cases
    known = set(planned)
    for id in (*(settings.tasks or ()), *request.tasks):
        if id not in known and id not in cases:
            near = difflib.get_close_matches(id, list(cases)[:5000], 3, 0.3)
            raise UserError(
                f"{settings.benchmark} has no task '{id}' in this data and split. "
                f"Its ids look like {', '.join(near or list(cases)[:3])}."
            )
    ids = _before_sharding(settings, cases)
    if settings.shard:
        index, count = map(int, settings.shard.split("/"))
        ids = ids[index - 1 :: count]
    return ids


def _before_sharding(settings: RunSettings, cases: Mapping[str, Case[Any]]) -> list[str]:
    ids = dict.fromkeys(settings.tasks) if settings.tasks else cases
    return list(islice(ids, min(settings.limit or len(ids), len(ids))))


def _input_digests(settings: RunSettings, cases: Mapping[str, Case[Any]]) -> dict[str, str]:
    """Shards have no task in common, so each must read the others' files to be compared."""
    ids = _before_sharding(settings, cases)
    with_files = [
        id for id in ids if id in cases and (cases[id].task.inputs or cases[id].tools_digest)
    ]
    return {id: case_digest(cases[id], None)[:16] for id in with_files}


def _manifest(
    loaded: Loaded, stored: Manifest | None, identity: Json, ids: Sequence[str]
) -> Manifest:
    """With `ids` added to the stored tasks, and never fewer epochs."""
    settings, benchmark, cases = loaded.settings, loaded.benchmark, loaded.cases
    tasks = {task.id: task for task in stored.tasks} if stored else {}
    for id in ids:
        has_reference = cases[id].reference is not None
        tasks[id] = PlannedTask(id=id, has_reference=has_reference, tags=dict(cases[id].tags))
    if stored:
        kept = {name: getattr(stored.settings, name) for name in SELECTION}
        kept["epochs"] = max(settings.epochs, stored.settings.epochs)
        kept["name"] = stored.settings.name if settings.name is None else settings.name
        settings = settings.model_copy(update=kept)
    protocol, lasting = _protocol(loaded), stored.lasting_caveats if stored else ()
    return Manifest(
        created=stored.created if stored else time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        settings=settings,
        versions=(stored.versions if stored else _versions(loaded))
        | {"scorer": loaded.scorer_version},
        images=stored.images if stored else {},
        fingerprint=digest(identity),
        identity=identity,
        protocol=replace(protocol, caveats=(*protocol.caveats, *lasting)) if lasting else protocol,
        lasting_caveats=lasting,
        prediction_file=benchmark.prediction_file,
        replay_of=stored.replay_of if stored else None,
        input_digests=stored.input_digests if stored else None,
        available_tasks=len(cases),
        data_digest=data_digest(cases),
        tasks=list(tasks.values()),
        race=stored.race if stored else None,
        fork=with_changes(stored.fork, settings, identity) if stored and stored.fork else None,
        rollouts=bool(stored and stored.rollouts),
    )


def _protocol(loaded: Loaded) -> Protocol:
    """An agent that can reach more is taking another test, so the label says what it could."""
    protocol, settings = loaded.benchmark.protocol(), loaded.settings
    if loaded.judge:
        protocol = replace(protocol, label=f"{protocol.label}; judge: {loaded.judge.name}")
    if model := loaded.models.task_model:
        protocol = replace(protocol, label=f"{protocol.label}; task model: {model.name}")
    reach = " + ".join(filter(None, (settings.network, *settings.allow_host)))
    return replace(protocol, label=f"{protocol.label}; network: {reach}") if reach else protocol


def _versions(loaded: Loaded) -> dict[str, str]:
    is_named = (loaded.settings.image or loaded.harness.image) and not loaded.own_image
    return {
        **({TOOL_LIST: "1"} if is_named else {}),
        **({WASTED_TURNS: str(MAX_WASTED_TURNS)} if loaded.harness.name == "react" else {}),
        "sealrun": version("sealrun"),
        "python": platform.python_version(),
        loaded.harness.name: loaded.harness.version,
    }
