"""`runtime demo`, `run-task` and `run`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from sealrun.cli.commands import completions
from sealrun.cli.commands.flags import (
    AGENT,
    DATA,
    MODEL,
    RETRIES,
    RIVALS,
    TASKS,
    AsJson,
    FailUnder,
    Group,
    RunDir,
    listed,
    with_flags,
)
from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError

Config = Annotated[Path | None, typer.Option(help="An experiment file; flags win.")]
QUICK_TASKS = ["task_1", "task_2", "task_9"]  # Python alone solves these.

Resume = Annotated[bool, typer.Option("--resume", help="Go on with the run in --run-dir.")]


def _repeatable(group: Group, name: str) -> Group:
    panel, flags = group
    text = f"{flags[name].help} Repeat it for an experiment."
    return panel, flags | {name: flags[name]._replace(type=list[str], help=text)}


MODELS, AGENTS = _repeatable(MODEL, "model"), _repeatable(AGENT, "harness")


@with_flags(DATA, MODELS, AGENTS, TASKS, RIVALS, RETRIES)
def run(
    flags: Raw,
    benchmark: Annotated[
        str | None,
        typer.Argument(help="See `runtime list`.", autocompletion=completions.benchmarks),
    ] = None,
    config: Config = None,
    run_dir: RunDir = None,
    resume: Resume = False,
    retry_tasks: Annotated[
        list[str] | None, typer.Option(help="With --resume: run these again, as ID or ID#EPOCH.")
    ] = None,
    retry_status: Annotated[
        list[str] | None, typer.Option(help="With --resume: and these statuses.")
    ] = None,
    executor: Annotated[str, typer.Option(help="Where containers run: local or ray.")] = "local",
    ray_address: Annotated[
        str | None, typer.Option(help="Default: this machine's cluster.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its likely cost, and stop.")
    ] = False,
    fail_under: FailUnder = None,
    as_json: AsJson = False,
) -> None:
    """Run a benchmark, or an experiment of benchmarks x harnesses x models."""
    gc.disable()
    from sealrun import api
    from sealrun.cli.display.progress import ProgressBar
    from sealrun.cli.display.results import finish
    from sealrun.runs.experiment import plan_experiment
    from sealrun.runs.resume.rules import RetryRequest
    from sealrun.runs.settings.merge import settings_of_command
    from sealrun.sandbox.choice import open_backend
    from sealrun.store.folder import holds_run

    gc.freeze()  # Else a collection walks all that was imported.
    gc.enable()
    flags |= {"benchmark": benchmark} if benchmark else {}
    flags |= {} if fail_under is None else {"fail_under": fail_under}
    experiment = settings_of_command(flags, config, run_dir, resume)
    tasks, statuses = listed(retry_tasks), listed(retry_status)
    if dry_run:
        from sealrun.cli.display.plan import show_plan

        request = RetryRequest.by_name(tasks, statuses)
        resumed = run_dir if run_dir and resume and holds_run(run_dir) else None
        backend = open_backend(sandbox=experiment[0].sandbox)
        plans = plan_experiment(experiment, resumed, backend, request)
        show_plan(list(plans.values()), run_dir, resumed is not None, as_json)
        return
    report = api.run(
        experiment,
        run_dir,
        watcher=ProgressBar(),
        resume=resume,
        retry_tasks=tasks,
        retry_statuses=statuses,
        executor=executor,
        ray_address=ray_address,
    )
    resume_flags = [] if executor == "local" else ["--executor", executor]
    resume_flags += ["--ray-address", ray_address] if ray_address else []
    finish(report, as_json, resume_flags=resume_flags)


@with_flags(DATA, MODELS, AGENTS, RETRIES)
def run_task(
    flags: Raw,
    task: Annotated[str, typer.Argument(help="A task's folder, or BENCHMARK/TASK_ID.")],
    config: Config = None,
    run_dir: RunDir = None,
    resume: Resume = False,
    as_json: AsJson = False,
) -> None:
    """Run one task, show its turns as they come, and score it."""
    from sealrun import api
    from sealrun.cli.display.results import finish
    from sealrun.cli.display.turns import TurnByTurn
    from sealrun.runs.settings.one_task import settings_of_task

    experiment = settings_of_task(task, flags, config, run_dir, resume)
    finish(api.run(experiment, run_dir, resume=resume, watcher=TurnByTurn()), as_json)


@with_flags(MODELS, AGENTS, TASKS)
def demo(
    flags: Raw,
    browser: Annotated[bool, typer.Option("--browser", help="Run browser tasks instead.")] = False,
    task_folders: Annotated[
        bool, typer.Option("--task-folders", help="Run task folders with hidden tests instead.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Only the three samples that need no large image.")
    ] = False,
    run_dir: RunDir = None,
    as_json: AsJson = False,
) -> None:
    """Run and score the bundled samples. Needs no key unless you give --model."""
    from sealrun import api
    from sealrun.benchmarks.componentbench.demo import DEMO_TASKS
    from sealrun.cli.display.progress import ProgressBar
    from sealrun.cli.display.results import finish, note
    from sealrun.core.settings.schema import OPENAI_URL, SCRIPTED_MODEL
    from sealrun.report.viewer.site import write_report
    from sealrun.sandbox.choice import open_backend

    if browser + task_folders + quick > 1:
        raise UserError("--browser, --task-folders and --quick choose different samples. Give one.")
    benchmark = "componentbench" if browser else "harbor" if task_folders else "dataspace"
    flags |= {"benchmark": benchmark, "split": "sample"}
    if browser and not flags.keys() & {"tasks", "limit", "shard"}:
        flags["tasks"] = DEMO_TASKS
    next_steps = ["init task my-task" if task_folders else f"data download {benchmark}"]
    if quick:
        flags = {"tasks": QUICK_TASKS} | flags
        if "image" not in flags:
            flags["image"] = open_backend(sandbox=flags.get("sandbox")).images.ours("base").tag
        next_steps.insert(0, "demo    # all nine samples; it first builds a 1.4 GB image")
    if task_folders and "model" not in flags:
        note("No model was named, so each task's own solution stands in for an agent.")
        flags.setdefault("harness", "oracle")
    elif "model" not in flags:
        note("No model was named, so a scripted one drives the real agent in real containers.")
        if not browser:
            note("One of its answers is wrong on purpose, to show how a failure is explained.")
        flags["model"] = {"name": SCRIPTED_MODEL, "base_url": OPENAI_URL}
        next_steps.insert(0, "demo --model MODEL    # with OPENAI_API_KEY set, or add --base-url")
    report = api.run(api.load_settings(**flags), run_dir, watcher=ProgressBar())
    page = None if report.interrupted else write_report([report.folder])
    finish(report, as_json, next_steps, page)
