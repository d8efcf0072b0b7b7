"""What a fork stores of itself: its source, and what was changed at which turn."""

from pathlib import Path

from pydantic import BaseModel

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import ModelSettings

# A copy of the source's record, so that a resume works whatever becomes of that run.
SOURCE_FOLDER = "source"
# In the ending of a call that was played: its leg, and the usage that it first had.
PLAYED = "played"


class Place(BaseModel):
    """Where a message goes: in the conversation of the source's next call, after its last reply."""

    step: int
    replies: int  # How many come before it.
    reply: str | None  # A digest of the last. None if the harness never repeated that one.
    call_ids: list[str]  # Of the last.
    opening: str  # These two are digests too.
    system: str
    tools: list[str]
    forces_a_tool: bool


class Leg(BaseModel):
    """The turns after `turn`, until the next leg."""

    turn: int
    model: ModelSettings
    say: str | None = None
    place: Place | None = None


class Fork(BaseModel):
    source: Path
    stamp: str  # Tells the source from another run at that path.
    task_id: str
    epoch: int
    attempt: int
    status: str  # These two are the source's.
    score: float | None
    identity: Json  # The source's.
    is_same_task: bool
    changes: list[str] = []
    # The first is the original run's, and the last goes live. A fork of a fork has more than two.
    legs: list[Leg]

    @property
    def turn(self) -> int:
        return self.legs[-1].turn

    @property
    def say(self) -> str | None:
        return self.legs[-1].say

    @property
    def tasks_model(self) -> ModelSettings:
        """What an oracle or a sidecar goes by. Only the agent gets another model."""
        models = [leg.model for leg in self.legs]
        return next(model for model in reversed(models) if model.name == models[0].name)

    def summary(self) -> Json:
        named = {"task_id", "epoch", "status", "score", "changes"}
        own = {"source": self.source.name, "turn": self.turn, "say": self.say}
        return own | self.model_dump(include=named)

    def caveat(self) -> str:
        changes = [*self.changes, *["a message was added"] * bool(self.say)]
        return (
            f"A fork of {self.task_id} #{self.epoch} in {self.source.name} after turn {self.turn} "
            f"({'; '.join(changes) or 'nothing was changed'}). Its trials share a past, so this is "
            "no score of the benchmark, and it stays off leaderboards."
        )
