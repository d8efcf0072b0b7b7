"""Chat Completions, as OpenAI and most other servers speak it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from sealrun.core.aliases import Json
from sealrun.core.series import each
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.chat.tool_calls import ToolCalls
from sealrun.gateway.apis.history import REASONING_FIELDS, layout_of
from sealrun.gateway.apis.turns import BROKEN_OFF, Stage

_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


def headers(key: str, model: ModelSettings) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def url(model: ModelSettings) -> str:
    return f"{model.base_url}/chat/completions"


def request(asked: Json, model: ModelSettings, dropped: Collection[str]) -> Json:
    messages = each(_readable, asked["messages"])
    usage = {"stream_options": {"include_usage": True}} if asked.get("stream") else {}
    return _cache_fields(model) | usage | asked | {"messages": messages}


def _readable(message: Json) -> Json:
    """Another wire's reasoning is not."""
    return without_thinking(message) if layout_of(message) else message


def without_thinking(turn: Json) -> Json:
    return {name: value for name, value in turn.items() if name not in REASONING_FIELDS}


def _cache_fields(model: ModelSettings) -> Json:
    """Claude caches only when asked to, and each relay has its own way of asking."""
    if model.cache_fields is not None:
        return {}
    if urlsplit(model.base_url).hostname == "ai-gateway.vercel.sh":
        return {"providerOptions": {"gateway": {"caching": "auto"}}}
    return {"cache_control": {"type": "ephemeral"}} if "anthropic/" in model.name else {}


def is_last(event: Json) -> bool:
    return False  # Usage may follow the finish reason, so only [DONE] is.


def stage(event: Json) -> Stage | None:
    """There are no blocks here. A thought, shown or not, comes before all else."""
    choice = (event.get("choices") or [{}])[0]
    delta = choice.get("delta") or {}
    if choice.get("finish_reason") or delta.get("content") or delta.get("tool_calls"):
        return "between"
    if any(map(delta.get, REASONING_FIELDS)):
        return "thinking"
    return "unseen" if delta.get("role") else None


def assemble(events: Iterable[Json], request: Json) -> Json:
    reply: Json = {}
    message: Json = {"role": "assistant", "content": None}
    texts: dict[str, list[str]] = defaultdict(list)
    calls = ToolCalls(
        {tool.get("function", {}).get("name", "") for tool in request.get("tools", ())}
    )
    per_token: Json = {}
    finish, is_whole = None, False
    for event in events:
        choices = event.get("choices") or ()
        if (request.get("n") or 1) > 1:  # The choices take turns in the stream.
            choices = [choice for choice in choices if not choice.get("index")]
        choice = choices[0] if choices else {}
        if problem := event.get("error") or choice.get("error"):
            return {"error": problem, "usage": event.get("usage") or reply.get("usage")}
        reply |= {"usage": choice["usage"]} if choice.get("usage") else {}  # Moonshot's place.
        reply |= {name: value for name, value in event.items() if value}
        extend_lists(per_token, {name: choice.get(name) for name in ("logprobs", "token_ids")})
        finish = choice.get("finish_reason") or finish
        is_whole = is_whole or bool(finish) or not event
        for name, value in (choice.get("delta") or choice.get("message") or {}).items():
            if not value:
                continue
            if name == "tool_calls":
                for piece in value:
                    calls.add(piece)
            elif name == "reasoning_details":
                for piece in value:
                    _add_to_details(message.setdefault(name, []), piece)
            elif name == "content" and isinstance(value, list):
                texts[name] += (part.get("text", "") for part in value)
            elif name in _TEXTS:
                texts[name].append(value)
            else:
                message[name] = value
        if (choice.get("delta") or {}).get("reasoning_content") == "":
            texts.setdefault("reasoning_content", [])  # DeepSeek wants even an empty one back.
    if not is_whole or "choices" not in reply:
        return BROKEN_OFF | {"usage": reply.get("usage")}
    message |= {name: "".join(pieces) for name, pieces in texts.items()}
    message |= {"tool_calls": made} if (made := calls.whole()) else {}
    choice = {"index": 0, "message": message, "finish_reason": finish} | per_token
    return reply | {"object": "chat.completion", "choices": [choice]}


def extend_lists(lists: Json, more: Json) -> None:
    for name, value in more.items():
        if isinstance(value, dict):
            extend_lists(lists.setdefault(name, {}), value)
        elif isinstance(value, list):
            lists.setdefault(name, []).extend(value)


def _add_to_details(details: list[Json], piece: Json) -> None:
    """OpenRouter streams a block's text in pieces, and signs it in the last."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    if field and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        text = (last.get(field) or "") + (piece.get(field) or "")
        last |= {name: value for name, value in piece.items() if value} | {field: text}
    else:
        details.append(piece)


def to_chat(reply: Json, request: Json) -> Json:
    usage = reply.get("usage") or reply["choices"][0].get("usage")
    return reply | {"usage": usage} if usage else reply
