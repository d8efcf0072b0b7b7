"""Calls that go untranslated to a provider that speaks the harness's own API.

Only what is listed goes on. An unknown field or header could have the provider fetch or run
something, keep the conversation, or charge a price that the meter does not know.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import SAMPLING, ModelSettings
from sealrun.gateway.apis.api import Api, Filter
from sealrun.gateway.apis.picking import replaced

_HEADER_VALUE = re.compile(r"[ -~]{1,8000}")
MAX_HEADERS = 40


@dataclass(frozen=True)
class Native:
    """A request as the harness sent it."""

    api: Api
    request: Json
    all_headers: Mapping[str, str] = field(default_factory=dict)

    def told(self, text: str) -> "Native":
        return replace(self, request=self.api.layout.with_user_text(self.request, text))


class Forwarded:
    """What goes on of it."""

    def __init__(self, native: Native, filter: Filter) -> None:
        self.api, self._native, self._filter = native.api, native, filter

    def body(self, model: ModelSettings, limit: int | None) -> Json:
        request = self._native.request
        unwanted = [name for name in SAMPLING if name in model.drop_fields]
        model = model.model_copy(update=dict.fromkeys(unwanted)) if unwanted else model
        body = self._filter.body(request, model, limit)
        for path in (path for name in unwanted for path in self.api.layout.paths_of(name)):
            body = replaced(body, path, None)
        if not body["tools"] and request.get("tools") != []:
            del body["tools"]
        return {k: v for k, v in (body | model.extra_body).items() if v is not None}

    def headers(self) -> dict[str, str]:
        kept = [
            (name.lower(), value)
            for name, value in self._native.all_headers.items()
            if re.fullmatch(self._filter.HEADERS, name.lower(), re.ASCII)
            and _HEADER_VALUE.fullmatch(value)
        ]
        return dict(kept[:MAX_HEADERS])

    def with_reply(self, response: Json, reply: Json) -> Json:
        """The chat form, with the reply itself as `native`."""
        return response | {"native": self._filter.for_harness(reply)}


def may_speak(model: ModelSettings, api: Api) -> bool:
    """Relays and clouds serve a maker's models in the maker's API too, so that is tried first."""
    is_left_open = model.api is None and model.pass_through is None and not model.token_ids
    needs_seed = model.seed is not None and "seed" not in api.layout.sampling
    return is_left_open and not (model.extra_body or needs_seed) and api.is_makers_model(model)
