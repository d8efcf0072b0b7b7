"""A fork stays one when it is resumed."""

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings
from sealrun.runs.resume.identity import identity_changes
from sealrun.store.forks import Fork


def as_a_fork(settings: RunSettings, fork: Fork) -> RunSettings:
    is_rated = settings.baseline or settings.until_decided
    if (
        is_rated
        or settings.failed_in
        or settings.shard
        or {*(settings.tasks or ())} - {fork.task_id}
    ):
        raise UserError(
            f"That is a fork of task '{fork.task_id}' alone, and stays off leaderboards. Resume "
            "it without --tasks, --shard, --failed-in, --baseline and --until-decided."
        )
    return settings.model_copy(update={"tasks": (fork.task_id,)})


def with_changes(fork: Fork, settings: RunSettings, identity: Json) -> Fork:
    """For these settings, since a resume may put a mistaken model right."""
    was, now = (
        # A fork spells out what the task's model took from the agent's, which changes nothing.
        {k: v for k, v in own.items() if k == "model.for_task.name" or ".for_task." not in k}
        for own in (fork.identity, identity)
    )
    changes = identity_changes(was, now) + ["the task itself"] * (not fork.is_same_task)
    live = fork.legs[-1].model_copy(update={"model": settings.model})
    return fork.model_copy(update={"changes": changes, "legs": [*fork.legs[:-1], live]})
