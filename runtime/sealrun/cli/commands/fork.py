"""`runtime fork`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sealrun.cli.commands.flags import (
    AGENT,
    DATA,
    MODEL,
    RETRIES,
    TASKS,
    AsJson,
    Group,
    RunDir,
    TrustCode,
    with_flags,
)
from sealrun.cli.commands.running import Resume
from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError

_LIMITS = ("timeout", "max_turns", "max_actions", "max_tokens", "max_cost")
_OTHERS = ("epochs", "concurrency", "max_run_cost", "name", "data", "option", "sandbox")
LIMITS: Group = (
    "Limits for each trial, the played turns included. Default: the source's",
    {name: AGENT[1][name] for name in _LIMITS},
)
NEW_RUN: Group = ("The new run", {name: (TASKS[1] | AGENT[1] | DATA[1])[name] for name in _OTHERS})


@with_flags(MODEL, NEW_RUN, LIMITS, RETRIES)
def fork(
    flags: Raw,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task's id.")],
    turn: Annotated[int, typer.Option(min=0, help="Play this many turns from the record first.")],
    say: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A message for the model after that turn.")
    ] = None,
    epoch: Annotated[int, typer.Option(min=1, help="Which of the run's tries at the task.")] = 1,
    run_dir: RunDir = None,
    resume: Resume = False,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Play a trial up to a turn at no cost, and go on live from there into a new run."""
    from sealrun import api
    from sealrun.cli.display.progress import ProgressBar
    from sealrun.cli.display.results import finish
    from sealrun.runs.settings.merge import settings_of_command
    from sealrun.store.folder import RunFolder

    if resume and not run_dir:
        raise UserError("--resume needs --run-dir, the folder of the fork to go on with.")
    if resume and run_dir and RunFolder(run_dir).exists():
        was = RunFolder(run_dir).read_manifest().fork
        if not was or (was.task_id, was.epoch, was.turn, was.say) != (task, epoch, turn, say):
            raise UserError(f"{run_dir} holds another run than this fork. Check --run-dir.")
        settings = settings_of_command(flags, None, run_dir, resume)
        report = api.run(settings, run_dir, resume=True, watcher=ProgressBar())
    else:
        names = flags.pop("name", None)
        flags |= {"name": names[-1]} if names else {}
        own: Raw = {"turn": turn, "say": say, "epoch": epoch, "trust_code": trust_code}
        report = api.fork(run, task, run_dir, watcher=ProgressBar(), **own, **flags)
    finish(report, as_json, [f"view {shlex.quote(str(report.folder))}"])
