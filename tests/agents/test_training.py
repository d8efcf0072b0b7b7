"""The real programs, in real containers, against a scripted server that gives token ids."""

import json
from itertools import compress

import pytest

import sealrun
from sealrun.doctor.rehearsal import last_step, offered_tools, shell_step
from sealrun_agents.pins import PINS
from support import runs
from support.model import KEY, say, steps
from support.token_server import TokenServer

pytestmark = pytest.mark.docker

OTHERS = [
    pytest.param(name, marks=pytest.mark.full) for name in dict.fromkeys(["smolagents", *PINS])
]
WORK = steps(
    lambda request: shell_step(request, "echo ready"),
    lambda request: shell_step(request, "echo 252 > /output/answer.txt"),
    lambda request: last_step(request, answer="252"),
)


def script(request):
    return say("Title") if "session_title" in offered_tools(request) else WORK(request)


def trained(folder, sequences=1):
    lines = runs.runtime("export", folder, "--format", "tokens").stdout.splitlines()
    (row,) = map(json.loads, lines)
    assert (row["reward"], len(row["sequences"])) == (1, sequences)
    return [id for s in row["sequences"] for id in compress(s["token_ids"], s["loss_mask"])]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", KEY)
    with TokenServer(script) as server:
        yield server


def run(model, harness, folder):
    changes = {"harness": harness, "limit": 1, "model_settings": {"token_ids": True}}
    return sealrun.run(runs.settings(model, None, **changes), folder).runs[0]


@pytest.mark.parametrize("harness", OTHERS)
def test_a_programs_turns_are_each_trained_once(harness, model, tmp_path):
    run(model, harness, tmp_path)
    sequences = 3 if harness == "smolagents" else 1  # It adds words to each reply.
    assert trained(tmp_path, sequences) == [
        id for _, sampled in model.served[-3:] for id in sampled
    ]


def test_a_fork_trains_only_on_its_own_turns(model, tmp_path):
    (line,) = run(model, "react", tmp_path / "run").results
    assert trained(tmp_path / "run") == [id for _, sampled in model.served for id in sampled]
    flags = ["--turn", 2, "--run-dir", tmp_path / "fork"]
    runs.runtime("fork", tmp_path / "run", line["task_id"], *flags)
    assert trained(tmp_path / "fork") == model.served[3][1]
