"""What goes on of a Messages request."""

from sealrun.core.aliases import Json
from sealrun.core.series import each, like
from sealrun.core.settings.schema import DEFAULT_OUTPUT_TOKENS, ModelSettings
from sealrun.gateway.apis.form import CANNOT_SEE, REMOVED
from sealrun.gateway.apis.messages import served as messages
from sealrun.gateway.apis.picking import if_set, picked

MAKERS_MODELS = r"claude-"
HEADERS = (
    r"user-agent|x-app|anthropic-(beta|dangerous-direct-browser-access)"
    r"|x-(claude-code|stainless)-[\w-]{1,60}"
)
_FIELDS = (
    *("tool_choice", "stop_sequences", "thinking", "temperature", "top_p", "top_k"),
    *("metadata", "cache_control"),
)
_OUTPUT = ("effort", "format", "task_budget")


def body(request: Json, model: ModelSettings, limit: int | None) -> Json:
    tools = like(request.get("tools"), filter(messages.is_own_tool, request.get("tools") or ()))
    sent = picked(request, _FIELDS) | if_set(temperature=model.temperature, top_p=model.top_p)
    if model.reasoning_effort and sent.get("thinking", {}).get("type", "disabled") == "disabled":
        sent["thinking"] = {"type": "adaptive"}
    # The other kind of edit has the server write a summary, at a cost that `usage` leaves out.
    edits = (request.get("context_management") or {}).get("edits") or ()
    edits = [edit for edit in edits if edit["type"].startswith("clear_")]
    turns = each(_turn, request["messages"], model)
    return sent | {
        "model": model.name,
        "system": _content(request.get("system") or "", model) or None,
        "messages": like(turns, filter(None, turns)),
        "tools": tools,
        "tool_choice": sent.get("tool_choice") if tools else None,
        "output_config": _output(request, model) or None,
        "context_management": {"edits": edits} if edits else None,
        "max_tokens": limit or DEFAULT_OUTPUT_TOKENS,
        "stream": True,
    }


def _output(holder: Json, model: ModelSettings) -> Json:
    return picked(holder.get("output_config"), _OUTPUT) | if_set(effort=model.reasoning_effort)


def _turn(turn: Json, model: ModelSettings) -> Json | None:
    own = {"role": turn["role"], "content": _content(turn["content"], model)}
    if own["role"] == "assistant" and not own["content"]:
        return None
    own |= picked(turn, ("clear_at",))
    return own | if_set(output_config=turn.get("output_config") and _output(turn, model))


def _content(content: str | list[Json], model: ModelSettings) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [_block(b, model) for b in content if b.get("signature") != messages.UNSIGNED]


def _block(block: Json, model: ModelSettings) -> Json:
    kind, source = block["type"], (block.get("source") or {}).get("type")
    if kind == "tool_result":
        return block | if_set(content=block.get("content") and _content(block["content"], model))
    if (kind, source) == ("image", "base64"):
        return block if model.images else {"type": "text", "text": CANNOT_SEE}
    is_inline = kind == "document" and source in ("text", "base64")
    is_own = kind in ("text", "tool_use", *messages.THOUGHTS) or messages.tool_named_in(block)
    return block if is_inline or is_own else {"type": "text", "text": REMOVED}


def for_harness(reply: Json) -> Json:
    """Arguments that were cut are text, which no harness takes."""
    content = [
        b | {"input": {}} if isinstance(b.get("input"), str) else b for b in reply["content"]
    ]
    list(messages.events(reply := reply | {"content": content}))
    return reply
