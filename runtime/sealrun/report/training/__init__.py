"""Training data from a stored attempt, for exports and for rollouts alike."""

from collections import Counter
from functools import cached_property

from sealrun.core.aliases import Json
from sealrun.report.training.choosing import MAIN, choose
from sealrun.report.training.messages import transcripts
from sealrun.report.training.sequences import joined, left_out_of_tokens
from sealrun.store.attempt import Attempt
from sealrun.store.record import Call, read_calls
from sealrun.store.steps import first_calls

_LONGEST_ANSWER = 1 << 20  # A longer one is no reply's text.


class Training:
    def __init__(self, calls: list[Call], steps: list[int], answer: str = "") -> None:
        self._replies = choose(calls, steps, answer.strip())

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


def read_training(attempt: Attempt) -> Training:
    """Raises DamagedRecord."""
    folder, answer = attempt.folder, ""
    if attempt.result.answer and (path := folder / attempt.result.answer).is_file():
        with path.open(encoding="utf-8", errors="replace") as file:
            answer = file.read(_LONGEST_ANSWER)
    return Training(read_calls(folder), first_calls(folder), answer)
