"""What a model call costs the runner as the history grows, beside the release and a bare relay.

One trial has 200 turns with 4 KB of output each. The model is scripted. As each call reaches it, it
reads the runner's processor clock, so the harness's time and its own are not counted.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from released import RELEASE, released_runtime
from speed import ScriptedModel, call, calls, runs, say

from support.model import KEY
from support.vendors import SHELLS, Vendor

TURNS, ENDS = 200, 40
COMMAND = "echo 0 > /output/answer.txt; head -c 3030 /dev/urandom | base64"
REPLY_BYTES = 1000
# A harness, the API that the provider speaks, and the model's name.
CASES = {
    "react": ("react", "chat", "scripted-test"),
    "react-translated": ("react", "messages", "claude-opus-5-5"),
    "codex": ("codex", "responses", "gpt-5.5"),
    "codex-translated": ("codex", "chat", "scripted-test"),
    "claude-code": ("claude-code", "messages", "claude-opus-5-5"),
    "claude-code-translated": ("claude-code", "chat", "scripted-test"),
}
RELAY = """import select, socket, sys
near, far = (socket.create_connection(("127.0.0.1", int(port))) for port in sys.argv[1:])
other, buffer = {near: far, far: near}, memoryview(bytearray(1 << 18))
for each in other:
    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
while size := (ready := select.select(other, [], [])[0][0]).recv_into(buffer):
    other[ready].sendall(buffer[:size])"""


def processor_seconds(pid: int) -> float:
    """With the programs that it has run, such as a Docker client for each command."""
    own = time.clock_gettime(~pid << 3 | 2)  # As Linux numbers the clock of a whole process.
    children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return own + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")


class Episode(Vendor):
    """Asks for the command on every turn, in any API, and notes the runner's clock."""

    def __init__(self, turns: int) -> None:
        super().__init__()
        self.turns, self.pid = turns, 0
        self.readings: list[float] = []

    def next_step(self, has_tools: object) -> tuple[str | None, int]:
        if has_tools:
            self.readings.append(processor_seconds(self.pid))
        return COMMAND if has_tools and len(self.readings) <= self.turns else None, 100

    def watch(
        self, command: list[object], variables: dict[str, str], folder: object = None
    ) -> None:
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command, environment = list(map(str, command)), os.environ | variables
        runner = subprocess.Popen(command, env=environment, cwd=folder, **output)
        self.pid = runner.pid
        said = runner.communicate()[0]
        if runner.returncode or len(self.readings) <= self.turns:
            sys.exit(f"{command[0]} made {len(self.readings)} calls.\n{said[-3000:]}")

    def words(self, has_tools: object) -> str:
        return "Done."

    def chat(self, request: dict) -> object:
        tools = {tool["function"]["name"]: tool["function"] for tool in request.get("tools", ())}
        shell = next((name for name in SHELLS if name in tools), None)
        if not self.next_step(shell)[0]:
            return say("Done.")
        arguments = dict.fromkeys(tools[shell]["parameters"].get("required", ()), "Run it")
        return calls(call(shell, arguments | {SHELLS[shell]: COMMAND}))


def play(runtime: list[str], case: str, turns: int) -> tuple[list[float], list[int]]:
    """The runner's clock at each call, and the size of each request that it sent."""
    harness, api, name = CASES[case]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Episode(turns) as episode,
        ScriptedModel(episode.chat) as chat,
    ):
        chat.is_strict = False
        url = chat.url if api == "chat" else f"{episode.url}/v1"
        command = [*runtime, "run", "gsm8k", "--data", runs.doubling_tasks(Path(scratch), 1)]
        command += ["--harness", harness, "--model", name, "--base-url", url, "--api", api]
        command += ["--api-key-env=SCRIPTED_KEY", "--max-turns=0", "--timeout=3600"]
        command += ["--run-dir", f"{scratch}/run", *["--max-actions=0"] * (harness == "react")]
        episode.watch(command, {"SCRIPTED_KEY": KEY})
        if api == "chat":
            sizes = [int(each["content-length"]) for each in chat.headers]
        else:
            sizes = [int(each["headers"]["content-length"]) for each in episode.calls]
        assert max(sizes) > 4000 * turns, "the harness shortened its history"
        assert json.loads(Path(scratch, "run/metrics.json").read_text())["score"] is not None
    return episode.readings[: turns + 1], sizes[: turns + 1]


@contextmanager
def relay() -> Iterator[tuple[int, socket.socket, socket.socket]]:
    """Its process, and the two ends that it joins."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [str(listener.getsockname()[1]) for listener in (a, b)]
        with (
            subprocess.Popen([sys.executable, "-c", RELAY, *ports]) as process,
            a.accept()[0] as near,
            b.accept()[0] as far,
        ):
            yield process.pid, near, far


def floor(sizes: list[int]) -> list[float]:
    """The clock of a relay that only copies requests of these sizes, and their replies."""
    readings = []
    with relay() as (pid, harness, provider):

        def answer() -> None:
            for size in sizes:
                provider.recv(size, socket.MSG_WAITALL)
                readings.append(processor_seconds(pid))
                provider.sendall(bytes(REPLY_BYTES))

        threading.Thread(target=answer, daemon=True).start()
        for size in sizes:
            harness.sendall(bytes(size))
            harness.recv(REPLY_BYTES, socket.MSG_WAITALL)
    return readings


def ends(rounds: list[list[float]]) -> tuple[float, float]:
    """The milliseconds of a call among the first, and among the last: medians of the rounds."""
    first = statistics.median(each[ENDS] - each[0] for each in rounds)
    last = statistics.median(each[-1] - each[-1 - ENDS] for each in rounds)
    return first * 1000 / ENDS, last * 1000 / ENDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case {unknown.pop()}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    print(f"{os.cpu_count()} cores. Scripted model. The runner's processor time for a call.\n")
    columns = [f"{RELEASE}, first and last {ENDS}", "Today", "Relay", "Less (3x, or 4x)"]
    print(f"| Case | {' | '.join(columns)} | Last to first (2x) | To the relay |\n{'|---' * 7}|")
    for case in options.cases or CASES:
        then, now, bare = [], [], []
        for _ in range(options.rounds):
            then.append(play([released_runtime()], case, TURNS)[0])
            readings, sizes = play([runs.RUNTIME], case, TURNS)
            now.append(readings)
            bare.append(floor(sizes))
        before, after, least = map(ends, (then, now, bare))
        cells = [f"{first:.2f}, {last:.2f} ms" for first, last in (before, after, least)]
        cells += [f"{each:.1f}x" for each in (before[1] / after[1], after[1] / after[0])]
        print(f"| {case} | {' | '.join(cells)} | {after[1] / least[1]:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
