"""Docker and bubblewrap, each beside the last release, on the workload of speed.py.

Each figure is a whole `runtime` process. The sides take turns, and a ratio is of their medians.
"""

import argparse
import gc
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from released import RELEASE, released_runtime
from speed import COMMAND, ROUNDS, TASKS, Bench, Cost, Row, ScriptedModel, measure, runs

from sealrun.core.errors import UserError
from sealrun.sandbox.choice import open_backend

FOUR_KB = "head -c 3030 /dev/urandom | base64"
Side = Sequence[object]  # The `runtime` script, then the flags that choose its sandbox.
DOCKER, BUBBLEWRAP = ((runs.RUNTIME, f"--sandbox={name}") for name in ("docker", "bubblewrap"))


class Sides(Bench):
    side: Side = DOCKER

    def run(self, *arguments: object) -> Cost:
        self.model.ledger.clear()
        flags = ("--run-dir", self.scratch / "run", *self.model.flags, *self.side[1:])
        return measure(self.side[0], "run", *arguments, *flags)

    def in_turns(self, sides: Sequence[Side], work: Callable[[], Cost], rounds: int) -> list[Cost]:
        costs: list[list[Cost]] = [[] for _ in sides]
        for _ in range(rounds):
            for side, own in zip(sides, costs, strict=True):
                self.side = side
                own.append(work())
        return [
            Cost(statistics.median(c.seconds for c in own), max(c.megabytes for c in own))
            for own in costs
        ]


def carry_image(scratch: Path) -> None:
    """Both kinds of sandbox run the very same image."""
    docker, bubblewrap = open_backend(sandbox="docker"), open_backend(sandbox="bubblewrap")
    if bubblewrap.images.find((image := docker.images.ours("workbench")).tag) != image:
        with (archive := scratch / "images.tar").open("wb") as file:
            docker.images.export([image], file)
        bubblewrap.images.load(archive)
        archive.unlink()


def ratio(name: str, before: Cost, after: Cost, target: str) -> Row:
    times = f"{before.seconds:.1f} s / {after.seconds:.1f} s"
    return name, f"{before.seconds / after.seconds:.2f}x ({times})", target


def agents(bench: Sides, released: Path, options: argparse.Namespace) -> Iterator[Row]:
    for name, now in (("bubblewrap", BUBBLEWRAP), ("Docker", DOCKER)):
        sides = ((released, *now[1:]), now)
        bench.in_turns(sides, lambda: bench.workload(1, tasks=2), 1)  # Warms the file cache.
        costs = bench.in_turns(sides, lambda: bench.workload(50, options.tasks), options.rounds)
        yield ratio(f"{name}, K=50", *costs, "1.25x" if now is BUBBLEWRAP else "1x")
        yield "Runner memory meanwhile", f"{costs[1].megabytes:.0f} MB", "150 MB"


def crowd(bench: Sides, released: Path, options: argparse.Namespace) -> Iterator[Row]:
    yield from at_once(bench, options.at_once, 20, COMMAND, "70%")


def long_crowd(bench: Sides, released: Path, options: argparse.Namespace) -> Iterator[Row]:
    yield from at_once(bench, options.at_once, 100, FOUR_KB, "80%")


def at_once(bench: Sides, count: int, turns: int, command: str, target: str) -> Iterator[Row]:
    """Also says how busy the processors were, which tells whether they are what binds."""
    bench.side, before = BUBBLEWRAP, ticks()
    cost = bench.workload(turns - 1, tasks=count, concurrency=count, command=command, delay=2)
    total, idle = (now - then for now, then in zip(ticks(), before, strict=True))
    result = f"{2 * turns / cost.seconds:.0%} ({cost.seconds:.1f} s, {cost.megabytes:.0f} MB)"
    yield f"bubblewrap, {count} at once, {turns} calls of 2 s: of ideal", result, target
    yield "Processors busy meanwhile", f"{1 - idle / total:.0%}", ""


def ticks() -> tuple[int, int]:
    counts = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return sum(counts), counts[3] + counts[4]


def main() -> None:
    sections = {section.__name__: section for section in (agents, crowd, long_crowd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--tasks", type=int, default=TASKS, help="Fewer, only to try it.")
    parser.add_argument("--at-once", type=int, default=256)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no section {unknown.pop()}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    released = released_runtime()
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        model.is_strict = False
        gc.disable()
        carry_image(Path(scratch))
        bench = Sides(Path(scratch), model)
        versions = f"Engine {bench.engine.version}, {open_backend(sandbox='bubblewrap').version}"
        print(f"{os.cpu_count()} cores, {versions}, uid {os.getuid()}. Scripted model.\n")
        print(f"| Against {RELEASE} | Result | Target |\n|---|---|---|")
        for name in options.sections or sections:
            for row in sections[name](bench, released, options):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
