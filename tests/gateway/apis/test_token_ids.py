"""--token-ids and logprobs at the gateway, with the APIs' own SDKs as the harnesses."""

import json

import anthropic
import openai
import pytest

import sealrun
from sealrun.core.statuses import TrialEnded
from sealrun.gateway.apis import table
from sealrun.gateway.provider.token_ids import INEXACT, INEXACT_IN_A_ROW_TO_STOP
from sealrun.store.record import read_bill, read_calls
from sealrun.store.tokens import unpacked
from support import runs
from support.model import KEY, call, calls, error, say, streamed
from support.token_server import TokenServer, logprob_of

HELLO = [{"role": "user", "content": "hello"}]
LOOK = {"name": "look", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": LOOK}]
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", KEY)
    with TokenServer(lambda request: say("Hi there.")) as server:
        yield server


def chat(url, stream, logprobs=False):
    asked = {"model": "m", "messages": HELLO, "tools": TOOLS}
    asked |= {"logprobs": True, "top_logprobs": 2} if logprobs else {}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as sdk:
        reply = sdk.chat.completions.create(**asked, stream=stream)
        chunks = list(reply) if stream else [reply]
    given = (choice.logprobs for chunk in chunks for choice in chunk.choices if choice.logprobs)
    return chunks, [entry.logprob for each in given for entry in each.content]


def responses(url, stream, logprobs=False):
    asked = {"model": "m", "input": "hello", "tools": [{"type": "function", **LOOK}]}
    asked |= {"include": ["message.output_text.logprobs"]} if logprobs else {}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as sdk:
        reply = sdk.responses.create(**asked, stream=stream)
        events = list(reply) if stream else [reply]
    (part,) = (events[-1].response if stream else reply).output[0].content
    told = next(e for e in events if e.type.endswith("text.delta")) if stream else part
    return events, [entry.logprob for entry in told.logprobs or ()]


def messages(url, stream):
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as sdk:
        reply = sdk.messages.create(model="m", max_tokens=99, messages=HELLO, stream=stream)
        return list(reply) if stream else [reply], []


def gemini(url, stream, logprobs=False):
    from google import genai  # Slow to import.

    asked = {"model": "m", "contents": "hello", "config": {"response_logprobs": logprobs}}
    with genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": url}) as sdk:
        ask = sdk.models.generate_content_stream if stream else sdk.models.generate_content
        (reply,) = ask(**asked) if stream else [ask(**asked)]
    result = reply.candidates[0].logprobs_result
    return [reply], [each.log_probability for each in result.chosen_candidates] if result else []


def recorded(folder):
    tokens = [call.ending.get("tokens") for call in read_calls(folder) if call.ending]
    return [each and (unpacked(each.ids()), each.logprobs) for each in tokens]


def served(model):
    return [(prompt + own, list(map(logprob_of, own))) for prompt, own in model.served]


@pytest.mark.parametrize("kind", ["vllm", "sglang", "llama"])
def test_every_api_is_recorded_and_sees_no_ids(kind, model, open_gateway, tmp_path):
    model.kind = kind
    url = open_gateway(token_ids=True, weights="step 7", name="claude-tuned")  # A maker's name.
    for ask in (chat, responses, messages, gemini):
        for stream in (False, True):
            replies, logprobs = ask(url, stream)
            assert "Hi there." in repr(replies) and not logprobs
            assert not any(str(id) in repr(replies) for id in model.served[-1][1])
    assert recorded(tmp_path) == served(model) and len(model.served) == 8
    for each in read_calls(tmp_path):
        assert each.ending["weights"] == "step 7"
        assert "logprob" not in json.dumps([each.request, each.ending["response"]])
        assert "token_ids" not in json.dumps([each.request, each.ending["response"]])


@pytest.mark.parametrize("token_ids", [False, True])
def test_a_harness_that_asks_for_logprobs_gets_them(token_ids, model, open_gateway):
    model.kind = "llama"
    model.other_paths["/v1/chat/completions"] = lambda r: model.answer({"top_logprobs": 0} | r)
    url = open_gateway(token_ids=token_ids)
    for ask in (chat, responses, gemini):
        for stream in (False, True):
            replies, logprobs = ask(url, stream, logprobs=True)
            assert logprobs == served(model)[-1][1]
            assert not (token_ids and str(model.served[-1][1][0]) in repr(replies))
    assert model.ledger[0]["top_logprobs"] == 2


def test_the_logprobs_of_a_providers_stream_reach_the_harness(model, trial):
    pieces = [{"delta": {"content": w}, "logprobs": {"content": [{"token": w}]}} for w in "ab"]
    events = [{"choices": [each]} for each in [*pieces, {"finish_reason": "stop"}]]
    model.other_paths["/v1/chat/completions"] = lambda request: streamed(events)
    (choice,) = trial().answer("chat", {"messages": HELLO, "logprobs": True})["choices"]
    assert choice["logprobs"] == {"content": [{"token": "a"}, {"token": "b"}]}


def test_a_server_that_only_streams_gives_ids_if_the_user_asks(model, open_gateway, tmp_path):
    def answer(request):
        if not (request.get("stream") and request["stream_options"]["include_usage"]):
            return error(400, "stream must be true")
        own = {"token_ids": [3], "logprobs": {"content": [{"logprob": -0.5}]}}
        first = {"prompt_token_ids": [1, 2], "choices": [{"delta": {"content": "Hi"}} | own]}
        last = {"choices": [{"finish_reason": "stop"} | own]}
        usage = {"choices": [], "usage": {"prompt_tokens": 2, "completion_tokens": 2}}
        return streamed([first, last, usage])

    model.other_paths["/v1/chat/completions"] = answer
    chat(open_gateway(token_ids=True, extra_body={"stream": True}), stream=False)
    assert recorded(tmp_path) == [([1, 2, 3, 3], [-0.5, -0.5])]


def test_at_openai_a_call_for_logprobs_goes_as_chat(model, trial, monkeypatch):
    monkeypatch.setattr(table, "is_openai", lambda model: True)
    reply = trial().answer("chat", {"messages": HELLO, "logprobs": True, "top_logprobs": 1})
    assert reply["choices"][0]["logprobs"]["content"] and len(model.requests) == 1


@pytest.mark.parametrize("words", ["logprobs are not supported", "Bad request"])
def test_a_harnesss_logprobs_give_way_with_a_note(words, model, trial):
    model.script = lambda r: error(400, words) if "logprobs" in str([*r]) else say("Hi")
    (gateway := trial()).complete({"messages": HELLO, "logprobs": True, "top_logprobs": 3})
    assert any("`logprobs` was left out" in note for note in gateway.meter.events.notes)


def test_ids_change_no_key(trial):
    keys = set()
    for changes in ({}, {"token_ids": True, "weights": "a"}):
        (gateway := trial(**changes)).complete({"messages": HELLO, "logprobs": False})
        keys.add(read_calls(gateway.folder)[0].key)
    assert len(keys) == 1


def choice(reply):
    return reply["choices"][0]


def entry(reply):
    return choice(reply)["logprobs"]["content"][0]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda reply: reply.pop("prompt_token_ids"), "no prompt ids"),
        (lambda reply: choice(reply).update(token_ids=None, logprobs=None), "no sampled ids"),
        (lambda reply: choice(reply).pop("logprobs"), "no logprobs"),
        (lambda reply: reply.pop("usage"), "no usage"),
        (lambda reply: choice(reply)["token_ids"].__setitem__(0, "a"), "malformed"),
        (lambda reply: reply["prompt_token_ids"].__setitem__(0, -1), "malformed"),
    ],
)
def test_a_reply_with_no_ids_stops_the_run_and_is_not_reused(spoil, said, model, trial):
    model.spoil = spoil
    with pytest.raises(TrialEnded, match=f"{said}.*without --token-ids"):
        (gateway := trial(token_ids=True)).complete({"messages": HELLO})
    assert gateway.control.halt_reason and len(model.requests) == 1
    assert read_bill(gateway.folder).paid.calls == 1 and recorded(gateway.folder) == []


@pytest.mark.parametrize(
    "words",
    [
        "Unknown parameter: 'return_token_ids'.",
        "Unsupported parameter: 'logprobs' is not supported with this model.",
        "Extra inputs are not permitted",
    ],
)
def test_a_refused_field_is_never_eased_away(words, model, trial):
    model.script = lambda r: error(400, words) if {"logprobs", "return_token_ids"} <= {*r} else {}
    with pytest.raises(TrialEnded, match="refuses a request for token ids"):
        (gateway := trial(token_ids=True)).complete({"messages": HELLO, "logprobs": True})
    assert gateway.control.halt_reason and not model.ledger


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("vllm", lambda reply: choice(reply)["token_ids"].pop()),
        ("vllm", lambda reply: reply["prompt_token_ids"].pop()),
        ("vllm", lambda reply: entry(reply).update(logprob=0.5)),
        ("sglang", lambda reply: choice(reply)["logprobs"]["content"].pop()),
        ("llama", lambda reply: choice(reply)["logprobs"]["content"].pop()),
        ("llama", lambda reply: entry(reply).update(logprob=None)),
        ("llama", lambda reply: reply["usage"].update(prompt_tokens=3)),
    ],
)
def test_ids_that_disagree_with_the_usage_are_not_kept(kind, spoil, model, trial):
    model.kind, gateway = kind, trial(token_ids=True)
    for model.spoil in (spoil, lambda reply: None):
        assert choice(gateway.complete({"messages": HELLO}))["message"]["content"] == "Hi there."
    assert recorded(gateway.folder) == [None, served(model)[1]]
    assert INEXACT in gateway.meter.events.notes
    model.spoil = spoil
    with pytest.raises(TrialEnded, match="no exact token ids"):
        for _ in range(INEXACT_IN_A_ROW_TO_STOP):
            gateway.complete({"messages": HELLO})
    assert len(model.ledger) == 2 + INEXACT_IN_A_ROW_TO_STOP


def test_a_rounding_error_above_zero_is_zero(model, trial):
    model.spoil = lambda reply: entry(reply).update(logprob=1e-7)
    (gateway := trial(token_ids=True)).complete({"messages": HELLO})
    assert recorded(gateway.folder)[0][1][0] == 0


def test_reused_replies_keep_their_ids_and_their_weights(model, trial):
    def converse(gateway, turns):
        history = [{"role": "user", "content": "Look around. " * 30}]
        for _ in range(turns):
            made = choice(gateway.complete({"messages": history, "tools": TOOLS}))["message"]
            result = {"role": "tool", "tool_call_id": made["tool_calls"][0]["id"], "content": "ok"}
            history = [*history, made, result]

    model.script = lambda request: calls(call("look", at=len(request["messages"])))
    (first := trial(token_ids=True, weights="old")).complete({"messages": HELLO})
    converse(first, 3)  # These calls have other numbers the second time.
    converse(second := trial(token_ids=True, weights="new", recorded=read_calls(first.folder)), 4)
    assert recorded(second.folder) == served(model)[1:] and len(model.served) == 5
    assert [c.ending["weights"] for c in read_calls(second.folder)] == ["old"] * 3 + ["new"]


def test_a_run_stops_at_the_first_reply_and_resumes_on_another_server(model, tmp_path):
    model.script, model.kind = runs.doubles_directly, "one that ignores the flag"
    flags = ["--harness", "direct", "--concurrency", 1, "--run-dir", tmp_path / "run", "--json"]
    flags += ["gsm8k", "--data", runs.doubling_tasks(tmp_path, 3), *model.flags]
    done = runs.runtime("run", *flags, "--token-ids", expect=2)
    assert "needs a recent vLLM" in done.stderr and len(model.ledger) == 1
    model.kind = "vllm"
    assert json.loads(runs.runtime("run", *flags, "--resume").stdout)["score"] == 1
    assert recorded(tmp_path / "run/tasks/t0/run_2") == served(model)[1:2]


@pytest.mark.parametrize("other", [{"api": "responses"}, {"pass_through": ["messages"]}])
def test_another_api_is_refused(other):
    with pytest.raises(ValueError, match="only in Chat Completions"):
        sealrun.ModelSettings(name="m", token_ids=True, **other)
