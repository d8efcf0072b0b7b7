"""`status`, and `--resume` with nothing left, on 10,000 trials, beside the release.

The workload is that of speed.py's `large_run`. Each side reads a run that it has made itself.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

from released import RELEASE, released_runtime
from speed import ROUNDS, ScriptedModel, measure, runs, say

from support.model import KEY

COMMANDS = {"status": ["status"], "--resume": ["run", "--resume", "--run-dir"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    trials = parser.parse_args().trials
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    os.environ["SCRIPTED_KEY"] = KEY
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(lambda _: say("0")) as model:
        sides = {f"{scratch}/old": released_runtime(), f"{scratch}/new": runs.RUNTIME}
        flags = ["--data", runs.doubling_tasks(Path(scratch), trials), "--harness=direct"]
        for folder, runtime in sides.items():
            measure(runtime, "run", "gsm8k", *flags, *model.flags, "--run-dir", folder)
        print(f"| {trials:,} trials | {RELEASE} | Today | Less processor time |\n|---|---|---|---|")
        for name, command in COMMANDS.items():
            rounds = [  # In turns, so that a slow minute of the machine hits both.
                [measure(runtime, *command, folder) for folder, runtime in sides.items()]
                for _ in range(ROUNDS)
            ]
            costs = list(zip(*rounds, strict=True))
            walls = [median(cost.seconds for cost in side) for side in costs]
            old, new = (median(cost.processor_seconds for cost in side) for side in costs)
            both = f"{walls[0]:.1f} s ({old:.1f} s busy) | {walls[1]:.1f} s ({new:.1f} s busy)"
            print(f"| `{name}` | {both} | {old / new:.2f}x |", flush=True)
        assert len(model.ledger) == 2 * trials, "a resume called the model"


if __name__ == "__main__":
    main()
