"""Anthropic's Messages."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.series import Fold, each, folded, like
from sealrun.core.settings.schema import DEFAULT_OUTPUT_TOKENS, ModelSettings
from sealrun.gateway.apis.history import CALL_SLOT, TEXT_SLOT, function_call
from sealrun.gateway.apis.turns import BROKEN_OFF, Stage, chat_reply, in_order, parts_of

_THOUGHT_FIELDS = {"thinking": ("thinking", "signature"), "redacted_thinking": ("data",)}
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CHOICES = {"auto": "auto", "required": "any", "none": "none"}


def headers(key: str, model: ModelSettings) -> dict[str, str]:
    own = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    if betas := model.anthropic_betas:
        own["anthropic-beta"] = ",".join(betas)
    return own


def url(model: ModelSettings) -> str:
    return f"{model.base_url}/messages"


def request(asked: Json, model: ModelSettings, dropped: Collection[str]) -> Json:
    rest = dict(asked)
    conversation = folded(_Conversation, messages := rest.pop("messages"))
    system, turns = conversation.system, like(messages, conversation.turns())
    body: Json = {"messages": turns} | ({"system": system} if system else {})
    body["max_tokens"] = rest.pop("max_completion_tokens", DEFAULT_OUTPUT_TOKENS)
    choice, in_parallel = rest.pop("tool_choice", None), rest.pop("parallel_tool_calls", None)
    if tools := rest.pop("tools", None):
        body["tools"] = each(_tool, tools)
        if choice or in_parallel is False:
            body["tool_choice"] = _choice(choice or "auto", in_parallel is not False)
    if stop := rest.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    output: Json = {}
    if effort := rest.pop("reasoning_effort", None):
        output["effort"] = effort
        body["thinking"] = {"type": "adaptive"}
    if shape := (rest.pop("response_format", None) or {}).get("json_schema"):
        output["format"] = {"type": "json_schema", "schema": shape["schema"]}
    if output := output | rest.pop("output_config", {}):
        body["output_config"] = output
    # A lone question has no later turn to repay the price of writing to the cache.
    goes_on = system or tools or len(turns) > 1
    if goes_on and "cache_control" not in dropped and model.cache_fields is None:
        # The turn before the last is where the previous call's cache ends, however far back.
        for place in [n for n in range(len(turns))[-4:] if turns[n]["role"] == "user"]:
            turns[place] = turns[place] | {"content": _cached(turns[place]["content"])}
        body |= {"system": _cached(system)} if system else {}
    return body | rest


def _cached(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]


class _Conversation(Fold[Json]):
    """Its turns alternate between the two roles."""

    def __init__(self) -> None:
        self.system: list[Json] = []
        self._turns: list[Json] = []
        self._role = ""
        self._blocks: list[Json] = []  # Of the turn that is still open.

    def add(self, item: Json) -> None:
        role = "assistant" if item["role"] == "assistant" else "user"
        blocks = list(_turn(item)) if role == "assistant" else _content(item)
        if item["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": _id(item["tool_call_id"])}
            blocks = [result | ({"content": blocks} if blocks else {})]
        if item["role"] in ("system", "developer") and not self._role:
            self.system += blocks
        elif role == self._role:
            self._blocks += blocks
        elif blocks:
            self._turns += self._open_turn()
            self._role, self._blocks = role, blocks

    def turns(self) -> list[Json]:
        return self._turns + self._open_turn()

    def _open_turn(self) -> list[Json]:
        return [{"role": self._role, "content": self._blocks}] if self._role else []


def _content(message: Json) -> list[Json]:
    blocks: list[Json] = []
    for part in parts_of(message):
        if part["type"] != "text":
            head, _, data = part["image_url"]["url"].partition(",")
            media_type = head.removeprefix("data:").partition(";")[0]
            source = {"type": "base64", "media_type": media_type, "data": data}
            blocks.append({"type": "image", "source": source})
        elif part["text"].strip():  # A blank block is refused.
            blocks.append({"type": "text", "text": part["text"]})
    return blocks


def _turn(message: Json) -> Iterator[Json]:
    for block in in_order(message):
        if block["type"] == TEXT_SLOT:
            yield {"type": "text", "text": block["text"]}
        elif block["type"] == CALL_SLOT:
            id, function = _id(block["call"]["id"]), block["call"]["function"]
            input = quick_json.loads(function["arguments"])
            yield {"type": "tool_use", "id": id, "name": function["name"], "input": input}
        elif fields := _THOUGHT_FIELDS.get(block["type"]):
            yield {"type": block["type"]} | {name: block.get(name, "") for name in fields}


def _id(id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", id)


def _tool(tool: Json) -> Json:
    function = tool["function"]
    schema = {"type": "object"} | (function.get("parameters") or {})
    about = {"description": function["description"]} if function.get("description") else {}
    return {"name": function["name"], **about, "input_schema": schema}


def _choice(choice: str | Json, in_parallel: bool) -> Json:
    if isinstance(choice, str):
        choice = {"type": _CHOICES[choice]}
    elif "function" in choice:
        choice = {"type": "tool", "name": choice["function"]["name"]}
    if in_parallel or choice["type"] == "none":
        return choice
    return choice | {"disable_parallel_tool_use": True}


def is_last(event: Json) -> bool:
    return event.get("type") == "message_stop"


def stage(event: Json) -> Stage | None:
    if event.get("type") == "content_block_start":
        return "thinking" if event["content_block"].get("type") in _THOUGHT_FIELDS else "writing"
    return "between" if event.get("type") == "content_block_stop" else None


def assemble(events: Iterable[Json], request: Json) -> Json:
    reply: Json = {}
    usage: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        kind = event.get("type")
        if event.get("error"):
            return {"error": event["error"], "usage": usage}
        if kind == "message_start":
            reply |= event["message"]
            usage |= reply.get("usage") or {}
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            for name in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                pieces[event["index"], name].append(event["delta"][name])
        elif kind == "message_delta":
            reply |= event["delta"]
            usage |= _corrections(usage, event.get("usage") or {})
    if not reply.get("stop_reason"):
        return BROKEN_OFF | {"usage": usage}
    for (index, name), texts in pieces.items():
        block, text = blocks[index], "".join(texts)
        if name != "partial_json":
            block[name] = (block.get(name) or "") + text
        elif text:
            try:
                block["input"] = quick_json.loads(text)
            except (ValueError, RecursionError):  # Cut short. The harness tells the model.
                block["input"] = text
    return reply | {"content": list(blocks.values()), "usage": usage}


def _corrections(usage: Json, later: Json) -> Json:
    """A later 0 is mostly a blank. It is meant where another input figure rose: tokens moved."""
    moved = any((later.get(name) or 0) > (usage.get(name) or 0) for name in _INPUTS)
    return {name: n for name, n in later.items() if n or (moved and n == 0 and name in _INPUTS)}


def to_chat(reply: Json, request: Json) -> Json:
    texts, thoughts, calls, layout = [], [], [], []
    for block in reply["content"]:
        if block["type"] == "text":
            texts.append(block["text"])
            layout.append({"type": TEXT_SLOT})
        elif block["type"] == "tool_use":
            input = block.get("input", {})
            arguments = input if isinstance(input, str) else json.dumps(input, ensure_ascii=False)
            calls.append(function_call(block["id"], block["name"], arguments))
            layout.append({"type": CALL_SLOT})
        elif block["type"] in _THOUGHT_FIELDS:
            thoughts.append(block.get("thinking", ""))
            layout.append(block)
    reason = reply.get("stop_reason")
    finish = "length" if reason in ("max_tokens", "model_context_window_exceeded") else reason
    return chat_reply("".join(texts), calls, thoughts, layout, finish)
