"""`runtime demo`, `run-task` and `run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sealrun.cli.flags import (
    AGENT,
    BATCH,
    DATA,
    MODEL,
    RETRIES,
    AsJson,
    Raw,
    RunDir,
    comma_separated,
    with_flags,
)
from sealrun.errors import UserError

if TYPE_CHECKING:
    from sealrun.batch import Report

Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in --run-dir.")]


@with_flags(DATA, MODEL, AGENT, BATCH, RETRIES)
def run(
    flags: Raw,
    benchmark: Annotated[str | None, typer.Argument(help="See `runtime list`.")] = None,
    config: Annotated[Path | None, typer.Option(help="An experiment file; flags win.")] = None,
    run_dir: RunDir = None,
    resume: Resume = False,
    retry_tasks: Annotated[str, typer.Option(help="With --resume: run these ids again.")] = "",
    retry_status: Annotated[str, typer.Option(help="With --resume: and these statuses.")] = "",
    as_json: AsJson = False,
) -> None:
    """Run a benchmark, or an experiment of benchmarks x harnesses x models."""
    from sealrun.cli.display import finish

    flags |= {"benchmark": benchmark} if benchmark else {}
    finish(_launch(flags, run_dir, resume, config, retry_tasks, retry_status), as_json)


@with_flags(DATA, MODEL, AGENT, RETRIES)
def run_task(
    flags: Raw,
    task: Annotated[
        str | None, typer.Argument(help="A DataSpace task folder, or BENCHMARK/TASK_ID.")
    ] = None,
    task_dir: Annotated[Path | None, typer.Option(help="A DataSpace task folder.")] = None,
    run_dir: RunDir = None,
    resume: Resume = False,
    as_json: AsJson = False,
) -> None:
    """Run one task and score it."""
    from sealrun.benchmarks import benchmark_names
    from sealrun.cli.display import finish
    from sealrun_data.catalog import canonical_name

    if (task is None) == (task_dir is None):
        raise UserError("Name one task: a folder with a task.json, or BENCHMARK/TASK_ID.")
    folder = task_dir or Path(str(task))
    benchmark, _, task_id = (task or "").partition("/")
    if (folder / "task.json").is_file():
        flags |= {"benchmark": "dataspace", "data": folder}
    elif task_id and canonical_name(benchmark) in benchmark_names():
        flags |= {"benchmark": benchmark, "tasks": [task_id]}
    else:
        raise UserError(
            f"'{folder}' is neither a folder with a task.json nor BENCHMARK/TASK_ID. "
            "`runtime list` shows the benchmarks, and `runtime list BENCHMARK` its tasks."
        )
    finish(_launch(flags, run_dir, resume), as_json)


@with_flags(MODEL, AGENT, BATCH)
def demo(flags: Raw, run_dir: RunDir = None, as_json: AsJson = False) -> None:
    """Run and score the bundled DataSpace samples. Needs no key unless you give --model."""
    from sealrun.cli.display import finish, note
    from sealrun.settings import OPENAI_URL, SCRIPTED_MODEL

    next_steps = []
    if "model" not in flags:
        note(
            "No model was named, so a scripted one drives the real agent in real containers.\n"
            "One of its answers is wrong on purpose, to show how a failure is explained."
        )
        flags["model"] = {"name": SCRIPTED_MODEL, "base_url": OPENAI_URL}
        next_steps = ["demo --model MODEL    # with OPENAI_API_KEY set, or add --base-url"]
    next_steps.append("data download dataspace")
    finish(_launch(flags | {"benchmark": "dataspace"}, run_dir), as_json, next_steps)


def _launch(
    flags: Raw,
    run_dir: Path | None,
    resume: bool = False,
    config: Path | None = None,
    retry_tasks: str = "",
    retry_status: str = "",
) -> "Report":
    from sealrun import api
    from sealrun.cli.progress import ProgressBar
    from sealrun.config import run_settings
    from sealrun.experiment import holds_run

    if resume and not run_dir:
        raise UserError("--resume needs --run-dir, the folder of the run to go on with.")
    if config:
        grid = api.load_settings(config, **flags)
    elif resume and run_dir and (holds_run(run_dir) or "benchmark" not in flags):
        if not run_dir.is_dir():
            raise UserError(f"There is no run to resume in {run_dir}. Check --run-dir.")
        grid = api.load_settings(run_dir, **flags)
    else:
        grid = [run_settings(flags)]
    return api.run(
        grid,
        run_dir,
        resume=resume,
        retry_tasks=comma_separated(retry_tasks),
        retry_statuses=comma_separated(retry_status),
        watcher=ProgressBar(),
    )
