"""Training data from a stored attempt, for exports and for rollouts alike."""

from collections import Counter
from functools import cached_property
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.report.training.choosing import MAIN, choose
from sealrun.report.training.messages import transcripts
from sealrun.report.training.sequences import joined, left_out_of_tokens
from sealrun.store.record import Call, read_calls
from sealrun.store.steps import first_calls


class Training:
    def __init__(self, calls: list[Call], steps: list[int]) -> None:
        self._replies = choose(calls, steps)

    @cached_property
    def conversations(self) -> list[Json]:
        """Each with `messages` and `tools`. The main ones come first."""
        return transcripts(self._replies)

    @cached_property
    def sequences(self) -> list[Json]:
        """The main conversation's come first. Empty for a run without token ids."""
        return joined(self._replies)

    @property
    def messages(self) -> list[Json]:
        """Of the main conversation. Where it began anew, as in a compaction, of its last part."""
        return list(self._main.get("messages", ()))

    @property
    def tools(self) -> list[Json]:
        return list(self._main.get("tools", ()))

    @property
    def _main(self) -> Json:
        return next((c for c in reversed(self.conversations) if c["conversation"] == MAIN), {})

    @property
    def origin(self) -> tuple[tuple[str, float], ...]:
        """When each reply came. A replay or a merge of the attempt has the same."""
        return tuple((reply.call.key, reply.ending.get("time", 0)) for reply in self._replies)

    def left_out(self, *, of_tokens: bool) -> Counter[str]:
        """The agent's replies that are not trained on, by the reason."""
        reasons = (left_out_of_tokens(r) if of_tokens else r.left_out for r in self._replies)
        return Counter(filter(None, reasons))


def read_training(attempt: Path) -> Training:
    """From an attempt's folder. Raises DamagedRecord."""
    return Training(read_calls(attempt), first_calls(attempt))
