"""How a command left its runs, and the exit code that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sealrun.core.aliases import Json
from sealrun.core.control import exit_code
from sealrun.store.summaries import RunSummary

if TYPE_CHECKING:
    from sealrun.report.compare.figures import Decision

EXIT_UNDER = 3


@dataclass(frozen=True)
class Report:
    """How a command left its runs."""

    folder: Path
    runs: list[RunSummary]
    stop_reason: str | None = None  # Why it stopped early, if it did.
    needs_fixing: bool = False
    interrupted: bool = False
    replays: list[dict[str, object]] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)  # Under `fail_under`, or a baseline.
    decisions: list["Decision"] = field(default_factory=list)  # One for each race.
    against_baseline: list[str] = field(default_factory=list)  # In words, where there is no race.

    @property
    def exit_code(self) -> int:
        reproduced = all(replay["reproduced"] for replay in self.replays)
        # A race's replay lists the tasks that were never run, and is not there to run them.
        runs = [run for run in self.runs if not (self.replays and run.metrics["until_decided"])]
        is_done = reproduced and not unfinished(runs, self.decisions)
        code = exit_code(
            interrupted=self.interrupted, needs_fixing=self.needs_fixing, is_done=is_done
        )
        return code or (EXIT_UNDER if self.shortfalls else 0)  # Till then, the score is not final.


def unfinished(runs: Sequence[RunSummary], decisions: Sequence["Decision"]) -> list[RunSummary]:
    """A settled race wants none of the trials that are left."""
    is_settled = bool(decisions) and all(each.verdict != "open" for each in decisions)
    return [r for r in runs if not (r.is_complete or (is_settled and r.metrics["until_decided"]))]


def reaches(score: float | None, least: float) -> bool:
    """Rounding in a mean is no miss."""
    return score is not None and round(score - least, 9) >= 0


def shortfall(name: str, metrics: Json, least: float | None) -> str | None:
    """How a run misses `fail_under`, if it does whatever its unscored trials come to."""
    ends = metrics["score_range"]
    best = ends[1] if ends else metrics["score"]
    if least is None or reaches(best, least):
        return None
    found = "no score" if best is None else f"a score of {'at most ' * bool(ends)}{best:.6g}"
    return f"{name} has {found}, and --fail-under asks for {least:g}."
