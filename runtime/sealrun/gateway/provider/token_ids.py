"""Asks a server for the ids that it saw and sampled, and takes them only if they are exact."""

import math
from collections.abc import Callable
from typing import Any

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import ModelSettings
from sealrun.core.usage import Usage
from sealrun.gateway.apis.form import MALFORMED
from sealrun.store.tokens import Tokens, packed

INEXACT = "A reply's token ids were not exact, so it cannot be trained on"
INEXACT_IN_A_ROW_TO_STOP = 10
FIX = (
    "--token-ids needs a recent vLLM, SGLang or llama.cpp, with no relay before it that drops "
    "fields, and without `include_reasoning: false`. Resume with the --base-url of one, or start "
    "a new run without --token-ids."
)
_ROUNDING = 1e-3  # By which a certain token's logprob may lie above 0.
_STOP_TEXT_TOKENS = 8
_ID_FIELDS = ("prompt_token_ids", "token_ids", "response_token_ids", "__verbose")

Ask = Callable[[str, Json], Json]  # Posts to a path of llama.cpp's own. Empty if that fails.


class Inexact(Exception):
    """Says why a reply's ids cannot be used."""


class NoIds(Inexact):
    pass


def as_sent(body: Json, model: ModelSettings) -> Json:
    """Past the reach of the search that eases refused fields.

    The reply is fetched whole. SGLang refuses a stream with ids, and llama.cpp one with logprobs
    and tools. vLLM's have lost the ids of tool calls. So only the user can ask for a stream.
    """
    if model.token_ids:
        # With no `top_logprobs`, older vLLM gives no logprobs, and llama.cpp twenty for each token.
        ours = {"return_token_ids": True, "logprobs": True}
        body = {"top_logprobs": 0} | body | ours
        body = {name: value for name, value in body.items() if name not in model.drop_fields}
        if model.extra_body.get("stream"):
            return body | {"stream": True, "stream_options": {"include_usage": True}}
    elif not (body.get("logprobs") and body.get("tools")):
        return body
    return {name: value for name, value in body.items() if name not in ("stream", "stream_options")}


def read_ids(response: Json, sent: Json, usage: Usage, ask: Ask) -> Tokens:
    """Raises Inexact."""
    choice = response["choices"][0]
    try:
        entries = (choice.get("logprobs") or {}).get("content") or []
        prompt = response.get("prompt_token_ids") or choice.get("prompt_token_ids")
        sampled = choice.get("token_ids") or choice.get("response_token_ids")
        if not prompt and entries and "id" in entries[0]:
            prompt, sampled = _llamas_prompt(sent, ask), [entry["id"] for entry in entries]
        given = {"prompt ids": prompt, "sampled ids": sampled, "logprobs": entries}
        if not (usage.output_tokens or any(choice["message"].values())):
            raise Inexact("the reply is empty")
        if not entries and "timings" in response and usage.output_tokens <= _STOP_TEXT_TOKENS:
            raise Inexact("the reply has no logprobs")  # llama.cpp gives none for a stop text.
        if missing := [name for name, it in (given | {"usage": usage.tokens}).items() if not it]:
            raise NoIds(f"the reply has no {', no '.join(missing)}")
        for name, values in given.items():
            counted = usage.input_tokens if values is prompt else usage.output_tokens
            if len(values) != counted:
                raise Inexact(f"the reply has {len(values)} {name} for {counted} tokens")
        packed(sampled)
        logprobs = [_logprob(entry["logprob"]) for entry in entries]
        return Tokens([packed(prompt)], list(map(int, sampled)), logprobs)
    except (*MALFORMED, OverflowError):
        raise NoIds("the reply's ids or logprobs are malformed") from None


def _logprob(value: Any) -> float:
    if value is None or not -math.inf < value < _ROUNDING:
        raise Inexact("a logprob is not a finite number of at most 0")
    return min(float(value), 0.0)


def _llamas_prompt(sent: Json, ask: Ask) -> Any:
    """llama.cpp returns none, but offers the very two steps by which it made them."""
    text = ask("apply-template", sent).get("prompt")
    asked = {"model": sent.get("model"), "content": text, "add_special": True}
    return text and ask("tokenize", asked).get("tokens")


def without_ids(response: Json, asked: Json) -> Json:
    """For the harness and the record. Logprobs stay if the request itself asks for them."""
    choice = _without(response["choices"][0], *_ID_FIELDS)
    logprobs = choice.pop("logprobs", None)
    if asked.get("logprobs") and logprobs:
        choice["logprobs"] = _unnumbered(logprobs)
    return _without(response, *_ID_FIELDS) | {"choices": [choice]}


def _unnumbered(value: Any) -> Any:
    """llama.cpp puts an id in each entry."""
    if isinstance(value, dict):
        return {name: _unnumbered(inner) for name, inner in _without(value, "id").items()}
    return list(map(_unnumbered, value)) if isinstance(value, list) else value


def _without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
