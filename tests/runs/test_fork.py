"""`runtime fork`, with the ReAct agent in real containers. Only the models are scripted."""

import json

import pytest

import sealrun
from sealrun.store.record import read_calls
from support import runs
from support.model import KEY, ScriptedModel, bash, steps, submit, tool_results, turn
from support.runs import runtime

pytestmark = pytest.mark.docker

HINT = "Double it, do not triple it."
PRICES = {"prices": {"input": 1000, "output": 1000}}  # $0.11 a call.


def heeds(request):
    """It notes the number in a file, and triples it unless it was told better."""
    factor = 2 if HINT in json.dumps(request) else 3
    return steps(
        bash("echo 21 > /tmp/number") | {"reasoning_content": "the first thought"},
        bash("echo ready"),
        bash(f"echo $(({factor} * $(cat /tmp/number)))") | {"reasoning_content": "a later one"},
        lambda request: submit(tool_results(request)[-1].split()[-1]),
    )(request)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A run that failed, and its model."""
    folder = tmp_path_factory.mktemp("failed")
    data = runs.write_rows(folder / "d.jsonl", [{"id": "t", "question": "21?", "answer": "42"}])
    with pytest.MonkeyPatch.context() as patch, ScriptedModel(heeds) as model:
        patch.setenv("SCRIPTED_KEY", KEY)
        report = sealrun.run(runs.settings(model, data, model_settings=PRICES), folder / "run")
        assert report.runs[0].score == 0
        yield folder / "run", model


@pytest.fixture
def source(failed):
    failed[1].script = heeds
    failed[1].requests.clear()
    return failed


def places_of(text, request):
    return [n for n, m in enumerate(request["messages"]) if text in str(m.get("content"))]


def test_a_message_cures_the_trial_and_only_the_new_turns_are_paid(source, tmp_path):
    run, model = source
    flags = ["--turn", 2, "--say", HINT, "--epochs", 2, "--run-dir", tmp_path / "fork", "--json"]
    fork = json.loads(runtime("fork", run, "t", *flags).stdout)

    assert [(line["score"], line["cost"]) for line in fork["results"]] == [(1, 0.22)] * 2
    assert fork["totals"]["paid"]["cost"] == 0.44 and fork["totals"]["abandoned"]["calls"] == 0
    assert sorted(map(turn, model.requests)) == [2, 2, 3, 3]
    assert [places_of(HINT, request) for request in model.requests] == [[6]] * 4
    assert all("the first thought" in json.dumps(request) for request in model.requests)
    assert fork["fork"] == {
        "source": "run",
        "task_id": "t",
        "epoch": 1,
        "turn": 2,
        "say": HINT,
        "status": "submitted",
        "score": 0,
        "changes": [],
    }
    assert not [
        caveat for caveat in fork["caveats"] if "other than" in caveat or "not played" in caveat
    ]
    calls = read_calls(tmp_path / "fork" / fork["results"][0]["attempt"])
    assert [bool(places_of(HINT, call.request)) for call in calls] == [False, False, True, True]

    model.requests.clear()
    assert "Reproduced 2 of 2" in runtime("replay", tmp_path / "fork", cwd=tmp_path).stdout
    shell = runtime("shell", tmp_path / "fork", "t", "--turn", 3, input="cat /tmp/number\n")
    assert shell.stdout == "21\n" and "other than" not in shell.stderr
    assert sealrun.score(tmp_path / "fork").runs[0].metrics["fork"] == fork["fork"]
    assert not model.requests

    again = sealrun.fork(tmp_path / "fork", "t", tmp_path / "again", turn=3, say="Go on.", epoch=2)
    (asked,) = model.requests
    assert (again.runs[0].score, places_of(HINT, asked), places_of("Go on.", asked)) == (
        1,
        [6],
        [9],
    )
    assert not json.loads((runs.attempt_folder(again) / "run.json").read_text())["notes"]
    before = sealrun.fork(tmp_path / "fork", "t", tmp_path / "before", turn=1)
    assert before.runs[0].score == 0
