"""One try as it goes to the provider: the record's request, in a shape and on a wire."""

from sealrun.core.aliases import Json
from sealrun.core.series import each
from sealrun.gateway.apis import form
from sealrun.gateway.provider import easing, thoughts, token_ids
from sealrun.gateway.provider.easing import Step
from sealrun.gateway.provider.search import ShapeSearch

# What we add to a request, and what a harness asks for that we can do in the provider's place.
_OPTIONAL = {
    *("stream", "stream_options", "store", "include", "stop", "stop_sequences"),
    *("cache_control", "providerOptions"),
}
_BETAS = "anthropic-beta"


class Outgoing:
    def __init__(self, search: ShapeSearch) -> None:
        recorded, model, native = search.body, search.model, search.native
        shape, trial_lessons = search.shape, search.trial_lessons
        self.api = api = shape.api
        self.limit = shape.limit
        self.conversation: list[Json] = recorded["messages"]
        self.forwarded = shape.forwarded
        self._recorded, self._search, self._model = recorded, search, model
        self._dropped = dropped = shape.omitted
        if not api.has_stop or "stop" in dropped:
            dropped |= {"stop", "stop_sequences"}
        if "stream" in model.drop_fields or "stream" in dropped:
            dropped |= {"stream", "stream_options"}
        if "images" in dropped:
            model = model.model_copy(update={"images": False})

        asked = {k: v for k, v in recorded.items() if k != search.field and k not in dropped}
        if shape.limit:
            asked[shape.limit_field] = shape.limit
        self._asked = asked
        if self.forwarded:
            body = self.forwarded.body(model, shape.limit)
        else:
            if "images" in dropped:
                asked = asked | {"messages": form.without_images(self.conversation)}
            body = shape.target.translate(
                {"stream": True} | asked, model, {*dropped, *model.drop_fields}
            )
        # Outside the record's request, whose key must be the same in a replay.
        cache_key = native and native.request.get("prompt_cache_key")
        if api.cache_key == "always" or (cache_key and api.cache_key == "if given"):
            body = {"prompt_cache_key": cache_key or trial_lessons.cache_key} | body
        body = (model.cache_fields or {}) | body
        body = {k: v for k, v in body.items() if k not in dropped and k not in model.drop_fields}
        self.parts = easing.parts_of(body, api.layout, model)
        self._eased = [(p, step) for p in self.parts if (step := p.taken(shape.steps))]
        body = easing.eased(body, api.layout, self._eased)
        self.thoughts = thoughts.Thoughts(body, api.layout, trial_lessons.stale_thoughts)
        self.body = token_ids.as_sent(self.thoughts.body(), model)

    def headers(self, own: dict[str, str]) -> dict[str, str]:
        """With those of the harness that go on."""
        theirs = self.forwarded.headers() if self.forwarded else {}
        betas = [] if _BETAS in self._dropped else [theirs.get(_BETAS)]
        theirs = {name.title(): value for name, value in theirs.items() if name != _BETAS}
        joined = ",".join(filter(None, [*betas, own.get(_BETAS)]))
        return theirs | own | ({_BETAS: joined} if joined else {})

    def for_record(self) -> Json:
        """What is sent besides the conversation and the tools, under the wire's own names."""
        bulk = (self.api.layout.turns, *self.api.layout.preamble)
        fields = {name: value for name, value in self.body.items() if name not in bulk}
        more = {
            "forwarded": bool(self.forwarded),
            "betas": self.headers({}).get(_BETAS),
            "omitted": sorted(
                self.omitted() | {p.path for p, step in self._eased if step == "out"}
            ),
            "dropped_thoughts": self.thoughts.dropped,
        }
        return {"api": self.api.name, "fields": fields} | {k: v for k, v in more.items() if v}

    def changes(self) -> Json:
        """How the request in the record, whose key never changes, was adapted."""
        was, now = self._recorded, self._asked
        changed = {k: v for k, v in now.items() if was.get(k) is not v and was.get(k) != v}
        gone = {part.path for part, step in self._eased if step == "out"}
        unset = [name for name in was if name not in now or name in gone]
        return {"adapted": {"set": changed, "unset": unset}} if changed or unset else {}

    def notes(self) -> list[str]:
        """What the summary says of a try that worked."""
        notes = [*self._search.notes(self.omitted()), *(p.note(step) for p, step in self._eased)]
        return list(dict.fromkeys(notes))

    def omitted(self) -> set[str]:
        idle = {"stop_sequences"} | (set() if self._recorded.get("stop") else {"stop"})
        if "images" in self._dropped and not self.has_images():
            idle.add("images")
        if "stream" in self._dropped:
            idle.add("stream_options")
        return self._dropped - idle - set(self._model.drop_fields)

    def optional(self) -> dict[str, list[Step]]:
        """The parts that a later try could do without, each with the steps that are left.

        "api" stands for an API that has a successor.
        """
        names = _OPTIONAL & self.body.keys()
        shape = self._search.shape
        if not shape.forwarded:
            names |= shape.target.adds_within - self._dropped
            names |= {"api"} if shape.target.successor else set()
        if _BETAS in self.headers({}):
            names.add(_BETAS)
        if "images" not in self._dropped and not self._search.lessons.takes_images:
            names |= {"images"} if self.has_images() else set()
        names -= self._model.extra_body.keys() - {"stop"}
        ours = {name: [Step("stop" if name == "stop_sequences" else name)] for name in names}
        return ours | {p.path: left for p in self.parts if (left := p.steps_after(shape.steps))}

    def has_images(self) -> bool:
        return any(each(_has_image, self.conversation))

    def reply_to_chat(self, reply: Json) -> Json:
        about: Json = {name: reply[name] for name in ("id", "model", "usage") if name in reply}
        response = about | self.api.wire.to_chat(reply, self.body)
        if self.forwarded:
            return self.forwarded.with_reply(response, reply)
        if "stop" in self._dropped and (stop := self._recorded.get("stop")):
            return form.cut_at_stop(response, [stop] if isinstance(stop, str) else stop)
        return response


def _has_image(message: Json) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and any(part["type"] == "image_url" for part in parts)
