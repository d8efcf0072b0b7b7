"""One live call: tries it until it is answered or fails for good, and records every try."""

import time
from functools import partial
from typing import NoReturn

from sealrun.core.aliases import Json
from sealrun.core.clock import awake_time
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.usage import Usage
from sealrun.gateway.apis.form import reading, was_cut
from sealrun.gateway.apis.forwarding import Native
from sealrun.gateway.apis.history import reasoning_text
from sealrun.gateway.meter.budgets import LIMIT_UNDER_A_CAP
from sealrun.gateway.meter.prompt_check import check_prompt
from sealrun.gateway.meter.sending import DOUBTFUL_TRIES, Sender
from sealrun.gateway.provider import token_ids
from sealrun.gateway.provider.easing import reasoning_sent
from sealrun.gateway.provider.failures import EndedByProvider, ProviderFailure
from sealrun.gateway.provider.lessons import TrialLessons
from sealrun.gateway.provider.outgoing import Outgoing
from sealrun.gateway.provider.provider import Caller, CutTry
from sealrun.gateway.provider.search import ShapeSearch
from sealrun.store.record import Request
from sealrun.store.tokens import Tokens

ONLY_REASONING = "A reply held only reasoning, which was taken as its text"
_ENDINGS = {"context": "overflow", "refusal": "refusal", "malformed": "malformed"}


class LiveCall:
    def __init__(
        self, sender: Sender, trial_lessons: TrialLessons, request: Request, native: Native | None
    ) -> None:
        self._sender, self._request = sender, request
        self._role, self._provider = sender.role, sender.provider
        is_capped = sender.control.max_cost or sender.role.budget.is_capped
        self._search = ShapeSearch(
            sender.provider.lessons,
            trial_lessons,
            request.body,
            sender.provider.model,
            native,
            LIMIT_UNDER_A_CAP if is_capped else None,
        )
        self._failures = 0
        self._doubts = 0

    def run(self, weights: str | None = None) -> Json:
        """Returns the call's ending, which is in the record by then, or raises TrialEnded."""
        ending = None
        while not ending:
            self._role.budget.require_room_for_a_try()
            with self._sender.permission():
                with reading(self._search.shape.api.name):
                    outgoing = Outgoing(self._search)
                ending = self._try(outgoing)
        if ending["kind"] == "reply":
            ending = self._unless_prompt_was_cut(ending) | ({"weights": weights} if weights else {})
        self._sender.record(**ending)
        return ending

    def _try(self, outgoing: Outgoing) -> Json | None:
        clock = self._role.clock
        self._sender.record("sent", **outgoing.for_record())
        began, wait, ending = awake_time(), clock.begin_wait(), None
        caller = Caller(clock.limit, lambda: clock.hear(wait), self._sender.closing)
        try:
            ending = self._replied(self._provider.send(outgoing, caller), outgoing, caller)
        except ProviderFailure as failure:
            ending = self._failed(failure, outgoing)
        finally:
            clock.end_wait(wait, counts=ending is not None)
        if ending:
            ending |= outgoing.changes() | ({"late": True} if clock.remaining() <= 0 else {})
            ending |= {"seconds": round(awake_time() - began, 4), "time": round(time.time(), 3)}
        return ending

    def _unless_prompt_was_cut(self, ending: Json) -> Json:
        """A reply to a cut prompt is recorded as a failure, so that no resume takes it up."""
        usage = ending["usage"]
        try:
            notes = check_prompt(self._sender, self._search, self._request, usage["input_tokens"])
        except TrialEnded as stop:
            self._sender.record("failure", message=stop.reason, usage=usage)
            raise
        return ending | {"notes": [*ending.get("notes", ()), *notes]} if notes else ending

    def _replied(self, response: Json, outgoing: Outgoing, caller: Caller) -> Json | None:
        lessons, usage = self._provider.lessons, self._sender.bill(response.get("usage"))
        is_cut = was_cut(response["choices"][0])
        if why := self._search.after_reply(usage, is_cut, [part.id for part in outgoing.parts]):
            self._sender.record("failure", message=why, usage=usage.model_dump())
            return None
        if not lessons.takes_images and "images" not in self._search.shape.omitted:
            lessons.takes_images = outgoing.has_images()
        notes, tokens = outgoing.notes(), None
        if self._provider.model.token_ids:
            tokens = self._exact_ids(response, outgoing, usage, caller)
            notes += [] if tokens else [token_ids.INEXACT]
            response = token_ids.without_ids(response, self._request.body)
        # A maker's server ends a thought rightly, and its program asks again after a bare one.
        is_makers = outgoing.forwarded and outgoing.api.is_makers_model(self._provider.model)
        if not (is_cut or is_makers) and (answered := _with_reasoning_as_text(response)):
            response, notes = answered, [*notes, ONLY_REASONING]
        ending: Json = {"kind": "reply", "response": response, "usage": usage.model_dump()}
        more = {
            "notes": notes,
            "cut": is_cut,
            "reasoning": reasoning_sent(outgoing.body, outgoing.api.layout),
            "dropped_thoughts": outgoing.thoughts.dropped,
            "tokens": tokens,
        }
        return ending | {name: value for name, value in more.items() if value}

    def _exact_ids(
        self, response: Json, outgoing: Outgoing, usage: Usage, caller: Caller
    ) -> Tokens | None:
        """A reply that stops the run is recorded as a failure, so that no resume takes it up."""
        lessons, ask = self._provider.lessons, partial(self._provider.ask_beside, caller)
        try:
            tokens = token_ids.read_ids(response, outgoing.body, usage, ask)
        except token_ids.Inexact as problem:
            if self._sender.closing.is_set:  # We may have hung up on the server ourselves.
                return None
            lessons.inexact_in_a_row += 1
            gives_none = isinstance(problem, token_ids.NoIds)
            if not gives_none and lessons.inexact_in_a_row < token_ids.INEXACT_IN_A_ROW_TO_STOP:
                return None
            reason = f"The server gives no exact token ids: {problem}. {token_ids.FIX}"
            self._sender.record("failure", message=reason, usage=usage.model_dump())
            raise self._sender.control.halt(reason, needs_fixing=True) from None
        lessons.inexact_in_a_row = 0
        return tokens

    def _failed(self, failure: ProviderFailure, outgoing: Outgoing) -> Json | None:
        usage = self._sender.bill(failure.usage).model_dump() if failure.usage else None
        standing = None
        if failure.cause == "thoughts":
            self._search.trial_lessons.stale_thoughts |= outgoing.thoughts.refused_by(failure.words)
        else:
            standing = self._search.after_failure(failure, outgoing.optional())
        if standing and standing.kind in _ENDINGS:
            kind = _ENDINGS[standing.kind]
            ending: Json = {"kind": kind, "message": str(standing), "usage": usage}
            if (response := standing.response) and self._provider.model.token_ids:
                response = token_ids.without_ids(response, self._request.body)
            return ending | ({"response": response} if response else {})
        is_cut = isinstance(failure, CutTry)
        if is_cut and usage:
            self._role.budget.add_cut_try(Usage.model_validate(usage))
        more = {"unanswered": True} if is_cut or self._sender.closing.is_set else {}
        self._sender.record("failure", message=str(failure), usage=usage, **more)
        if standing and not self._sender.closing.is_set:
            self._back_off_or_raise(standing)
        return None

    def _back_off_or_raise(self, failure: ProviderFailure) -> None:
        provider = self._provider
        if failure.kind == "fatal":
            self._sender.control.halt(str(failure), needs_fixing=True)
            raise EndedByProvider(Status.STOPPED, str(failure), failure.fix)
        if failure.kind == "rejected" and provider.model.token_ids and not provider.has_answered:
            reason = f"The server refuses a request for token ids. {token_ids.FIX} ({failure})"
            raise self._sender.control.halt(reason, needs_fixing=True)
        if failure.kind == "rejected":
            self._give_up(f"the provider rejected a request. {failure}", failure)
        self._failures += 1
        self._doubts += failure.kind == "doubtful"
        if self._failures < provider.retry.max_tries and self._doubts < DOUBTFUL_TRIES:
            provider.back_off(self._failures, failure.retry_after)
        elif failure.advice and not provider.has_answered:
            raise self._sender.control.halt(f"{failure.advice} ({failure})", needs_fixing=True)
        else:
            self._give_up(f"gave up after {self._failures} tries. {failure}", failure)

    def _give_up(self, reason: str, failure: ProviderFailure) -> NoReturn:
        ending = EndedByProvider(Status.PROVIDER_ERROR, reason, failure.fix)
        is_first = self._role.end(ending) is ending  # A task counts once, whatever its calls.
        if is_first and self._provider.has_failed(len(self._request.body["messages"])):
            self._sender.control.halt(
                f"Task after task fails at the provider. Resume once that is fixed. ({failure})",
                needs_fixing=failure.kind == "rejected",
            )
        raise ending


def _with_reasoning_as_text(response: Json) -> Json | None:
    """A server whose parser never sees the thought end files the whole answer under reasoning."""
    choice = response["choices"][0]
    message, thought = choice["message"], reasoning_text(choice["message"])
    has_answer = message.get("tool_calls") or str(message.get("content") or "").strip()
    if has_answer or not thought.strip():
        return None
    rest = {k: v for k, v in message.items() if k not in ("reasoning", "reasoning_content")}
    response = {k: v for k, v in response.items() if k != "native"}  # So it is translated back.
    return response | {"choices": [choice | {"message": rest | {"content": thought}}]}
