"""Lists of runs and of images: one line each, however narrow the terminal, for grep."""

from collections.abc import Collection, Sequence
from datetime import datetime

from rich.cells import cell_len
from rich.filesize import decimal

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import NO_MODEL
from sealrun.core.text import dollars, printable
from sealrun.report.listing import ListedRun
from sealrun.store.metrics import range_text


def print_columns(rows: Sequence[Sequence[str]], to_the_right: Collection[str] = ()) -> None:
    """The first row has the headings."""
    rows = [[printable(cell).replace("\n", r"\n").replace("\t", r"\t") for cell in r] for r in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for heading, width, cell in zip(rows[0], widths, row, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(gap + cell if heading in to_the_right else cell + gap)
        print("  ".join(cells).rstrip())


def show_runs(runs: Sequence[ListedRun]) -> None:
    headings = ["started", "benchmark", "system", "score", "cost", "state", "folder"]
    print_columns([headings, *map(_row, runs)], {"score", "cost"})
    for problem in filter(None, (run.problem for run in runs)):
        print(f"\n{printable(problem)}")


def _row(run: ListedRun) -> list[str]:
    state = run.state.replace("_", " ")
    if not run.created:
        return [*"-----", state, run.run_dir]
    score = "-" if run.score is None else f"{run.score:.1%}"
    model = "" if run.model == NO_MODEL else f" / {run.model}"
    left = [f"{run.left} of {run.trials} trials left"] if run.left else []
    return [
        f"{datetime.fromisoformat(run.created).astimezone():%Y-%m-%d %H:%M}",
        printable(f"{run.benchmark} ({run.split})" if run.split else str(run.benchmark), 40),
        printable(run.name or f"{run.harness}{model}", 60),
        range_text(run.score_range) if run.score_range else score + "*" * bool(run.marks),
        "unknown" if run.cost is None else dollars(run.cost),
        ", ".join([state, *left]) + (f" (*{', '.join(run.marks)})" if run.marks else ""),
        run.run_dir,
    ]


def show_images(images: Sequence[Json]) -> None:
    rows = [["name", "image", "volume", "tag", "state"]]
    for each in images:
        sizes = [
            decimal(each[key]) if each[key] else "-" for key in ("image_bytes", "volume_bytes")
        ]
        states = [key.replace("_", " ") for key in ("in_use", "other_version") if each[key]]
        rows.append([each["name"], *sizes, each["tag"], ", ".join(states)])
    print_columns(rows, {"image", "volume"})
