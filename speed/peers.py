"""The workload of long_histories.py under `react`, Inspect's `react` and Harbor's Terminus 2.

    python speed/peers.py ENV

ENV holds Harbor and Inspect. Their agents run in their runners, so their figures include the
agent's loop. Inspect runs its commands with no sandbox, since it refuses Docker Engine 20.10.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from harbor import with_compose
from long_histories import COMMAND, ENDS, TURNS, Episode, ends, play
from speed import ScriptedModel, call, calls, runs, say

from sealrun.core.settings.schema import ImageSettings
from sealrun.runs.agent.own_image import own_image
from sealrun.sandbox.docker.backend import DockerBackend

OUTPUT = COMMAND.partition("; ")[2]  # Neither has an answer file.
INSPECT_TASK = """from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.tool import bash

@task
def long():
    return Task([Sample("Double 0.")], solver=react(tools=[bash()]), sandbox="local")
"""


def inspect(environment: Path, folder: Path, episode: Episode, model: ScriptedModel) -> None:
    def script(request: dict) -> object:
        (tool,) = (t["function"] for t in request["tools"] if t["function"]["name"] == "bash")
        if episode.next_step(True)[0]:
            return calls(call("bash", {tool["parameters"]["required"][0]: OUTPUT}))
        return calls(call("submit", answer="0"))

    model.script = script
    (folder / "task.py").write_text(INSPECT_TASK)
    command = [environment / "bin/inspect", "eval", "task.py", "--display=none"]
    variables = {"OWN_BASE_URL": model.url, "OWN_API_KEY": "none"}
    episode.watch([*command, "--model=openai-api/own/scripted"], variables, folder)


def harbor(environment: Path, folder: Path, episode: Episode, model: ScriptedModel) -> None:
    def script(request: dict) -> object:
        typed = [{"keystrokes": f"{OUTPUT}\n", "duration": 0.1}] * bool(episode.next_step(True)[0])
        reply = {"analysis": "", "plan": "", "commands": typed, "task_complete": not typed}
        return say(json.dumps(reply))

    model.script = script
    task, services = folder / "task", {"main": {"network_mode": "none", "init": True}}
    image = DockerBackend().images.build(own_image(ImageSettings(apt=["tmux"]), "base").recipe).tag
    files = {
        "instruction.md": "Double 0.",
        "task.toml": f'[agent]\ntimeout_sec = 3600\n[environment]\ndocker_image = "{image}"\n',
        "tests/test.sh": "echo 1 > /logs/verifier/reward.txt",
        "environment/docker-compose.yaml": json.dumps({"services": services}),
    }
    for name, text in files.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_text(text)
    command = [environment / "bin/harbor", "run", "-p", task, "-o", folder / "jobs", "--yes"]
    command += ["-a", "terminus-2", "-m", "openai/scripted", "--ak", f"api_base={model.url}"]
    command += ["--ak", "enable_summarize=false", "--ak", "record_terminal_session=false"]
    offline = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    episode.watch(command, offline | {"OPENAI_API_KEY": "none"} | with_compose(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("--turns", type=int, default=TURNS, help="Fewer, only to try it.")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    ours = ends([play([runs.RUNTIME], "react", options.turns)[0]])
    print(f"| Runner | A call of the first and last {ENDS} | Last, to ours |\n|---|---|---|")
    print(f"| Sealrun | {ours[0]:.2f}, {ours[1]:.2f} ms | |", flush=True)
    for peer in (inspect, harbor):
        with (
            tempfile.TemporaryDirectory() as folder,
            Episode(options.turns) as episode,
            ScriptedModel() as model,
        ):
            model.is_strict = False
            peer(options.environment.resolve(), Path(folder), episode, model)
            size = max(int(headers["content-length"]) for headers in model.headers)
        assert size > 4000 * options.turns, f"{peer.__name__} sent at most {size} bytes"
        first, last = ends([episode.readings[: options.turns + 1]])
        name = peer.__name__.title()
        print(f"| {name} | {first:.1f}, {last:.1f} ms | {last / ours[1]:.0f}x |", flush=True)


if __name__ == "__main__":
    main()
