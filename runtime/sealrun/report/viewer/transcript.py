"""Retells an attempt's model calls as turns, each with only what was new in it."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sealrun.core.aliases import Json
from sealrun.core.text import digest
from sealrun.core.usage import Usage
from sealrun.gateway.apis.form import tidy_response
from sealrun.gateway.apis.history import reasoning_text
from sealrun.report.conversations import Exchange, exchanges, text_of
from sealrun.report.viewer.content import Pictures, shown
from sealrun.store.record import Call

_NO_REPLY = {
    "overflow": "The context window overflowed.",
    "refusal": "The model or its provider's filter declined.",
    "malformed": "The provider could not read the model's tool call.",
}


def turns(calls: Sequence[Call], pictures: Pictures) -> list[Json]:
    """In the order of the calls. The agent's longest conversation is the one with no label."""
    every = list(exchanges(calls))
    own = Counter(each.conversation for each in every if each.call.role == "agent").most_common()
    labels = {thread: f"side conversation {n}" if n else "" for n, (thread, _) in enumerate(own)}
    unanswered: dict[int, dict[str, Json]] = defaultdict(dict)
    told = []
    for index, exchange in enumerate(every):
        call, thread = exchange.call, exchange.conversation
        rewritten, new = ([], exchange.added) if thread == index else _news(exchange)
        inputs, awaited = [], unanswered[thread]
        for message in new:
            id = shown(message.get("tool_call_id"))
            id = id if id in awaited else id.rpartition("_")[0]  # The gateway may add a suffix.
            if tool := awaited.pop(id, None):
                tool["output"] = _message(message, pictures)
            else:
                inputs.append(_message(message, pictures))
        reply = _reply(call)
        awaited |= {tool.pop("id"): tool for tool in reply.get("tools", ())}
        told.append(
            {
                "label": labels.get(thread, shown(call.role)),
                "opens": thread == index,
                "rewritten": [_message(message, pictures) for message in rewritten],
                "inputs": inputs,
                **reply,
            }
        )
    return told


def _news(exchange: Exchange) -> tuple[list[Json], list[Json]]:
    """The earlier messages that the harness has changed, and those that follow the last reply."""
    added = exchange.added
    if not exchange.dropped:
        is_echo = added and added[0]["role"] == "assistant"  # The reply, which is already shown.
        return [], added[1:] if is_echo else added
    before = set(map(digest, exchange.dropped))
    last_reply = max((i for i, m in enumerate(added) if m["role"] == "assistant"), default=None)
    if last_reply is None:
        return [], [message for message in added if digest(message) not in before]
    return [m for m in added[:last_reply] if digest(m) not in before], added[last_reply + 1 :]


def _message(message: Json, pictures: Pictures) -> Json:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    lines = [text_of(message), *(shown(made["function"]) for made in message.get("tool_calls", ()))]
    return {
        "role": shown(message["role"]),
        "text": shown("\n".join(filter(None, lines))),
        "pictures": [pictures.from_url(p["image_url"]["url"]) for p in parts if "image_url" in p],
    }


def _reply(call: Call) -> Json:
    ending = call.ending
    if not ending or ending["kind"] != "reply":
        problem = _NO_REPLY.get(ending["kind"] if ending else "", "No reply came.")
        return {"problem": problem, "is_unanswered": not ending}
    message = tidy_response(ending["response"], call.key)["choices"][0]["message"]
    usage = Usage.model_validate(ending["usage"])
    return {
        "reasoning": shown(reasoning_text(message)),
        "text": shown(message["content"]),
        "tools": [
            {
                "id": shown(made["id"]),
                "name": shown(made["function"]["name"]),
                "arguments": _arguments(made["function"]["arguments"]),
            }
            for made in message.get("tool_calls", ())
        ],
        "usage": usage_shown(usage, ending["seconds"]),
    }


def usage_shown(usage: Usage, seconds: float | None) -> Json:
    tokens = {"input": usage.input_tokens, "output": usage.output_tokens}
    return tokens | {"cost": usage.cost, "seconds": seconds}


def _arguments(text: str) -> list[list[str]]:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(text), dict):
            return named(arguments)
    return [["malformed arguments", shown(text)]]


def named(fields: Json) -> list[list[str]]:
    """Pairs of name and text, for the fields that hold something."""
    return [[shown(k), shown(v)] for k, v in fields.items() if v not in (None, [], {})]
