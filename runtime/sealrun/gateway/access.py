"""Lets a task's own programs, such as a verifier or a sidecar, call a model with a token."""

import re
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import ModelSettings
from sealrun.core.settings.side_models import SideModels
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.text import digest, printable
from sealrun.gateway.apis.api import Api
from sealrun.gateway.gateway import Gateway
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.meter.roles import TASK_MODEL
from sealrun.gateway.server import Handler
from sealrun.sandbox.session.connections import Connection
from sealrun.store.record import JUDGE

MAX_NAME_CHARACTERS = 200
_FLAGS = {JUDGE: "--judge-model", TASK_MODEL: "--task-model"}
_CALLERS = {JUDGE: "the verifier", TASK_MODEL: "a sidecar"}
# An address is given with /v1 or without, and a client may or may not add its own.
_API_PATH = re.compile(r".*(/(?:chat/completions|responses|messages(?:/count_tokens)?))")


class TaskModels:
    """Of one attempt. All the programs of a role share its budget."""

    def __init__(self, meter: Meter, models: SideModels) -> None:
        self.meter, self.models = meter, models
        self.verdicts: dict[str, list[Json]] = defaultdict(list)  # The judge's replies, by request.

    def serve(self, role: str) -> "ModelAccess":
        self.meter.role(role, self.models.limits)
        return ModelAccess(self, role)

    def require_no_failure(self) -> None:
        """A program may swallow an error, so what it reports after one cannot be believed."""
        for role, caller in _CALLERS.items():
            if ended := self.meter.role(role, self.models.limits).ended:
                reason = f"{caller} got no answer from its model: {ended.reason}"
                if ended.status is Status.STOPPED and not self.substitute(role):
                    reason += f" ({_FLAGS[role]} names another model for it)"
                raise TrialEnded(ended.status, reason)

    def substitute(self, role: str) -> ModelSettings | None:
        return self.models.judge if role == JUDGE else self.models.task_model


class _NoTools:
    tools = ()

    def call_tool(self, name: str, arguments: Json) -> Json:
        raise LookupError(name)

    def format_problem(self, answer: bytes) -> None:
        return None


class ModelAccess(Gateway):
    """For one sandbox, in one phase. It offers none of the task's tools."""

    def __init__(self, attempt: TaskModels, role: str) -> None:
        super().__init__(attempt.meter, attempt.models.agent, _NoTools(), role=role)
        self.token = f"sk-sealrun-{secrets.token_hex(24)}"
        self.substitute = attempt.substitute(role)
        self.calls = 0
        self.awaited: set[str] = set()  # Requests whose replies have not reached the program.
        self.is_open = True
        self._attempt = attempt
        self._asked: Counter[str] = Counter()
        self._is_reusing = False
        self._reused_before = self.meter.role(role).reused
        self._lock = threading.Lock()

    def serve(self, connection: Connection) -> None:
        """Hangs up on a caller without the token."""
        if self.is_open and self.token.encode() in connection.peek_head():
            _Handler(connection, self)

    def close(self) -> None:
        """Ends the token. Raises TrialEnded if the program had to do without a reply."""
        self.is_open = False
        self._attempt.require_no_failure()
        if self.awaited:
            reason = f"{_CALLERS[self._role]} stopped waiting before its model had answered"
            raise TrialEnded(Status.PROVIDER_ERROR, reason)

    def forget(self) -> bool:
        """For replies that the program could not use. Returns whether any were old ones."""
        for key in self._asked:
            self._attempt.verdicts.pop(key, None)
        return self._is_reusing or self.meter.role(self._role).reused > self._reused_before

    def answer(self, api: str, request: Json, headers: Mapping[str, str] | None = None) -> Json:
        """A second run of the tests gets the first one's replies. A repeat in one run is a vote."""
        if self._role != JUDGE:
            return super().answer(api, request, headers)
        with self._lock:
            self.calls += 1
            earlier = self._attempt.verdicts[key := digest([api, request])]
            if (turn := self._asked[key]) < len(earlier):
                self._asked[key], self._is_reusing = turn + 1, True
                return earlier[turn]
        reply = super().answer(api, request, headers)
        with self._lock:
            earlier.append(reply)
            self._asked[key] += 1
        return reply

    def refuse(self, reason: str) -> TrialEnded:
        return self.end(TrialEnded(Status.TASK_ERROR, printable(reason, 500)))

    def _model_for(self, request: Json) -> ModelSettings:
        name, flag = request.get("model"), _FLAGS[self._role]
        name = name.strip() if isinstance(name, str) and len(name) <= MAX_NAME_CHARACTERS else ""
        if model := self.substitute:
            if name and name != model.name:
                self.meter.events.note(f"A task's calls to {printable(name)} went to {model.name}")
            return model
        if not name:
            raise self.refuse(f"the task names no model. Name one with {flag}")
        if not (model := self._attempt.models.named(name)):
            raise self.refuse(f"this run has no endpoint to ask for {name}. Give {flag}")
        return model

    def _note_overrides(self, request: Json) -> None:
        """A substitute is noted as a whole."""


class _Handler(Handler):
    gateway: ModelAccess

    def __init__(self, connection: Connection, access: ModelAccess) -> None:
        self._connection = connection
        super().__init__(connection, access)

    def do_POST(self) -> None:
        if not self.gateway.is_open:
            self.close_connection = True
            return
        try:
            super().do_POST()
        except ConnectionError:
            raise
        except Exception as error:  # Such as a missing key.
            with suppress(ConnectionError):
                self._send_error(400, self._explain(error))

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TrialEnded) and error.status.is_retried:
            ending = self.gateway.end(error)
        else:
            ending = self.gateway.refuse(getattr(error, "reason", None) or str(error))
        return f"the model cannot be called: {ending.status}"

    def _route(self, path: str, body: bytearray) -> None:
        usual = _API_PATH.fullmatch(path)
        if not self._route_to_model(f"/v1{usual[1]}" if usual else path, body):
            raise self.gateway.refuse(f"the gateway does not serve {path}")

    def _answer(self, api: Api, request: Json) -> None:
        self.gateway.awaited.add(digest([api.name, request]))
        super()._answer(api, request)

    def _reply_to(self, api: Api, request: Json) -> Json:
        reply = super()._reply_to(api, request)
        if not self._connection.is_gone:
            self.gateway.awaited.discard(digest([api.name, request]))
        return reply
