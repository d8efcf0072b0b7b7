"""`runtime fork`, with the ReAct agent in real containers. Only the models are scripted."""

import json
import shutil
from pathlib import Path

import pytest

import sealrun
from sealrun.store.record import read_calls
from support import runs
from support.model import (
    KEY,
    ScriptedModel,
    bash,
    call,
    calls,
    keeps_writing,
    question,
    say,
    steps,
    submit,
    tool_results,
    turn,
)
from support.runs import runtime
from support.task_folders import rewarding, write_task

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


def result_of(report):
    return json.loads((runs.attempt_folder(report) / "run.json").read_text())


def test_another_model_gets_no_reasoning_and_a_killed_fork_pays_once(source, tmp_path, monkeypatch):
    """The source has a cap, a key that is gone and an endpoint that needs one. Then it moves."""
    run = shutil.copytree(source[0], tmp_path / "run")
    manifest = json.loads((run / "experiment.json").read_text())
    manifest["settings"]["model"] |= {"base_url": "https://gone.invalid", "api_key_env": "GONE_KEY"}
    (run / "experiment.json").write_text(json.dumps(manifest))
    gate, fork = runs.Gate(), tmp_path / "fork"
    with ScriptedModel(lambda r: gate.hold(heeds(r)) if turn(r) == 3 else heeds(r)) as other:
        flags = ["--model", "scripted-other", "--base-url", other.url, "--max-tokens", 10_000]
        command = ["fork", run, "t", "--turn", 2, "--say", HINT, *flags, "--run-dir", fork]
        runner = runs.start_runtime(*command)
        runs.wait_for(lambda: gate.held or runner.poll() is not None)
        runner.kill()
        assert "Traceback" not in runner.communicate()[1]
        shutil.rmtree(run)
        gate.open()
        done = json.loads(runtime(*command, "--resume", "--json").stdout)
    assert (done["score"], list(map(turn, other.requests))) == (1, [2, 3, 3])
    assert 'model.name: "scripted-test" -> "scripted-other"' in done["fork"]["changes"]
    last = json.dumps(other.requests[-1])
    assert "the first thought" not in last and "a later one" in last
    assert KEY not in str(other.headers[0]) and not source[1].requests


@pytest.mark.full
def test_the_played_turns_use_up_the_trials_limits_but_not_the_runs_cap(source, tmp_path):
    spent = sealrun.fork(source[0], "t", tmp_path / "a", turn=2, limits={"max_cost": 0.3})
    assert (result_of(spent)["status"], result_of(spent)["paid"]["calls"]) == ("cost_limit", 1)
    more = {"limits": {"max_cost": 1}, "say": HINT, "max_run_cost": 0.3}
    raised = sealrun.fork(tmp_path / "a", "t", tmp_path / "b", turn=3, **more)
    assert (result_of(raised)["status"], places_of(HINT, source[1].requests[-1])) == (
        "submitted",
        [8],
    )
    whole = sealrun.fork(source[0], "t", tmp_path / "c", turn=4)
    assert result_of(whole)["notes"] == [
        "The agent ended within the played turns, so no model was asked"
    ]


def test_bad_input_is_named_and_nothing_is_written(source, tmp_path):
    run, cut = source[0], shutil.copytree(source[0], tmp_path / "cut")
    (cut / "tasks/t/run_1/run.json").unlink()
    for arguments, said in [
        ([run, "t", "--turn", 5], "has 4 turns. Give a --turn from 0 to 4"),
        ([run, "u", "--turn", 1], "has not run task 'u' in epoch 1. It has run: t"),
        ([run, "t", "--turn", 1, "--epoch", 2], "in epoch 2. Name 't' with an --epoch from 1"),
        ([run, "t#1", "--turn", 1], "Name 't' with an --epoch"),
        ([run, "t", "--turn", 4, "--say", HINT], "untested. Give a --turn up to 3"),
        ([run, "t", "--turn", 4, "--model", "other"], "untested. Give a --turn up to 3"),
        ([run, "t", "--turn", 1, "--say", " "], "--say needs some text"),
        ([run, "t", "--turn", 1, "--run-dir", run, "--resume"], "holds another run"),
        ([cut, "t", "--turn", 1], "is unscored in epoch 1 (stopped)"),
        ([tmp_path / "moved", "t", "--turn", 1], "is not a run folder"),
    ]:
        assert said in " ".join(runtime("fork", *arguments, expect=2, cwd=tmp_path).stderr.split())
    with pytest.raises(sealrun.UserError, match="A fork cannot change harness"):
        sealrun.fork(run, "t", turn=1, harness="codex")
    assert not (tmp_path / "runs").exists() and not source[1].requests


SUBAGENTS = '''
import os
from sealrun import HostHarness

class Team(HostHarness):
    """A lead and two helpers, who take turns in the order that the variable gives."""

    name = "team"

    def solve(self, assignment, services):
        system = {"L": "You lead", "A": "You help", "B": "You help"}
        talks = {who: [{"role": "system", "content": text}] for who, text in system.items()}
        for who in os.environ["ORDER"]:
            talks[who].append({"role": "user", "content": f"{who} sees {os.environ['SEEN']}"})
            reply = services.complete({"messages": list(talks[who])})["choices"][0]["message"]
            talks[who].append(reply)
        return b"0"
'''


def test_calls_that_overtake_each_other_get_their_own_replies(model, tmp_path, monkeypatch):
    (tmp_path / "team.py").write_text(SUBAGENTS)
    monkeypatch.setenv("ORDER", "LABALB")
    monkeypatch.setenv("SEEN", "rain")
    model.script = lambda request: say(f"old {question(request)[0]}{turn(request)}")
    data, harness = runs.doubling_tasks(tmp_path, 1), str(tmp_path / "team.py")
    sealrun.run(runs.settings(model, data, harness=harness), tmp_path / "run")
    model.script = lambda request: say(f"new {question(request)[0]}{turn(request)}")

    def replies(name, order, turn):
        monkeypatch.setenv("ORDER", order)
        model.requests.clear()
        report = sealrun.fork(tmp_path / "run", "t0", tmp_path / name, turn=turn, say=HINT)
        made = read_calls(runs.attempt_folder(report))
        said = [each.ending["response"]["choices"][0]["message"]["content"] for each in made]
        return said, result_of(report)["notes"]

    said, notes = replies("a", "LBBAALL", 4)
    assert said == ["old L0", "old B0", "new B1", "old A0", "old A1", "new L1", "new L2"]
    assert (notes, [places_of(HINT, each) for each in model.requests]) == ([], [[], [3], [3]])
    assert replies("b", "LBA", 2)[0] == ["old L0", "new B0", "old A0"]
    monkeypatch.setenv("SEEN", "snow")
    said, notes = replies("c", "LAL", 4)
    assert said == ["old L0", "old A0", "new L1"]
    assert "Before turn 1 the agent saw" in notes[0] and "2 turn(s) were not played" in notes[1]


@pytest.mark.full
def test_steps_are_played_with_a_time_out_and_only_one_hears_the_message(model, tmp_path):
    toml, files = "", {"instruction.md": ""}
    for name, own in {"a": "[steps.agent]\ntimeout_sec = 8", "b": "", "c": ""}.items():
        toml += f'[[steps]]\nname = "{name}"\n{own}\n'
        files[f"steps/{name}/instruction.md"] = f"Do step {name}."
        files[f"steps/{name}/tests/test.sh"] = "#!/bin/bash\n" + rewarding(f"test -f {name}")
    task = write_task(tmp_path / "task", "[environment]\n" + toml, solution=None, files=files)

    def script(request):
        name = question(request).partition("Do step ")[2][0]
        if name == "a" and turn(request):
            return keeps_writing()
        works = name != "b" or HINT in str(request)
        return steps(bash("echo look"), bash(f"{works} && touch {name}".lower()), submit("ok"))(
            request
        )

    model.script = script
    sealrun.run(runs.settings(model, task, "harbor"), tmp_path / "run")
    model.requests.clear()
    report = sealrun.fork(tmp_path / "run", "task", tmp_path / "fork", turn=3, say=HINT)
    own = [(s["status"], s["score"]) for s in result_of(report)["episode"]["step_results"]]
    assert own == [("time_limit", 0), ("submitted", 1), ("submitted", 1)]
    assert [places_of(HINT, request) for request in model.requests] == [[4], [4], [], [], []]
    assert sealrun.replay(tmp_path / "fork", tmp_path / "again").replays[0]["reproduced"]


@pytest.mark.full
def test_an_oracle_stays_the_sources_model_and_is_not_asked_twice(model, tmp_path):
    facts = ["There are 11 hens.", "There are 23 cows."]
    item = {"id": "farm", "underspecified_question": "Hens and cows?", "answer": 34}
    item |= {"missing_informations": facts, "number_of_information_reduced": 2}

    def script(request):
        if "tools" not in request:
            fact = 1 if "hens" in json.loads(question(request))["message"] else 2
            return say(json.dumps({"questions": [{"kind": "specific", "facts": [fact]}]}))
        asks = [calls(call("ask", question=f"How many {name}?")) for name in ("hens", "cows")]
        return steps(*asks, submit("34"))(request)

    model.script, data = script, runs.write_rows(tmp_path / "items.jsonl", [item])
    sealrun.run(runs.settings(model, data, "gsm-u"), tmp_path / "run")
    model.requests.clear()
    with ScriptedModel(script) as other:
        chosen = {"name": "scripted-other", "base_url": other.url}
        report = sealrun.fork(tmp_path / "run", "farm", tmp_path / "fork", turn=1, model=chosen)
    (asked,) = model.requests
    assert (asked["model"], json.loads(question(asked))["message"]) == (
        "scripted-test",
        "How many cows?",
    )
    assert (report.runs[0].score, list(map(turn, other.requests))) == (1, [1, 2])
    assert all(fact in str(other.requests[-1]) for fact in facts)


@pytest.mark.full
def test_a_browser_is_brought_back_to_where_it_stood(tmp_path):
    task = "text_input-mui-T91"
    settings = sealrun.load_settings(
        benchmark="componentbench", split="sample", tasks=[task], model="scripted"
    )
    turns = sealrun.run(settings, tmp_path / "run").runs[0].results[0]["usage"]["calls"]
    result = result_of(
        sealrun.fork(tmp_path / "run", task, tmp_path / "fork", turn=turns - 1, say="Go.")
    )
    assert (result["score"], result["paid"]["calls"], result["notes"]) == (1, 1, [])


@pytest.mark.full
def test_runs_of_the_release_are_forked_and_keep_their_judge(model, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "promises/c8bfaf1", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("*/experiment.json"):
        stored = json.loads(path.read_text().replace("STORED", str(tmp_path)))
        stored["settings"]["model"]["base_url"] = model.url
        path.write_text(json.dumps(stored))
    model.script = lambda request: say('{"score": 0.5}')
    with ScriptedModel(lambda request: submit("5") if "react" in name else say("5")) as other:
        chosen = {"name": "scripted-other", "base_url": other.url}
        for name, folder, turns, score in [
            ("direct", "judged", 0, 0.5),
            ("react", "harbor", 1, 1),
            ("claude-code", "claude-code", 1, 1),
        ]:
            task = sealrun.status(tmp_path / folder)[0].results[0]["task_id"]
            more = {"turn": turns, "model": chosen, "say": HINT}
            result = result_of(
                sealrun.fork(tmp_path / folder, task, tmp_path / f"of-{name}", **more)
            )
            assert (result["score"], result["usage"]["calls"]) == (score, 1), result
            assert places_of(HINT, other.requests[-1]) and turn(other.requests[-1]) == turns
    assert [request["model"] for request in model.requests] == ["scripted-judge"]
