"""A fork's gateway. Each leg has an ordinary one, and a call goes to the first that can play it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from sealrun.core.aliases import Json
from sealrun.gateway.apis import form
from sealrun.gateway.apis.api import Api
from sealrun.gateway.apis.chat import CHAT
from sealrun.gateway.apis.history import Reasoning
from sealrun.gateway.apis.table import APIS
from sealrun.gateway.fork.saying import with_message
from sealrun.gateway.fork.unsealing import Unsealer
from sealrun.gateway.gateway import Gateway, TaskSide
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.pictures import with_pictures
from sealrun.store.forks import Leg
from sealrun.store.played import NotPlayed, PlayedFirst


class ForkedGateway(Gateway):
    def __init__(
        self,
        meter: Meter,
        legs: Sequence[Leg],
        task: TaskSide,
        pictures: Sequence[bytes],
        played: PlayedFirst,
    ) -> None:
        super().__init__(meter, legs[-1].model, task, pictures)
        self._played = played
        self._legs = legs
        self._gateways: list[Gateway] = []
        self._unsealers: list[Unsealer | None] = []
        has_two_models = len({leg.model.name for leg in legs}) > 1
        for leg in legs:
            keyless = leg.model.model_copy(update={"api_key_env": None})
            gateway = Gateway(meter, leg.model if leg is legs[-1] else keyless, task)
            issued = played.issued.setdefault(leg.model.name, set())
            unsealer = Unsealer(leg.model, issued) if has_two_models else None
            is_first = all(
                each.model.name == leg.model.name for each in legs[: len(self._gateways)]
            )
            gateway._reasoning = _OwnReasoning(self._reasoning, unsealer, is_first)
            self._gateways.append(gateway)
            self._unsealers.append(None if is_first else unsealer)

    def complete(self, request: Json) -> Json:
        def ask(gateway: Gateway, changed: Json) -> Json:
            gateway._reasoning.remember(reply := gateway.complete(changed))
            return reply

        return self._by_the_first_leg(CHAT, request, ask)

    def answer(self, api: str, request: Json, headers: Mapping[str, str] | None = None) -> Json:
        return self._by_the_first_leg(
            APIS[api], request, lambda gateway, changed: gateway.answer(api, changed, headers)
        )

    def _by_the_first_leg(
        self, api: Api, request: Json, ask: Callable[[Gateway, Json], Json]
    ) -> Json:
        with self._noting_faults():
            request = with_pictures(api, request, self._pictures)
            for leg in self._played.legs_left:
                with suppress(NotPlayed), self._played.playing(leg, self._step):
                    reply = ask(self._gateways[leg], self._changed(api, request, leg))
                    break
            else:
                reply = ask(self._gateways[-1], self._changed(api, request, len(self._legs) - 1))
        self.fault = None
        return reply

    @cached_property
    def _step(self) -> int:
        """Each step has a gateway of its own."""
        return self._played.step

    def _changed(self, api: Api, request: Json, last: int) -> Json:
        with form.reading(api.name):
            for leg in self._legs[: last + 1]:
                if leg.say and leg.place:
                    request = with_message(api, request, leg.say, leg.place, self._step)
            unsealer = self._unsealers[last]
            return unsealer.request(api, request) if unsealer else request


class _OwnReasoning(Reasoning):
    """All legs share one memory, since the ids of calls must not repeat."""

    def __init__(self, shared: Reasoning, unsealer: Unsealer | None, is_first: bool) -> None:
        self._shared, self._unsealer, self._is_first = shared, unsealer, is_first

    def remember(self, response: Json) -> Json:
        if self._unsealer:
            self._unsealer.remember(response)
        return self._shared.remember(response)

    def restore(self, messages: list[Json]) -> list[Json]:
        messages = self._shared.restore(messages)
        if self._is_first or not self._unsealer:
            return messages
        return self._unsealer.turns(CHAT, messages)
