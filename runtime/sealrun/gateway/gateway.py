"""What one trial offers its harness: one model, in any API, and the task's own tools."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import NO_MODEL, ModelSettings
from sealrun.core.statuses import Status, TrialEnded
from sealrun.gateway.apis import form
from sealrun.gateway.apis.chat import CHAT
from sealrun.gateway.apis.forwarding import Native
from sealrun.gateway.apis.history import Reasoning, portable
from sealrun.gateway.apis.table import APIS
from sealrun.gateway.meter.meter import AGENT, Meter, Overflow
from sealrun.gateway.pictures import ATTACHED as ATTACHED
from sealrun.gateway.pictures import with_pictures
from sealrun.gateway.reader import Reader
from sealrun.sandbox.session.connections import Connection, Serve

BYTES_IN_FLIGHT = 48 << 20


class TaskSide(Protocol):
    """All that the gateway knows of the task."""

    @property
    def tools(self) -> Sequence[Json]: ...

    def call_tool(self, name: str, arguments: Json) -> Json:
        """Returns {"text": ..., "images": [data URLs]}, or raises TrialEnded."""

    def format_problem(self, answer: bytes) -> str | None: ...


class Gateway:
    """A harness on the host calls it directly, and one in a sandbox through server.py."""

    def __init__(
        self,
        meter: Meter,
        model: ModelSettings,
        task: TaskSide,
        pictures: Sequence[bytes] = (),  # Of the task's prompt.
        role: str = AGENT,
    ) -> None:
        self.meter = meter
        self.task = task
        self.model = model
        self.fault: Exception | None = None  # Its own, since the latest reply from the model.
        self.reader = Reader()
        self._pictures = pictures
        self._role = role
        self._reasoning = Reasoning()
        self._room = threading.Condition()
        self._bytes_held = 0

    @contextmanager
    def room_for(self, size: int) -> Iterator[None]:
        """Waits until the trial may hold a request of this size. Until then, the sandbox does."""
        role = self.meter.role(self._role)
        with self._room:
            role.ending.wait_until(
                self._room,
                lambda: not self._bytes_held or self._bytes_held + size <= BYTES_IN_FLIGHT,
            )
            role.require_going()
            self._bytes_held += size
        try:
            yield
        finally:
            with self._room:
                self._bytes_held -= size
                self._room.notify_all()

    def complete(self, request: Json) -> Json:
        """For a harness of ours on the host, whose history needs no mending."""
        with self._noting_faults():
            self._note_overrides(request)
            request = with_pictures(CHAT, request, self._pictures)
            reply = self.meter.complete(request, self.model, self._role)
        self.fault = None
        return reply

    def call_tool(self, name: str, arguments: Json) -> Json:
        return self.task.call_tool(name, arguments)

    def answer(self, api: str, request: Json, headers: Mapping[str, str] | None = None) -> Json:
        """Replies in the API that was asked in. Raises TrialEnded or form.BadRequest."""
        with self._noting_faults():
            request = with_pictures(APIS[api], request, self._pictures)
            reply = self._answer(Native(APIS[api], request, headers or {}))
        self.fault = None
        return reply

    def serve_with(self, serve: Serve, connection: Connection) -> None:
        with self._noting_faults():
            serve(connection)

    def end(self, ending: TrialEnded) -> TrialEnded:
        return self.meter.fail(self.meter.role(self._role), ending)

    def _answer(self, native: Native) -> Json:
        api, request = native.api, native.request
        model = self._model_for(request)
        with form.reading(api.name):
            asked = api.served.to_chat(request)
            asked["messages"] = self._reasoning.restore(portable(asked["messages"]))
            body, refused = form.upstream_request(asked, model)
        self._note_overrides(asked)
        reply = self.meter.send(body, refused, model, self._role, native)
        remembered = self._reasoning.remember(reply)
        own: Json | None = reply.get("native")
        return own or api.served.from_chat(remembered, request)

    def _model_for(self, request: Json) -> ModelSettings:
        if self.model.name == NO_MODEL:
            reason = "the task's solution calls a model. Name one with --model"
            raise TrialEnded(Status.TASK_ERROR, reason)
        return self.model

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (TrialEnded, Overflow, ConnectionError):  # None of these is the gateway's fault.
            raise
        except Exception as error:
            self.fault = error
            raise

    def _note_overrides(self, request: Json) -> None:
        for note in form.overridden(request, self.model):
            self.meter.events.note(note)
