"""Finds the form of a request that a provider takes, and keeps it for the run.

A refused request is free, so a cure is tried and not believed: only one that succeeds is kept.
What the user set is never given up.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import ModelSettings
from sealrun.core.usage import Usage
from sealrun.gateway.apis import form
from sealrun.gateway.apis.api import Api, Target
from sealrun.gateway.apis.chat import CHAT
from sealrun.gateway.apis.forwarding import Forwarded, Native, may_speak
from sealrun.gateway.apis.table import TARGETS, forwards_to_openai
from sealrun.gateway.provider.complaint import figures_in
from sealrun.gateway.provider.easing import Step
from sealrun.gateway.provider.failures import ProviderFailure
from sealrun.gateway.provider.lessons import RunLessons, TrialLessons

SMALLEST_LIMIT = 16  # The least that Responses takes.
MAX_GUESSES = 4
MAX_RAISES = 2
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_NO_SUCH_API = (401, 403, 404, 405, 415, 501)
Steps = Mapping[str, Sequence[Step]]  # As Outgoing.optional gives them.
_DROPPED_NOTES = {
    "images": "The provider refused images, so a note was sent in place of each",
    "stop": "`stop` cannot be sent, so replies were cut at the stop text here",
    "stream": "Replies were fetched whole, since the provider's streams are refused",
}


@dataclass(frozen=True)
class Shape:
    """How one try differs from the request in the record."""

    target: Target
    limit_field: str
    limit: int | None
    forwarded: Forwarded | None = None  # Else it is translated into the target.
    steps: frozenset[Step] = frozenset()
    is_probe: bool = False  # Too small to be of use. Its success only proves the cause.

    @property
    def api(self) -> Api:
        return self.forwarded.api if self.forwarded else self.target

    @property
    def has_two_limit_fields(self) -> bool:
        return len(self.api.layout.limits) > 1

    @property
    def omitted(self) -> set[str]:
        return {step.part for step in self.steps if step.action == "omit"}


class ShapeSearch:
    """For one call. `shape` is what to try next."""

    def __init__(
        self,
        lessons: RunLessons,
        trial_lessons: TrialLessons,
        body: Json,
        model: ModelSettings,
        native: Native | None = None,
        unstated_limit: int | None = None,
    ) -> None:
        self.lessons, self.trial_lessons = lessons, trial_lessons
        self.body, self.model, self.native = body, model, native
        self.field = next((name for name in _OTHER_NAME if name in body), form.limit_field(model))
        self._wanted: int | None = body.get(self.field) or unstated_limit
        self._spoken = spoken = native.api if native else CHAT
        self._is_known_to_speak = spoken.name in (model.pass_through or ()) or (
            spoken is lessons.target and model.pass_through != ()
        )
        self._as_spoken: Forwarded | None = None  # If the provider may take that.
        if native and spoken.forwarded and (self._is_known_to_speak or may_speak(model, spoken)):
            self._as_spoken = Forwarded(native, spoken.forwarded)
        forwards = lessons.forwards.get(spoken, True) and not trial_lessons.is_translated
        self._begin(self._as_spoken if forwards else None)

    def _begin(self, forwarded: Forwarded | None) -> None:
        lessons = self.lessons
        limit_field = lessons.limit_field or self.field
        steps = lessons.steps | self.trial_lessons.steps
        # OpenAI takes `logprobs` only in Chat Completions.
        needs_chat = self.body.get("logprobs") and forwards_to_openai(self.model)
        target = CHAT if needs_chat and not self.model.api else lessons.target
        self.shape = Shape(target, limit_field, self._first_limit(), forwarded, steps)
        self._first = self.shape
        self._tried = {self.shape}
        self._suspects: list[Shape] | None = None  # None until a probe has been sent.
        self._refused: list[tuple[int, ProviderFailure]] = []  # Limits, falling.
        self._before_probe: tuple[Shape, ProviderFailure] | None = None
        self._works = 0  # A limit at which a reply came, and was cut.
        self._raises = 0
        self._is_blind = False

    def _first_limit(self) -> int | None:
        lessons = self.lessons
        if self._wanted is None:
            return None
        limit = min(self._wanted, lessons.cap or self._wanted)
        if lessons.window is None:
            return limit
        least, most = lessons.window
        return min(limit, max(self._room(least), self._room(most) // 2, least // 16))

    @cached_property
    def _prompt_bytes(self) -> int:
        return form.prompt_size(self.body["messages"], self.body.get("tools", []))

    def _room(self, window: int) -> int:
        return window - int(self._prompt_bytes * self.lessons.tokens_per_byte * 1.03) - 8

    def after_failure(self, failure: ProviderFailure, optional: Steps) -> ProviderFailure | None:
        """None if there is a new shape to try. Else the failure that stands."""
        is_forwarded = bool(self.shape.forwarded)
        is_a_guess = not (self._is_known_to_speak or self.lessons.forwards.get(self._spoken))
        is_absent = is_a_guess and failure.status in _NO_SUCH_API
        standing = failure if is_forwarded and is_absent else self._cure(failure, optional)
        if standing and is_forwarded and (is_absent or standing.kind == "rejected"):
            self._begin(None)
            return None
        return standing

    def _cure(self, failure: ProviderFailure, optional: Steps) -> ProviderFailure | None:
        shape, cause = self.shape, failure.cause
        if failure.kind not in ("context", "rejected") and not cause:
            return failure
        if cause == "api" and shape.target.successor:
            cure = replace(shape, target=TARGETS[shape.target.successor])
        elif cause == "limit_field" and shape.has_two_limit_fields:
            cure = replace(shape, limit_field=_OTHER_NAME[shape.limit_field])
        elif cause and cause in optional:
            self._is_blind |= cause == "images"
            cure = replace(shape, steps=shape.steps | {optional[cause][0]})
        elif shape.is_probe and self._before_probe:
            return self._before_probe[1]
        elif cause == "limit" or failure.kind == "context" or self._refused:
            return self._lower(failure)
        elif self._suspects is None:
            return self._probe(failure, {k: v for k, v in optional.items() if k != "api"})
        else:
            return self._next_suspect(failure)
        return None if self._try(cure) else failure

    def _try(self, shape: Shape) -> bool:
        is_new = shape not in self._tried
        if is_new:
            self._tried.add(shape)
            self.shape = shape
        return is_new

    def _probe(self, failure: ProviderFailure, parts: Steps) -> ProviderFailure | None:
        """Tries the plainest request. If that passes, each of these parts is suspected in turn."""
        shape = self.shape
        self._before_probe = shape, failure
        names = sorted(parts, key=lambda name: (name in ("stream", "images"), name))
        steps = [step for name in names for step in parts[name]]
        self._suspects = [replace(shape, steps=shape.steps | {step}) for step in steps]
        is_limited = not set(_OTHER_NAME) & set(self.model.drop_fields)
        limit = SMALLEST_LIMIT if is_limited else None
        self.shape = replace(shape, limit=limit, steps=shape.steps | set(steps), is_probe=True)
        return None

    def _next_suspect(self, failure: ProviderFailure) -> ProviderFailure | None:
        if self._suspects:
            self.shape = self._suspects.pop(0)
            return None
        if self._before_probe:
            self.shape = self._before_probe[0]
        return self._lower(failure)

    def _lower(self, failure: ProviderFailure) -> ProviderFailure | None:
        limit, least = self.shape.limit, self._works or SMALLEST_LIMIT
        if limit is None or limit <= least:
            return self._refused[0][1] if self._refused else failure
        self._refused.append((limit, failure))
        guess = self._guess(limit, failure) if len(self._refused) <= MAX_GUESSES else None
        if guess is None and failure.kind == "context" and self._suspects is None:
            return self._probe(failure, {})  # Most likely the prompt alone does not fit.
        halfway = (limit + self._works) // 2 if limit > self._works * 1.25 else least
        self.shape = replace(self.shape, limit=max(guess or halfway, least))
        return None

    def _guess(self, limit: int, failure: ProviderFailure) -> int | None:
        """The largest limit that the error's own figures leave possible."""
        if failure.cause != "limit":
            return None
        figures = figures_in(failure.words, limit)
        guesses = {n for n in figures if n >= 1000}
        if failure.kind == "context" and len(figures) > 1:
            guesses = {window - n for window, n in permutations(figures, 2) if window >= 1000}
            if limit - 1 in guesses:  # vLLM stops counting at the first token too many.
                room = self._room(max(figures))
                return None if room < 0 else room if limit // 2 < room < limit - 1 else limit // 2
        elif "exclusive" in failure.words:
            guesses = {n - 1 for n in guesses}
        return max((n for n in guesses if SMALLEST_LIMIT <= n < limit), default=None)

    def after_reply(self, usage: Usage, is_cut: bool, part_ids: Collection[str]) -> str | None:
        """Says why, if the reply is not to be used, and there is a new shape to try."""
        if self.shape.is_probe and self._before_probe:
            self.shape = self._before_probe[0]  # Once more, since the refusal may have been stray.
            return "a smaller request succeeded, which shows the cause"
        self._learn(usage)
        self._learn_parts(part_ids)
        lessons, limit = self.lessons, self.shape.limit
        if not (is_cut and limit and self._wanted and limit < self._wanted):
            return None
        most = min([self._wanted, *(refused - 1 for refused, _ in self._refused)])
        if lessons.cap and lessons.cap_is_exact:
            most = min(most, lessons.cap)
        if lessons.window:
            most = min(most, lessons.window[1] - usage.input_tokens)
        if most < limit * 1.25 or self._raises == MAX_RAISES:
            lessons.cap_is_exact = lessons.cap_is_exact or limit == lessons.cap
            return None
        self._works, self._raises = limit, self._raises + 1
        self.shape = replace(self.shape, limit=most)
        return "the reply was cut at a lowered output limit, and a higher one may work"

    def _learn(self, usage: Usage) -> None:
        lessons, shape, limit = self.lessons, self.shape, self.shape.limit
        if shape.target is not self._first.target:
            lessons.target, lessons.has_changed_target = shape.target, True
        if self._as_spoken and not lessons.forwards.get(self._spoken):
            lessons.forwards[self._spoken] = bool(shape.forwarded)
        self.trial_lessons.is_translated |= bool(self._as_spoken and not shape.forwarded)
        if shape.limit_field != self._first.limit_field:
            lessons.limit_field = shape.limit_field
        if limit and lessons.cap and limit > lessons.cap:
            lessons.cap = limit
        for refused, failure in self._refused:
            if limit is None or limit >= refused:
                continue
            figures, prompt = figures_in(failure.words, refused), usage.input_tokens
            is_window = failure.kind == "context" and figures != {limit}
            if is_window or (not failure.cause and prompt > limit / 2):
                self._learn_window(prompt, limit, refused, figures)
            else:
                stated = [n for n in figures if limit <= n < refused]
                lessons.cap = min(stated) - ("exclusive" in failure.words) if stated else limit
                lessons.cap_is_exact = bool(stated)
        if lessons.window and usage.input_tokens:
            lessons.tokens_per_byte = usage.input_tokens / self._prompt_bytes

    def _learn_parts(self, part_ids: Collection[str]) -> None:
        lessons, steps = self.lessons, self.shape.steps
        # Unless the provider said that it takes none, one bad file may have been the cause.
        steps -= set() if self._is_blind else {Step("images")}
        self.trial_lessons.steps |= steps
        lessons.steps |= {step for step in steps if step.part not in lessons.taken_as_asked}
        lessons.taken_as_asked |= set(part_ids) - {step.part for step in steps}

    def _learn_window(self, prompt: int, limit: int, refused: int, figures: set[int]) -> None:
        least, most = prompt + limit, prompt + refused - 1
        if stated := max((n for n in figures if least <= n <= most), default=None):
            # If the limit came from the error's own count of the prompt, that count may differ.
            least, most = least if stated - limit in figures else stated, stated
        known = self.lessons.window
        if known and known[0] <= most and least <= known[1]:
            least, most = max(least, known[0]), min(most, known[1])
        self.lessons.window = least, most

    def notes(self, omitted: set[str]) -> list[str]:
        """What the summary says of the shape that worked, and of the parts that it left out."""
        shape, cap = self.shape, self.lessons.cap
        notes = [
            _DROPPED_NOTES.get(name, f"`{name}` was left out, since the provider refuses it")
            for name in sorted(omitted)
        ]
        if self._as_spoken and not shape.forwarded:
            title = self._spoken.title
            notes.append(f"Calls were translated, since the provider refuses the harness's {title}")
        if self.lessons.has_changed_target and shape.api is self.lessons.target:
            notes.append(f"The provider asked for {shape.api.title}, so that was used")
        if shape.has_two_limit_fields and shape.limit_field != self.field:
            notes.append(f"The output limit was sent as `{shape.limit_field}`")
        wanted = self.model.max_output_tokens or self._wanted or 0
        if shape.limit and shape.limit == cap and cap < wanted:
            notes.append(
                f"The output limit was lowered from {wanted} to {cap}, which the model takes"
            )
        elif shape.limit and shape.limit < wanted and self.field not in self.model.extra_body:
            notes.append(f"The output limit of {wanted} was lowered to leave room for the prompt")
        return notes
