"""A warm pool against one large run, and its memory: `make bench`, or `rollouts.py [SECTION...]`.

The model is scripted and instant. It is served from this process, and each side has another.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import sealrun
from support import runs
from support.model import ScriptedModel

GROUP = 8
# For a quick check that it works: ROLLOUTS_BENCH_SCALE=0.1
SCALE = float(os.environ.get("ROLLOUTS_BENCH_SCALE", 1))
TASKS, ROUNDS, MANY, KEEP = max(2, int(30 * SCALE)), max(1, int(3 * SCALE)), 1250 * SCALE, 100

Row = tuple[str, str, str]  # Measure, result, target.


def trainer(config: str, folder: str, groups: str, keep: str = "") -> None:
    """Awaits each group before it sends the next. Prints the time, and the peak memory so far."""
    settings = sealrun.load_settings(config)
    with sealrun.Rollouts(settings, folder, keep=int(keep) if keep else None) as pool:
        ids, started = pool.task_ids, time.monotonic()
        for step in range(int(groups)):
            pool.update(weights=f"step-{step}")
            futures = pool.submit(ids[step % len(ids)], n=GROUP)
            assert [future.result().reward for future in futures] == [1] * GROUP
            print(time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def train(*arguments: object) -> list[list[float]]:
    """Through a shell, since a child inherits its parent's peak memory."""
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, "--trainer"]
    output = subprocess.check_output([*command, *map(str, arguments)], text=True)
    return [list(map(float, line.split())) for line in output.splitlines()]


def write_config(scratch: Path, model: ScriptedModel, harness: str) -> Path:
    data = str(runs.doubling_tasks(scratch, TASKS))
    settings = {"benchmark": "gsm8k", "data": data, "harness": harness, "concurrency": GROUP}
    (config := scratch / "config.yaml").write_text(json.dumps(settings | {"model": model.settings}))
    return config


def rate(scratch: Path, model: ScriptedModel) -> Iterator[Row]:
    """The run is timed as a whole process, and the pool once it is open."""
    model.script, folder = runs.doubles_with_tools, scratch / "run"
    config = write_config(scratch, model, "react")

    def run(*flags: object) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        started = time.monotonic()
        command = [runs.RUNTIME, "run", "--config", config, "--run-dir", folder, *flags]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        seconds = time.monotonic() - started
        assert json.loads((folder / "metrics.json").read_text())["score"] == 1
        return seconds

    trials, rounds = TASKS * GROUP, []
    run("--limit=1")  # Warms the file cache.
    for _ in range(ROUNDS):  # In turns, so that a slow minute of the machine hits both.
        one, whole = run("--limit=1"), run("--epochs", GROUP)
        shutil.rmtree(folder)
        pooled = trials / train(config, folder, TASKS)[-1][0]
        rounds.append((pooled, trials / whole, (trials - 1) / (whole - one)))
    pooled, whole, started = map(statistics.median, zip(*rounds, strict=True))
    rates = f"{pooled:.1f} against {whole:.1f} a second"
    yield (
        f"{trials} rollouts in groups of 8, against one run",
        f"{pooled / whole:.0%} ({rates})",
        "90%",
    )
    yield "The same, without the run's start-up", f"{pooled / started:.0%}", "none"


def memory(scratch: Path, model: ScriptedModel) -> Iterator[Row]:
    def script(request: dict[str, object]) -> object:
        for log in (model.requests, model.headers, model.ledger):
            log.clear()
        return runs.doubles_directly(request)

    model.script, config = script, write_config(scratch, model, "direct")
    for name, keep in (("all", ""), (KEEP, KEEP)):
        steps = train(config, folder := scratch / f"keep-{name}", int(MANY), keep)
        early, late = (steps[at][1] * 1024 / 1e6 for at in (len(steps) // 10 - 1, -1))
        disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
        count = len(steps) * GROUP
        sizes = f"{late / early:.2f}x ({early:.0f} to {late:.0f} MB; {disk:.1f} MB on disk)"
        yield f"Memory after {count:,} against {count // 10:,}, keeping {name}", sizes, "1.1x"


def main() -> None:
    sections = {f.__name__: f for f in (rate, memory)}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"No section {unknown.pop()}. Choose from: {', '.join(sections)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        model.is_strict = False
        print("Scripted model.\n\n| Measure | Result | Target |\n|---|---|---|")
        for name in sys.argv[1:] or sections:
            for row in sections[name](Path(scratch), model):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    trainer(*sys.argv[2:]) if sys.argv[1:2] == ["--trainer"] else main()
