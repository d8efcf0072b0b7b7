"""Anthropic's Messages protocol, to and from Chat Completions."""

import json
from collections.abc import Iterator
from itertools import chain

from sealrun.core.aliases import Json
from sealrun.core.series import each, like
from sealrun.core.text import digest
from sealrun.gateway.apis.effort import effort_of_budget
from sealrun.gateway.apis.events import named_event
from sealrun.gateway.apis.form import has_valid_arguments
from sealrun.gateway.apis.history import (
    function_call,
    image_part,
    inline_part,
    reasoning_text,
    text_part,
)
from sealrun.gateway.apis.usage import read_usage

KEEP_ALIVE = named_event({"type": "ping"})
error_event = named_event
THOUGHTS = ("thinking", "redacted_thinking")
UNSIGNED = "unsigned"  # In place of a signature, on thinking that was translated.
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def read_path(path: str) -> Json | None:
    return {} if path == "/v1/messages" else None


def picture_part(png_in_base64: str) -> Json:
    source = {"type": "base64", "media_type": "image/png", "data": png_in_base64}
    return {"type": "image", "source": source}


def to_chat(request: Json) -> Json:
    """Tools and content that chat has no form for keep their type, and are refused later."""
    system = [{"role": "system", "content": text} for text in [request.get("system")] if text]
    turns, tools = like(request["messages"], system + request["messages"]), request.get("tools")
    added = chain.from_iterable(each(_added_tools, request["messages"]))
    chat: Json = {
        "messages": like(turns, chain.from_iterable(each(_messages, turns))),
        "tools": each(_tool, like(tools, [*(tools or ()), *added])),
        "stop": request.get("stop_sequences") or None,
        "reasoning_effort": _effort(request),
    }
    chat |= {name: request.get(name) for name in ("temperature", "top_p", "top_k", "max_tokens")}
    if choice := request.get("tool_choice"):
        forced = {"type": "function", "function": {"name": choice.get("name")}}
        chat["tool_choice"] = _CHOICES.get(choice["type"], forced)
        chat["parallel_tool_calls"] = False if choice.get("disable_parallel_tool_use") else None
    if shape := (request.get("output_config") or {}).get("format"):
        schema = {"name": "output", "schema": shape["schema"]}
        chat["response_format"] = {"type": "json_schema", "json_schema": schema}
    return chat | {name: request[name] for name in ("mcp_servers", "container") if name in request}


def _effort(request: Json) -> object:
    thinking = request.get("thinking") or {}
    if thinking.get("type") == "disabled":
        return None
    effort = (request.get("output_config") or {}).get("effort")
    return effort or effort_of_budget(thinking.get("budget_tokens"))


def tool_named_in(block: Json) -> str | None:
    """The harness's own tool that a block loads, adds or removes in mid-conversation."""
    tool = block["tool"] if block["type"] in ("tool_addition", "tool_removal") else block
    if tool["type"] == "tool_reference":
        return str(tool.get("tool_name") or tool["name"])
    is_defined = tool["type"] == "tool_definition" and is_own_tool(tool["definition"])
    return str(tool["definition"]["name"]) if is_defined else None


def _added_tools(turn: Json) -> list[Json]:
    return [
        block["tool"]["definition"]
        for block in (_blocks(turn["content"]) if turn["role"] == "system" else ())
        if block["type"] == "tool_addition" and "definition" in block["tool"]
    ]


def is_own_tool(tool: Json) -> bool:
    return tool.get("type") in (None, "custom")


def _tool(tool: Json) -> Json:
    if not is_own_tool(tool):
        return {"type": tool["type"]}
    function = {"name": tool["name"], "description": tool.get("description", "")}
    return {"type": "function", "function": function | {"parameters": tool["input_schema"]}}


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [text_part(content)] if isinstance(content, str) else content or []


def _messages(turn: Json) -> list[Json]:
    messages: list[Json] = []
    parts, calls = [], []
    for block in _blocks(turn["content"]):
        if block["type"] == "tool_result":
            content = [_part(inner) for inner in _blocks(block.get("content"))]
            result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
            messages.append(result)
        elif block["type"] == "tool_use":
            arguments = json.dumps(block["input"], ensure_ascii=False)
            calls.append(function_call(block["id"], block["name"], arguments))
        elif block["type"] not in THOUGHTS:  # history.Reasoning restores the original.
            parts.append(_part(block))
    if parts or calls:
        messages.append({"role": turn["role"], "content": parts or None, "tool_calls": calls})
    return messages


def _part(block: Json) -> Json:
    source = block.get("source") or {}
    if block["type"] == "text":
        return text_part(block["text"])
    if block["type"] == "document" and source.get("type") == "text":
        return text_part(source["data"])
    if block["type"] == "image" and source["type"] == "base64":
        return image_part(f"data:{source['media_type']};base64,{source['data']}")
    if block["type"] == "document" and source.get("type") == "base64":
        return inline_part("document", source["data"])
    if name := tool_named_in(block):
        return text_part(f"[{block['type'].replace('_', ' ')}: {name}]")
    return {"type": block["type"]}


def from_chat(response: Json, request: Json) -> Json:
    choice = response["choices"][0]
    message = choice["message"]
    content: list[Json] = []
    if thought := reasoning_text(message):
        content.append({"type": "thinking", "thinking": thought, "signature": UNSIGNED})
    if message["content"]:
        content.append(text_part(message["content"]))
    for call in message.get("tool_calls", ()):
        function = call["function"]
        # With no arguments, the harness tells the model what the tool needs.
        input = json.loads(function["arguments"]) if has_valid_arguments(call) else {}
        content.append(
            {"type": "tool_use", "id": call["id"], "name": function["name"], "input": input}
        )
    used = read_usage(response.get("usage"), None)
    return {
        "id": f"msg_{digest([response, len(request['messages'])])[:24]}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model", ""),
        "content": content,
        "stop_reason": _STOP_REASONS[choice["finish_reason"]],
        "stop_sequence": None,
        "usage": {
            "input_tokens": max(
                0, used.input_tokens - used.cached_tokens - used.cache_write_tokens
            ),
            "cache_read_input_tokens": used.cached_tokens,
            "cache_creation_input_tokens": used.cache_write_tokens,
            "output_tokens": used.output_tokens,
        },
    }


def event_stream(reply: Json) -> bytes:
    return b"".join(map(named_event, events(reply)))


def events(reply: Json) -> Iterator[Json]:
    usage = reply.get("usage") or {}
    opening: Json = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": reply | opening}
    for index, block in enumerate(reply["content"]):
        fields = [name for name in ("text", "thinking", "signature") if name in block]
        empty: Json = dict.fromkeys(fields, "")
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in fields]
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {name: reply.get(name) for name in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": delta, "usage": usage}
    yield {"type": "message_stop"}
