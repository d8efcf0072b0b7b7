"""Chat Completions as a harness calls it. The gateway's own form needs no translation."""

from sealrun.core.aliases import Json
from sealrun.gateway.apis.events import COMMENT, named_event, unnamed_event
from sealrun.gateway.apis.history import image_part
from sealrun.gateway.apis.usage import read_usage

KEEP_ALIVE = COMMENT
error_event = named_event


def read_path(path: str) -> Json | None:
    return {} if path == "/v1/chat/completions" else None


def picture_part(png_in_base64: str) -> Json:
    return image_part(f"data:image/png;base64,{png_in_base64}")


def to_chat(request: Json) -> Json:
    return dict(request)


def from_chat(response: Json, request: Json) -> Json:
    """Strict clients fail on a reply that lacks a field, as the replies of many servers do."""
    used = read_usage(response.get("usage"), None)
    return {
        "id": str(response.get("id") or "chatcmpl-0"),
        "object": "chat.completion",
        "created": 0,
        "model": str(request.get("model", "")),
        "choices": response["choices"],
        "usage": {
            "prompt_tokens": used.input_tokens,
            "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
            "completion_tokens": used.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
            "total_tokens": used.tokens,
        },
    }


def event_stream(reply: Json) -> bytes:
    choice = reply["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [call | {"index": i} for i, call in enumerate(delta["tool_calls"])]
    common = reply | {"object": "chat.completion.chunk", "usage": None}
    logprobs = {"logprobs": choice["logprobs"]} if "logprobs" in choice else {}
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None} | logprobs]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": reply["usage"]},
    ]
    return b"".join(unnamed_event(common | chunk) for chunk in chunks) + b"data: [DONE]\n\n"
