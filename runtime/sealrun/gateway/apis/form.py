"""Chat Completions, the gateway's own form: what may go upstream, and what comes back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.series import Fold, each, folded, like
from sealrun.core.settings.schema import OPENAI_URL, SAMPLING, ModelSettings
from sealrun.gateway.apis.turns import parts_of

# All else is dropped: an unknown field can switch on a provider's tools, or raise the price.
HARNESS_FIELDS = (
    *("tool_choice", "parallel_tool_calls", "stop", "response_format", *SAMPLING),
    *("top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("logit_bias", "verbosity", "thinking", "enable_thinking", "thinking_budget"),
)
LOGPROBS = ("logprobs", "top_logprobs")  # These go on only where the first is true.
MESSAGE_FIELDS = (
    *("role", "content", "name", "tool_calls", "tool_call_id"),
    *("reasoning_content", "reasoning", "reasoning_details"),
)
REMOTE_FIELDS = ("web_search_options", "search_parameters", "plugins", "mcp_servers", "container")
MIN_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS = 256, 1_000_000
REMOVED = "[removed: only text and inline images can be sent]"
CANNOT_SEE = "[this model cannot see images]"
# What reading JSON of the wrong shape raises.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


class BadRequest(Exception):
    """The harness sent something that is not a request."""


@contextmanager
def reading(api: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise BadRequest(f"malformed {api} request ({error!r:.300})") from None


def upstream_request(request: Json, model: ModelSettings) -> tuple[Json, list[str]]:
    """The request as the provider gets it, and a list of what was refused."""
    refused = [f"the field {name}" for name in REMOTE_FIELDS if name in request]
    try:
        given = request["messages"]
        checked = folded(_Checked, given if isinstance(given, list) else list(given), model.images)
        offered = request.get("tools") or []
        messages, tools = like(given, checked.messages), each(_own_tool, offered)
        refused += checked.refused
        if not all(tools):
            kinds = (tool["type"] for tool in offered if tool["type"] != "function")
            refused += (f"the provider-run tool {kind}" for kind in kinds)
            tools = like(tools, filter(None, tools))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise BadRequest(f"malformed messages or tools ({error!r})") from None
    if not messages:
        raise BadRequest("no messages")
    body = {name: request[name] for name in HARNESS_FIELDS if request.get(name) is not None}
    if request.get("logprobs"):
        body |= {name: request[name] for name in LOGPROBS if request.get(name) is not None}
    if isinstance(reasoning := request.get("reasoning"), dict) and reasoning.get("effort"):
        body.setdefault("reasoning_effort", reasoning["effort"])  # As OpenRouter's clients ask.
    if tools:
        body["tools"] = tools
    else:
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    for name in SAMPLING:
        if (value := getattr(model, name)) is not None:
            body[name] = value
    if limit := model.max_output_tokens or asked_limit(request):
        body[limit_field(model)] = _fitted(limit, model, messages, tools)
    body = {k: v for k, v in (body | model.extra_body).items() if k not in model.drop_fields}
    return body | {"model": model.name, "messages": messages}, refused


def _own_tool(tool: Json) -> Json:
    """Empty for one that the provider would run."""
    if tool["type"] != "function":
        return {}
    return {"type": "function", "function": dict(tool["function"])}


def limit_field(model: ModelSettings) -> str:
    usual = "max_completion_tokens" if model.base_url == OPENAI_URL else "max_tokens"
    return model.output_limit_field or usual


def asked_limit(request: Json) -> int | None:
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    if limit is not None and type(limit) is not int:
        raise BadRequest("the output limit is not a whole number")
    return min(limit, MAX_OUTPUT_TOKENS) if limit and limit > 0 else None


def overridden(request: Json, model: ModelSettings) -> Iterator[str]:
    """A note for each setting of the harness's that gives way to one of the user's."""
    asked = request | {"max_output_tokens": asked_limit(request)}
    for name in (*SAMPLING, "max_output_tokens"):
        theirs, ours = asked.get(name), getattr(model, name)
        if None not in (theirs, ours) and theirs != ours:
            yield f"the run's {name} {ours} was sent, not the harness's {json.dumps(theirs):.60}"


class _Checked(Fold[Json]):
    """Messages as they may go."""

    def __init__(self, takes_images: bool) -> None:
        self._takes_images = takes_images
        self.messages: list[Json] = []
        self.refused: list[str] = []

    def add(self, item: Json) -> None:
        message = {name: item[name] for name in MESSAGE_FIELDS if name in item}
        if not isinstance(message["role"], str):
            raise TypeError("role")
        if (content := message.get("content")) is not None and not isinstance(content, str):
            message["content"] = list(map(self._part, content))
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [_mended(call) for call in calls]
        self.messages.append(message)

    def _part(self, part: Json) -> Json:
        if part["type"] == "text":
            return {"type": "text", "text": str(part["text"])}
        image = part.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        if part["type"] != "image_url" or not str(url).startswith("data:image/"):
            self.refused.append(f"the remote or unknown content {part['type']}")
            return {"type": "text", "text": REMOVED}
        if not self._takes_images:
            return {"type": "text", "text": CANNOT_SEE}
        return {"type": "image_url", "image_url": {"url": url}}


def json_object(text: str | bytes | bytearray) -> Json | None:
    """None if the text is anything else."""
    try:
        value = quick_json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def has_valid_arguments(call: Json) -> bool:
    return json_object(call["function"]["arguments"]) is not None


def _mended(call: Json) -> Json:
    """Providers reject a history with one malformed call in it, on every later turn."""
    if has_valid_arguments(call):
        return call
    return call | {"function": call["function"] | {"arguments": "{}"}}


def _fitted(limit: int, model: ModelSettings, messages: list[Json], tools: list[Json]) -> int:
    """Servers refuse a request whose prompt and output limit together pass the window."""
    if model.context_window is None:
        return limit
    # Two bytes a token errs on the safe side.
    room = model.context_window - prompt_size(messages, tools) // 2
    floor = max(MIN_OUTPUT_TOKENS, model.context_window // 16)
    return min(limit, max(floor, room))


def prompt_size(messages: list[Json], tools: list[Json]) -> int:
    """In bytes of text, with a fixed amount for each image."""
    return (sum(each(_tool_size, tools)) or len("[]")) + sum(each(_message_size, messages))


def _tool_size(tool: Json) -> int:
    return len(json.dumps([tool]))


def _message_size(message: Json) -> int:
    size = len(json.dumps({k: v for k, v in message.items() if k != "content"}))
    for part in parts_of(message):
        size += len(part["text"].encode(errors="replace")) if "text" in part else 5000
    return size


def without_images(messages: list[Json]) -> list[Json]:
    """As plain text, since a text-only server may refuse a list of parts too."""
    return each(_as_text, messages)


def _as_text(message: Json) -> Json:
    if not isinstance(parts := message.get("content"), list):
        return message
    return message | {"content": "\n\n".join(part.get("text", CANNOT_SEE) for part in parts)}


def cut_at_stop(response: Json, stops: list[str]) -> Json:
    """Does what `stop` asks, for a provider that does not."""
    choice = response["choices"][0]
    text = (choice.get("message") or {}).get("content")
    if not isinstance(text, str) or not (found := [text.find(s) for s in stops if s and s in text]):
        return response
    message = choice["message"] | {"content": text[: min(found)], "tool_calls": None}
    finish = "stop" if was_cut(choice) else choice.get("finish_reason")
    return response | {"choices": [choice | {"message": message, "finish_reason": finish}]}


def was_cut(choice: Json) -> bool:
    return str(choice.get("finish_reason")).lower() in ("length", "max_tokens", "model_length")


def tidy_response(response: Json, call_key: str) -> Json:
    """One choice, text content, a known finish reason, and well-formed calls with unique ids."""
    choice = response["choices"][0]
    message = choice["message"] | {"role": "assistant"}
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(str(p.get("text", "")) for p in content if isinstance(p, dict))
    message["content"] = None if content is None else str(content)
    raw_calls = message.pop("tool_calls", None)
    calls: dict[str, Json] = {}
    for index, raw in enumerate(raw_calls if isinstance(raw_calls, list) else ()):
        call = raw if isinstance(raw, dict) else {}
        function = call["function"] if isinstance(call.get("function"), dict) else {}
        arguments = function.get("arguments") or "{}"
        id = call.get("id")
        if not isinstance(id, str) or not id or id in calls:
            id = f"call_{call_key[:16]}_{index}"
        calls[id] = {
            "id": id,
            "type": "function",
            "function": {
                "name": str(function.get("name") or "unnamed"),
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        if "extra_content" in call:  # Gemini's thought signature, which must come back.
            calls[id]["extra_content"] = call["extra_content"]
    if calls:
        message["tool_calls"] = list(calls.values())
    finish = "length" if was_cut(choice) else "tool_calls" if calls else "stop"
    tidy = {"index": 0, "message": message, "finish_reason": finish}
    tidy |= {"logprobs": choice["logprobs"]} if choice.get("logprobs") else {}
    return response | {"choices": [tidy]}
