"""Leaderboards and paired differences: the figures behind every output format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from math import comb
from statistics import fmean
from typing import Any

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.rounding import points
from sealrun.report.compare.conclusions import SIGNIFICANCE, board_conclusion, counted
from sealrun.report.compare.decisions import Duels, duel_outside_a_race, races_among
from sealrun.report.compare.figures import Comparison, Leaderboard, Pair, System
from sealrun.report.runs import RunPaths, StoredRun, read_groups
from sealrun.store.attempt import Result
from sealrun.store.folder import holds_run
from sealrun.store.metrics import headline, score_summary
from sealrun_eval.paired import PairedTest, holm, paired_test

# These come with a harness, so they are no separate difference between two harnesses.
_PART_OF_HARNESS = ("harness.", "harness_options.", "image")

_SHOWN_AS_SENT = ("model.reasoning_effort", "model.context_window")

_Scored = dict[str, list[Result]]  # The scored epochs of each task that has any.


def compare_runs(run_paths: RunPaths) -> Comparison:
    """Takes folders of runs or experiments. Raises UserError if they are of unlike benchmarks."""
    groups = read_groups(run_paths, with_baselines=True)
    rated = [runs for runs in groups if runs[0].is_rated]
    for run in (run for runs in groups if not runs[0].is_rated for run in runs):
        if holds_run(run.given) or not rated:  # In a folder of runs, it is passed over.
            run.require_score()
    _refuse_strays(groups := rated)
    boards = [leaderboard(runs)[0] for runs in groups]
    are_chosen = all(holds_run(run.given) for runs in groups for run in runs)
    for pair in (pair for board in boards for pair in board.pairs if are_chosen):
        if pair.left_out["changed"] and not pair.tasks:
            raise UserError(
                f"{pair.first} and {pair.second} ran on different data: their tasks share ids, "
                "but not questions or references. Compare runs of the same data."
            )
    return Comparison(boards)


def _refuse_strays(groups: Sequence[Sequence[StoredRun]]) -> None:
    """Each argument must hold a run that has a rival. One alone may hold what it likes."""
    subjects = {run.given: run.subject for runs in groups for run in runs}
    matched = {run.given for runs in groups if len(runs) > 1 for run in runs}
    if len(subjects) > 1 and subjects.keys() - matched:
        listed = "".join(
            f"\n  {path}: {', '.join(filter(None, subject))}" for path, subject in subjects.items()
        )
        raise UserError(
            f"These runs are of unlike benchmarks:{listed}\n"
            "Compare runs of the same benchmark and split. `runtime view` shows any runs together."
        )


def leaderboard(given: Sequence[StoredRun]) -> tuple[Leaderboard, list[StoredRun]]:
    """Also gives the runs, in the order of its systems."""
    scored = {run: _scored_results(run) if run.is_rated else {} for run in given}
    shared = _shared_tasks(scored)
    summaries = {
        run: score_summary({id: [r.score or 0 for r in own[id]] for id in shared if own})
        for run, own in scored.items()
    }
    races = races_among(given)
    duels = {pair: duel for race in races for pair, duel in race.duels.items()}
    beaten = {pair[1 - duel.winner] for pair, duel in duels.items() if duel.winner is not None}
    if any(run.is_cut_short for run in given):  # Results chose how many tasks are shared.
        summaries = {run: own | {"interval": None} for run, own in summaries.items()}
    # Rounded, since equal sums of partial scores can differ in their last bits. Where all ran in
    # one race, its verdicts count for more than the few tasks that the first loser shares.
    is_one_race = len(races) == 1 and len(duels) == comb(len(given), 2)
    standing = {
        run: (not (is_one_race and run in beaten), round(s["score"], 9))
        for run, s in summaries.items()
        if s["score"] is not None
    }
    ranks = {
        run: 1 + sum(other > own for other in standing.values()) for run, own in standing.items()
    }
    # Runs with no rank stay in the order given: their own scores are on unlike tasks.
    runs = sorted(given, key=lambda run: ranks.get(run, len(given) + 1))
    couples = list(combinations(runs, 2)) if runs[0].is_rated else []
    usual = {
        (a, b): _match(a, b, scored[a], scored[b])
        for a, b in couples
        if not (a.is_raced or b.is_raced)
    }
    p_values = {k: t.p_value for k, (t, _) in usual.items() if t and t.p_value is not None}
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    pairs = [
        _usual_pair(a, b, *usual[a, b], adjusted.get((a, b)))
        if (a, b) in usual
        else _raced_pair(a, b, scored, duels, SIGNIFICANCE / len(couples))
        for a, b in couples
    ]
    systems = [_system(run, ranks.get(run), summaries[run]) for run in runs]
    decisions = [race.decision() for race in races]
    conclusion = (
        decisions[0].conclusion if is_one_race else board_conclusion(systems, pairs, len(shared))
    )
    if runs[0].manifest.rollouts:  # It has the board to itself.
        conclusion = f"The score of {runs[0].name} is {headline(runs[0].metrics)}."
    if runs[0].manifest.fork:
        conclusion = (
            "Forks share a past, so they are not ranked. Set each against an unchanged one."
        )
    subject, data = given[0].subject, given[0].data_name
    return Leaderboard(*subject, systems, pairs, len(shared), conclusion, decisions, data), runs


def _shared_tasks(scored: dict[StoredRun, _Scored]) -> list[str]:
    runs = [run for run in scored if scored[run]]
    return [
        id
        for id in (scored[runs[0]] if runs else ())
        if all(id in scored[run] for run in runs)
        and all(
            _is_same_task(a, b, scored[a][id][0], scored[b][id][0])
            for a, b in combinations(runs, 2)
        )
    ]


def _system(run: StoredRun, rank: int | None, shared: Json) -> System:
    metrics, counts = run.metrics, run.metrics["counts"]
    final = [attempt.result for attempt in run.attempts if attempt.result.status.is_final]
    statuses = Counter(attempt.status_shown(run.is_live) for attempt in run.attempts)
    statuses += Counter(not_started=counts["not_started"])
    progress = f"{counts['left']} of {counts['trials']} trials have no final outcome."
    state = f"Still running: {progress}" if run.is_live else f"Incomplete: {progress}"
    is_unfinished = counts["left"] and (run.is_live or not run.is_cut_short)
    return System(
        name=run.name,
        harness=run.settings.harness,
        model=run.model,
        protocol=run.shareable(metrics["protocol"]),
        score=metrics["score"],
        interval=metrics["interval"] and tuple(metrics["interval"]),
        tasks=counts["tasks"],
        epochs=counts["epochs"],
        unscored=counts["unscored"],
        statuses=dict(statuses.most_common()),
        cost_per_trial=_mean(result.usage.cost for result in final),
        tokens_per_trial=_mean(result.usage.tokens for result in final),
        seconds_per_trial=_mean(result.seconds for result in final),
        turns_per_trial=_mean(result.usage.calls for result in final),
        total_cost=metrics["totals"]["paid"]["cost"],
        other_metrics=metrics["other_metrics"],
        caveats=([state] if is_unfinished else []) + run.shareable(metrics["caveats"]),
        tasks_in_score=sum(task.has_reference for task in run.manifest.tasks),
        rank=rank,
        ran_with=run.ran_with,
        shared_score=shared["score"],
        shared_interval=shared["interval"] and tuple(shared["interval"]),
        score_of_scored=metrics["score_of_scored"],
        score_range=metrics["score_range"] and tuple(metrics["score_range"]),
        other_metrics_so_far=metrics["other_metrics_so_far"],
    )


def _mean(values: Iterable[float | None]) -> float | None:
    every = list(values)
    known = [value for value in every if value is not None]
    return fmean(known) if known and known == every else None


def _scored_results(run: StoredRun) -> _Scored:
    by_task = defaultdict(list)
    for attempt in run.attempts:
        if attempt.result.score is not None:
            by_task[attempt.header.task_id].append(attempt.result)
    return dict(by_task)


def _match(
    a: StoredRun, b: StoredRun, of_a: _Scored, of_b: _Scored
) -> tuple[PairedTest | None, dict[str, int]]:
    """Pairs the tasks that both runs scored, each as the mean of its scored epochs."""
    planned_a, planned_b = ({task.id for task in run.manifest.tasks} for run in (a, b))
    both = sorted(of_a.keys() & of_b.keys())
    same = [id for id in both if _is_same_task(a, b, of_a[id][0], of_b[id][0])]
    left_out = {
        "not_in_both": len(planned_a ^ planned_b),
        "unscored": len(planned_a & planned_b) - len(both),
        "changed": len(both) - len(same),
    }
    first, second = ([fmean(r.score or 0 for r in of[id]) for id in same] for of in (of_a, of_b))
    return paired_test(first, second) if same else None, left_out


def _is_same_task(a: StoredRun, b: StoredRun, first: Result, second: Result) -> bool:
    is_same_question = first.task_digest == second.task_digest
    if a.settings.options != b.settings.options:  # An option may reword a task or its reference.
        return is_same_question or a.settings.data == b.settings.data
    return is_same_question and first.reference_digest == second.reference_digest


def _raced_pair(
    a: StoredRun, b: StoredRun, scored: dict[StoredRun, _Scored], duels: Duels, level: float
) -> Pair:
    planned_a, planned_b = ({task.id for task in run.manifest.tasks} for run in (a, b))
    both = scored[a].keys() & scored[b].keys()
    changed = {id for id in both if not _is_same_task(a, b, scored[a][id][0], scored[b][id][0])}
    duel = duels.get((a, b)) or duels.get((b, a))
    duel = duel or duel_outside_a_race(a, b, (planned_a & planned_b) - changed, level)
    sides, test = (b, a) if (b, a) in duels else (a, b), duel.test(duel.seen)
    if test and sides[0] is b:
        test = test.turned()
    tasks = test.wins + test.losses + test.ties if test else 0
    left_out = {"not_in_both": len(planned_a ^ planned_b), "unscored": 0, "changed": len(changed)}
    better, after = None, counted(duel.seen, "task")
    if duel.winner is None:
        conclusion = f"The difference between {a.name} and {b.name} is within noise after {after}."
    else:
        better, worse = sides[duel.winner].name, sides[1 - duel.winner].name
        conclusion = f"{better} is better than {worse}, after {after}."
    return Pair(
        a.name, b.name, tasks, left_out, test, None, better, conclusion, _other_differences(a, b)
    )


def _usual_pair(
    a: StoredRun,
    b: StoredRun,
    test: PairedTest | None,
    left_out: dict[str, int],
    adjusted_p: float | None,
) -> Pair:
    tasks = test.wins + test.losses + test.ties if test else 0
    better = None
    if test is None or adjusted_p is None:
        conclusion = f"{a.name} and {b.name} have no scored task in common."
    else:
        low, high = test.interval
        gap = f"{points(abs(test.difference), sign='')} points on {counted(tasks, 'task')}"
        if adjusted_p < SIGNIFICANCE and not low <= 0 <= high:
            better, worse = (a.name, b.name) if test.difference > 0 else (b.name, a.name)
            conclusion = f"{better} is better than {worse}, by {gap}."
        else:
            conclusion = f"The difference between {a.name} and {b.name} is within noise: {gap}."
    differences = _other_differences(a, b)
    return Pair(a.name, b.name, tasks, left_out, test, adjusted_p, better, conclusion, differences)


def _other_differences(a: StoredRun, b: StoredRun) -> dict[str, tuple[Any, Any]]:
    first, second = a.conditions, b.conditions
    if a.ran_with and b.ran_with:  # What was really sent says more than what was set.
        first, second = (
            {k: v for k, v in run.conditions.items() if k not in _SHOWN_AS_SENT} | run.ran_with
            for run in (a, b)
        )
    names = sorted((first.keys() | second.keys()) - {"harness", "model.name"})
    if not (first["scorer"] and second["scorer"]):  # One of them has had no answer scored.
        names.remove("scorer")
    if a.settings.harness != b.settings.harness:
        names = [name for name in names if not name.startswith(_PART_OF_HARNESS)]
        names += ["image"] if a.settings.image != b.settings.image else []
    return {
        name: (a.shareable(first.get(name)), b.shareable(second.get(name)))
        for name in names
        if first.get(name) != second.get(name)
    }
