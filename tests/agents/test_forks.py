"""Each maker's program is forked: with a message, with another model, and into another API."""

import json

import pytest

import sealrun
from sealrun.doctor.rehearsal import last_step, offered_tools, shell_step
from sealrun.gateway.apis import table
from sealrun.gateway.fork.unsealing import NO_SIGNATURE
from sealrun_agents.pins import PINS
from support import runs
from support.model import call, calls, question, say, turn
from support.vendors import Vendor

pytestmark = pytest.mark.docker

HINT = "Mind the units."
SMALL = [1_000] * 4


def endpoint(vendor, name):
    path = "/v1beta/openai" if "gemini" in name else "/v1"
    return {"name": name, "base_url": vendor.url + path, "api_key_env": "SCRIPTED_KEY"}


def source_run(folder, harness, model):
    settings = {"benchmark": "gsm8k", "split": "sample", "limit": 1, "harness": harness}
    report = sealrun.run(sealrun.RunSettings(**settings, model=model), folder)
    return report.runs[0].results[0]


def forked(source, folder, task, **changes):
    report = sealrun.fork(source, task, folder, retry=runs.QUICK_RETRIES, **changes)
    result = json.loads((runs.attempt_folder(report) / "run.json").read_text())
    assert (result["status"], result["score"]) == ("submitted", 1), result["reason"]
    return result


def going_on(prompt_tokens=SMALL, lines=5):
    """A provider that takes up the episode after its second command, with ids of its own."""
    vendor = Vendor(prompt_tokens, lines)
    vendor.steps, vendor.binds_thinking = 2, True
    vendor.calls += [None] * 50
    return vendor


def bodies(vendor):
    return [each["body"] for each in vendor.calls if each]


def hinted(body):
    turns = body.get("input") or body.get("messages") or body["contents"]
    return [n for n, each in enumerate(turns) if HINT in json.dumps(each)]


def seals_in(body):
    found = []
    names = ("encrypted_content", "signature", "thoughtSignature")
    json.loads(
        json.dumps(body), object_hook=lambda o: found.extend(filter(None, map(o.get, names)))
    )
    return set(found) - {NO_SIGNATURE}


def by_the_hint(request):
    """It needs three commands, and only gets the last right if it was given the hint."""
    done = sum(
        "step-done" in json.dumps(m) for m in request["messages"] if m["role"] == "assistant"
    )
    answer = 252 if HINT in json.dumps(request) else 1
    if not offered_tools(request) and not turn(request) and "title" in json.dumps(request).lower():
        return say("A title")
    if done < 3:
        return shell_step(request, f"echo {answer} > /output/answer.txt; echo step-done {done}")
    return last_step(request, answer=str(answer))


@pytest.mark.parametrize(
    ("harness", "name", "other"),
    [
        pytest.param("codex", "gpt-5.5", "gpt-5.4", marks=pytest.mark.full),
        ("claude-code", "claude-opus-5-5", "claude-sonnet-5-5"),
        pytest.param(
            "gemini-cli", "gemini-3.1-pro-preview", "gemini-3-flash", marks=pytest.mark.full
        ),
    ],
)
def test_a_makers_program_goes_on_in_its_own_api_or_another(model, tmp_path, harness, name, other):
    with Vendor(SMALL, 5) as first:
        task = source_run(source := tmp_path / "run", harness, endpoint(first, name))["task_id"]
    old_seals = seals_in(bodies(first)[2])
    assert len(old_seals) == 2

    with going_on() as same:
        result = forked(
            source, tmp_path / "said", task, turn=2, say=HINT, model=endpoint(same, name)
        )
    places = list(map(hinted, bodies(same)))
    assert len(places[0]) == 1 and places == places[:1] * 3
    assert (result["notes"], result["paid"]["calls"], same.refused) == ([], 3, [])
    assert seals_in(bodies(same)[0]) == old_seals

    with going_on() as second:
        result = forked(source, tmp_path / "other", task, turn=2, model=endpoint(second, other))
    assert [len(seals_in(body)) for body in bodies(second)] == [0, 1, 2]
    assert (result["notes"], second.refused) == ([], [])
    assert all(
        other in each["path"] + each["body"].get("model", "") for each in second.calls if each
    )
    if harness == "gemini-cli":
        assert json.dumps(bodies(second)[0]).count(NO_SIGNATURE) == 2
    if harness == "codex":
        assert not [
            item
            for item in bodies(second)[0]["input"]
            if "call" in item.get("type", "") and item.get("id", "").startswith("fc_")
        ]

    model.script = by_the_hint
    forked(source, tmp_path / "chat", task, turn=2, say=HINT, model=model.settings)
    assert {request["model"] for request in model.requests} == {model.settings["name"]}
    assert len({tuple(hinted(request)) for request in model.requests}) == 1
    assert not [
        m for request in model.requests for m in request["messages"] if "reasoning" in " ".join(m)
    ]
    (replayed,) = sealrun.replay(tmp_path / "chat", tmp_path / "again").replays
    assert replayed["reproduced"], replayed["difference"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("harness", "name"),
    [("codex", "gpt-5.5"), ("codex", "gpt-6.1-sol"), ("claude-code", "claude-opus-5-5")],
)
def test_the_message_outlasts_a_compaction(model, tmp_path, monkeypatch, harness, name):
    monkeypatch.setattr(table, "is_openai", lambda model: "sol" in model.name)
    long = [1_000, 1_000, 150_000, 990_000]
    with Vendor(long) as first:
        task = source_run(source := tmp_path / "run", harness, endpoint(first, name))["task_id"]
    with going_on(long, 400) as same:
        forked(source, tmp_path / "said", task, turn=2, say=HINT, model=endpoint(same, name))
    sizes = [len(json.dumps(body)) for body in bodies(same)]
    assert sizes[-1] < max(sizes), "it did not compact"
    assert [len(hinted(body)) for body in bodies(same)] == [1] * len(sizes)
    if "sol" in name:
        assert [b for b in bodies(same) if b["input"][-1].get("type") == "compaction_trigger"]
        with pytest.raises(sealrun.UserError, match="In turn 5 OpenAI sealed the history"):
            sealrun.fork(source, task, tmp_path / "no", turn=5, model=model.settings)


@pytest.mark.full
@pytest.mark.parametrize("harness", [*PINS])
def test_every_harness_is_cured_by_a_message_to_another_model(model, tmp_path, harness):
    model.script = by_the_hint
    line = source_run(source := tmp_path / "run", harness, model.settings)
    assert (line["status"], line["score"]) == ("submitted", 0)
    paid, model.requests[:] = len(model.requests), []
    changes = {"turn": paid - 2, "say": HINT, "model": "scripted-other"}
    result = forked(source, tmp_path / "fork", line["task_id"], **changes)
    assert [request["model"] for request in model.requests] == ["scripted-other"] * 2
    first, second = map(hinted, model.requests)
    assert first == second and len(first) == 1
    assert not [note for note in result["notes"] if "source" in note]


@pytest.mark.full
def test_a_message_goes_to_the_lead_or_its_subagent_and_not_to_both(model, tmp_path):
    def is_helper(request):
        return "Count the hens" in str(question(request))

    def script(request):
        if is_helper(request):
            return say("Nine.") if turn(request) else shell_step(request, "echo 9")
        errand = {"description": "Count", "prompt": "Count the hens", "run_in_background": False}
        return [
            shell_step(request, "echo 252 > /output/answer.txt"),
            calls(call("Agent", subagent_type="general-purpose", **errand)),
            say("Done."),
        ][min(turn(request), 2)]

    model.script = script
    task = source_run(source := tmp_path / "run", "claude-code", model.settings)["task_id"]
    assert list(map(is_helper, model.requests)) == [False, False, True, True, False]
    for played, heard in {1: [True, False, False, True], 3: [True, False], 4: [True]}.items():
        model.requests.clear()
        result = forked(source, tmp_path / str(played), task, turn=played, say=HINT)
        assert [bool(hinted(request)) for request in model.requests] == heard
        assert not [note for note in result["notes"] if "not played" in note]
