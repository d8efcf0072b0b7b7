"""What the runner spends while its trials wait, beside the release.

The trials wait out a provider's Retry-After, or for a call in flight that could reach
--max-run-cost. The runner draws its progress on a terminal. The model is scripted.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from long_histories import processor_seconds
from released import RELEASE, released_runtime
from speed import ScriptedModel, bash, call, calls, runs, turn

from support.model import KEY, USAGE, error

TURNS, CALLS_A_TURN = 4, 50
OUTPUT = "head -c 3030 /dev/urandom | base64"
SETTLING_SECONDS = 5
CASES = (("react", 16, "cap"), ("react", 16, "back-off"), ("direct", 256, "back-off"))


class Provider(ScriptedModel):
    """Lets every history grow, and then makes every trial wait."""

    def __init__(self, trials: int, turns: int, cause: str) -> None:
        super().__init__(self.reply)
        self.is_strict, self.turns, self.cause = False, turns, cause
        self.all_arrived, self.is_over = threading.Event(), threading.Event()
        self.together = threading.Barrier(trials, self.all_arrived.set)
        self.held = 0

    def reply(self, request: dict) -> object:
        if turn(request) < self.turns:
            return calls(*[call("bash", command=OUTPUT)] * CALLS_A_TURN)
        if self.all_arrived.is_set():
            self.held += 1
            self.is_over.wait()
            return error(500)
        self.together.wait()
        if self.cause == "back-off":
            return error(429, Retry_After="600")
        self.usage = USAGE | {"completion_tokens": 1_000_000}  # A dollar for each trial.
        return bash("sleep 2")


def wake_ups(pid: int) -> int:
    """Of all its threads."""
    total = 0
    for status in Path(f"/proc/{pid}/task").glob("*/status"):
        with suppress(OSError):
            total += int(re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", status.read_text())[0])
    return total


def drain(terminal: int, shown: bytearray) -> None:
    with suppress(OSError), open(terminal, "rb", buffering=0) as file:
        while piece := file.read(1 << 16):
            shown += piece


def cost(runtime: object, harness: str, trials: int, cause: str, seconds: float) -> str:
    turns, shown = TURNS * (harness == "react"), bytearray()
    with tempfile.TemporaryDirectory() as scratch, Provider(trials, turns, cause) as provider:
        command = [runtime, "run", "gsm8k", "--data", runs.doubling_tasks(Path(scratch), trials)]
        command += ["--harness", harness, "--concurrency", trials, "--run-dir", f"{scratch}/run"]
        command += ["--input-price=0.01", "--output-price=1", f"--max-run-cost={trials + 0.5}"]
        command += [*provider.flags, *["--max-actions=0", "--memory=256m"] * (harness == "react")]
        screen, terminal = os.openpty()
        environment = os.environ | {"SCRIPTED_KEY": KEY, "TERM": "xterm"}
        output = {"stdout": terminal, "stderr": terminal}
        with subprocess.Popen(list(map(str, command)), env=environment, **output) as runner:
            os.close(terminal)
            threading.Thread(target=drain, args=(screen, shown), daemon=True).start()
            try:
                while not provider.all_arrived.wait(1) and runner.poll() is None:
                    pass
                time.sleep(SETTLING_SECONDS)
                if runner.poll() is not None:
                    sys.exit(shown.decode(errors="replace"))
                before = processor_seconds(runner.pid), wake_ups(runner.pid)
                time.sleep(seconds)
                spent = processor_seconds(runner.pid) - before[0]
                woken = wake_ups(runner.pid) - before[1]
                assert provider.held == (cause == "cap"), "the trials did not wait"
                assert not [*Path(scratch).glob("run/tasks/*/*/run.json")], "a trial has ended"
            finally:
                runner.send_signal(signal.SIGINT)
                provider.is_over.set()
    return f"{spent / seconds:.2%} of a processor, {woken / seconds:,.0f} wake-ups a second"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of each wait")
    seconds = parser.parse_args().seconds
    print(f"| Waiting trials | {RELEASE} | Today |\n|---|---|---|")
    for harness, trials, cause in CASES:
        sides = (released_runtime(), runs.RUNTIME)
        costs = " | ".join(cost(side, harness, trials, cause, seconds) for side in sides)
        print(f"| {trials} under `{harness}`, for a {cause} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
