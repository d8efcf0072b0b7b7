"""A leaderboard as rounded figures and sentences, the same in every format that people read."""

from collections.abc import Callable
from dataclasses import dataclass

from sealrun.report.comparison import Leaderboard, Pair, System, pair_notes

METHOD = (
    "Intervals are 95%, and a task's epochs count as one observation. A pair uses only the tasks "
    "that both runs scored. Its p is from the exact McNemar test for pass/fail scores, else from a "
    "sign-flip permutation test, with Holm's correction over this benchmark's pairs."
)


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    alignment: str  # An l or r for each column.


def score_table(board: Leaderboard) -> Table:
    def figures(system: System) -> list[str]:
        interval = " to ".join(f"{end * 100:.1f}" for end in system.interval or ())
        return [_number(system.score, ".1%"), interval or "n/a", f"{system.unscored:,}"]

    caption = "Scores. Unscored trials count as 0."
    return _by_system(board, caption, [board.metric, "95% interval", "Unscored"], figures)


def cost_table(board: Leaderboard) -> Table:
    def figures(system: System) -> list[str]:
        return [
            _dollars(system.cost_per_trial),
            _number(system.tokens_per_trial, ",.0f"),
            _number(system.seconds_per_trial, ",.1f"),
            _number(system.turns_per_trial, ".1f"),
        ]

    header = ["Cost", "Tokens", "Seconds", "Turns"]
    return _by_system(board, "Means for one finished trial.", header, figures)


def status_table(board: Leaderboard) -> Table:
    def figures(system: System) -> list[str]:
        counts = ", ".join(f"{count:,} {status}" for status, count in system.statuses.items())
        return [counts, _dollars(system.total_cost)]

    return _by_system(board, "Trials by status.", ["Trials", "Paid in all"], figures)


def _by_system(
    board: Leaderboard, caption: str, header: list[str], figures: Callable[[System], list[str]]
) -> Table:
    rows = [[str(rank), s.name, *figures(s)] for rank, s in enumerate(board.systems, 1)]
    return Table(caption, ["#", "System", *header], rows, "rl" + "r" * len(header))


def pair_table(board: Leaderboard) -> Table:
    rank = {system.name: number for number, system in enumerate(board.systems, 1)}
    header = ["Pair", "Tasks", "Difference", "95% interval", "Win/loss/tie", "p", "Verdict"]
    rows = []
    for pair in board.pairs:
        verdict = f"#{rank[pair.better]} is better" if pair.better else "within noise"
        figures = [*_pair_figures(pair), verdict if pair.test else "no common task"]
        rows.append([f"#{rank[pair.first]} vs #{rank[pair.second]}", f"{pair.tasks:,}", *figures])
    return Table("Paired differences, in percentage points.", header, rows, "lrrrrrl")


def _pair_figures(pair: Pair) -> list[str]:
    if pair.test is None or pair.adjusted_p is None:
        return ["n/a"] * 4
    test, (low, high) = pair.test, pair.test.interval
    return [
        f"{test.difference * 100:+.1f}",
        f"{low * 100:+.1f} to {high * 100:+.1f}",
        f"{test.wins}/{test.losses}/{test.ties}",
        "<0.001" if pair.adjusted_p < 0.001 else f"{pair.adjusted_p:.3f}",
    ]


def tables(board: Leaderboard) -> list[Table]:
    every = (score_table, cost_table, status_table, pair_table)
    return [table for make in every if (table := make(board)).rows]


def caveats(board: Leaderboard) -> list[str]:
    """Each once, with the systems that it applies to unless that is all of them."""
    applies: dict[str, list[str]] = {}
    for system in board.systems:
        for note in (f"Protocol: {system.protocol}.", *system.caveats):
            applies.setdefault(note, []).append(system.name)
    return [
        note if len(names) >= len(board.systems) else f"{', '.join(names)}: {note}"
        for note, names in applies.items()
    ]


def notes(board: Leaderboard) -> list[str]:
    conclusions = [" ".join([pair.conclusion, *pair_notes(pair)]) for pair in board.pairs]
    return [*conclusions, *caveats(board), *([METHOD] if board.pairs else [])]


def _number(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _dollars(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"${value:,.2f}" if value >= 1 or not value else f"${value:.{4 if value > 1e-3 else 6}f}"
