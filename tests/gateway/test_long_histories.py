"""Work that is taken up from the call before must give what a fresh start gives."""

import json
import random
import re

import pytest

import sealrun
from sealrun.core import quick_json
from sealrun.core.series import Fold, Series, each, folded
from sealrun.core.text import digest
from sealrun.gateway import reader
from sealrun.gateway.apis import form
from sealrun.gateway.apis.history import Reasoning, portable
from sealrun.gateway.apis.table import APIS, TARGETS
from sealrun.gateway.reader import Reader
from sealrun.store.record import Request

MODEL = sealrun.ModelSettings(name="m", base_url="http://127.0.0.1:1/v1", context_window=3000)
WORDS = ["ok", "é — 漢", '"}],', "\ud83d", "Today's date is 1 May", "(so).", "<info>x", "\\", "\n"]
VOLATILE = [r"Today's date is [^.(]+", r"<info>[^<]*"]
PICTURE = "data:image/png;base64,AAAA"


def a_message(chance):
    text = " ".join(chance.choices(WORDS, k=chance.randrange(3)))
    id = f"c{chance.randrange(30)}"
    call = {"id": id, "type": "function", "function": {"name": "bash", "arguments": '{"a": 1}'}}
    parts = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    return chance.choice(
        [
            {"role": "user", "content": text or parts},
            {"role": "system", "content": text or "x"},
            {"role": "assistant", "content": text},
            {"role": "assistant", "content": text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": text or parts},
        ]
    )


def a_gemini_turn(chance):
    call = {"functionCall": {"name": "bash", "args": {}}}
    result = {"functionResponse": {"name": "bash", "response": {"output": chance.choice(WORDS)}}}
    parts = chance.choice([[{"text": chance.choice(WORDS)}], [call], [call, result]])
    return {"role": chance.choice(["user", "model"]), "parts": parts}


def histories(chance, make, count=60):
    """Two conversations that grow by turns, and are now and then edited or cut short."""
    both = [[make(chance)], [make(chance)]]
    for _ in range(count):
        turns = both[chance.random() < 0.2]
        turns += [make(chance) for _ in range(chance.randrange(4))]
        if chance.random() < 0.3:
            turns[chance.choice([-1, chance.randrange(len(turns))])] = make(chance)
        if chance.random() < 0.05:
            del turns[1 + len(turns) // 2 :]
        yield list(turns)


def requests_in(api, chance):
    if api == "gemini":
        tools = [{"functionDeclarations": [{"name": "bash"}]}]
        return ({"contents": turns, "tools": tools} for turns in histories(chance, a_gemini_turn))
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    asked = (
        {"messages": m, "tools": tools, "max_tokens": 2000} for m in histories(chance, a_message)
    )
    return (TARGETS[api].translate(request, MODEL, ()) for request in asked)


def all_that_follows(api, request, reasoning):
    asked = api.served.to_chat(request)
    asked["messages"] = reasoning.restore(portable(asked["messages"]))
    body, refused = form.upstream_request(asked, MODEL)
    sent = [target.translate(body, MODEL, ()) for target in TARGETS.values()]
    sent += [api.forwarded.body(request, MODEL, 100)] if api.forwarded else []
    keys = [Request(body, "agent", volatile) for volatile in ((), VOLATILE)]
    steady = re.sub("|".join(VOLATILE), "", json.dumps(body["messages"], sort_keys=True))
    assert keys[1].key == digest([digest(["agent", steady]), keys[1].fields]), "as runs store it"
    wires = [json.loads(b"".join(quick_json.in_pieces(each))) for each in sent]
    assert json.dumps(wires) == json.dumps(json.loads(json.dumps(sent)))
    return body, refused, wires, keys[0].key, keys[0].prefixes


@pytest.mark.parametrize("name", APIS)
@pytest.mark.parametrize("seed", range(3))
def test_a_call_is_handled_as_if_it_were_the_first(name, seed, monkeypatch):
    monkeypatch.setattr(quick_json, "BLOCK_BYTES", 300)
    chance, api, parser, reasoning = random.Random(seed), APIS[name], Reader(), Reasoning()
    for number, request in enumerate(requests_in(name, chance)):
        raw = json.dumps(request, indent=seed or None, ensure_ascii=not seed)
        read = parser.read(
            bytearray(raw.encode(errors="backslashreplace")), (api.layout.turns, "tools")
        )
        assert read == request
        assert isinstance(read[api.layout.turns], Series) or not request[api.layout.turns]
        if request[api.layout.turns] and portable(api.served.to_chat(request)["messages"]):
            fresh = all_that_follows(api, request, reasoning)
            assert all_that_follows(api, read, reasoning) == fresh
        reply = {"content": chance.choice(WORDS), "reasoning_details": [{"type": "reasoning"}]}
        reply |= {"tool_calls": [{"id": f"c{number}"}]} if number % 3 else {}
        reasoning.remember({"choices": [{"message": reply}]})


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("edited", [{"a": True, "b": 2}, {"a": 1.0, "b": 2}, {"b": 2, "a": 1}])
def test_an_edit_that_python_calls_equal_is_sent_and_keyed(name, edited):
    def request_with(value):
        call = {"id": "c", "function": {"name": "bash", "arguments": json.dumps(value)}}
        tool = {"type": "function", "function": {"name": "bash", "parameters": value}}
        turns = [{"role": "user", "content": "go"}, {"role": "assistant", "tool_calls": [call]}]
        turns += [{"role": "tool", "tool_call_id": "c", "content": "ok"}]
        return TARGETS[name].translate({"messages": turns, "tools": [tool]}, MODEL, ())

    api, parser, before = APIS[name], Reader(), None
    for request in map(request_with, ({"a": 1, "b": 2}, edited)):
        read = parser.read(bytearray(json.dumps(request).encode()), (api.layout.turns, "tools"))
        followed, fresh = (all_that_follows(api, each, Reasoning()) for each in (read, request))
        assert json.dumps(followed) == json.dumps(fresh)
        before = Request(followed[0], "agent", previous=before)
        assert before.key == fresh[3]


def test_a_damaged_request_reads_as_it_does_whole():
    chance, parser = random.Random(0), Reader()
    good = b'{"a": 1, "messages": [{"b": "\xc3\xa9"}, {"c": [1, {}]} ,{"d": true}], "tools": [{}]}'
    pieces = [b"", b" ", b",", b"]", b"[", b"{", b"}", b"1", b'"', b"\xff", b',"messages":[{}]']
    bodies = [b"\xef\xbb\xbf" + good, good.decode().encode("utf-16"), b"[" * 9999, b"{}", b"[]"]
    for _ in range(4000):
        at = chance.randrange(len(good) + 1)
        bodies.append(good[:at] + chance.choice(pieces) + good[at + chance.randrange(3) :])
    for body in bodies:
        parser.read(good, ("messages", "tools"))
        assert repr(parser.read(body, ("messages", "tools"))) == repr(form.json_object(body)), body


def test_only_new_turns_are_worked_on_though_a_side_call_comes_between():
    seen, parser, turns = [], Reader(), []

    class Seen(Fold):
        def add(self, item):
            seen.append(item)

    def work(turns):
        read = parser.read(json.dumps({"messages": turns}).encode(), ["messages"])["messages"]
        each(seen.append, read)
        folded(Seen, read)
        return read

    for number in range(200):
        turns.append({"text": f"turn {number}"})
        first = work([*turns[:-1], turns[-1] | {"cache_control": 1}])[0]  # As Claude Code does.
        work([{"text": "Give it a title."}])
    assert len(seen) < 200 * 6
    assert first is work(turns)[0]


def test_what_a_trial_remembers_is_bounded(monkeypatch):
    monkeypatch.setattr(reader, "MAX_KNOWN_BYTES", 2500)
    parser = Reader()
    bodies = [json.dumps({"input": [{name: "x" * 1000}]}).encode() for name in "abcd"]
    firsts = [parser.read(body, ["input"])["input"][0] for body in bodies]
    again = [parser.read(body, ["input"])["input"][0] for body in reversed(bodies)]
    kept = [then is now for then, now in zip(reversed(firsts), again, strict=True)]
    assert kept == [True, True, True, False]
