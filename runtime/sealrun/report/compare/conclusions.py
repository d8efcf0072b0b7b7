"""A leaderboard in words: its conclusion, and what a reader must know before trusting it."""

from collections import defaultdict
from collections.abc import Sequence

from sealrun.core.rounding import percent
from sealrun.core.statuses import Status
from sealrun.report.compare.figures import Leaderboard, Pair, System
from sealrun.report.runs import setting_text
from sealrun.store.metrics import range_text

SIGNIFICANCE = 0.05
METHOD = (
    "Intervals are 95%, and a task's epochs count as one observation. A pair uses only the tasks "
    "that both runs scored. Its p is from the exact McNemar test for pass/fail scores, else from a "
    "sign-flip permutation test, with Holm's correction over this benchmark's pairs."
)
RACE_METHOD = (
    "A pair with a run of --until-decided has no p. A betting test takes its tasks in a fixed "
    "random order, and its interval is valid at any stop. The 5% chance of error is split among "
    "the pairs. The gap at a stop tends to overstate the winner's lead, so quote the interval."
)
_MOST_NAMED = 3
# These say little of what a model knows, so a reader is told how many there are.
_COUNTED_APART = {
    Status.REFUSED: "refused",
    Status.OUTPUT_LIMIT: "cut at the output limit",
    Status.CRASHED: "crashed",
}
_LEFT_OUT = {
    "not_in_both": "not in both runs",
    "unscored": "unscored in one or both",
    "changed": "with another question or reference",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def board_conclusion(systems: Sequence[System], pairs: Sequence[Pair], shared_tasks: int) -> str:
    """Who is first, and whether that is more than noise. The other pairs are left to a table."""
    leaders = [system.name for system in systems if system.rank == 1]
    first = systems[0]
    if not pairs:
        if not leaders:
            return f"{first.name} has no scored task."
        tasks = counted(first.tasks_in_score, "task")
        if first.score_range:
            so_far = f"{first.name} scores {percent(first.score_of_scored or 0)} so far"
            return f"{so_far}, and must end at {range_text(first.score_range)} on {tasks}."
        return f"{first.name} scores {percent(first.score or 0)} on {tasks}."
    if len(pairs) == 1 and len(leaders) < 2:
        return pairs[0].conclusion
    if not leaders:
        return "The runs have no scored task in common, so none is ranked."
    place = "share first place" if len(leaders) > 1 else "ranks first"
    basis = f"{percent(first.shared_score or 0)} on {counted(shared_tasks, 'shared task')}"
    sentences = [f"{listed(leaders)} {place}, with {basis}."]
    tested = [pair for pair in pairs if pair.first == first.name and pair.test]
    if beaten := [pair.second for pair in tested if pair.better == first.name]:
        whom = "every other system" if len(beaten) == len(systems) - 1 else listed(beaten)
        lead = f"{first.name} is better than {whom}."
        is_alone = len(leaders) == 1
        sentences = [lead, f"It {place}, with {basis}."] if is_alone else [*sentences, lead]
    if close := [pair.second for pair in tested if not pair.better and pair.second not in leaders]:
        sentences.append(f"The difference from {listed(close)} is within noise.")
    # A pair can have more tasks than all systems share, and can come out the other way on them.
    upsets = [
        f"However, {pair.conclusion}"
        for pair in pairs
        if pair.better and ({pair.first, pair.second} - {pair.better}) <= set(leaders)
    ]
    return " ".join(sentences + upsets[:1])


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def pair_notes(pairs: Sequence[Pair]) -> list[str]:
    """The tasks left out and the settings that differ, each said once for all of the pairs."""
    left_out = []
    for why, words in _LEFT_OUT.items():
        if any(counts := {pair.left_out[why] for pair in pairs}):
            left_out.append(f"{'up to ' * (len(counts) > 1)}{max(counts):,} {words}")
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for pair in pairs:
        for setting, (first, second) in pair.other_differences.items():
            values[setting] |= {pair.first: setting_text(first), pair.second: setting_text(second)}
    differences = [f"{setting} ({_whose(by_system)})" for setting, by_system in values.items()]
    notes = {"Tasks left out of a pair": left_out, "The runs also differ in": differences}
    said = [f"{label}: {', '.join(items)}." for label, items in notes.items() if items]
    return _why_unconfirmed(pairs) + said


def is_unconfirmed(pair: Pair) -> bool:
    """Its interval leaves out 0, and yet it is within noise."""
    if pair.better or not pair.test or pair.adjusted_p is None:
        return False
    low, high = pair.test.interval
    return not low <= 0 <= high


def _why_unconfirmed(pairs: Sequence[Pair]) -> list[str]:
    if not (marked := list(filter(is_unconfirmed, pairs))):
        return []
    why = "The interval is approximate, and the verdict follows the stricter test behind p."
    if any(pair.test and pair.test.p_value != pair.adjusted_p for pair in marked):
        why = (
            "The interval is approximate, and for that pair alone. The verdict follows p, which "
            "has Holm's correction for comparing several pairs."
        )
    return [f"Within noise* marks an interval that leaves out 0 while p is 0.05 or more. {why}"]


def _whose(by_system: dict[str, str]) -> str:
    """The commonest value first. Another's systems are named, unless their names give it away."""
    owners = defaultdict(list)
    for name, value in by_system.items():
        owners[value].append(name)
    usual, *others = sorted(owners, key=lambda value: -len(owners[value]))

    def owned(value: str) -> str:
        is_plain = len(by_system) == 2 or all(f"={value}" in name for name in owners[value])
        return value if is_plain else f"{value} for {listed(owners[value])}"

    return " vs ".join([usual, *map(owned, others)])


def caveats(board: Leaderboard) -> list[str]:
    """Each once, with the systems that it applies to unless that is all of them."""
    applies: dict[str, list[str]] = {}
    for system in board.systems:
        for note in (f"Protocol: {system.protocol}.", *system.caveats, *_apart(system)):
            applies.setdefault(note, []).append(system.name)
    return [
        note if len(names) >= len(board.systems) else f"{', '.join(names)}: {note}"
        for note, names in applies.items()
    ]


def _apart(system: System) -> list[str]:
    counts = [
        f"{count:,} {words}"
        for status, words in _COUNTED_APART.items()
        if (count := system.statuses.get(status))
    ]
    return (
        [f"Trials that ended early and count in the score: {', '.join(counts)}."] if counts else []
    )


def notes(board: Leaderboard) -> list[str]:
    return [*pair_notes(board.pairs), *caveats(board), *methods(board)]


def methods(board: Leaderboard) -> list[str]:
    kinds = {pair.test.method == "betting" for pair in board.pairs if pair.test}
    is_raced = True in kinds or bool(board.decisions)
    is_usual = False in kinds or (bool(board.pairs) and not is_raced)
    return [METHOD] * is_usual + [RACE_METHOD] * is_raced
