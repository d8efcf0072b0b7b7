"""Adds a message of the user's to a conversation, in the API that the harness speaks.

The harness never learns of it, so each request gets it again, at the same place.
"""

import json
from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby, takewhile

from sealrun.core.aliases import Json
from sealrun.core.text import digest
from sealrun.gateway.apis import form
from sealrun.gateway.apis.api import Api
from sealrun.gateway.apis.chat import CHAT
from sealrun.gateway.apis.history import portable, text_part
from sealrun.gateway.apis.messages import MESSAGES
from sealrun.gateway.apis.responses.served import CALLS
from sealrun.store.forks import Place
from sealrun.store.likeness import steady
from sealrun.store.played import messages_of, reply_digest, text_in
from sealrun.store.record import Call

SYSTEM_WORDS = 40  # Further on, a system prompt may tell of the task's progress.
LONGEST_WORD = 30


def place_after(turn: int, turns: Sequence[Call], first_calls: Sequence[int]) -> Place:
    """In the first call after that turn that does work, and asks for no title or summary."""
    working = [call for call in turns if call.fields.get("tools") and not _is_for_a_title(call)]
    working = working or list(turns)
    later = [call for call in working if turns[turn:] and call.number >= turns[turn].number]
    call = later[0] if later else working[-1]
    messages, step = messages_of(call), bisect_right(first_calls[1:], call.number)
    if later or not (call.ending and call.ending["kind"] == "reply"):
        return _place_of(messages, call.fields, step)
    reply = form.tidy_response(call.ending["response"], call.key)["choices"][0]["message"]
    return _place_of([*messages, reply], call.fields, step).model_copy(update={"reply": None})


def with_message(api: Api, request: Json, text: str, place: Place, step: int) -> Json:
    """A request that has lost the place, as after a compaction, gets it after its opening."""
    turns = api.layout.turns_of(request)
    replies = _replies(api, turns)
    asked = api.served.to_chat(request)
    own = _place_of(portable(asked["messages"]), asked, step)
    is_its_conversation = _is_same_conversation(own, place)
    goes_on = own.opening == place.opening  # A later step may take the conversation up.
    by_id = [n for n, (_, r) in enumerate(replies, 1) if _call_ids(r) == place.call_ids != []]
    counts = [*by_id] if goes_on or step == place.step else []
    counts += [place.replies] * (goes_on or is_its_conversation)
    before = _replies_before(place, replies, counts)
    if not (before or is_its_conversation):
        return request
    at = replies[before][0] if replies[before:] else len(turns)
    while at and _must_come_last(turns[at - 1]):
        at -= 1
    at = at or (replies[0][0] if replies else len(turns))
    return request | {api.layout.turns: [*_ending_with(api, turns[:at], text), *turns[at:]]}


def is_models(turn: Json) -> bool:
    return turn.get("role") in ("assistant", "model") or turn.get("type") in (*CALLS, "reasoning")


def _replies(api: Api, turns: Sequence[Json]) -> list[tuple[int, Json]]:
    """Where each begins, and its chat form. One reply may be several turns."""
    found = []
    for are_models, group in groupby(enumerate(turns), lambda pair: is_models(pair[1])):
        if are_models:
            starts, own = zip(*group, strict=True)
            said = portable(api.served.to_chat({api.layout.turns: list(own)})["messages"])
            found += [(starts[0], message) for message in said]
    return found


def _replies_before(place: Place, replies: Sequence[tuple[int, Json]], counts: list[int]) -> int:
    """The first of `counts` that ends with the reply that the message follows, or else 0."""
    for count in counts:
        if 0 < count <= len(replies) and place.reply in (None, reply_digest(replies[count - 1][1])):
            return count
    return 0


def _is_same_conversation(own: Place, place: Place) -> bool:
    """A subagent has other tools or another system prompt, and a side call has no tools."""
    is_same_offer = (bool(own.tools), own.forces_a_tool) == (bool(place.tools), place.forces_a_tool)
    is_same_agent = own.system == place.system and set(own.tools) >= set(place.tools)
    if own.step != place.step:
        return False
    if own.opening == place.opening:
        return is_same_offer or own.replies > 0
    return is_same_offer and is_same_agent


def _place_of(messages: Sequence[Json], fields: Json, step: int) -> Place:
    replies = [message for message in messages if message["role"] == "assistant"]
    opening = list(takewhile(lambda message: message["role"] != "assistant", messages))
    system = [message for message in opening if message["role"] != "user"]
    return Place(
        step=step,
        replies=len(replies),
        reply=reply_digest(replies[-1]) if replies else None,
        call_ids=_call_ids(replies[-1]) if replies else [],
        opening=digest(_words(opening[len(system) :]))[:16],
        system=digest([word for word in _words(system) if word.isalpha()][:SYSTEM_WORDS])[:16],
        tools=[t["function"]["name"] for t in fields.get("tools") or () if "function" in t],
        forces_a_tool=isinstance(fields.get("tool_choice"), dict),
    )


def _words(messages: Sequence[Json]) -> list[str]:
    """Without dates and long ids, which differ from one trial to the next."""
    text = steady(json.dumps(" ".join(" ".join(map(text_in, messages)).split())))[1:-1]
    return [word for word in text.split() if len(word) <= LONGEST_WORD]


def _call_ids(reply: Json) -> list[str]:
    return [str(call.get("id")) for call in reply.get("tool_calls") or ()]


def _is_for_a_title(call: Call) -> bool:
    is_forced = isinstance(call.fields.get("tool_choice"), dict)
    return is_forced and all(message["role"] != "assistant" for message in messages_of(call))


def _must_come_last(turn: Json) -> bool:
    return turn.get("role") == "system" or turn.get("type") == "compaction_trigger"


def _ending_with(api: Api, turns: list[Json], text: str) -> list[Json]:
    """Some servers of Chat Completions and Messages refuse two user turns in a row."""
    if api not in (CHAT, MESSAGES) or not turns or turns[-1]["role"] != "user":
        return [*turns, api.layout.user_turn(text)]
    content = turns[-1]["content"] or []
    if isinstance(content, str) and api is CHAT:
        return [*turns[:-1], turns[-1] | {"content": f"{content}\n\n{text}"}]
    parts = [text_part(content)] if isinstance(content, str) else content
    return [*turns[:-1], turns[-1] | {"content": [*parts, text_part(text)]}]
