"""What the report shows of a fork: what was changed, and the source's turns to put beside it."""

import shlex
from contextlib import suppress

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.report.runs import StoredRun
from sealrun.report.viewer.content import Pictures, shown
from sealrun.report.viewer.trials import told_turns, trial_page
from sealrun.store.attempt import Attempt
from sealrun.store.folder import RunFolder
from sealrun.store.forks import SOURCE_FOLDER, Fork


def about_fork(run: StoredRun, fork: Fork, source: str | None) -> Json:
    """`source` is that run's id, if the report shows the forked attempt."""
    told = {"changes": run.shareable(fork.changes), "say": shown(fork.say), "run": source}
    return fork.summary() | told | {"model": run.shareable(fork.legs[-2].model.name)}


def fork_command(run: StoredRun, fork: Fork) -> str:
    flags = {"turn": fork.turn, "epoch": fork.epoch, "say": fork.say, "model": run.model}
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    epochs = f"--epochs={run.settings.epochs}"
    return shlex.join(["runtime", "fork", fork.source.name, fork.task_id, *given, epochs])


def source_page(run: StoredRun, fork: Fork, pictures: Pictures, hide_references: bool) -> Json:
    """With the source moved or replaced, the fork's own copy still has its turns."""
    with suppress(UserError, OSError):
        source = StoredRun(RunFolder(fork.source), run.given)
        if attempt := forked_attempt(source, fork):
            return trial_page(source, attempt, pictures, hide_references)
    return {"turns": told_turns(run.path / SOURCE_FOLDER, pictures, hide_references)}


def forked_attempt(source: StoredRun, fork: Fork) -> Attempt | None:
    attempts = source.history.get((fork.task_id, fork.epoch), ())
    found = next((each for each in attempts if each.number == fork.attempt), None)
    return found if source.stamp == fork.stamp else None
