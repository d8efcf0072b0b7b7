"""What goes on of a Responses request."""

from sealrun.core.aliases import Json
from sealrun.core.series import each, like
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.form import CANNOT_SEE, REMOVED
from sealrun.gateway.apis.picking import if_set, picked
from sealrun.gateway.apis.responses import served as responses

MAKERS_MODELS = r"(?:^|/)(?:gpt-(?!oss)|codex-|o\d)"
HEADERS = (
    r"user-agent|originator|openai-beta|(session|thread|x-client-request)[-_]id"
    r"|x-(codex|openai-subagent|openai-internal-codex|stainless)[\w-]{0,60}"
)
_FIELDS = (
    *("instructions", "parallel_tool_calls", "text", "temperature", "top_p", "truncation"),
    *("prompt_cache_key", "client_metadata", "metadata", "stream_options", "top_logprobs"),
)
_REASONING = ("effort", "summary", "context")
_SEALED = "reasoning.encrypted_content"  # Else it is lost, since nothing is stored.


def body(request: Json, model: ModelSettings, limit: int | None) -> Json:
    if not isinstance(request.get("instructions"), str | None):
        raise TypeError("instructions")
    choice, tools = request.get("tool_choice"), _tools(request.get("tools") or [])
    is_own_choice = not isinstance(choice, dict) or choice["type"] in ("function", "custom")
    items = each(_item, responses.input_items(request), model)
    return (
        picked(request, _FIELDS)
        | if_set(temperature=model.temperature, top_p=model.top_p)
        | {
            "model": model.name,
            "input": like(items, filter(None, items)),
            "tools": like(request.get("tools"), tools),
            "tool_choice": choice if is_own_choice else None,
            "reasoning": _reasoning(request, model) or None,
            "max_output_tokens": limit,
            "store": False,
            "include": [_SEALED, *[responses.LOGPROBS] * responses.asks_for_logprobs(request)],
            "stream": True,
        }
    )


def _reasoning(holder: Json, model: ModelSettings) -> Json:
    return picked(holder.get("reasoning"), _REASONING) | if_set(effort=model.reasoning_effort)


def _tools(listed: list[Json]) -> list[Json]:
    return [
        tool | {"tools": _tools(tool["tools"])} if tool["type"] == "namespace" else tool
        for tool in listed
        if tool["type"] == "namespace" or responses.is_own_tool(tool)
    ]


def _item(item: Json, model: ModelSettings) -> Json | None:
    kind = item.get("type", "message")
    if kind in responses.TOOL_LISTS:
        return item | {"tools": _tools(item["tools"])}
    if kind == "configuration_update":
        reasoning = if_set(reasoning=item.get("reasoning") and _reasoning(item, model))
        return picked(item, ("type", "id", "text")) | reasoning
    if kind == "reasoning":  # One with only an id names a stored item, or comes from a translation.
        return item if item.get("encrypted_content") or item.get("content") else None
    if kind in (*responses.CALLS, *responses.COMPACTION):
        return item
    if kind not in ("message", "agent_message", *responses.RESULTS):
        return {"role": "user", "content": REMOVED}
    name = "output" if kind in responses.RESULTS else "content"
    if isinstance(content := item[name], str):
        return item
    return item | {name: [_part(part, model) for part in content]}


def _part(part: Json, model: ModelSettings) -> Json:
    if part["type"] in ("input_text", "output_text", "refusal", "encrypted_content"):
        return part
    if part["type"] == "input_file" and part.get("file_data"):
        return picked(part, ("type", "file_data", "filename", "detail"))
    if part["type"] != "input_image" or not str(part.get("image_url")).startswith("data:image/"):
        return {"type": "input_text", "text": REMOVED}
    if not model.images:
        return {"type": "input_text", "text": CANNOT_SEE}
    return {"detail": "auto"} | picked(part, ("type", "image_url", "detail"))


def for_harness(reply: Json) -> Json:
    list(responses.events(reply))
    return reply
