"""Takes one run, or the runs of an experiment, through load, plan and execute."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

from sealrun.benchmarks.scripted import solve_samples
from sealrun.core.aliases import Json
from sealrun.core.control import Control
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings
from sealrun.core.text import folder_name
from sealrun.gateway.provider.provider import Providers
from sealrun.runs.execute import Prepared, Run, prepare
from sealrun.runs.failed_in import narrowed
from sealrun.runs.load import Loaded, load
from sealrun.runs.open_files import raise_open_file_limit, trials_that_fit
from sealrun.runs.plan import Job, Plan, plan_run, plan_scoring
from sealrun.runs.race.entry import check_settings, entered
from sealrun.runs.race.source import RaceSource
from sealrun.runs.report import Report, shortfall
from sealrun.runs.resume.forks import as_a_fork
from sealrun.runs.resume.rules import NO_RETRIES, RetryRequest
from sealrun.runs.settings.inherited import with_inherited_data
from sealrun.runs.stored.loading import load_for_scoring, load_stored
from sealrun.runs.trial.told import goes_by_a_default_window
from sealrun.runs.watcher import Watcher
from sealrun.runs.work import JobSource, work_through
from sealrun.sandbox.backend import Backend
from sealrun.store.folder import (
    RunFolder,
    holds_run,
    is_experiment,
    locked,
    new_folder,
    require_idle,
    require_unused,
    run_folders,
    run_folders_in,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opened:
    """Runs that are ready to work, in folders that are locked."""

    path: Path
    runs: list[tuple[Prepared, RunFolder]]
    providers: Providers
    control: Control


def as_experiment(settings: RunSettings | Sequence[RunSettings]) -> list[RunSettings]:
    experiment = [settings] if isinstance(settings, RunSettings) else list(settings)
    if not experiment:
        raise UserError("There is nothing to run: give at least one RunSettings.")
    if not all(isinstance(each, RunSettings) for each in experiment):
        raise UserError("Give a RunSettings, or a list of them, as `load_settings` returns.")
    if len({each.sandbox for each in experiment}) > 1:
        raise UserError("The runs of an experiment share one kind of sandbox. Set it for all.")
    return experiment


def launch(
    experiment: Sequence[RunSettings],
    path: Path | None,
    backend: Backend,
    *,
    resume: bool = False,
    request: RetryRequest = NO_RETRIES,
    watcher: Watcher | None = None,
) -> Report:
    raise_open_file_limit()
    trials_that_fit(1)
    with opened(experiment, path, backend, resume=resume, request=request) as ready:
        runs = list(starmap(Run, ready.runs))
        used = [run.manifest.settings for run in runs]
        source = RaceSource if used[0].until_decided else JobSource
        report = work_through(ready.path, runs, ready.control, watcher or Watcher(), source)
    misses = (
        shortfall(str(run.folder), run.metrics, settings.fail_under)
        for run, settings in zip(report.runs, used, strict=True)
    )
    return _gated(replace(report, shortfalls=list(filter(None, misses))), used)


@contextmanager
def opened(
    experiment: Sequence[RunSettings],
    path: Path | None,
    backend: Backend,
    *,
    resume: bool,
    request: RetryRequest = NO_RETRIES,
    for_rollouts: bool = False,
) -> Iterator[Opened]:
    """Nothing is written or spent until every run's data, key and images have been checked."""
    shared = experiment[0]
    with ExitStack() as stack:
        resumed = path if path and resume and holds_run(path) else None
        if resumed:
            stack.enter_context(locked(resumed))
        elif path:
            require_idle(path)
            require_unused(path)
        plans = plan_experiment(experiment, resumed, backend, request, for_rollouts)
        providers = stack.enter_context(Providers(shared.retry, solve_samples))
        control = Control(shared.max_run_cost, spent=_spent(plans, resumed))
        prepared = []
        for plan in plans.values():
            stack.callback(plan.loaded.benchmark.close)
            prepared.append(prepare(plan, providers.find, control))

        label = prepared[0].manifest.settings.benchmark if len(plans) == 1 else "experiment"
        path = resumed or stack.enter_context(new_folder(path, label))
        named = {name: plan.manifest.settings for name, plan in plans.items()}
        folders = stack.enter_context(run_folders_in(path, named))
        yield Opened(path, list(zip(prepared, folders, strict=True)), providers, control)


def _gated(report: Report, settings: Sequence[RunSettings]) -> Report:
    """With each run held against its baseline. A race has done that already."""
    if not any(own.baseline or own.until_decided for own in settings):
        return report
    from sealrun.report.compare.gate import held_against, worse_than_baseline

    if settings[0].until_decided:
        worse = [name for each in report.decisions for name in each.worse_than_baseline]
        return replace(report, shortfalls=list(map(worse_than_baseline, worse)))
    held = defaultdict(list)
    for run, own in zip(report.runs, settings, strict=True):
        if own.baseline and run.is_complete:
            held[own.baseline].append(run.folder)
    try:
        gates = [held_against(folders, baseline) for baseline, folders in held.items()]
    except UserError as error:  # The results are still shown.
        reason = f"The trials are done, but were not held against --baseline. {error}"
        return replace(report, stop_reason=reason, needs_fixing=True)
    return replace(
        report,
        shortfalls=report.shortfalls + [line for gate in gates for line in gate.failures],
        against_baseline=[line for gate in gates for line in gate.conclusions],
    )


def plan_experiment(
    experiment: Sequence[RunSettings],
    resumed: Path | None,
    backend: Backend,
    request: RetryRequest,
    for_rollouts: bool = False,
) -> dict[str, Plan]:
    """Each run's plan, by its folder's name. A lone run, named "", has the folder to itself."""
    check_settings(experiment := with_inherited_data(experiment, resumed))
    for settings in experiment:
        check_price_source(settings)
    folder = RunFolder(resumed) if resumed else None
    if folder and folder.exists() and (fork := folder.read_manifest().fork):
        # With the agent that played the past, which may have been edited since.
        runs = [load_stored(folder, as_a_fork(each, fork), backend) for each in experiment]
    else:
        runs = narrowed([load(settings, backend) for settings in experiment])
    for unknown in dict.fromkeys(filter(None, map(_unknown_of_model, runs))):
        log.warning("%s", unknown)
    names = _run_names([loaded.settings for loaded in runs], resumed)
    plans = {
        name: plan_run(loaded, RunFolder(resumed / name) if resumed else None, request)
        for loaded, name in zip(runs, names, strict=True)
    }
    for name, plan in plans.items():
        if resumed and RunFolder(resumed / name).exists():
            _require_same_use(resumed, plan.manifest.rollouts, for_rollouts)
    if for_rollouts:
        return {name: _as_pool(plan) for name, plan in plans.items()}
    return entered(plans, resumed)


def _require_same_use(path: Path, holds_rollouts: bool, for_rollouts: bool) -> None:
    if holds_rollouts and not for_rollouts:
        raise UserError(
            f"{path} holds a trainer's rollouts, so it has nothing to resume. "
            "Add to it with `sealrun.Rollouts`, or choose another --run-dir."
        )
    if for_rollouts and not holds_rollouts:
        raise UserError(
            f"{path} holds a run, whose score rollouts would spoil. Name another folder."
        )


def _as_pool(plan: Plan) -> Plan:
    """One job has all that trials share made ready. A task's own images wait until it is asked."""
    jobs = [Job(plan.loaded.cases[task.id], 1) for task in plan.manifest.tasks[:1]]
    return replace(plan, manifest=plan.manifest.model_copy(update={"rollouts": True}), jobs=jobs)


def describe_plan(plan: Plan) -> Json:
    jobs, settings = Counter(job.only_score for job in plan.jobs), plan.loaded.settings
    return {
        "benchmark": settings.benchmark,
        "harness": settings.harness,
        "model": settings.model.name,
        "protocol": plan.manifest.protocol.label,
        "trials": len(list(plan.manifest.trials())),
        "to_run": jobs[False],
        "to_score": jobs[True],
    }


def rescore(path: Path, data: Path | None, backend: Backend, watcher: Watcher | None) -> Report:
    raise_open_file_limit()
    control = Control()
    with ExitStack() as stack:
        runs = []
        for folder in run_folders(path):
            settings = folder.read_manifest().settings
            stack.enter_context(locked(folder.path))
            settings = settings.model_copy(update={"data": data or settings.data})
            loaded = load_for_scoring(folder, settings, backend)
            stack.callback(loaded.benchmark.close)
            runs.append(Run(prepare(plan_scoring(loaded, folder), None, control), folder))
        return work_through(path, runs, control, watcher or Watcher())


def _spent(plans: Mapping[str, Plan], resumed: Path | None) -> float:
    """The cap is the whole experiment's, so the runs that this command leaves out count too."""
    histories = [plan.history for plan in plans.values()]
    if resumed and is_experiment(resumed):
        histories += (f.read_history() for f in run_folders(resumed) if f.path.name not in plans)
    trials = (attempts for history in histories for attempts in history.values())
    return sum(attempt.result.paid.known_cost for attempts in trials for attempt in attempts)


def check_price_source(settings: RunSettings) -> None:
    if (settings.max_run_cost or settings.limits.max_cost) and not settings.model.has_price_source:
        raise UserError(
            f"A cost cap needs prices, and {settings.model.name} has none. Give --input-price and "
            "--output-price, or set `prices` or `reports_cost` in its --model-config."
        )


def _unknown_of_model(loaded: Loaded) -> str | None:
    model = loaded.settings.model
    if model.is_scripted or not loaded.harness.needs_model:
        return None
    gaps = []
    if not model.has_price_source:
        gaps.append("price, so costs may be unknown (give --input-price and --output-price)")
    if goes_by_a_default_window(loaded.harness, model):
        gaps.append("context window, so a harness goes by a default (give --context-window)")
    return f"{model.name} has no known {', and no known '.join(gaps)}." if gaps else None


def _run_names(runs: Sequence[RunSettings], resumed: Path | None) -> list[str]:
    if len(runs) == 1 and not (resumed and is_experiment(resumed)):
        return [""]
    if resumed and RunFolder(resumed).exists():
        raise UserError(f"{resumed} holds one run, not an experiment. Choose another --run-dir.")
    seen: Counter[str] = Counter()
    names = []
    for run in runs:
        parts = run.benchmark, run.harness, run.model.name.replace("/", "_")
        seen[name := folder_name("--".join(parts))] += 1
        names.append(name if seen[name] == 1 else f"{name}--{seen[name]}")
    return names
