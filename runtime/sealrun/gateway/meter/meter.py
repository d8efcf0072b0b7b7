"""One trial's model calls: budgets, recorded replies, the record, and what an ending means."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.core.clock import Clock
from sealrun.core.control import Control
from sealrun.core.errors import system_problem
from sealrun.core.settings.schema import Limits, ModelSettings
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.stop import Stop
from sealrun.core.usage import Usage
from sealrun.gateway.apis import form
from sealrun.gateway.apis.chat import CHAT
from sealrun.gateway.apis.forwarding import Native
from sealrun.gateway.meter.budgets import Budget, Claim, Estimate
from sealrun.gateway.meter.live_call import LiveCall
from sealrun.gateway.meter.roles import AGENT as AGENT
from sealrun.gateway.meter.roles import Role
from sealrun.gateway.meter.sending import Sender
from sealrun.gateway.provider.lessons import TrialLessons
from sealrun.gateway.provider.provider import Provider
from sealrun.store.bill import Bill
from sealrun.store.events import EventLog
from sealrun.store.forks import PLAYED
from sealrun.store.record import CallWriter, RecordedReplies, Request

FindProvider = Callable[[ModelSettings], Provider]
# Changes a call of the agent's on its way out. The record keeps the request, and so its key.
Steer = Callable[
    [ModelSettings, Request, Native | None], tuple[ModelSettings, Request, Native | None]
]

MAX_MALFORMED_IN_A_ROW = 3
MAX_OVERFLOWS_IN_A_ROW = 4
# In the words that the programs look for.
OVERFLOW = "prompt is too long (context_length_exceeded). {}"
MALFORMED = "Your tool call was malformed, so it was not run ({}). Make the call again."
CUT_NOTE = "A reply was cut at the output limit"
CUT_PATIENCE = 0.5
_UNLIMITED = Limits(max_turns=None)


class Overflow(form.BadRequest):
    """The prompt does not fit, and the harness may make a shorter one."""


def _trial_is_over() -> TrialEnded:
    return TrialEnded(Status.STOPPED, "the trial is over")


class Meter:
    def __init__(
        self,
        folder: Path,
        limits: Limits,
        clock: Clock,
        control: Control,
        find_provider: FindProvider | None,  # None in a replay, which never goes live.
        recorded: RecordedReplies,
        volatile: Sequence[str] = (),  # As in Harness.
        survives_overflow: bool = False,  # The same.
        steer: Steer | None = None,
    ) -> None:
        self.malformed_tool_calls = 0
        self.cut_replies = 0
        self.was_last_cut = False  # The agent's last reply.
        self.cut_texts: set[bytes] = set()  # What the agent's model has said only in cut replies.
        self._tools_when_cut = 0
        self.dropped_thoughts = 0  # The most that one call left out.
        self.overflows: list[TrialEnded] = []  # That the harness was told of, since its last reply.
        self._reasoning: Counter[tuple[tuple[str, str], ...]] = Counter()
        self._survives_overflow = survives_overflow
        self.events = EventLog(folder)
        self._writer = CallWriter(folder)
        self._control = control
        self._roles = {AGENT: Role(AGENT, Budget(limits), clock, control.halting)}
        self._is_over = False
        self._closing = control.hanging_up.child()
        self._steer = steer
        self._find_provider = find_provider
        self._recorded = recorded
        self._volatile = volatile
        self._changed = threading.Condition()
        self._latest: Request | None = None
        self._in_flight = 0
        self._refused: set[str] = set()
        self._lessons: dict[Provider, TrialLessons] = {}  # Of each model that was called.

    @property
    def ended(self) -> TrialEnded | None:
        """Why the agent's role has ended. The others may call until `close`."""
        return self._roles[AGENT].ended

    @property
    def ending(self) -> Stop:
        return self._roles[AGENT].ending

    @property
    def reasoning(self) -> dict[str, str] | None:
        """The effort and thinking that most of the agent's prompt tokens were sent with."""
        return dict(self._reasoning.most_common(1)[0][0]) if self._reasoning else None

    def bill(self) -> Bill:
        return self._writer.bill()

    def role(self, name: str, limits: Limits = _UNLIMITED) -> Role:
        """The first use of a name sets its limits. Reaching them is no fault of the agent's."""
        with self._changed:
            if name not in self._roles:
                budget = Budget(limits, Status.TASK_ERROR)
                self._roles[name] = Role(name, budget, Clock(math.inf), self._control.halting)
                if self._is_over:
                    self._roles[name].end(_trial_is_over())
            return self._roles[name]

    def end(self, ending: TrialEnded) -> TrialEnded:
        """Ends the agent's role. The first reason stands."""
        return self._roles[AGENT].end(ending)

    def begin_step(self) -> None:
        """Lets an agent that has ended call again, on what is left of its budget and its time."""
        with self._changed:
            last = self._roles[AGENT]
            if last.ended and not self._is_over:
                self._roles[AGENT] = Role(AGENT, last.budget, last.clock, self._control.halting)
                self.was_last_cut, self.cut_texts, self.overflows = False, set(), []

    def close(self, patience: float) -> None:
        """Ends every role. Waits a little for calls in flight, since they are being paid for."""
        with self._changed:
            self._is_over = True
        self.end(_trial_is_over())
        roles = list(self._roles.values())
        has_failed = any(role.ended and role.ended.status.is_retried for role in roles)
        for role in roles:
            role.end(_trial_is_over())
        self._await_calls(patience)
        self._closing.set()  # That cuts the rest, which then record what is known.
        self._await_calls(min(patience, CUT_PATIENCE))
        self._writer.close()
        for provider in () if has_failed else list(self._lessons):
            provider.has_served(math.inf)

    def _await_calls(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, seconds)

    @contextmanager
    def passing_on(self) -> Iterator[None]:
        """This thread's reply is synced at the end, so that the disk works while the agent does.

        It is in the record before it is passed on, which is all that a kill asks.
        """
        self._writer.put_off_sync()
        try:
            yield
        finally:
            try:
                self._writer.sync()
            except OSError as error:
                self.end(self._control.halt(str(system_problem(error))))

    def complete(self, request: Json, model: ModelSettings, role: str = AGENT) -> Json:
        """Answers a Chat Completions request, or raises TrialEnded or form.BadRequest."""
        return self.send(*form.upstream_request(request, model), model, role)

    def send(
        self,
        body: Json,
        refused: list[str],
        model: ModelSettings,
        role: str = AGENT,
        native: Native | None = None,
    ) -> Json:
        """`native` may go upstream in place of `body`, which is then its form in the record."""
        with self._changed:
            self._in_flight += 1
        caller = self.role(role)
        try:
            self._note_refusals(refused)
            return self._complete(body, model, caller, native)
        except TrialEnded as ending:
            raise self.fail(caller, ending) from None
        except OSError as error:
            raise self.fail(caller, self._control.halt(str(system_problem(error)))) from None
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def fail(self, role: Role, ending: TrialEnded) -> TrialEnded:
        """An agent that is still at work cannot go on without the task's own model."""
        if role.name != AGENT:
            self.end(role.ended or ending)
        return role.end(ending)

    def _note_refusals(self, refused: list[str]) -> None:
        for what in refused:
            if what not in self._refused and len(self._refused) < 100:
                self._refused.add(what)
                self.events.add("refused", what=what[:200])

    def _complete(
        self, body: Json, model: ModelSettings, role: Role, native: Native | None
    ) -> Json:
        for _ in range(MAX_MALFORMED_IN_A_ROW):
            request = Request(body, role.name, self._volatile, self._latest)
            self._latest = request = self._recorded.as_recorded(request)
            ending = self._call(request, model, role, native)
            if ending["kind"] != "malformed":
                break
            # The provider kept the call to itself, so no harness can tell the model.
            told = MALFORMED.format(ending["message"])
            body, native = CHAT.layout.with_user_text(body, told), native and native.told(told)
        if ending["kind"] == "reply":
            response: Json = ending["response"]
            return response
        status, what = {
            "late": (Status.TIME_LIMIT, ""),  # In a replay: the time ran out during this call.
            "overflow": (Status.CONTEXT_LIMIT, ""),
            "refusal": (Status.REFUSED, "the model or its filter declined: "),
            "malformed": (Status.NO_ANSWER, "the model's tool calls stayed malformed. "),
        }[ending["kind"]]
        if status is Status.CONTEXT_LIMIT and role.name == AGENT and self._survives_overflow:
            self.overflows.append(TrialEnded(status, ending["message"]))
            if len(self.overflows) <= MAX_OVERFLOWS_IN_A_ROW:
                raise Overflow(OVERFLOW.format(ending["message"]))
        is_its_own = role.name == AGENT or status is Status.TIME_LIMIT
        raise TrialEnded(status if is_its_own else Status.PROVIDER_ERROR, what + ending["message"])

    def _call(
        self, request: Request, model: ModelSettings, role: Role, native: Native | None
    ) -> Json:
        role.require_going()
        is_agent, estimate, find = role.name == AGENT, Estimate(request.body), self._find_provider
        live = request
        if is_agent and self._steer:
            model, live, native = self._steer(model, request, native)
        with role.budget.turn(
            lambda: estimate.claim(find(model)) if find else Claim(), role.ending
        ):
            role.require_going()
            number = self._writer.begin(request)
            take = self._recorded.take if is_agent else self._recorded.take_exact
            if ending := take(request.key):
                role.reused += 1
                ending = {k: v for k, v in ending.items() if k != "call"} | {"reused": True}
                self._writer.add(call=number, **ending)
                # A resumed agent gets no more time than one that was never interrupted.
                role.clock.charge(ending["seconds"])
            elif find is None:
                raise TrialEnded(Status.STOPPED, f"model call {number + 1} is not in the record")
            else:
                provider, known = find(model), self._lessons
                lessons = known.get(provider) or known.setdefault(provider, TrialLessons())
                sender = Sender(
                    role, provider, self._control, estimate, self._writer, number, self._closing
                )
                ending = LiveCall(sender, lessons, live, native).run(model.weights)
            role.budget.add(usage := Usage.model_validate(ending.get("usage") or {}))
            if PLAYED in ending:  # Free, but a fork gets no more room than its source had.
                role.budget.add(Usage.model_validate(ending[PLAYED]["usage"] or {}))
        if ending["kind"] == "reply":
            ending = ending | {"response": form.tidy_response(ending["response"], request.key)}
        counted = self._count(request, ending, usage) if is_agent else []
        notes = [*ending.get("notes", ()), *counted]
        for note in notes:
            self.events.note(note if is_agent else f"For the {request.role}: {note}")
            if self._find_provider and note != CUT_NOTE:
                self._find_provider(model).say_once(note)
        if ending.get("late"):
            raise TrialEnded(Status.TIME_LIMIT, f"used all {role.clock.limit:g} s")
        return ending

    def _count(self, request: Request, ending: Json, usage: Usage) -> list[str]:
        """Adds an ending of the agent's to the trial's figures. Returns what the summary says."""
        with self._changed:
            if ending["kind"] != "reply":
                self.malformed_tool_calls += ending["kind"] == "malformed"
                return []
            message = ending["response"]["choices"][0]["message"]
            calls = message.get("tool_calls", ())
            self.malformed_tool_calls += sum(not form.has_valid_arguments(c) for c in calls)
            self.overflows.clear()
            self.dropped_thoughts = max(self.dropped_thoughts, ending.get("dropped_thoughts", 0))
            self._reasoning[tuple(ending.get("reasoning", {}).items())] += usage.input_tokens + 1
            is_cut = bool(ending.get("cut"))
            self.cut_replies += is_cut
            tools = len(request.body.get("tools") or ())
            said = (message["content"] or "").encode(errors="replace").strip()
            if is_cut:
                self.was_last_cut, self._tools_when_cut = True, tools
                self.cut_texts.add(said)
            else:  # One with fewer tools may be a side call, such as for a title.
                self.was_last_cut &= tools < self._tools_when_cut
                self.cut_texts.discard(said)
        return [CUT_NOTE] * is_cut
