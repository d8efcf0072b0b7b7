"""Google's generateContent. Only a harness that speaks it is sent this way."""

import json
from collections.abc import Iterable
from urllib.parse import quote

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.chat.wire import extend_lists
from sealrun.gateway.apis.history import function_call
from sealrun.gateway.apis.turns import BROKEN_OFF, Stage, chat_reply


def url(model: ModelSettings) -> str:
    """Its Chat Completions lie one folder below."""
    name = quote(model.name.removeprefix("models/"), safe="")
    return f"{model.base_url.removesuffix('/openai')}/models/{name}:streamGenerateContent?alt=sse"


def headers(key: str, model: ModelSettings) -> dict[str, str]:
    return {"x-goog-api-key": key}


def is_last(event: Json) -> bool:
    return False  # Usage may follow the finish reason.


def stage(event: Json) -> Stage | None:
    return None


def assemble(events: Iterable[Json], request: Json) -> Json:
    reply: Json = {}
    candidate: Json = {}
    parts: list[Json] = []
    logprobs: Json = {}
    for event in events:
        if event.get("error"):
            return {"error": event["error"], "usage": _usage(reply)}
        reply |= event
        for piece in event.get("candidates", ())[:1]:
            candidate |= piece
            parts += piece.get("content", {}).get("parts", ())
            extend_lists(logprobs, piece.get("logprobsResult") or {})
    if not (candidate.get("finishReason") or _block_reason(reply)):
        return BROKEN_OFF | {"usage": _usage(reply)}
    whole = candidate | {"content": {"role": "model", "parts": parts}}
    whole |= {"logprobsResult": logprobs} if logprobs else {}
    return reply | {"candidates": [whole], "usage": _usage(reply)}


def _block_reason(reply: Json) -> str | None:
    return reply.get("promptFeedback", {}).get("blockReason") and "content_filter"


def _usage(reply: Json) -> Json | None:
    if not (counts := reply.get("usageMetadata")):
        return None
    thoughts = counts.get("thoughtsTokenCount", 0)
    return {
        "prompt_tokens": counts.get("promptTokenCount", 0),
        "prompt_tokens_details": {"cached_tokens": counts.get("cachedContentTokenCount", 0)},
        "completion_tokens": counts.get("candidatesTokenCount", 0) + thoughts,
        "completion_tokens_details": {"reasoning_tokens": thoughts},
    }


def to_chat(reply: Json, request: Json) -> Json:
    candidate = {} if _block_reason(reply) else reply["candidates"][0]
    texts, thoughts, calls = [], [], []
    for part in candidate.get("content", {}).get("parts", ()):
        if made := part.get("functionCall"):
            arguments = json.dumps(made.get("args") or {}, ensure_ascii=False)
            calls.append(function_call(made.get("id", ""), made["name"], arguments))
        elif part.get("thought"):
            thoughts.append(part.get("text", ""))
        else:
            texts.append(part.get("text", ""))
    finish = _block_reason(reply) or candidate["finishReason"].lower()
    return chat_reply("".join(texts), calls, thoughts, [], finish) | {"usage": _usage(reply)}
