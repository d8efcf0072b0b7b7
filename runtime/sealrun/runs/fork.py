"""`runtime fork`: plays a trial's record up to a turn, and goes on live into a new run."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sealrun.benchmarks.scripted import solve_samples
from sealrun.core.aliases import Raw
from sealrun.core.control import Control
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings, plain_keys
from sealrun.core.settings.side_models import SideModels
from sealrun.core.statuses import Status
from sealrun.gateway.apis.table import forwards_to_openai
from sealrun.gateway.fork.saying import place_after
from sealrun.gateway.provider.provider import Providers
from sealrun.runs.execute import Run, prepare
from sealrun.runs.experiment import check_price_source
from sealrun.runs.open_files import raise_open_file_limit
from sealrun.runs.plan import as_answered, plan_run, with_versions_of
from sealrun.runs.report import Report
from sealrun.runs.resume.forks import with_changes
from sealrun.runs.resume.identity import case_digest
from sealrun.runs.settings.merge import EVERY_TASK, NO_RIVAL, finished, overlay
from sealrun.runs.stored.loading import load_stored
from sealrun.runs.stored.one_trial import read_trial
from sealrun.runs.watcher import Watcher
from sealrun.runs.work import work_through
from sealrun.sandbox.backend import Backend
from sealrun.store.events import EVENTS_FILE
from sealrun.store.files import flush_to_disk
from sealrun.store.folder import Manifest, RunFolder, TrialKey, new_folder, require_unused
from sealrun.store.forks import SOURCE_FOLDER, Fork, Leg
from sealrun.store.played import up_to
from sealrun.store.record import CALLS_FILE, Call, read_calls
from sealrun.store.steps import first_calls

# What a fork may change. With any other agent or task, the record would not play.
CHANGEABLE = {
    *("model", "judge_model", "task_model", "max_side_calls", "max_side_tokens", "max_side_cost"),
    *("limits", "name", "data", "options", "sandbox", "epochs", "concurrency", "max_run_cost"),
    *("retry", "max_attempts"),
}
_ENDED_BY_THE_AGENT = (Status.SUBMITTED, Status.NO_ANSWER, Status.INVALID_ANSWER)
_OF_THE_SOURCE_ALONE: Raw = {"epochs": 1, "name": None, "fail_under": None, "failed_in": None}


def fork_run(
    source: Path,
    trial: TrialKey,
    turn: int,
    say: str | None,
    changes: Raw,
    path: Path | None,
    backend: Backend,
    watcher: Watcher | None = None,
    trust_code: bool = False,
) -> Report:
    """The source folder is not changed, and nothing is written until all has been checked."""
    if path:
        require_unused(path)
    if say is not None and not (say.strip() and say.encode(errors="replace").decode() == say):
        raise UserError("--say needs some text, in UTF-8. Leave it out to add no message.")
    stored, history, attempt = read_trial(source, trial)
    result, calls = attempt.result, read_calls(attempt.folder)
    if not result.status.is_final:
        raise UserError(
            f"Task '{trial[0]}' is unscored in epoch {trial[1]} ({result.status}), so there is no "
            f"outcome to fork from. Finish it first: `runtime run --resume --run-dir {source}`."
        )
    if not (turns := [call for call in calls if call.role == "agent"]):
        raise UserError("That trial called no model, so it has no turn to fork from.")
    past = up_to(turn, calls)
    settings = _settings(stored, trial[0], changes)
    is_over = turn == len(turns) and result.status in _ENDED_BY_THE_AGENT
    if is_over and (say or settings.model.name != stored.settings.model.name):
        raise UserError(
            f"The agent ended with turn {turn}, so no model would be asked after it, and the "
            f"change would go untested. Give a --turn up to {turn - 1}."
        )
    check_price_source(settings)
    _require_readable(past, settings)

    raise_open_file_limit()
    with ExitStack() as stack:
        loaded = load_stored(RunFolder(source), settings, backend, trust_code)
        stack.callback(loaded.benchmark.close)
        loaded = replace(loaded, cases=as_answered(loaded.cases, stored, history))
        plan = with_versions_of(plan_run(loaded), stored)
        is_same_task = case_digest(loaded.cases[trial[0]], None) == attempt.header.task_digest
        place = place_after(turn, turns, first_calls(attempt.folder)) if say else None
        live = Leg(turn=turn, model=loaded.settings.model, say=say, place=place)
        fork = Fork(
            source=source.resolve(),
            stamp=stored.stamp,
            task_id=trial[0],
            epoch=trial[1],
            attempt=attempt.number,
            status=result.status,
            score=result.score,
            identity=stored.identity,
            is_same_task=is_same_task,
            legs=[*_legs_before(live, stored), live],
        )
        plan.manifest.fork = with_changes(fork, loaded.settings, plan.manifest.identity)
        providers = stack.enter_context(Providers(settings.retry, solve_samples))
        prepared = prepare(plan, providers.find, control := Control(settings.max_run_cost))
        path = stack.enter_context(new_folder(path, "fork"))
        (path / SOURCE_FOLDER).mkdir()
        for name in (CALLS_FILE, EVENTS_FILE):
            if (attempt.folder / name).is_file():
                flush_to_disk(shutil.copyfile(attempt.folder / name, path / SOURCE_FOLDER / name))
        return work_through(path, [Run(prepared, RunFolder(path))], control, watcher or Watcher())


def _legs_before(live: Leg, stored: Manifest) -> list[Leg]:
    """A message that an earlier fork added at this very turn stays, unless another replaces it."""
    if not stored.fork:
        return [Leg(turn=0, model=stored.settings.model.as_sent())]
    first, *later = stored.fork.legs
    return [first, *(leg for leg in later if leg.turn < live.turn + (not live.say))]


def _settings(stored: Manifest, task_id: str, changes: Raw) -> RunSettings:
    changes = plain_keys(changes)
    if unknown := sorted(changes.keys() - CHANGEABLE):
        raise UserError(
            f"A fork cannot change {unknown[0]}. It takes: {', '.join(sorted(CHANGEABLE))}."
        )
    before, given = stored.settings, changes.get("model", {})
    model: Raw = {"name": given} if isinstance(given, str) else plain_keys(given)
    base: Raw = (
        before.model_dump() | EVERY_TASK | NO_RIVAL | _OF_THE_SOURCE_ALONE | {"tasks": [task_id]}
    )
    if model.get("name", before.model.name) != before.model.name:
        url = str(model.get("base_url", before.model.base_url)).rstrip("/")
        is_elsewhere = url != before.model.base_url or before.model.is_bundled
        unknown_now = dict.fromkeys(("prices", "context_window"))
        base["model"] = {} if is_elsewhere else base["model"] | unknown_now
        # The task's own models stay where they were, which need not be the new endpoint.
        sides = SideModels.chosen_in(before)
        for name, side in (("judge_model", sides.judge), ("task_model", sides.task_model)):
            base[name] = side and side.model_dump(mode="json")
    return finished(overlay(base, changes | {"model": model}))


def _require_readable(past: Sequence[Call], settings: RunSettings) -> None:
    turns = (call.ending or {} for call in past if call.role == "agent")
    for before, ending in enumerate(turns):
        items = ending.get("response", {}).get("native", {}).get("output", ())
        is_sealed = any(item.get("type") == "compaction" for item in items)
        if is_sealed and not forwards_to_openai(settings.model):
            raise UserError(
                f"In turn {before + 1} OpenAI sealed the history into a summary, which "
                f"{settings.model.name} cannot read. Give a --turn up to {before}."
            )
