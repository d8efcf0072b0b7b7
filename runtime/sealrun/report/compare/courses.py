"""A race's figures in words, and its interval as a plot for the terminal."""

from math import ceil

from sealrun.core.rounding import points
from sealrun.report.compare.figures import Course, Decision

_HALF_WIDTH = 20  # Characters from no difference to 100 points.
_ROWS = 6
_MOST_PLOTTED = 3


def saving(decision: Decision) -> str:
    dollars = decision.dollars_saved
    money = (
        "an unknown cost" if dollars is None else f"about ${dollars:,.{2 if dollars >= 1 else 4}f}"
    )
    return (
        f"{'Not run yet' if decision.verdict == 'open' else 'Saved'}: {decision.tasks_saved:,} of "
        f"{decision.tasks:,} tasks, {decision.trials_saved:,} trials and {money}."
    )


def course_text(course: Course) -> str:
    gap = "unknown" if course.difference is None else f"{points(course.difference)} points"
    unscored = f" Unscored tasks, held against each side: {course.unscored:,}."
    return (
        f"{course.first} less {course.second}: {gap}, and {_ends(*course.interval)} by an interval "
        f"that is valid at any stop.{unscored if course.unscored else ''}"
    )


def terminal_lines(decision: Decision) -> list[str]:
    lines = [saving(decision)]
    for course in decision.courses:
        lines.append(course_text(course))
        if course.trace and len(decision.courses) <= _MOST_PLOTTED:
            lines += _plot(course)
    return lines


def _ends(low: float, high: float) -> str:
    return f"{points(low)} to {points(high)}"


def _plot(course: Course) -> list[str]:
    lines = [f"{'tasks':>7}  {'-100':<{_HALF_WIDTH}}0{'+100':>{_HALF_WIDTH}}"]
    for row in sorted({ceil(len(course.trace) * n / _ROWS) - 1 for n in range(1, _ROWS + 1)}):
        tasks, _, low, high = course.trace[row]
        steps = range(-_HALF_WIDTH, _HALF_WIDTH + 1)
        marks = ("=" if low <= n / _HALF_WIDTH <= high else " " if n else "|" for n in steps)
        lines.append(f"{tasks:>7,}  {''.join(marks)}  {_ends(low, high)}")
    return lines
