"""Where a fork's message goes, in each API. The requests are held to the vendors' own types."""

import json

import pytest

from sealrun.gateway.apis.history import portable
from sealrun.gateway.apis.table import APIS
from sealrun.gateway.fork.saying import place_after, with_message
from sealrun.store.record import CallWriter, Request, read_calls
from support.model import history_problem
from support.wires import check_request

HINT = "Mind the units."


def request_in(api, opening, rounds, system="You work alone", tools=("bash",)):
    """Each round is a reply with two calls, and their results. All run the same command."""
    turns = [APIS[api].layout.user_turn(opening)]
    for ids in ([f"c{n}a", f"c{n}b"] for n in rounds):
        turns += ROUNDS[api](ids)
    shape = {"type": "object"}
    if api == "gemini":
        declared = [{"functionDeclarations": [{"name": n}]} for n in tools]
        return {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": turns,
            "tools": declared,
        }
    common = {"model": "m", "stream": True}
    if api == "messages":
        own = [{"name": n, "input_schema": shape} for n in tools]
        return common | {"system": system, "messages": turns, "tools": own, "max_tokens": 9}
    if api == "responses":
        own = [{"type": "function", "name": n, "parameters": shape, "strict": False} for n in tools]
        return common | {"instructions": system, "input": turns, "tools": own}
    own = [{"type": "function", "function": {"name": n}} for n in tools]
    return common | {"messages": [{"role": "system", "content": system}, *turns], "tools": own}


MADE = {"name": "bash", "arguments": "{}"}
ROUNDS = {
    "chat": lambda ids: [
        {
            "role": "assistant",
            "tool_calls": [{"id": i, "type": "function", "function": MADE} for i in ids],
        },
        *({"role": "tool", "tool_call_id": i, "content": "ok"} for i in ids),
    ],
    "responses": lambda ids: [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        *({"type": "function_call", "call_id": i, **MADE} for i in ids),
        *({"type": "function_call_output", "call_id": i, "output": "ok"} for i in ids),
    ],
    "messages": lambda ids: [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": i, "name": "bash", "input": {}} for i in ids],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": i} for i in ids]},
    ],
    "gemini": lambda ids: [
        {"role": "model", "parts": [{"functionCall": {"name": "bash"}} for _ in ids]},
        {"role": "user", "parts": [{"functionResponse": {"name": "bash"}} for _ in ids]},
    ],
}


def in_chat(api, request):
    asked = APIS[api].served.to_chat(request)
    return asked | {"messages": portable(asked["messages"])}


@pytest.mark.parametrize("turn", [0, 2])
@pytest.mark.parametrize("api", APIS)
def test_the_message_keeps_its_place_and_reaches_no_other_conversation(tmp_path, api, turn):
    writer = CallWriter(tmp_path)
    for count in range(4):
        writer.begin(Request(in_chat(api, request_in(api, "Add them", range(count))), "agent"))
    writer.close()
    place = place_after(turn, read_calls(tmp_path), [])

    def replies_before(*arguments, step=0, **more):
        changed = with_message(APIS[api], request_in(api, *arguments, **more), HINT, place, step)
        if api != "gemini":
            check_request(api, changed)
        if api == "messages":
            assert [t["role"] == "user" for t in changed["messages"]][::2] == [True] * (
                len(arguments[1]) + 1
            )
        messages = in_chat(api, changed)["messages"]
        assert history_problem(messages) is None
        roles = [message["role"] for message in messages]
        found = (n for n, message in enumerate(messages) if HINT in json.dumps(message))
        return [roles[:n].count("assistant") for n in found]

    assert [replies_before("Add them", range(count)) for count in (turn, 3, 5)] == [[turn]] * 3
    assert replies_before("A summary so far", []) == replies_before("A summary so far", [7]) == [0]
    assert replies_before("Look around", [8], system="You help a lead") == []
    assert replies_before("Look around", [8, 9], tools=["read"]) == []
    assert replies_before("The next step", [0, 1, 2], step=1) == []
    assert replies_before("Look around", [], tools=["read"]) == []
    assert replies_before("Add them", [], system="Write a title", tools=[]) == []
    assert replies_before("The next step", [9], step=1) == []
    if api != "gemini":  # Which has no ids here, so it goes by the number of replies alone.
        assert replies_before("A summary so far", [1, 2]) == [turn // 2]
