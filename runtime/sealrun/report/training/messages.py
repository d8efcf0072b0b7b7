"""An attempt's conversations as `messages` and `tools`, in the form that chat templates take."""

from dataclasses import dataclass, field
from math import isfinite

from sealrun.core.aliases import Json
from sealrun.gateway.apis.form import json_object
from sealrun.gateway.apis.history import reasoning_text
from sealrun.report.conversations import text_of
from sealrun.report.training.choosing import MAIN, Reply, source_of
from sealrun.store.forks import PLAYED
from sealrun.store.record import Link


@dataclass
class _Transcript:
    """It only grows, so a result that the harness later pruned stays as the model first saw it."""

    latest: Reply
    messages: list[Json]
    tools: dict[str, Json] = field(default_factory=dict)
    is_cut: bool = False

    def goes_on_in(self, reply: Reply) -> bool:
        """Not if the history has become shorter, or the latest reply is not its last turn, or the
        harness has changed how many tools that reply called.
        """
        was, now, retold = self.latest.call.last, reply.call.last, reply.history.reply
        if not (was and now and retold) or reply.thread != self.latest.thread:
            return False
        if retold is self.latest.history.reply or now.length < was.length:
            return False
        made = len(retold.message.get("tool_calls") or ())
        if made not in (0, len(self.messages[-1].get("tool_calls", ()))):
            return False
        return retold.previous is was or self.latest.is_retold_in(retold.message)

    def add_news(self, reply: Reply) -> None:
        assert reply.history.reply
        retold = _message(reply.history.reply.message)
        ours, theirs = self.messages[-1].get("tool_calls", []), retold.get("tool_calls", [])
        for call, known in zip(ours, theirs, strict=False):
            call["id"] = known["id"]  # The results bear the ids that the harness knows.
        self.messages += reversed(list(map(_message, reply.news())))

    def add_reply(self, reply: Reply) -> None:
        self.latest = reply
        self.messages.append(_message(reply.message) | {"weight": int(not reply.left_out)})
        self.tools |= {
            str(t["function"].get("name")): t for t in reply.call.fields.get("tools", ())
        }
        self.is_cut |= reply.is_cut


def transcripts(replies: list[Reply]) -> list[Json]:
    found: list[_Transcript] = []
    samples: dict[Link | None, list[Reply]] = {}  # The replies to each request.
    for reply in replies:
        is_empty = not (reply.text or reply.message.get("tool_calls"))
        if is_empty or reply.left_out not in (None, PLAYED):
            continue
        turn = reply.history.reply
        source = turn and source_of(turn, samples.get(turn.previous, []))
        samples.setdefault(reply.call.last, []).append(reply)
        fitting = (t for t in reversed(found) if source in (None, t.latest) and t.goes_on_in(reply))
        if transcript := next(fitting, None):
            transcript.add_news(reply)
        else:
            history = [_message(message) for message in reply.call.request["messages"]]
            found.append(transcript := _Transcript(reply, history))
        transcript.add_reply(reply)
    return [
        {
            "conversation": each.latest.conversation,
            "cut": each.is_cut,
            "messages": each.messages,
            "tools": list(each.tools.values()),
        }
        for each in sorted(found, key=lambda each: each.latest.conversation != MAIN)
        if any(message.get("weight") for message in each.messages)
    ]


def _message(given: Json) -> Json:
    """Only an assistant's has `weight`. So `datasets` sees from the first row that messages differ
    in shape, and keeps each as it is, with no null for the arguments of other tools.
    """
    message = {"role": given["role"], "content": text_of(given)}
    if given["role"] == "tool":
        return message | {"tool_call_id": str(given.get("tool_call_id"))}
    if given["role"] != "assistant":
        return message
    calls = [
        {
            "id": str(call.get("id")),
            "type": "function",
            "function": {
                "name": call["function"]["name"],
                "arguments": _loadable(json_object(call["function"]["arguments"]) or {}),
            },
        }
        for call in given.get("tool_calls") or ()
    ]
    optional = {"reasoning_content": reasoning_text(given), "tool_calls": calls}
    return message | {name: value for name, value in optional.items() if value} | {"weight": 0}


def _loadable(value: object) -> object:
    """One number that does not fit 64 bits would spoil the whole file for `datasets`."""
    if isinstance(value, dict):
        return {name: _loadable(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_loadable, value))
    is_huge = isinstance(value, int) and abs(value) >= 1 << 63
    return str(value) if is_huge or (isinstance(value, float) and not isfinite(value)) else value
