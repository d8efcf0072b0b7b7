"""Keeps from a model the reasoning of another, which it cannot read and its provider refuses."""

import re
from collections.abc import Iterator

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.api import Api
from sealrun.gateway.apis.gemini import GEMINI
from sealrun.gateway.apis.gemini.served import fields_of
from sealrun.gateway.apis.history import REASONING_FIELDS
from sealrun.gateway.apis.messages.served import THOUGHTS
from sealrun.gateway.fork.saying import is_models

# Gemini refuses a call with no signature. Google names this one for a call that it did not make.
NO_SIGNATURE = "skip_thought_signature_validator"


class Unsealer:
    """For one model. Only what that model has issued in this trial goes back to it."""

    def __init__(self, model: ModelSettings, issued: set[int]) -> None:
        self._issued = issued
        self._is_gemini = GEMINI.is_makers_model(model)

    def remember(self, reply: Json) -> None:
        self._issued.update(_texts(reply))

    def request(self, api: Api, request: Json) -> Json:
        turns = self.turns(api, api.layout.turns_of(request))
        return request | {api.layout.turns: turns}

    def turns(self, api: Api, turns: list[Json]) -> list[Json]:
        unsealed = {
            "chat": self._message,
            "responses": self._item,
            "messages": self._blocks,
            "gemini": self._parts,
        }[api.name]
        return list(filter(None, (unsealed(turn) if is_models(turn) else turn for turn in turns)))

    def _is_own(self, value: object) -> bool:
        return bool(value) and self._issued.issuperset(_texts(value))

    def _without(self, holder: Json, *names: str) -> Json:
        return {k: v for k, v in holder.items() if k not in names or self._is_own(v)}

    def _message(self, message: Json) -> Json:
        calls = [self._without(call, "extra_content") for call in message.get("tool_calls") or ()]
        if calls and self._is_gemini and not any("extra_content" in call for call in calls):
            calls[0]["extra_content"] = {"google": {"thought_signature": NO_SIGNATURE}}
        own = self._without(message, *REASONING_FIELDS)
        if message.get("reasoning_content") == "":  # DeepSeek wants even an empty one back.
            own["reasoning_content"] = ""
        return own | ({"tool_calls": calls} if calls else {})

    def _item(self, item: Json) -> Json | None:
        """An item with an id is refused without the reasoning that led to it."""
        if item.get("type") != "reasoning":
            return self._without(item, "id")
        return item if self._is_own(item.get("encrypted_content") or item.get("content")) else None

    def _blocks(self, turn: Json) -> Json | None:
        if isinstance(turn["content"], str):
            return turn
        blocks = [
            block
            for block in turn["content"]
            if block["type"] not in THOUGHTS or self._is_own(block.get("signature", block))
        ]
        return turn | {"content": blocks} if blocks else None

    def _parts(self, turn: Json) -> Json | None:
        parts = [self._without(fields_of(part), "thoughtSignature") for part in turn["parts"]]
        parts = [p for p in parts if p and (not p.get("thought") or self._is_own(p.get("text")))]
        calls = [part for part in parts if "functionCall" in part]
        if calls and not any("thoughtSignature" in call for call in calls):
            calls[0]["thoughtSignature"] = NO_SIGNATURE
        return turn | {"parts": parts} if parts else None


def _texts(value: object) -> Iterator[int]:
    """Whichever alphabet of base 64 a client writes them in."""
    if isinstance(value, str):
        yield hash(re.sub("[-_+/=]", "", value))
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
