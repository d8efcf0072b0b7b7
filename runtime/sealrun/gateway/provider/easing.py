"""Weaker forms of what a harness asks for, to try when the provider refuses it as it is.

They apply to a body as it goes on the wire, so they serve translated and forwarded calls alike.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import SAMPLING, ModelSettings
from sealrun.core.text import digest, printable
from sealrun.gateway.apis.api import Layout
from sealrun.gateway.apis.form import HARNESS_FIELDS, LOGPROBS
from sealrun.gateway.apis.messages import thinking
from sealrun.gateway.apis.picking import replaced, value_at

SCHEMA_IN_WORDS = "Reply with one JSON value that fits this schema, and nothing else:\n{}"

# "omit" is for what the gateway adds, or can do in the provider's place. The rest are below.
Action = Literal["omit", "closed", "json", "budget", "out"]
_NOTES = {
    "closed": "The schema in `{}` was closed, since the provider refuses an open one",
    "json": "`{}` asked for any JSON, with the schema in the prompt, since the provider takes none",
    "budget": "The effort was sent as a thinking budget, since the model takes only that",
    "out": "The harness's `{}` was left out, since the provider refuses it",
}


@dataclass(frozen=True)
class Step:
    """One way in which a request gives way."""

    part: str  # The id of a Part, or the name of what is omitted.
    action: Action = "omit"


@dataclass(frozen=True)
class Part:
    """A field of a request, and the steps by which it can give way, mildest first."""

    path: str
    id: str  # A side call's refused value must not take the main calls' good one with it.
    actions: tuple[Action, ...]

    def steps_after(self, steps: Collection[Step]) -> list[Step]:
        done = self.actions.index(last) + 1 if (last := self.taken(steps)) else 0
        return [Step(self.id, action) for action in self.actions[done:]]

    def taken(self, steps: Collection[Step]) -> Action | None:
        return next((a for a in reversed(self.actions) if Step(self.id, a) in steps), None)

    def note(self, action: Action) -> str:
        return _NOTES[action].format(self.path)


def parts_of(body: Json, layout: Layout, model: ModelSettings) -> list[Part]:
    """What the user set is never given up, though an effort may change its form."""
    chosen = [n for n in SAMPLING if getattr(model, n) is not None and n not in model.drop_fields]
    fixed = [path for name in chosen for path in layout.paths_of(name)]
    parts = []
    for path, value in _values(body, layout):
        group, _, inner = path.partition(".")
        extra = model.extra_body.get(group)
        if group in model.extra_body and (not isinstance(extra, dict) or inner in ("", *extra)):
            continue
        actions: tuple[Action, ...] = ()
        if path in layout.schemas and _schema_in(value):
            actions += ("closed",) if _closed(value) != value else ()
            actions += ("json",) if layout.any_json else ()
        elif thinking.can_become_a_budget(body, path):
            actions += ("budget",)
        holds_a_choice = any(f"{each}.".startswith(f"{path}.") for each in fixed)
        actions += () if holds_a_choice else ("out",)
        if actions:
            # A refusal of a label holds whatever its value.
            id = path if path in layout.labels else f"{path}={digest(value)[:8]}"
            parts.append(Part(path, id, actions))
    return parts


def _values(body: Json, layout: Layout) -> Iterator[tuple[str, Any]]:
    """A translation passes on the fields of the gateway's form that it does not know."""
    fields = {*HARNESS_FIELDS, *LOGPROBS, *layout.labels, *layout.others} - {"stop"}
    for name, value in body.items():
        if name in layout.groups and isinstance(value, dict):
            inner = ((f"{name}.{k}", v) for k, v in value.items())
            yield from (each for each in inner if each[0] not in layout.limits)
        elif name in fields:
            yield name, value


def eased(body: Json, layout: Layout, taken: list[tuple[Part, Action]]) -> Json:
    # The budget is made from the effort, so it goes first.
    for part, action in sorted(taken, key=lambda step: step[1] != "budget"):
        if action == "budget":
            body = thinking.with_budget(body)
        elif (value := value_at(body, part.path)) is None:
            continue
        elif action == "closed":
            body = replaced(body, part.path, _closed(value))
        elif part.path == "logprobs":
            body = {name: value for name, value in body.items() if name not in LOGPROBS}
        else:
            body = replaced(body, part.path, layout.any_json if action == "json" else None)
            if part.path in layout.schemas and (schema := _schema_in(value)):
                body = layout.with_user_text(body, SCHEMA_IN_WORDS.format(json.dumps(schema)))
    return thinking.with_room_to_think(body)


def reasoning_sent(body: Json, layout: Layout) -> dict[str, str]:
    """The effort and the thinking that a body asks for, in words. Empty for the defaults."""

    def first(*paths: str) -> object:
        for path in paths:
            if path.partition(".")[0] in body and (value := value_at(body, path)) is not None:
                return value
        return None

    budget = first(*layout.thinking_budgets)
    switch = {"True": "enabled", "False": "disabled"}.get(str(body.get("enable_thinking")))
    kind = (first("thinking.type") or switch) if budget is None else f"{budget} tokens"
    found = {"effort": first(*layout.efforts), "thinking": kind}
    return {name: printable(str(value).lower(), 30) for name, value in found.items() if value}


def _schema_in(shape: Any) -> Any:
    if not isinstance(shape, dict) or shape.get("type") in ("json_object", "text"):
        return None
    shape = shape.get("json_schema", shape)
    return shape.get("schema", shape)


def _closed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_closed, value))
    if not isinstance(value, dict):
        return value
    kind = value.get("type")
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    closed = {name: _closed(inner) for name, inner in value.items()}
    return closed | {"additionalProperties": False} if is_object else closed
