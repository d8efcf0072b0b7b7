"""Starts or resumes a run, or a grid of runs, and reads one back."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from sealrun.batch import Providers, Report, Watcher, interleaved, work_through
from sealrun.benchmarks import open_benchmark
from sealrun.control import Control
from sealrun.errors import UserError
from sealrun.executor import Executor
from sealrun.resume import RetryRequest
from sealrun.runner import Job, Run
from sealrun.settings import RunSettings
from sealrun.store.files import write_json
from sealrun.store.folder import (
    GRID_FILE,
    LOCK_FILE,
    History,
    RunFolder,
    locked,
    new_run_path,
    require_unused,
    run_folders,
)
from sealrun.store.summaries import RunSummary, summarize
from sealrun.text import folder_name
from sealrun_data.errors import DataError


def launch(
    grid: Sequence[RunSettings],
    path: Path | None,
    *,
    resume: bool = False,
    request: RetryRequest | None = None,
    watcher: Watcher | None = None,
    executor: Executor | None = None,
) -> Report:
    """Nothing is written or spent until every run's data, key and images have been checked."""
    shared = grid[0]
    for settings in grid:
        _check_price_source(settings)
    with ExitStack() as stack:
        is_held = bool(path and (path / LOCK_FILE).exists())
        if path and is_held:
            stack.enter_context(locked(path))
        resuming = bool(path and resume and holds_run(path))
        if path and not resuming:
            require_unused(path)
        runs = [Run(settings) for settings in grid]
        names = _run_names(runs, path if resuming else None)
        providers = stack.enter_context(Providers(shared.retry))
        control = Control(shared.max_run_cost)
        plans = []
        for run, name in zip(runs, names, strict=True):
            stack.callback(run.benchmark.close)
            run.request = request or RetryRequest()
            run.executor = executor or run.executor
            run.attach(RunFolder(path / name) if path else None)
            plans.append(run.plan())
            run.prepare(plans[-1], providers.find, control)
            control.add_cost(sum(a.result.paid.known_cost for h in run.history.values() for a in h))

        path = path or new_run_path(runs[0].benchmark.name if len(runs) == 1 else "experiment")
        if not is_held:
            stack.enter_context(locked(path))
            if not resuming:
                require_unused(path)  # Another runner may have come and gone meanwhile.
        if names != [""]:
            earlier = [folder.path.name for folder in run_folders(path)] if resuming else []
            write_json(path / GRID_FILE, {"runs": list(dict.fromkeys(earlier + names))})
        for run, name in zip(runs, names, strict=True):
            run.folder = RunFolder(path / name)
            if name:
                stack.enter_context(locked(run.folder.path))
        jobs = interleaved(plans)
        return work_through(path, runs, jobs, control, watcher or Watcher(), shared.concurrency)


def plan(
    grid: Sequence[RunSettings], path: Path | None, request: RetryRequest
) -> list[dict[str, object]]:
    """What `launch` would do in each run. `path` is the folder to resume, if any."""
    path = path if path and holds_run(path) else None
    for settings in grid:
        _check_price_source(settings)
    runs = [Run(settings) for settings in grid]
    lines: list[dict[str, object]] = []
    for run, name in zip(runs, _run_names(runs, path), strict=True):
        run.request = request
        run.attach(RunFolder(path / name) if path else None)
        jobs = Counter(job.only_score for job in run.plan())
        lines.append(
            {
                "benchmark": run.benchmark.name,
                "harness": run.harness.name,
                "model": run.settings.model.name,
                "protocol": run.manifest.protocol.label,
                "trials": len(list(run.manifest.trials())),
                "to_run": jobs[False],
                "to_score": jobs[True],
            }
        )
    return lines


def holds_run(path: Path) -> bool:
    return RunFolder(path).exists() or (path / GRID_FILE).is_file()


def _check_price_source(settings: RunSettings) -> None:
    if (settings.max_run_cost or settings.limits.max_cost) and not settings.model.has_price_source:
        raise UserError(
            f"A cost cap needs prices, and {settings.model.name} has none. Give --input-price and "
            "--output-price, or set `prices` or `reports_cost` in its --model-config."
        )


def _run_names(runs: Sequence[Run], resumed: Path | None) -> list[str]:
    """Each run's folder inside the experiment's. A lone run has the folder to itself."""
    if len(runs) == 1 and not (resumed and (resumed / GRID_FILE).exists()):
        return [""]
    if resumed and RunFolder(resumed).exists():
        raise UserError(f"{resumed} holds one run, not an experiment. Choose another --run-dir.")
    seen: Counter[str] = Counter()
    names = []
    for run in runs:
        parts = run.benchmark.name, run.harness.name, run.settings.model.name.replace("/", "_")
        seen[name := folder_name("--".join(parts))] += 1
        names.append(name if seen[name] == 1 else f"{name}--{seen[name]}")
    return names


def rescore(path: Path, data: Path | None = None, watcher: Watcher | None = None) -> Report:
    """Scores every saved answer again, unless its task has changed since it was given."""
    control = Control()
    with ExitStack() as stack:
        runs, jobs = [], []
        for folder in run_folders(path):
            settings = folder.read_manifest().settings
            stack.enter_context(locked(folder.path))
            runs.append(run := Run(settings.model_copy(update={"data": data or settings.data})))
            stack.callback(run.benchmark.close)
            run.attach(folder, only_scoring=True)
            own = [
                Job(run, case, epoch, only_score=True)
                for (id, epoch), attempts in run.history.items()
                if (case := run.cases.get(id)) and not attempts[-1].result.status.is_retried
            ]
            for job in own:
                id = job.case.task.id
                if run.digest_of(job.case) != run.history[id, job.epoch][-1].header.task_digest:
                    raise UserError(
                        f"Task {id} has changed since it was answered. Give the data it ran on "
                        "with --data, or resume the run to answer it again."
                    )
            run.prepare(own, None, control)
            jobs += own
        concurrency = runs[0].settings.concurrency
        return work_through(path, runs, jobs, control, watcher or Watcher(), concurrency)


def read_runs(path: Path) -> list[RunSummary]:
    """Figures from the attempts as they stand now. Needs no lock, data, engine or key."""
    summaries = []
    for folder in run_folders(path):
        manifest = folder.read_manifest()
        settings, benchmark = manifest.settings, None
        with suppress(UserError, DataError):  # It adds only its own metrics.
            benchmark = open_benchmark(
                settings.benchmark, settings.data, settings.split, settings.options
            )
        history = folder.read_history()
        summary = summarize(folder, manifest, history, benchmark)
        summaries.append(_with_running(summary, history) if folder.is_live() else summary)
    return summaries


def _with_running(summary: RunSummary, history: History) -> RunSummary:
    """In a live run, an attempt with no result yet has not been stopped."""
    results = [
        line
        if history[line["task_id"], line["epoch"]][-1].saved
        else line | {"status": "running", "explanation": ""}
        for line in summary.results
    ]
    statuses = dict(Counter(str(line["status"]) for line in results).most_common())
    return RunSummary(summary.folder, summary.metrics | {"statuses": statuses}, results, True)
