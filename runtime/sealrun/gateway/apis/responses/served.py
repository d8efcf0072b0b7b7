"""OpenAI's Responses protocol, to and from Chat Completions."""

import json
from collections.abc import Iterator
from itertools import chain

from sealrun.core.aliases import Json
from sealrun.core.series import each, like
from sealrun.core.text import digest
from sealrun.gateway.apis.events import COMMENT, named_event
from sealrun.gateway.apis.form import has_valid_arguments
from sealrun.gateway.apis.history import (
    function_call,
    image_part,
    inline_part,
    reasoning_text,
    text_part,
)
from sealrun.gateway.apis.usage import read_usage

KEEP_ALIVE = COMMENT
error_event = named_event
LOGPROBS = "message.output_text.logprobs"  # In `include`.
STORED_STATE = ("previous_response_id", "conversation", "prompt")
CALLS = ("function_call", "custom_tool_call", "tool_search_call")
TOOL_LISTS = ("additional_tools", "tool_search_output")
COMPACTION = ("compaction", "compaction_trigger")
RESULTS = ("function_call_output", "custom_tool_call_output")
_STREAMED_LATER: Json = {"message": {"content": []}, "function_call": {"arguments": ""}}
# A freeform tool takes bare text. A chat server gets it as a function of one argument.
_FREEFORM = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def read_path(path: str) -> Json | None:
    return {} if path == "/v1/responses" else None


def picture_part(png_in_base64: str) -> Json:
    url = f"data:image/png;base64,{png_in_base64}"
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def asks_for_logprobs(request: Json) -> bool:
    return LOGPROBS in (request.get("include") or ())


def to_chat(request: Json) -> Json:
    """Tools and content that chat has no form for keep their type, and are refused later."""
    if stored := [name for name in STORED_STATE if request.get(name)]:
        raise ValueError(f"{stored[0]}: nothing is stored, so send the whole conversation")
    system = [{"role": "system", "content": text} for text in [request.get("instructions")] if text]
    messages = each(_message, input_items(request))
    tools = (_tool(name, tool) for name, (_, tool) in _flat_tools(request).items())
    chat: Json = {
        "messages": like(messages, [*system, *filter(None, messages)]),
        "tools": like(request.get("tools"), tools),
        "reasoning_effort": (request.get("reasoning") or {}).get("effort"),
        "verbosity": (request.get("text") or {}).get("verbosity"),
        "max_tokens": request.get("max_output_tokens"),
    }
    chat |= {name: request.get(name) for name in ("parallel_tool_calls", "temperature", "top_p")}
    if asks_for_logprobs(request):
        chat |= {"logprobs": True, "top_logprobs": request.get("top_logprobs") or 0}
    choice = request.get("tool_choice")
    if isinstance(choice, str):
        chat["tool_choice"] = choice
    elif choice and choice["type"] in ("function", "custom"):
        name = _flat_name(choice.get("namespace"), choice["name"])
        chat["tool_choice"] = {"type": "function", "function": {"name": name}}
    shape = dict((request.get("text") or {}).get("format") or {})
    if (kind := shape.pop("type", "text")) != "text":
        chat["response_format"] = {"type": kind} | ({kind: shape} if shape else {})
    return chat


def input_items(request: Json) -> list[Json]:
    items = request["input"]
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def is_own_tool(tool: Json) -> bool:
    is_own_search = tool["type"] == "tool_search" and tool.get("execution") == "client"
    return is_own_search or tool["type"] in ("function", "custom")


def _flat_name(namespace: str | None, name: str) -> str:
    flat = f"{namespace}__{name}" if namespace else name
    return flat if len(flat) <= 64 else f"{flat[:55]}_{digest(flat)[:8]}"  # Chat's longest name.


def _flat_tools(request: Json) -> dict[str, tuple[str | None, Json]]:
    """Each tool and its namespace, by the name that the model sees."""
    flat = {}
    for tool in chain(request.get("tools") or (), *each(_listed_tools, input_items(request))):
        namespace = tool["name"] if tool["type"] == "namespace" else None
        for member in tool["tools"] if namespace else [tool]:
            flat[_flat_name(namespace, member.get("name", member["type"]))] = namespace, member
    return flat


def _listed_tools(item: Json) -> list[Json]:
    return list(item["tools"]) if item.get("type") in TOOL_LISTS else []


def _tool(name: str, tool: Json) -> Json:
    if not is_own_tool(tool):
        return tool
    description = tool.get("description") or ""
    parameters = tool.get("parameters") or {"type": "object", "properties": {}}
    if tool["type"] == "custom":
        parameters = _FREEFORM
        description += "\nPut the whole text in the argument `input`."
        if grammar := (tool.get("format") or {}).get("definition"):
            description += f" Its grammar:\n{grammar}"
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _message(item: Json) -> Json | None:
    kind = item.get("type", "message")
    if kind == "message":
        return {"role": item["role"], "content": _content(item["content"])}
    if kind in CALLS:
        return {"role": "assistant", "content": None, "tool_calls": [call_to_chat(item)]}
    if kind in RESULTS:
        return {
            "role": "tool",
            "tool_call_id": item["call_id"],
            "content": _content(item["output"]),
        }
    if kind == "tool_search_output":
        found = ", ".join(_flat_tools({"input": [item]})) or "none"
        return {"role": "tool", "tool_call_id": item["call_id"], "content": f"Now loaded: {found}"}
    if kind in ("reasoning", "additional_tools", "configuration_update"):
        return None  # history.Reasoning restores the original reasoning.
    if kind in COMPACTION:
        return {"role": "user", "content": [inline_part(kind, item.get("encrypted_content", ""))]}
    if kind == "agent_message":  # From one of Codex's subagents to another.
        return {"role": "user", "content": _content(item["content"])}
    return {"role": "user", "content": [{"type": kind}]}


def call_to_chat(item: Json) -> Json:
    if item["type"] == "tool_search_call":
        return function_call(item["call_id"], "tool_search", json.dumps(item["arguments"]))
    freeform = item["type"] == "custom_tool_call"
    arguments = json.dumps({"input": item["input"]}) if freeform else item["arguments"]
    return function_call(
        item["call_id"], _flat_name(item.get("namespace"), item["name"]), arguments
    )


def _content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Json) -> Json:
    if part["type"] in ("input_text", "output_text", "refusal"):
        return text_part(part["refusal" if part["type"] == "refusal" else "text"])
    if sealed := part.get("encrypted_content") or part.get("file_data"):
        return inline_part(part["type"], sealed)
    return image_part(part.get("image_url") or "") if part["type"] == "input_image" else part


def from_chat(response: Json, request: Json) -> Json:
    choice = response["choices"][0]
    message, id = choice["message"], digest(response)[:24]
    output: list[Json] = []
    if thought := reasoning_text(message):
        output.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": thought}]})
    if message["content"]:
        part = {"type": "output_text", "text": message["content"], "annotations": []}
        part |= {"logprobs": choice["logprobs"].get("content")} if "logprobs" in choice else {}
        output.append(
            {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
        )
    tools = _flat_tools(request)
    output += [_call_item(call, tools) for call in message.get("tool_calls", ())]
    cut = choice["finish_reason"] == "length"
    used = read_usage(response.get("usage"), None)
    return {
        "id": f"resp_{id}",
        "object": "response",
        "created_at": 0,
        "model": request.get("model", ""),
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [item | {"id": f"item_{id}_{index}"} for index, item in enumerate(output)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": used.input_tokens,
            "input_tokens_details": {
                "cached_tokens": used.cached_tokens,
                "cache_write_tokens": used.cache_write_tokens,
            },
            "output_tokens": used.output_tokens,
            "output_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
            "total_tokens": used.tokens,
        },
    }


def _call_item(call: Json, tools: dict[str, tuple[str | None, Json]]) -> Json:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    namespace, tool = tools.get(name, (None, {}))
    item = {"call_id": call["id"], "name": tool.get("name", name), "status": "completed"}
    item |= {"namespace": namespace} if namespace else {}
    if tool.get("type") == "tool_search":
        query = json.loads(arguments) if has_valid_arguments(call) else {}
        search = {"type": "tool_search_call", "execution": "client", "status": "completed"}
        return search | {"call_id": call["id"], "arguments": query}
    if tool.get("type") != "custom":
        return item | {"type": "function_call", "arguments": arguments}
    try:
        text = str(json.loads(arguments)["input"])
    except (ValueError, RecursionError, LookupError, TypeError):
        text = arguments
    return item | {"type": "custom_tool_call", "input": text}


def event_stream(reply: Json) -> bytes:
    return b"".join(
        named_event(event | {"type": f"response.{event['type']}", "sequence_number": number})
        for number, event in enumerate(events(reply))
    )


def events(reply: Json) -> Iterator[Json]:
    opening: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "created", "response": opening}
    for index, item in enumerate(reply["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        empty = _STREAMED_LATER.get(item["type"], {})
        yield {"type": "output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "function_call":
            yield place | {"type": "function_call_arguments.delta", "delta": item["arguments"]}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield place | whole | {"type": "function_call_arguments.done"}
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            at = place | {"content_index": number}
            yield at | {"type": "content_part.added", "part": part | {"text": ""}}
            if part["type"] == "output_text":
                told = at | {"logprobs": part.get("logprobs") or []}
                yield told | {"type": "output_text.delta", "delta": part["text"]}
                yield told | {"type": "output_text.done", "text": part["text"]}
            yield at | {"type": "content_part.done", "part": part}
        yield {"type": "output_item.done", "output_index": index, "item": item}
    cut = reply.get("status") == "incomplete"
    yield {"type": "incomplete" if cut else "completed", "response": reply}
