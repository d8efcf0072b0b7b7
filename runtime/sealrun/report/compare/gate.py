"""--baseline as a gate: whether any run is worse than its baseline beyond noise."""

from dataclasses import dataclass, field
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.report.baselines import baseline_for
from sealrun.report.compare.comparison import leaderboard
from sealrun.report.compare.decisions import races_among
from sealrun.report.compare.figures import Comparison
from sealrun.report.runs import RunPaths, given_paths, read_groups
from sealrun.store.finding import find_runs


@dataclass
class Gate:
    comparison: Comparison
    conclusions: list[str] = field(default_factory=list)  # One for each run that is held to it.
    failures: list[str] = field(default_factory=list)
    is_final: bool = True  # False while trials that are left could change it.


def worse_than_baseline(name: str) -> str:
    return f"{name} is worse than its --baseline, beyond noise."


def held_against(run_paths: RunPaths, baseline: Path) -> Gate:
    baseline = baseline.expanduser()
    places = {folder.path.resolve() for folder in find_runs(baseline)}
    # Each by its own name, since a damaged run that was left out would pass.
    held = [folder.path for path in given_paths(run_paths) for folder in find_runs(path)]
    groups = read_groups([*held, baseline])
    named = {path.resolve() for path in (*given_paths(run_paths), baseline)}
    for run in (run for runs in groups for run in runs if run.path in named):
        run.require_score()
    groups = [runs for runs in groups if runs[0].is_rated]
    stored = [run for runs in groups for run in runs if run.path in places]
    gate = Gate(Comparison([]))
    for group in groups:
        board, runs = leaderboard(group)
        gate.comparison.leaderboards.append(board)
        pairs = {frozenset((pair.first, pair.second)): pair for pair in board.pairs}
        settled = {pair for race in races_among(runs) for pair in race.settled}
        for run in (run for run in runs if run not in stored):
            rival = baseline_for(run.settings, stored)
            pair = pairs.get(frozenset((run.name, rival.name))) if rival in runs else None
            is_whole = not (run.metrics["counts"]["left"] or rival.metrics["counts"]["left"])
            if not pair or (is_whole and not pair.tasks):
                raise UserError(
                    f"{run.named_path} and the baseline {rival.named_path} have no scored task in "
                    "common, with the same question, reference and metric. Run the same data."
                )
            gate.conclusions.append(pair.conclusion)
            gate.failures += [worse_than_baseline(run.name)] * (pair.better == rival.name)
            gate.is_final &= is_whole or frozenset((run, rival)) in settled
    if not gate.conclusions:
        raise UserError(f"Name a run to hold against the baseline, besides {baseline} itself.")
    return gate
