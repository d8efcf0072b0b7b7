"""OpenAI's Responses, with nothing stored at the provider."""

from collections.abc import Collection, Iterable
from itertools import chain

from sealrun.core.aliases import Json
from sealrun.core.series import each, like
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.chat import wire as chat
from sealrun.gateway.apis.history import CALL_SLOT, TEXT_SLOT
from sealrun.gateway.apis.responses.served import CALLS, call_to_chat
from sealrun.gateway.apis.turns import BROKEN_OFF, Stage, chat_reply, in_order, parts_of

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")

headers = chat.headers


def url(model: ModelSettings) -> str:
    return f"{model.base_url}/responses"


def request(asked: Json, model: ModelSettings, dropped: Collection[str]) -> Json:
    rest = dict(asked)
    items = each(_items, rest.pop("messages"))
    body: Json = {
        "input": like(items, chain.from_iterable(items)),
        "store": False,
        "include": ["reasoning.encrypted_content"],  # Else it is lost, since nothing is stored.
    }
    if limit := rest.pop("max_tokens", None) or rest.pop("max_completion_tokens", None):
        body["max_output_tokens"] = limit
    if tools := rest.pop("tools", None):
        # Strict is the default here, and would make every optional argument a required one.
        plain = {"type": "function", "strict": False, "parameters": {"type": "object"}}
        body["tools"] = like(tools, (plain | tool["function"] for tool in tools))
    if isinstance(choice := rest.get("tool_choice"), dict) and "function" in choice:
        rest["tool_choice"] = {"type": "function", "name": choice["function"]["name"]}
    if shape := rest.pop("response_format", None):
        body["text"] = {"format": {"type": shape["type"]} | shape.get("json_schema", {})}
    if verbosity := rest.pop("verbosity", None):
        body["text"] = body.get("text", {}) | {"verbosity": verbosity}
    if effort := rest.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort}
    for name in ("text", "reasoning"):
        if name in body and isinstance(rest.get(name), dict):
            body[name] |= rest.pop(name)
    return body | rest


def _items(message: Json) -> list[Json]:
    role, content = message["role"], message.get("content") or ""
    if role == "assistant":
        return _turn(message)
    content = content if isinstance(content, str) else list(map(_part, parts_of(message)))
    if role == "tool":
        result = {"type": "function_call_output", "call_id": message["tool_call_id"]}
        return [result | {"output": content}]
    return [{"type": "message", "role": role, "content": content}]


def _turn(message: Json) -> list[Json]:
    items: list[Json] = []
    for block in in_order(message):
        if block["type"] == TEXT_SLOT:
            phase = {"phase": str(block["phase"])} if block.get("phase") else {}
            items.append({"type": "message", "role": "assistant", "content": block["text"]} | phase)
        elif block["type"] == CALL_SLOT:
            call = block["call"]
            made = {name: call["function"][name] for name in ("name", "arguments")}
            items.append({"type": "function_call", "call_id": call["id"]} | made)
        elif block["type"] == "reasoning":
            kept = {name: block[name] for name in _REASONING_FIELDS if block.get(name)}
            items.append({"summary": []} | kept)
    while items and items[-1]["type"] == "reasoning":  # Refused without the item that it led to.
        items.pop()
    return items


def _part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}


def thinking_in(item: Json) -> object:
    return item.get("encrypted_content") if item.get("type") == "reasoning" else None


def is_last(event: Json) -> bool:
    return event.get("type") in _ENDINGS


def stage(event: Json) -> Stage | None:
    if event.get("type") == "response.output_item.added":
        return "thinking" if (event.get("item") or {}).get("type") == "reasoning" else "writing"
    return "between" if event.get("type") == "response.output_item.done" else None


def assemble(events: Iterable[Json], request: Json) -> Json:
    output = []
    for event in events:
        if event.get("type") == "error" or event.get("error"):
            return {"error": event.get("error") or event}
        if event.get("type") == "response.output_item.done":
            output.append(event["item"])
        elif is_last(event):
            reply: Json = {"status": event["type"].removeprefix("response.")} | event["response"]
            return reply | {"output": reply.get("output") or output}
    return BROKEN_OFF


def to_chat(reply: Json, request: Json) -> Json:
    texts, refusals, thoughts, calls, layout = [], [], [], [], []
    for item in reply["output"]:
        if item["type"] == "message":
            texts.append("".join(part.get("text", "") for part in item["content"]))
            refusals += [part["refusal"] for part in item["content"] if part["type"] == "refusal"]
            phase = {"phase": item["phase"]} if item.get("phase") else {}
            layout.append({"type": TEXT_SLOT} | phase)
        elif item["type"] in CALLS:
            calls.append(call_to_chat(item))
            layout.append({"type": CALL_SLOT})
        elif item["type"] == "reasoning":
            thoughts += [part["text"] for part in item.get("content") or item.get("summary") or ()]
            if item.get("encrypted_content") or item.get("content"):  # An id alone is refused.
                layout.append(item)
    status = reply.get("status") or "completed"
    finish = "stop" if status == "completed" else "error"
    if status == "incomplete":
        reason = (reply.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        finish = {"max_output_tokens": "length", "content_filter": reason}.get(reason, "error")
    limit, used = request.get("max_output_tokens"), reply.get("usage") or {}
    if limit and used.get("output_tokens") == limit and reply.get("status") == "completed":
        finish = "length"  # llama.cpp does not say so.
    response = chat_reply("\n\n".join(filter(None, texts)), calls, thoughts, layout, finish)
    if refusals:
        response["choices"][0]["message"]["refusal"] = " ".join(refusals)
    return response
