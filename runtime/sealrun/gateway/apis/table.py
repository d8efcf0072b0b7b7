"""The model APIs that the gateway speaks, and which of them a provider is called in."""

from urllib.parse import urlsplit

from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.api import Api, Target
from sealrun.gateway.apis.chat import CHAT
from sealrun.gateway.apis.gemini import GEMINI
from sealrun.gateway.apis.messages import MESSAGES
from sealrun.gateway.apis.responses import RESPONSES

APIS: dict[str, Api] = {api.name: api for api in (CHAT, RESPONSES, MESSAGES, GEMINI)}
TARGETS = {name: api for name, api in APIS.items() if isinstance(api, Target)}

_CHAT_ONLY = {"frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "n", "verbosity"}


def is_openai(model: ModelSettings) -> bool:
    return f".{urlsplit(model.base_url).hostname}".endswith(".api.openai.com")


def first_target(model: ModelSettings) -> Target:
    """What calls are translated into, until the provider asks for another."""
    if model.api or model.token_ids:
        return TARGETS[model.api or CHAT.name]
    needs_chat = model.seed is not None or _CHAT_ONLY & model.extra_body.keys()
    if is_openai(model) and not needs_chat:
        return RESPONSES
    return MESSAGES if urlsplit(model.base_url).hostname == "api.anthropic.com" else CHAT


def forwards_to_openai(model: ModelSettings) -> bool:
    return is_openai(model) and first_target(model) is RESPONSES and model.pass_through != ()
