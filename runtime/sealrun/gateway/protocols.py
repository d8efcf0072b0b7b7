"""Answers a model call in the protocol that the harness asked in."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sealrun.gateway import chat, messages, responses
from sealrun.gateway.history import Reasoning, portable
from sealrun.gateway.meter import Meter
from sealrun.gateway.passthrough import native_request
from sealrun.settings import ModelSettings

Json = dict[str, Any]

PATHS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}
_TO_CHAT: dict[str, Callable[[Json], Json]] = {
    "chat": dict,
    "responses": responses.to_chat,
    "messages": messages.to_chat,
}
_FROM_CHAT = {
    "chat": chat.for_client,
    "responses": responses.from_chat,
    "messages": messages.from_chat,
}


class Backbone:
    """The one model behind all of a trial's calls."""

    def __init__(self, meter: Meter, model: ModelSettings) -> None:
        self._meter = meter
        self._model = model
        self._reasoning = Reasoning()

    def answer(self, protocol: str, request: Json) -> Json:
        """Raises TrialEnded or chat.BadRequest."""
        model, native = self._model, None
        with _reading(protocol):
            asked = _TO_CHAT[protocol](request)
            asked["messages"] = self._reasoning.restore(portable(asked["messages"]))
            body, refused = chat.upstream_request(asked, model)
            if protocol in (model.pass_through or ()):
                limit = body.get("max_tokens") or body.get("max_completion_tokens")
                native = native_request(protocol, request, model, limit or model.max_output_tokens)
        reply = self._meter.send(body, refused, model, native=native)
        if native:
            own: Json = reply["native"]
            return own
        return _FROM_CHAT[protocol](self._reasoning.remember(reply), request)


@contextmanager
def _reading(protocol: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise chat.BadRequest(f"malformed {protocol} request ({error!r:.300})") from None


def event_stream(protocol: str, reply: Json) -> bytes:
    """A whole reply, retold as server-sent events. So a harness never sees a stream cut short."""
    if protocol == "chat":
        return b"".join(chat.as_event_stream(reply))
    module = responses if protocol == "responses" else messages
    return b"".join(map(named_event, module.events(reply)))


def named_event(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def keep_alive(protocol: str) -> bytes:
    return named_event({"type": "ping"}) if protocol == "messages" else b": waiting\n\n"
