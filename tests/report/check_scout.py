"""The ATIF export against Inspect Scout itself: `make test-scout`, which names its Python."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from support import guides
from support.model import say
from support.package import ROOT
from support.runs import RUNTIME, runtime

GUIDE = ROOT / "docs/guides/search-and-label.md"
STORED = ROOT / "tests/promises"
READ = """
import asyncio, json
from inspect_scout import TranscriptContent, transcripts_from
async def main():
    async with transcripts_from("transcripts").reader() as reader:
        whole = [await reader.read(i, TranscriptContent("all")) async for i in reader.index()]
    print(json.dumps({t.transcript_id: [m.model_dump() for m in t.messages] for t in whole}))
asyncio.run(main())
"""


@pytest.fixture(autouse=True)
def scout(monkeypatch):
    """It tries to download a tokenizer, and does without when its proxy refuses."""
    for program in (RUNTIME, os.environ["SCOUT_PYTHON"]):
        monkeypatch.setenv("PATH", str(Path(program).absolute().parent), prepend=os.pathsep)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        closed.shutdown(socket.SHUT_RDWR)
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


def imported(folder, *command):
    subprocess.run(command, cwd=folder, check=True)
    return json.loads(subprocess.check_output(["python", "-c", READ], cwd=folder))


def test_the_guide_labels_the_failed_trials(tmp_path, monkeypatch):
    usual, read = guides.solver, []

    def solver(rows):
        def script(request):
            if "hand in a guess" not in (asked := json.dumps(request)):
                return usual(rows)(request)
            read.append(asked)
            return say(f"Scripted.\n\nANSWER: {'yes' if '-1' in asked else 'no'}")

        return script

    monkeypatch.setattr(guides, "solver", solver)
    page = tmp_path / "page.md"
    page.write_text(GUIDE.read_text().replace("<!-- not run: needs Scout", "<!-- "))
    guides.play(page, tmp_path)
    assert len(read) == 3 and sum("echo -1 > /output/answer.txt" in text for text in read) == 1


def test_every_trial_of_runs_that_share_their_tasks_arrives_whole(rivals, hostile_runs, tmp_path):
    runs = [*rivals, hostile_runs, STORED / "format_1/codex", STORED / "c8bfaf1/claude-code"]
    files = json.loads(runtime("export", *runs, "--output", tmp_path / "atif", "--json").stdout)
    trials = [json.loads(Path(file).read_bytes()) for file in files]
    found = imported(tmp_path, "scout", "import", "atif", "-P", "path=atif")
    assert len(found) == len(trials) > 60
    for trial in trials:
        results = (step.get("observation", {}).get("results", []) for step in trial["steps"])
        assert len(found[trial["trajectory_id"]]) == len(trial["steps"]) + sum(map(len, results))
    assert "data:image/png" in json.dumps(found)


def test_the_guides_script_brings_nested_conversations(rivals, tmp_path):
    runtime("export", rivals[0], "--output", tmp_path / "atif")
    first, second, *others = sorted(tmp_path.glob("atif/*.json"))
    nested = json.loads(second.read_bytes())
    first.write_text(
        json.dumps(json.loads(first.read_bytes()) | {"subagent_trajectories": [nested]})
    )
    second.unlink()
    script = GUIDE.read_text().split("load.py <<'END'\n")[1].partition("\nEND")[0]
    found = imported(tmp_path, "python", "-c", script)
    assert len(found) == 2 + len(others) and found[nested["trajectory_id"]]
