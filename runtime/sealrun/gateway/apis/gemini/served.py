"""Google's Gemini protocol (generateContent), to and from Chat Completions."""

import json
import re
from functools import lru_cache
from itertools import chain
from typing import Any

from pydantic.alias_generators import to_camel

from sealrun.core.aliases import Json
from sealrun.core.series import Fold, each, folded, like
from sealrun.core.text import digest
from sealrun.gateway.apis.effort import effort_of_budget
from sealrun.gateway.apis.events import unnamed_event
from sealrun.gateway.apis.form import has_valid_arguments, prompt_size, reading
from sealrun.gateway.apis.history import (
    function_call,
    image_part,
    inline_part,
    reasoning_text,
    text_part,
)
from sealrun.gateway.apis.usage import read_usage

KEEP_ALIVE = b"\n\n"  # Google's Python SDK takes a comment for the start of an error.
event_stream = unnamed_event
_PATH = re.compile(r"/v1(?:beta|alpha)?/models/(.+):(generateContent|streamGenerateContent)")
COUNT_PATH = re.compile(r"/v1(?:beta|alpha)?/models/.+:countTokens")
_CHOICES = {"ANY": "required", "NONE": "none"}
_SETTINGS = {
    **{name: to_camel(name) for name in ("temperature", "top_p", "top_k", "seed")},
    **{name: to_camel(name) for name in ("presence_penalty", "frequency_penalty")},
    "max_tokens": "maxOutputTokens",
    "logprobs": "responseLogprobs",
    "top_logprobs": "logprobs",
}
_FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
_URL_SAFE = str.maketrans("-_", "+/")  # Google's Python SDK writes bytes in the other alphabet.
_camel = lru_cache(maxsize=256)(to_camel)


def read_path(path: str) -> Json | None:
    named = _PATH.fullmatch(path)
    return {"model": named[1], "stream": named[2].startswith("stream")} if named else None


def picture_part(png_in_base64: str) -> Json:
    return {"inlineData": {"mimeType": "image/png", "data": png_in_base64}}


def error_event(error: Json) -> bytes:
    return unnamed_event({"error": error["error"]})


def fields_of(value: Json | None) -> Json:
    """The protocol takes each field's name in camel case or with underscores."""
    return {_camel(name): field for name, field in (value or {}).items() if field is not None}


def to_chat(request: Json) -> Json:
    """Tools and content that chat has no form for keep their type, and are refused later."""
    request = fields_of(request)
    config = fields_of(request.get("generationConfig"))
    system = [_part(fields_of(p)) for p in request.get("systemInstruction", {}).get("parts", ())]
    opening = [{"role": "system", "content": system}] if system else []
    turns, groups = request["contents"], each(_tools, request.get("tools", ()))
    chat: Json = {
        "messages": like(turns, opening + folded(_Conversation, turns).messages),
        "tools": like(groups, chain.from_iterable(groups)),
        "stop": config.get("stopSequences") or None,
    }
    chat |= {ours: config.get(its) for ours, its in _SETTINGS.items()}
    thinking = fields_of(config.get("thinkingConfig"))
    level = thinking.get("thinkingLevel", "").lower()
    chat["reasoning_effort"] = level or effort_of_budget(thinking.get("thinkingBudget"))
    calling = fields_of(fields_of(request.get("toolConfig")).get("functionCallingConfig"))
    chat["tool_choice"] = _CHOICES.get(calling.get("mode", "").upper())
    if chat["tool_choice"] == "required" and len(calling.get("allowedFunctionNames", ())) == 1:
        forced = {"name": calling["allowedFunctionNames"][0]}
        chat["tool_choice"] = {"type": "function", "function": forced}
    if shape := config.get("responseJsonSchema") or _schema(config.get("responseSchema")):
        schema = {"name": "output", "schema": shape}
        chat["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif config.get("responseMimeType") == "application/json":
        chat["response_format"] = {"type": "json_object"}
    return chat


def count_tokens(request: Json) -> Json:
    """An estimate, at four bytes a token. No provider is asked, so it is free and replays."""
    with reading("gemini"):
        asked = to_chat(fields_of(request).get("generateContentRequest", request))
        return {"totalTokens": prompt_size(asked["messages"], asked["tools"]) // 4}


def _tools(group: Json) -> list[Json]:
    group, tools = fields_of(group), []
    for declared in map(fields_of, group.pop("functionDeclarations", ())):
        shape = declared.get("parametersJsonSchema") or _schema(declared.get("parameters"))
        function = {"name": declared["name"], "description": declared.get("description", "")}
        function["parameters"] = shape or {"type": "object", "properties": {}}
        tools.append({"type": "function", "function": function})
    return tools + [{"type": kind} for kind in group]


def _schema(shape: Json | None) -> Json:
    """Google's dialect of OpenAPI, as JSON Schema."""
    schema = fields_of(shape)
    schema.pop("propertyOrdering", None)
    is_nullable = schema.pop("nullable", False)
    if kind := schema.get("type", "").lower():
        schema["type"] = [kind, "null"] if is_nullable else kind
    for name, value in schema.items():
        if name == "properties":
            schema[name] = {key: _schema(inner) for key, inner in value.items()}
        elif name == "items":
            schema[name] = _schema(value)
        elif name == "anyOf":
            schema[name] = list(map(_schema, value))
        elif re.fullmatch(r"(min|max)(Items|Length|Properties)", name):
            schema[name] = int(value)  # Sent as text.
    return schema


class _Conversation(Fold[Json]):
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._awaited: dict[str, str] = {}  # Names of calls, by id. Ids are optional on the wire.
        self._turns = 0

    def add(self, item: Json) -> None:
        awaited, number = self._awaited, self._turns
        self._turns += 1
        parts: list[Json] = []
        calls: list[Json] = []
        for part in map(fields_of, item["parts"]):
            if call := part.get("functionCall"):
                id = call.get("id") or f"call_{number}_{len(calls)}"
                awaited[id] = call["name"]
                arguments = json.dumps(call.get("args") or {}, ensure_ascii=False)
                calls.append(function_call(id, call["name"], arguments))
            elif result := part.get("functionResponse"):
                by_name = (id for id, name in awaited.items() if name == result["name"])
                id = result["id"] if result.get("id") in awaited else next(by_name, "")
                del awaited[id]
                content = [text_part(_result_text(result.get("response")))]
                content += [_part(fields_of(inner)) for inner in result.get("parts") or ()]
                self.messages.append({"role": "tool", "tool_call_id": id, "content": content})
            elif not part.get("thought") and part.keys() - {"thoughtSignature"}:
                parts.append(_part(part))  # history.Reasoning restores the thoughts.
        if parts or calls:
            role = "assistant" if item.get("role") == "model" else "user"
            self.messages.append({"role": role, "content": parts or None, "tool_calls": calls})


def _result_text(response: Any) -> str:
    match response:
        case {"output": str(text), **others} if not others:
            return text
    return json.dumps(response, ensure_ascii=False)


def _part(part: Json) -> Json:
    if "text" in part:
        return text_part(part["text"])
    inline = fields_of(part.get("inlineData"))
    if inline.get("mimeType", "").startswith("image/"):
        return image_part(f"data:{inline['mimeType']};base64,{inline['data'].translate(_URL_SAFE)}")
    return inline_part(inline["mimeType"], inline["data"]) if inline else {"type": min(part)}


def _candidate(entry: Json) -> Json:
    return {"token": entry.get("token"), "logProbability": entry.get("logprob")}


def from_chat(response: Json, request: Json) -> Json:
    choice = response["choices"][0]
    message = choice["message"]
    parts: list[Json] = []
    if thought := reasoning_text(message):
        parts.append({"text": thought, "thought": True})
    if message["content"]:
        parts.append({"text": message["content"]})
    for call in message.get("tool_calls", ()):
        function = call["function"]
        # With no arguments, the harness tells the model what the tool needs.
        args = json.loads(function["arguments"]) if has_valid_arguments(call) else {}
        parts.append({"functionCall": {"id": call["id"], "name": function["name"], "args": args}})
    used = read_usage(response.get("usage"), None)
    candidate = {
        "index": 0,
        "content": {"role": "model", "parts": parts},
        "finishReason": _FINISH_REASONS.get(choice["finish_reason"], "STOP"),
    }
    if entries := choice.get("logprobs", {}).get("content"):
        tops = ([_candidate(top) for top in each.get("top_logprobs") or ()] for each in entries)
        candidate["logprobsResult"] = {
            "chosenCandidates": list(map(_candidate, entries)),
            "topCandidates": [{"candidates": top} for top in tops],
        }
    return {
        "responseId": digest([response, len(request["contents"])])[:24],
        "modelVersion": request.get("model", ""),
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": used.input_tokens,
            "cachedContentTokenCount": used.cached_tokens,
            "candidatesTokenCount": max(0, used.output_tokens - used.reasoning_tokens),
            "thoughtsTokenCount": used.reasoning_tokens,
            "totalTokenCount": used.tokens,
        },
    }
