"""A leaderboard as tables of rounded figures, the same in every format that people read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from sealrun.core.rounding import percent, points, rounded
from sealrun.core.text import dollars
from sealrun.report.compare.conclusions import SIGNIFICANCE, counted, is_unconfirmed
from sealrun.report.compare.figures import Leaderboard, Pair, System
from sealrun.store.metrics import range_text
from sealrun_eval.passes import PASS_RATE

Columns = dict[str, list[str]]  # For each heading, a cell for each system.

_PASSES = {
    "@": "pass@k is the chance that at least one of k tries at a task gets full marks.",
    "^": "pass^k is the chance that all of k tries get full marks.",
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    alignment: str  # An l or r for each column.


def letter(index: int) -> str:
    """A system's short name in charts and pairs. Its rank will not do, as a tie shares one."""
    rounds, last = divmod(index, len(ascii_uppercase))
    return (letter(rounds - 1) if rounds else "") + ascii_uppercase[last]


def has_shared_column(board: Leaderboard) -> bool:
    """Whether the ranks rest on other trials than the systems' own scores do."""
    ranked = [system for system in board.systems if system.rank]
    differs = any(s.tasks_in_score != board.shared_tasks or s.unscored for s in ranked)
    return differs and len(ranked) > 1 and all(system.shared_interval for system in ranked)


def report_table(board: Leaderboard) -> Table:
    caption = f"{_score_caption(board)} Cost, tokens, seconds and turns are means for one trial."
    return _by_system(
        board, caption, _scores(board), _means(board), _unscored(board), lettered=False
    )


def paper_table(board: Leaderboard) -> Table:
    """Stands alone: score, interval and cost, and each system's distance from the first."""
    caption = f"{_score_caption(board)} Cost and tokens are means for one trial."
    means = _means(board)
    columns = [_scores(board), {name: means[name] for name in ("Cost", "Tokens")}]
    if rates := _pass_rates(board, "@"):
        k = min(reversed(rates), key=lambda name: rates[name].count("n/a")).removeprefix("pass@")
        both = rates | _pass_rates(board, "^")
        columns.insert(1, {name: both[name] for name in (f"pass@{k}", f"pass^{k}") if name in both})
        caption += f" {_PASSES['@']} {_PASSES['^']}{_of_starred(board)}"
    if board.pairs and board.shared_tasks:
        caption += " The gap to the first row is paired, in percentage points."
        pairs = board.pairs[: len(board.systems) - 1]
        gaps = [points(-pair.test.difference) if pair.test else "n/a" for pair in pairs]
        columns.append({"Gap": ["", *gaps], "p": ["", *map(_p_value, pairs)]})
    return _by_system(board, caption, *columns, lettered=False)


def terminal_tables(board: Leaderboard) -> list[Table]:
    """Each is narrow enough for 80 columns."""
    systems, scores = board.systems, _own_scores(board) | _unscored(board)
    ranking = []
    if has_shared_column(board):
        shared = {
            _metric_heading(board): [_number(system.shared_score, ".1%") for system in systems],
            "95% interval": [_interval(system.shared_interval) for system in systems],
        }
        caption = f"Ranked on the {counted(board.shared_tasks, 'task')} that all scored."
        ranking = [_by_system(board, caption, shared)]
    statuses = {
        "Paid in all": [_dollars(system.total_cost) for system in systems],
        "Trials": [", ".join(f"{n:,} {name}" for name, n in s.statuses.items()) for s in systems],
    }
    return [
        *ranking,
        _by_system(board, " ".join(["Each run's own score.", *_of_ranges(board)]), scores),
        *(
            _by_system(board, caption + _of_starred(board), rates)
            for sign, caption in _PASSES.items()
            if (rates := _pass_rates(board, sign))
        ),
        _by_system(board, "Means for one finished trial.", _means(board)),
        *filter(None, [settings_table(board)]),
        replace(_by_system(board, "Trials by status.", statuses), alignment="rlrl"),
        *([pair_table(board)] if board.pairs else []),
    ]


def settings_table(board: Leaderboard) -> Table | None:
    if not any(system.ran_with for system in board.systems):
        return None
    columns = {
        name.title(): [system.ran_with.get(name, "not recorded") for system in board.systems]
        for name in ("effort", "thinking", "window")
    }
    caption = 'What each system ran with. "default" is the provider\'s: nothing was sent.'
    return replace(_by_system(board, caption, columns), alignment="rllll")


def _score_caption(board: Leaderboard) -> str:
    sentences = ["Scores, with 95% intervals."]
    if has_shared_column(board):
        shared = counted(board.shared_tasks, "task")
        sentences = [f"Ranked on the {shared} that all scored; each run's own score follows."]
    return " ".join([*sentences, *_of_ranges(board)])


def _of_ranges(board: Leaderboard) -> list[str]:
    sentence = "A range is where a score must end, once its unscored trials are scored."
    if any(system.score_range and system.score is None for system in board.systems):
        sentence += ' "So far" is on the tasks that were run, and is not the benchmark\'s score.'
    return [sentence] if any(system.score_range for system in board.systems) else []


def _metric_heading(board: Leaderboard) -> str:
    return board.metric[:1].upper() + board.metric[1:].replace("_", " ")


def _own_scores(board: Leaderboard) -> Columns:
    systems = board.systems
    so_far = [_number(s.score_of_scored, ".1%") if s.score_range else "" for s in systems]
    return {
        "Tasks": [f"{system.tasks_in_score:,}" for system in systems],
        _metric_heading(board): list(map(_own_score, systems)),
        **({"So far": so_far} if any(so_far) else {}),
        "95% interval": [_interval(None if s.score_range else s.interval) for s in systems],
    }


def _own_score(system: System) -> str:
    return range_text(system.score_range) if system.score_range else _number(system.score, ".1%")


def _scores(board: Leaderboard) -> Columns:
    shared = [
        f"{_number(s.shared_score, '.1%')} ({_interval(s.shared_interval)})" if s.rank else "n/a"
        for s in board.systems
    ]
    ranking = {f"On {board.shared_tasks:,} shared": shared} if has_shared_column(board) else {}
    return ranking | _own_scores(board)


def _pass_rates(board: Leaderboard, sign: str) -> Columns:
    def cell(system: System, name: str) -> str:
        if (so_far := system.other_metrics_so_far) is None:
            return _number(system.other_metrics.get(name), ".1%")
        return f"{percent(so_far[name])}*" if name in so_far else "n/a"

    names = (name for system in board.systems if system.epochs > 1 for name in system.other_metrics)
    ks = {int(m[2]) for m in map(PASS_RATE.fullmatch, names) if m and m[1] == sign}
    return {
        f"pass{sign}{k}": [cell(s, f"pass{sign}{k}") for s in board.systems] for k in sorted(ks)
    }


def _of_starred(board: Leaderboard) -> str:
    is_starred = any(system.other_metrics_so_far for system in board.systems)
    return " A * means so far: on the tasks whose every try is scored." if is_starred else ""


def _unscored(board: Leaderboard) -> Columns:
    return {"Unscored": [f"{system.unscored:,}" for system in board.systems]}


def _means(board: Leaderboard) -> Columns:
    return {
        "Cost": [_dollars(system.cost_per_trial) for system in board.systems],
        "Tokens": [_amount(system.tokens_per_trial, ",.0f") for system in board.systems],
        "Seconds": [_amount(system.seconds_per_trial, ",.1f") for system in board.systems],
        "Turns": [_amount(system.turns_per_trial, ".1f") for system in board.systems],
    }


def _by_system(board: Leaderboard, caption: str, *groups: Columns, lettered: bool = True) -> Table:
    columns = [column for group in groups for column in group.items()]
    rows = [
        [
            str(system.rank or "n/a"),
            f"{letter(index)}: {system.name}" if lettered and board.pairs else system.name,
            *(cells[index] for _, cells in columns),
        ]
        for index, system in enumerate(board.systems)
    ]
    header = ["#", "System", *(name for name, _ in columns)]
    return Table(caption, header, rows, "rl" + "r" * len(columns))


def pair_table(board: Leaderboard) -> Table:
    short = {system.name: letter(index) for index, system in enumerate(board.systems)}
    header = ["Pair", "Tasks", "Difference", "95% interval", "Win/loss/tie", "p", "Verdict"]
    rows = []
    for pair in board.pairs:
        verdict = f"{short[pair.better]} is better" if pair.better else "within noise"
        verdict += "*" * is_unconfirmed(pair)
        figures = [*_pair_figures(pair), verdict if pair.test else "no common task"]
        rows.append([f"{short[pair.first]} vs {short[pair.second]}", f"{pair.tasks:,}", *figures])
    return Table("Paired differences, in percentage points.", header, rows, "lrrrrrl")


def _pair_figures(pair: Pair) -> list[str]:
    if not (test := pair.test):
        return ["n/a"] * 4
    interval = " to ".join(map(points, test.interval))
    record = f"{test.wins}/{test.losses}/{test.ties}"
    return [points(test.difference), interval, record, _p_value(pair)]


def _p_value(pair: Pair) -> str:
    if (p := pair.adjusted_p) is None:
        return "n/a"
    return "<0.001" if p < 0.001 else rounded(p, ".3f", apart_from=(SIGNIFICANCE, 1))


def _interval(ends: Sequence[float] | None) -> str:
    return " to ".join(points(end, sign="") for end in ends or ()) or "n/a"


def _number(value: float | None, form: str) -> str:
    return "n/a" if value is None else rounded(value, form)


def _amount(value: float | None, form: str) -> str:
    return "n/a" if value is None else rounded(value, form, apart_from=[0])


def _dollars(value: float | None) -> str:
    return "unknown" if value is None else dollars(value)
