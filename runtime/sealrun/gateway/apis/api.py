"""What the gateway must know of a model API. Each folder beside this file describes one."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from sealrun.core.aliases import Json
from sealrun.core.series import like
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.turns import Stage


class Served(Protocol):
    """A folder's served.py: how a harness calls the gateway in this API."""

    KEEP_ALIVE: bytes

    def read_path(self, path: str) -> Json | None:
        """The fields of the request that the path states. None if it is another API's."""

    def to_chat(self, request: Json) -> Json: ...

    def from_chat(self, response: Json, request: Json) -> Json: ...

    def event_stream(self, reply: Json) -> bytes:
        """A whole reply, retold as events. So a harness never sees a stream cut short."""

    def error_event(self, error: Json) -> bytes: ...

    def picture_part(self, png_in_base64: str) -> Json: ...


class Wire(Protocol):
    """A folder's wire.py: how the gateway calls a provider in this API."""

    def url(self, model: ModelSettings) -> str: ...

    def headers(self, key: str, model: ModelSettings) -> dict[str, str]: ...

    def is_last(self, event: Json) -> bool: ...

    def stage(self, event: Json) -> Stage | None:
        """Where the stream stands after this event. None if that is unchanged."""

    def assemble(self, events: Iterable[Json], request: Json) -> Json:
        """The reply as it would have come unstreamed. It has an `error` if the stream broke off."""

    def to_chat(self, reply: Json, request: Json) -> Json:
        """Raises LookupError, TypeError or AttributeError if the reply is malformed."""


class Filter(Protocol):
    """A folder's forwarded.py: what goes on of a call that is not translated."""

    MAKERS_MODELS: str  # A pattern for their names. An endpoint that serves one may speak the API.
    HEADERS: str  # A pattern for the names of those that go on.

    def body(self, request: Json, model: ModelSettings, limit: int | None) -> Json:
        """With the run's settings in place of the harness's. A value of None is left out."""

    def for_harness(self, reply: Json) -> Json:
        """Raises if the reply cannot be retold."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where things lie in a request. A path has dots, as in `reasoning.effort`."""

    turns: str = "messages"
    content: str = "content"  # Of a turn.
    text_content: Callable[[str], object] = str
    preamble: tuple[str, ...] = ("tools",)  # What the model reads besides the turns.
    limits: tuple[str, ...]  # Of the output. With two, a provider may want either.
    efforts: tuple[str, ...]
    thinking_budgets: tuple[str, ...] = ("thinking.budget_tokens", "thinking_budget")
    sampling: Mapping[str, str] = field(default_factory=dict)  # If not under our own name.
    schemas: tuple[str, ...]
    any_json: Json | None = None  # In a schema's place, this asks for JSON of any shape.
    groups: tuple[str, ...] = ()  # Each field in these can be given up by itself.
    labels: tuple[str, ...] = ()  # They differ from call to call, and the model never sees them.
    others: tuple[str, ...] = ()  # That can be given up, besides those of the gateway's form.
    thinking_in: Callable[[Json], object] = lambda turn: None  # Sealed, as it goes back.
    without_thinking: Callable[[Json], Json | None] = dict  # None if nothing is left of the turn.

    def paths_of(self, setting: str) -> tuple[str, ...]:
        """Of one of the run's sampling settings."""
        if setting in self.sampling:
            return (self.sampling[setting],)
        return self.efforts if setting == "reasoning_effort" else (setting,)

    def user_turn(self, text: str) -> Json:
        return {"role": "user", self.content: self.text_content(text)}

    def turns_of(self, request: Json) -> list[Json]:
        given = request[self.turns]
        return [self.user_turn(given)] if isinstance(given, str) else given

    def with_user_text(self, request: Json, text: str) -> Json:
        turns = self.turns_of(request)
        return request | {self.turns: like(turns, [*turns, self.user_turn(text)])}


@dataclass(frozen=True, kw_only=True, eq=False)
class Api:
    name: str  # In settings and in the record.
    title: str
    served: Served
    wire: Wire
    layout: Layout
    forwarded: Filter | None = None
    # Paths that need no provider.
    answered_here: Mapping[re.Pattern[str], Callable[[Json], Json]] = field(default_factory=dict)
    has_stop: bool = True  # Else the gateway cuts the reply at the stop text.
    cache_key: Literal["always", "if given", "never"] = "never"
    errs_when_cut: bool = False  # It may send an error for a reply that ran out of tokens.
    may_cut_prompts: bool = True  # Some of its servers do so in silence.

    def is_makers_model(self, model: ModelSettings) -> bool:
        return bool(self.forwarded and re.search(self.forwarded.MAKERS_MODELS, model.name.lower()))


@dataclass(frozen=True, kw_only=True, eq=False)
class Target(Api):
    """An API that any call can be translated into."""

    # From the gateway's form, without the named fields. An unknown field goes on as it is.
    translate: Callable[[Json, ModelSettings, Collection[str]], Json]
    adds_within: frozenset[str] = frozenset()  # Optional fields that it puts deep in a request.
    successor: str | None = None  # The API that a provider may ask for in its place.
