"""The client for one model. The key is read here and goes nowhere but to the endpoint."""

import logging
import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import OPENAI_URL, SCRIPTED_MODEL, ModelSettings, RetrySettings
from sealrun.core.stop import Stop
from sealrun.gateway.apis.form import MALFORMED
from sealrun.gateway.apis.table import first_target
from sealrun.gateway.provider.bounds import Bounds
from sealrun.gateway.provider.complaint import MAX_RETRY_AFTER, Complaint
from sealrun.gateway.provider.connections import is_loopback
from sealrun.gateway.provider.failures import ProviderFailure, failure_in_reply
from sealrun.gateway.provider.lessons import RunLessons
from sealrun.gateway.provider.outgoing import Outgoing
from sealrun.gateway.provider.refused import Refused
from sealrun.gateway.provider.stream import Stream, as_object
from sealrun.gateway.provider.transport import NoReply, Transport
from sealrun.gateway.provider.truncation import Window
from sealrun.gateway.scripted import Script, scripted_server

log = logging.getLogger(__name__)

# A reply may be this large. A stream wraps each token in a few hundred bytes.
REPLY_BYTES, BYTES_PER_TOKEN = 8 << 20, 512
UNLIMITED_TOKENS = 400_000  # Allowed for, where no output limit is sent.
FAILED_TASKS_TO_STOP = 5
UNTIMED_THOUGHT_SECONDS = 3600.0  # For a caller with no time limit, such as a judge.
JITTER = random.Random()  # Our own, since the shared one may be a seeded program's.
_KEY_REFUSED = (401, 403)
_Fetched = tuple[int, Mapping[str, str], Json]  # A reply's status, headers and body.


def read_key(model: ModelSettings) -> str | None:
    """From the environment, else from ./.env. A server on this machine needs none."""
    if not (name := model.api_key_env):
        return None
    key = os.environ.get(name)
    if not key and Path(".env").is_file():
        from dotenv import dotenv_values

        try:
            key = dotenv_values(".env", encoding="utf-8-sig").get(name)
        except (OSError, UnicodeDecodeError):
            raise UserError("Cannot read .env. Make it readable, and save it as UTF-8.") from None
    key = (key or "").strip()
    if not key and not is_loopback(model.base_url):
        raise UserError(
            f"No key for {model.base_url}: set {name}, in the environment or in .env, or name "
            "another variable with --api-key-env (--api-key-env '' if the server needs no key)."
        )
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{name} holds a character that no key has. Copy the key again.")
    return key or None


class CutTry(ProviderFailure):
    """We hung up on a reply that had begun. The provider may charge more than it had reported."""


@dataclass(frozen=True)
class Caller:
    """The trial that waits for a reply."""

    patience: float  # A call that is silent for this long hangs.
    hear: Callable[[], None]
    leaving: Stop


class Provider:
    """Shared by all trials, so that what one learns holds for the others, a 429 included."""

    def __init__(self, model: ModelSettings, retry: RetrySettings) -> None:
        self.model = model.with_list_prices()
        self.retry = retry
        self.lessons = RunLessons(first_target(model))
        self.window = Window(model)
        self.has_answered = False
        self.dearest_call: float | None = None
        self._key = read_key(model)
        self._wants_bearer: bool | None = None  # In place of x-api-key. None until known.
        self._lock = threading.Lock()
        self._calm_at = 0.0
        self._said: set[str] = set()
        self._failed_at: list[int] = []  # The length of each conversation that it failed.
        self._transport = Transport(model.base_url)

    def close(self) -> None:
        self._transport.close()

    def send(self, outgoing: Outgoing, caller: Caller) -> Json:
        """One try. Returns a chat response that has a message, or raises ProviderFailure."""
        status, headers, reply = self._fetch_with_key(outgoing, caller)
        response: Json = {}
        if status == 200 and not reply.get("error"):
            with suppress(*MALFORMED):
                response = outgoing.reply_to_chat(reply)
        choices = response.get("choices")
        choice = _object(choices[0] if isinstance(choices, list) and choices else None)
        failure: ProviderFailure | None
        if status != 200 or reply.get("error") or choice.get("error"):
            from sealrun.gateway.provider.classifying import classify

            error = choice if choice.get("error") else reply
            complaint = Complaint(status, error, headers, outgoing.conversation)
            if complaint.is_a_cut_reply and outgoing.api.errs_when_cut:
                return {"choices": [{"message": {}, "finish_reason": "length"}]}
            optional = {*outgoing.optional(), *["thoughts"] * outgoing.thoughts.any_left()}
            refused = Refused(outgoing.body, outgoing.api.layout, optional)
            failure = classify(complaint, refused, self.model, self.has_answered)
        elif failure := failure_in_reply(choice):
            failure.response = response
        else:
            self.has_answered = True
            self.has_served(len(outgoing.conversation))
            return response | {"choices": [choice | {"message": _object(choice.get("message"))}]}
        failure.usage = reply.get("usage") or response.get("usage")
        raise failure

    def _fetch_with_key(self, outgoing: Outgoing, caller: Caller) -> _Fetched:
        """Some servers of Messages take only a bearer token, and some refuse both headers."""
        own = outgoing.headers(outgoing.api.wire.headers(self._key or "none", self.model))
        wants_bearer = self._wants_bearer
        if "x-api-key" not in own:
            return self._fetch(own, outgoing, caller)
        bearer = dict(own)
        bearer["Authorization"] = f"Bearer {bearer.pop('x-api-key')}"
        first = self._fetch(bearer if wants_bearer else own, outgoing, caller)
        if wants_bearer is None and first[0] == 200:
            self._wants_bearer = False
        if wants_bearer is not None or first[0] not in _KEY_REFUSED:
            return first
        second = self._fetch(bearer, outgoing, caller)
        if second[0] == 200:
            self._wants_bearer = True
        return first if second[0] == 401 else second

    def _fetch(self, own: Mapping[str, str], outgoing: Outgoing, caller: Caller) -> _Fetched:
        model, wire, patience = self.model, outgoing.api.wire, caller.patience
        size = REPLY_BYTES + BYTES_PER_TOKEN * (outgoing.limit or UNLIMITED_TOKENS)
        watcher = self._transport.watcher
        bounds = Bounds(watcher, model.request_timeout, patience, size)
        thought = patience if patience < math.inf else UNTIMED_THOUGHT_SECONDS
        stream = Stream(wire, bounds, min(model.silence_timeout, patience), thought, caller.hear)
        body = quick_json.in_pieces(outgoing.body)
        try:
            url = wire.url(model)
            with (
                watcher.watching(bounds, caller.leaving),
                self._transport.post(url, body, own, bounds) as (status, headers, pieces),
            ):
                first = next((piece for piece in pieces if not piece.isspace()), b"")
                is_stream = "event-stream" in headers.get("content-type", "")
                if first.lstrip()[:1] not in b"{[" and (is_stream or first.startswith(b"data:")):
                    reply = stream.reply(chain([first], pieces), outgoing.body)
                else:
                    reply = as_object(first + b"".join(pieces))
        except NoReply as error:
            said = f"no reply from {model.base_url}: {self._without_key(str(error))}"
            is_absent = error.unreachable and not self.has_answered
            is_paid = error.cut_off and error.usage is not None
            kind = CutTry if is_paid else ProviderFailure
            failure = kind("doubtful" if is_absent or error.cut_off else "transient", said)
            failure.usage = error.usage
            if is_absent:
                fix = "Start the server, or check --base-url"
                if "CERTIFICATE_VERIFY_FAILED" in said:
                    fix = "Name a file with its certificate authority in SSL_CERT_FILE"
                failure.advice = f"Cannot connect. {fix}."
            raise failure from None
        if self._key and self._key.encode() in (text := quick_json.dumps(reply)):
            reply = quick_json.loads(self._without_key(text.decode()))
        return status, headers, reply

    def ask_beside(self, caller: Caller, path: str, body: Json) -> Json:
        """Calls a path that the server has beside /v1. Empty if that fails."""
        model, watcher = self.model, self._transport.watcher
        url = f"{model.base_url.removesuffix('/v1')}/{path}"
        own = first_target(model).wire.headers(self._key or "none", model)
        bounds = Bounds(watcher, model.request_timeout, caller.patience, 4 * REPLY_BYTES)
        with (
            suppress(NoReply),
            watcher.watching(bounds, caller.leaving),
            self._transport.post(url, [quick_json.dumps(body)], own, bounds) as (_, _, pieces),
        ):
            return as_object(b"".join(pieces))
        return {}

    def back_off(self, failed_tries: int, retry_after: float | None) -> None:
        delay = min(self.retry.max_delay, self.retry.first_delay * 2 ** min(failed_tries - 1, 30))
        delay = max(delay * JITTER.uniform(0.5, 1), min(retry_after or 0, MAX_RETRY_AFTER))
        with self._lock:
            self._calm_at = max(self._calm_at, time.monotonic() + delay)

    def seconds_until_calm(self) -> float:
        return max(0.0, self._calm_at - time.monotonic())

    def has_failed(self, messages: int) -> bool:
        """Counts a task lost at this length of conversation. True if no task seems to get past."""
        with self._lock:
            self._failed_at.append(messages)
            return len(self._failed_at) >= FAILED_TASKS_TO_STOP

    def has_served(self, messages: float) -> None:
        """A first turn that succeeds says nothing against an error that every second turn meets."""
        with self._lock:
            self._failed_at = [length for length in self._failed_at if length > messages]

    def say_once(self, note: str) -> None:
        with self._lock:
            if note not in self._said:
                self._said.add(note)
                log.warning("%s: %s.", self.model.name, note)

    def _without_key(self, text: str) -> str:
        # A short key is a placeholder such as "none", and could be a word of a real reply.
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= 12 else text


class Providers(ExitStack):
    """One client for each model, shared by every run that uses it."""

    def __init__(self, retry: RetrySettings, script: Script) -> None:
        super().__init__()
        self._retry = retry
        self._script = script  # Of the bundled model.
        self._lock = threading.Lock()
        self._by_model: dict[str, Provider] = {}
        self._latest: tuple[ModelSettings | None, str] = None, ""  # Its key is slow to make.
        self.callback(self.keep_only, ())

    def find(self, model: ModelSettings) -> Provider:
        with self._lock:
            if self._latest[0] is not model:
                self._latest = model, _client_key(model)
            key = self._latest[1]
            if key not in self._by_model:
                if model.name == SCRIPTED_MODEL and model.base_url == OPENAI_URL:
                    bundled = self.enter_context(scripted_server(self._script))
                    local = {"base_url": bundled, "api_key_env": None, "api": "chat"}
                    model = model.model_copy(update=local)
                self._by_model[key] = Provider(model, self._retry)
            return self._by_model[key]

    def keep_only(self, models: Iterable[ModelSettings]) -> None:
        """Closes the other clients. Their calls in flight go on."""
        with self._lock:
            for key in self._by_model.keys() - set(map(_client_key, models)):
                self._by_model.pop(key).close()


def _client_key(model: ModelSettings) -> str:
    return model.model_dump_json(exclude={"weights"})


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}
