"""Sealrun's overhead, as ratios measured in one run: `make bench`, or `speed.py [SECTION...]`.

The model is scripted, over HTTP. Every `runtime` figure is a whole process, records and scoring on.
"""

import gc
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from sealrun.sandbox.docker.backend import DockerBackend
from sealrun.sandbox.docker.engine import connect
from support import runs
from support.model import ScriptedModel, bash, call, calls, say, turn

TASKS, CONCURRENCY, ROUNDS = 24, 4, 5
COMMAND = "cat /workspace/word.txt"
SOLVE = "(echo word; cat /workspace/word.txt) > /output/prediction.csv"
BARE_APP = "import typer\napp = typer.Typer()\n@app.command()\ndef a(b: int = 0): pass\napp()"

Row = tuple[str, str, str]  # Measure, result, target.


@dataclass
class Cost:
    seconds: float
    megabytes: float
    processor_seconds: float = 0.0


def measure(*command: object) -> Cost:
    """A small parent starts the command, since a child inherits its parent's peak memory."""
    parent = (
        "import resource, subprocess, sys, time; t = time.monotonic()\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(time.monotonic() - t, used.ru_maxrss, used.ru_utime + used.ru_stime)"
    )
    arguments = [sys.executable, "-S", "-c", parent, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, kibibytes, busy = done.stdout.split()
    return Cost(float(seconds), int(kibibytes) * 1024 / 1e6, float(busy))


def timed(work: Callable[[int], object], count: int = TASKS) -> float:
    started = time.monotonic()
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(work, range(count)))
    return time.monotonic() - started


class Tally(list[None]):
    """Counts what it is given. To keep every request of a long workload would take gigabytes."""

    def append(self, _: object) -> None:
        super().append(None)


class Bench:
    def __init__(self, scratch: Path, model: ScriptedModel) -> None:
        self.scratch, self.model = scratch, model
        model.requests, model.headers, model.ledger = Tally(), Tally(), Tally()
        self.engine = connect()
        self.image = DockerBackend(self.engine).images.ours("workbench").id

    @contextmanager
    def container(self, *command: str) -> Iterator[str]:
        api = self.engine.api
        limits = api.create_host_config(network_mode="none", mem_limit="512m")
        id = api.create_container(self.image, list(command), host_config=limits)["Id"]
        attached = api.attach_socket(id, {"stdout": 1, "stream": 1})
        api.start(id)
        yield id
        api.remove_container(id, force=True)
        attached.close()

    def floor(self) -> float:
        def one(_: int) -> None:
            with self.container("true") as id:
                self.engine.api.wait(id)

        return timed(one)

    def exec_baseline(self, commands: int) -> float:
        """Only the containers and one `docker exec` a call: no model, records or scoring."""
        environment = os.environ | {"DOCKER_HOST": self.engine.url}

        def one(_: int) -> None:
            with self.container("sleep", "infinity") as id:
                for _ in range(commands):
                    command = ["docker", "exec", id, "bash", "-c", "cat /etc/hostname"]
                    subprocess.run(command, check=True, env=environment, capture_output=True)

        return timed(one)

    def workload(
        self,
        commands: int,
        tasks: int = TASKS,
        concurrency: int = CONCURRENCY,
        command: str = COMMAND,
        delay: float = 0,
    ) -> Cost:
        def script(request: dict[str, object]) -> object:
            time.sleep(delay)
            if turn(request) < commands:
                return bash(command if turn(request) else SOLVE)
            return calls(call("submit_answer", path="/output/prediction.csv"))

        self.model.script = script
        for name in ("run", "release"):
            shutil.rmtree(self.scratch / name, ignore_errors=True)
        golds = [f"input-of-task_{number + 1}" for number in range(tasks)]
        cost = self.run(
            *("dataspace", "--data", runs.release(self.scratch / "release", golds)),
            *("--concurrency", concurrency, "--memory=512m", "--max-turns=0", "--max-actions=0"),
        )
        metrics = json.loads((self.scratch / "run/metrics.json").read_text())
        assert (metrics["score"], len(self.model.ledger)) == (1, tasks * (commands + 1))
        return cost

    def run(self, *arguments: object) -> Cost:
        self.model.ledger.clear()
        folder = ("--run-dir", self.scratch / "run")
        return measure(runs.RUNTIME, "run", *arguments, *folder, *self.model.flags)

    def record_bytes(self) -> int:
        return sum(p.stat().st_size for p in (self.scratch / "run").rglob("*") if p.is_file())


def overhead(bench: Bench) -> Iterator[Row]:
    bench.workload(1, tasks=2)  # Warms the file cache.
    rounds, megabytes = [], 0.0
    for _ in range(ROUNDS):  # In turns, so that a slow minute of the machine hits all four.
        floor, short, long = bench.floor(), bench.workload(10), bench.workload(50)
        rounds.append((floor, short.seconds, long.seconds, bench.exec_baseline(50)))
        megabytes = max(megabytes, long.megabytes)
    floor, ten, fifty, by_exec = map(statistics.median, zip(*rounds, strict=True))
    yield "K=10, against the floor", f"{ten / floor:.2f}x ({ten:.1f} s / {floor:.1f} s)", "2.0x"
    yield "K=50, against the floor", f"{fifty / floor:.2f}x ({fifty:.1f} s)", "3.0x"
    yield "K=50, faster than `docker exec`", f"{by_exec / fifty:.1f}x ({by_exec:.1f} s)", "5x"
    yield "Runner memory, K=50", f"{megabytes:.0f} MB", "150 MB"
    flood = bench.workload(2, tasks=1, command="head -c 1G /dev/zero")
    yield "Runner memory, 1 GB of output", f"{flood.megabytes:.0f} MB", "150 MB"


def start_up(bench: Bench) -> Iterator[Row]:
    pairs = [
        (measure(runs.RUNTIME, "--help"), measure(sys.executable, "-c", BARE_APP, "--help"))
        for _ in range(11)
    ]
    ours, bare = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
    yield "`--help`, against a bare typer app", f"{ours / bare:.2f}x ({ours:.2f} s)", "1.5x"


def growth(bench: Bench) -> Iterator[Row]:
    few, few_bytes = bench.workload(10), bench.record_bytes()
    many, many_bytes = bench.workload(10, tasks=10 * TASKS), bench.record_bytes()
    long, long_bytes = bench.workload(100), bench.record_bytes()
    yield "10x the tasks: time", f"{many.seconds / few.seconds:.1f}x", "11x"
    yield "10x the tasks: record", f"{many_bytes / few_bytes:.1f}x", "11x"
    yield "10x the tasks: memory", f"{many.megabytes / few.megabytes:.2f}x", "1.3x"
    yield "10x the turns: time", f"{long.seconds / few.seconds:.1f}x", "11x"
    yield "10x the turns: record", f"{long_bytes / few_bytes:.1f}x", "11x"


def large_run(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch / "run"
    shutil.rmtree(folder, ignore_errors=True)
    bench.model.script = lambda request: say("0")
    bench.run("gsm8k", "--data", runs.doubling_tasks(bench.scratch, 10_000), "--harness=direct")
    for name, command in (("status", ["status"]), ("--resume", ["run", "--resume", "--run-dir"])):
        seconds = [measure(runs.RUNTIME, *command, folder).seconds for _ in range(ROUNDS)]
        yield f"`{name}` on 10,000 finished trials", f"{statistics.median(seconds):.1f} s", "3 s"


def throughput(bench: Bench) -> Iterator[Row]:
    seconds = bench.workload(19, tasks=64, concurrency=64, delay=2).seconds
    yield "64 at once, 20 calls of 2 s: of ideal", f"{40 / seconds:.0%} ({seconds:.1f} s)", "70%"


def main() -> None:
    sections = {f.__name__: f for f in (overhead, start_up, growth, large_run, throughput)}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"No section {unknown.pop()}. Choose from: {', '.join(sections)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        # The model's checks and collections would take processor time from what is measured.
        model.is_strict = False
        gc.disable()
        bench = Bench(Path(scratch), model)
        print(f"{os.cpu_count()} cores, {platform.machine()}, Engine {bench.engine.version}.")
        print("Scripted model.\n\n| Measure | Result | Target |\n|---|---|---|")
        for name in sys.argv[1:] or sections:
            for row in sections[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
