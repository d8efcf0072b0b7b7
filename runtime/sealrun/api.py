"""The Python API. Each function does what the command of the same name does."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sealrun.benchmarks.base import Benchmark, OpenedFor
from sealrun.benchmarks.named import open_named
from sealrun.core.errors import UserError
from sealrun.core.plugins import name_of_class
from sealrun.core.settings.schema import RunSettings
from sealrun.core.statuses import Status
from sealrun.runs.experiment import as_experiment, launch, rescore
from sealrun.runs.fork import fork_run
from sealrun.runs.report import Report
from sealrun.runs.resume.rules import RetryRequest
from sealrun.runs.settings.merge import settings_from
from sealrun.runs.stored.merge import merge_shards
from sealrun.runs.stored.replay import replay_run
from sealrun.runs.stored.status import read_runs
from sealrun.runs.watcher import Watcher
from sealrun.sandbox.choice import open_backend
from sealrun.store.summaries import RunSummary

AnyPath = str | Path


def run(
    settings: RunSettings | Sequence[RunSettings],
    run_dir: AnyPath | None = None,
    *,
    resume: bool = False,
    retry_tasks: Sequence[str] = (),
    retry_statuses: Sequence[Status | str] = (),
    executor: str = "local",
    ray_address: str | None = None,
    watcher: Watcher | None = None,
) -> Report:
    """Runs one set of settings, or several as an experiment that shares the first's concurrency.

    Ctrl-C does not raise while trials run: it stops them, and the report says `interrupted`.
    """
    experiment = as_experiment(settings)
    if (retry_tasks or retry_statuses) and not resume:
        raise UserError("Only a resumed run can retry trials. Add --resume and --run-dir.")
    request = RetryRequest.by_name(retry_tasks, retry_statuses)
    with closing(open_backend(executor, ray_address, experiment[0].sandbox)) as backend:
        return launch(
            experiment, _path(run_dir), backend, resume=resume, request=request, watcher=watcher
        )


def load_settings(source: AnyPath | None = None, **changes: Any) -> list[RunSettings]:
    """The settings in an experiment file or of a stored run, if any, with `changes` on top.

    A change that names one of an experiment's benchmarks, harnesses or models picks its runs.
    `harness` and `model` may be lists, which gives a run for each combination.
    """
    return settings_from(_path(source), changes)


def status(run_dir: AnyPath) -> list[RunSummary]:
    """Works on a live run too."""
    return read_runs(Path(run_dir).expanduser())


def score(
    run_dir: AnyPath,
    *,
    data: AnyPath | None = None,
    watcher: Watcher | None = None,
    sandbox: str | None = None,
) -> Report:
    with closing(open_backend(sandbox=sandbox)) as backend:
        return rescore(Path(run_dir).expanduser(), _path(data), backend, watcher)


def replay(
    source: AnyPath,
    run_dir: AnyPath | None = None,
    *,
    data: AnyPath | None = None,
    watcher: Watcher | None = None,
    sandbox: str | None = None,
    trust_code: bool = False,
) -> Report:
    with closing(open_backend(sandbox=sandbox)) as backend:
        folder = Path(source).expanduser()
        return replay_run(folder, _path(run_dir), _path(data), backend, watcher, trust_code)


def fork(
    source: AnyPath,
    task: str,
    run_dir: AnyPath | None = None,
    *,
    turn: int,
    say: str | None = None,
    epoch: int = 1,
    watcher: Watcher | None = None,
    trust_code: bool = False,
    **changes: Any,
) -> Report:
    """`changes` are settings of the new run, such as `model` and `epochs`."""
    folder, path = Path(source).expanduser(), _path(run_dir)
    with closing(open_backend(sandbox=changes.get("sandbox"))) as backend:
        return fork_run(
            folder, (task, epoch), turn, say, changes, path, backend, watcher, trust_code
        )


def merge(shards: Sequence[AnyPath], run_dir: AnyPath | None = None) -> Report:
    return merge_shards([Path(shard).expanduser() for shard in shards], _path(run_dir))


def evaluate(
    benchmark: str | type[Benchmark[Any]],
    predictions: AnyPath,
    *,
    data: AnyPath | None = None,
    split: str | None = None,
    options: Mapping[str, Any] | None = None,
    sandbox: str | None = None,
    judge_model: str | dict[str, Any] | None = None,
    max_run_cost: float | None = None,
) -> dict[str, Any]:
    from sealrun.runs.scoring.predictions import score_predictions  # Slow to import.

    name, path = str(name_of_class(benchmark)), Path(predictions).expanduser()
    opened = open_named(name, data, split, options, OpenedFor(open_backend(sandbox=sandbox)))
    return score_predictions(opened, path, judge_model=judge_model, max_cost=max_run_cost)


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
