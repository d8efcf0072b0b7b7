"""GSM-U's metrics. Its authors name them without defining them, so the definitions are ours."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import fsum
from statistics import fmean


@dataclass(frozen=True)
class Ask:
    """One asking turn, which may hold several questions."""

    questions: int
    hits: int  # The questions that asked for a missing fact.
    facts: Collection[int]


@dataclass(frozen=True)
class Dialogue:
    missing_facts: int
    asks: Sequence[Ask]
    answered: bool
    correct: bool

    def coverage(self, k: int | None = None) -> float:
        return len({fact for ask in self.asks[:k] for fact in ask.facts}) / self.missing_facts

    def precision(self, k: int) -> float:
        return sum(a.hits for a in self.asks[:k]) / sum(a.questions for a in self.asks[:k])


def dialogue_metrics(
    dialogues: Sequence[Dialogue], planned: int, ks: Sequence[int]
) -> dict[str, float]:
    """`planned` also counts trials that have no outcome. A mean over nothing is left out."""
    asked = [dialogue for dialogue in dialogues if dialogue.asks]
    metrics = {"success_rate": sum(d.correct for d in dialogues) / planned}
    metrics |= {f"coverage@{k}": fsum(d.coverage(k) for d in dialogues) / planned for k in ks}
    if asked:
        metrics |= {f"precision@{k}": fmean(d.precision(k) for d in asked) for k in ks}
    metrics["ask_rate"] = len(asked) / planned
    early = sum(d.answered and d.coverage() < 1 for d in dialogues)
    metrics["answered_without_all_facts"] = early / planned
    if dialogues:
        metrics["mean_turns"] = fmean(len(d.asks) + d.answered for d in dialogues)
    return metrics
