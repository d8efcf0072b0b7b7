"""What `compare_runs` returns, and `compare --json` prints."""

from dataclasses import dataclass
from typing import Any, Literal

from sealrun_eval.paired import PairedTest


@dataclass(frozen=True)
class System:
    name: str
    harness: str
    model: str
    protocol: str
    score: float | None  # Over every planned trial with a reference; unscored ones count as 0.
    interval: tuple[float, float] | None
    tasks: int
    epochs: int
    unscored: int
    statuses: dict[str, int]
    # Means over the trials that reached a final outcome. Dollars are None if a price is unknown.
    cost_per_trial: float | None
    tokens_per_trial: float | None
    seconds_per_trial: float | None
    turns_per_trial: float | None
    total_cost: float | None  # All that was paid, with abandoned attempts and the task's models.
    other_metrics: dict[str, float]
    caveats: list[str]
    tasks_in_score: int  # Those with a reference.
    # On the leaderboard's shared tasks. None if there are none, or if this run has scored nothing.
    rank: int | None
    shared_score: float | None
    shared_interval: tuple[float, float] | None
    score_of_scored: float | None
    # While trials are unscored or to do: where `score` must end, and the scored tasks' metrics.
    score_range: tuple[float, float] | None
    other_metrics_so_far: dict[str, float] | None
    ran_with: dict[str, str]  # effort, thinking and window, as the calls were really made.


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    tasks: int
    left_out: dict[str, int]  # Tasks by reason: not_in_both, unscored, changed.
    test: PairedTest | None  # None when no task could be paired.
    adjusted_p: float | None
    better: str | None  # None when the difference is within noise.
    conclusion: str
    other_differences: dict[str, tuple[Any, Any]]  # Settings besides the harness and the model.


Verdict = Literal["winner", "no_winner", "open"]


@dataclass(frozen=True)
class Course:
    """How one pair of a race went, up to its verdict."""

    first: str
    second: str
    better: str | None
    tasks: int
    unscored: int
    difference: float | None  # At a stop with a winner, it overstates the gap.
    interval: tuple[float, float]  # Valid at any stop.
    trace: list[tuple[int, float, float, float]]  # Tasks, difference, and the interval's ends.


@dataclass(frozen=True)
class Decision:
    """How a race of --until-decided stands."""

    verdict: Verdict
    better: str | None  # The only system that none has beaten.
    conclusion: str
    worse_than_baseline: list[str]
    tasks: int
    tasks_saved: int  # Those that no system has begun.
    trials_saved: int
    dollars_saved: float | None  # An estimate. None if a price is unknown.
    courses: list[Course]


@dataclass(frozen=True)
class Leaderboard:
    benchmark: str
    split: str | None
    metric: str
    systems: list[System]  # Best first.
    pairs: list[Pair]
    shared_tasks: int  # Scored in every run that has scored anything. Ranks rest on these alone.
    conclusion: str
    decisions: list[Decision]
    data: str | None = None  # Set where a folder holds runs of its benchmark on other data too.

    @property
    def title(self) -> str:
        which = ", ".join(filter(None, (self.split, self.data)))
        return f"{self.benchmark} ({which})" if which else self.benchmark


@dataclass(frozen=True)
class Comparison:
    leaderboards: list[Leaderboard]
