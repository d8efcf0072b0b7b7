"""Which of an attempt's replies are the agent's work, and in which conversation.

No harness says so, so it is read from the requests: their tools, and which replies come back.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from sealrun.core.aliases import Json
from sealrun.gateway.apis.form import json_object, tidy_response, was_cut
from sealrun.report.conversations import exchanges, forces_a_tool, text_of
from sealrun.store.forks import PLAYED
from sealrun.store.record import Call, Link

MAIN, SUBAGENT = "main", "subagent"
SIDE_CALL, RETRIED, PICTURES = "side call", "retried", "pictures"


@dataclass(frozen=True)
class History:
    """Of a request, up to one of its messages."""

    first: Link | None = None
    reply: Link | None = None  # The latest assistant message.
    has_picture: bool = False


@dataclass(eq=False)
class Reply:
    call: Call
    ending: Json
    history: History
    thread: Hashable  # Calls that opened with the same user messages have the same.
    conversation: str = MAIN
    left_out: str | None = None  # Why it is not trained on.

    @cached_property
    def message(self) -> Json:
        choice = tidy_response(self.ending["response"], self.call.key)["choices"][0]
        return dict(choice["message"])

    @cached_property
    def text(self) -> str:
        return text_of(self.message).strip()

    @property
    def is_cut(self) -> bool:
        return was_cut(self.ending["response"]["choices"][0])

    @cached_property
    def tool_names(self) -> frozenset[str]:
        """Those that the model was free to choose from."""
        if forces_a_tool(self.call) or self.call.fields.get("tool_choice") == "none":
            return frozenset()
        return frozenset(str(t["function"].get("name")) for t in self.call.fields.get("tools", ()))

    def news(self) -> Iterator[Json]:
        """The request's messages since the latest reply in it, last first."""
        for link in self.call.last.backwards() if self.call.last else ():
            if link is self.history.reply:
                return
            yield link.message

    def is_retold_in(self, message: Json) -> bool:
        """A harness may rename tool calls, write their arguments anew, and trim or add to text."""
        ours, theirs = _actions(self.message), _actions(message)
        if ours and theirs:
            return ours == theirs
        said, retold = self.text, text_of(message).strip()
        return bool(said and retold) and (said in retold or retold in said)

    def is_quoted_in(self, later: "Reply") -> bool:
        """A harness may hand a reply on inside a user's message or a tool's result."""
        times = [sum(_times(self.text, text_of(m)) for m in each.news()) for each in (self, later)]
        return times[1] > times[0]


def choose(calls: Sequence[Call], steps: Sequence[int], answer: str) -> list[Reply]:
    """The agent's replies, in order. Those of judges and of a task's own models are not.

    `steps` has the number of each step's first call, and `answer` is what was handed in.
    """
    known: dict[Link | None, History] = {None: History()}
    replies = [
        Reply(each.call, ending, _history(each.call.last, known), each.conversation)
        for each in exchanges([call for call in calls if call.role == "agent"])
        if (ending := each.call.ending) and ending["kind"] == "reply"
    ]
    for reply in _side_calls(replies):
        reply.left_out = SIDE_CALL
    _label_subagents([reply for reply in replies if not reply.left_out], steps)
    for reply in _helpers(replies, answer):
        reply.left_out, reply.conversation = None, SUBAGENT
    work = [reply for reply in replies if not reply.left_out]
    for reply in _summaries(work, steps):
        reply.left_out = SIDE_CALL
    for reply in _retried(work, answer):
        reply.left_out = RETRIED
    for reply in work:
        if reply.history.has_picture:
            reply.left_out = reply.left_out or PICTURES
        elif reply.ending.get(PLAYED):
            reply.left_out = reply.left_out or PLAYED
    return replies


def _history(last: Link | None, known: dict[Link | None, History]) -> History:
    unread = []
    while last and last not in known:
        unread.append(last)
        last = last.previous
    history = known[last]
    for link in reversed(unread):
        content = link.message.get("content")
        known[link] = history = History(
            history.first or link,
            link if link.message["role"] == "assistant" else history.reply,
            history.has_picture or (isinstance(content, list) and any(map(_is_picture, content))),
        )
    return history


def _is_picture(part: Json) -> bool:
    return "image_url" in part


def _system(reply: Reply) -> str | None:
    first = reply.history.first
    return text_of(first.message) if first and first.message["role"] == "system" else None


def _side_calls(replies: list[Reply]) -> list[Reply]:
    """Such as for a title or a summary: they stand apart from the calls that do the work.

    Where the agent has tools, those offer them. Where it has none, they hold a conversation.
    """
    if working := [reply for reply in replies if reply.tool_names]:
        # An agent may take its tools away, to make the model answer.
        last = working[-1]
        closing = [
            reply
            for reply in replies[replies.index(last) + 1 :]
            if (reply.thread, _system(reply)) == (last.thread, _system(last))
            and reply.history.reply
            and last.message.get("tool_calls")
        ]
        return [reply for reply in replies if not reply.tool_names and reply not in closing]
    talking = [reply for reply in replies if reply.history.reply]
    if not talking:
        is_any_free = not all(forces_a_tool(reply.call) for reply in replies)
        return [reply for reply in replies if is_any_free and forces_a_tool(reply.call)]
    systems = set(map(_system, talking))
    retold = {link for reply in talking if (link := reply.history.reply)}
    return [
        reply
        for reply in replies
        if _system(reply) not in systems and not any(reply.is_retold_in(r.message) for r in retold)
    ]


def _helpers(replies: list[Reply], answer: str) -> set[Reply]:
    """Of the calls that stand apart, those that are work all the same, as a planner's or a
    critic's: they hold a conversation, or their replies are handed on to the work or handed in.
    """
    found: set[Reply] = set()
    talks: dict[Link | None, Reply] = {}
    for reply in (reply for reply in replies if reply.left_out):
        turn = reply.history.reply
        if turn and (before := talks.get(turn.previous)) and before.is_retold_in(turn.message):
            found |= {before, reply}
        if reply in found or not turn:
            talks[reply.call.last] = reply
    began = next((reply.call.number for reply in replies if not reply.left_out), 0)
    readers: list[Reply] = []  # The next call of the work, and the helpers before it.
    for reply in reversed(replies):
        if not reply.left_out:
            # A conversation that opens with a summary, once work has begun, is a compaction.
            readers = [reply] if reply.history.reply or reply.call.number == began else []
        elif reply in found or reply.text == answer != "" or any(map(reply.is_quoted_in, readers)):
            found.add(reply)
            readers.append(reply)
    return found


def _label_subagents(work: list[Reply], steps: Sequence[int]) -> None:
    """A conversation is the main one if it opens a step of the task. So is one that begins once the
    main one has ended, and has its tools, as after a compaction.
    """
    threads: dict[Hashable, list[Reply]] = defaultdict(list)
    for reply in work:
        threads[bisect_right(steps, reply.call.number), reply.thread].append(reply)
    main: Reply | None = None
    for thread in threads.values():
        first = thread[0]
        if (
            not main
            or any(main.call.number < step <= first.call.number for step in steps)
            or (first.call.number > main.call.number and first.tool_names >= main.tool_names)
        ):
            main = thread[-1]
        else:
            for reply in thread:
                reply.conversation = SUBAGENT


def _summaries(work: list[Reply], steps: Sequence[int]) -> Iterator[Reply]:
    """Asked for with the agent's tools in the midst of its work, before it goes on anew."""
    for reply, following in pairwise(reply for reply in work if reply.conversation == MAIN):
        last, turn = reply.call.last, reply.history.reply
        if (
            reply.thread != following.thread
            and bisect_right(steps, reply.call.number) == bisect_right(steps, following.call.number)
            and (last and last.message["role"] == "user")
            and (turn and turn.message.get("tool_calls"))
            and not reply.message.get("tool_calls")
        ):
            yield reply


def _retried(work: list[Reply], answer: str) -> Iterator[Reply]:
    """Of the calls that go on from one point, those whose replies the harness threw away."""
    siblings: dict[Hashable, list[Reply]] = defaultdict(list)
    for reply in work:
        siblings[reply.thread, reply.history.reply or reply.history.first].append(reply)
    for group in (group for group in siblings.values() if len(group) > 1):
        later = [reply for reply in work if reply.call.number > group[0].call.number]
        retold = {reply.history.reply for reply in later} - {group[0].history.reply}
        taken = {source for link in retold if link and (source := source_of(link, group))}
        readers = group + [r for r in later if r.call.number > group[-1].call.number][:1]
        taken |= {r for at, r in enumerate(group, 1) if any(map(r.is_quoted_in, readers[at:]))}
        for samples in _last_askings(group):
            kept = max(samples, key=lambda r: (_times(answer, r.text) > 0, r.call.number))
            is_an_answer = kept.text and not kept.message.get("tool_calls")
            if taken.isdisjoint(samples) and (is_an_answer or group[-1] in samples):
                taken.add(kept)
        yield from (reply for reply in group if reply not in taken)


def _last_askings(group: list[Reply]) -> list[list[Reply]]:
    """The replies to each request that was not asked again with something added, as a reminder."""
    askings: dict[Link | None, list[Reply]] = {}
    for reply in group:
        last = reply.call.last
        for link in last.previous.backwards() if last and last.previous else ():
            askings.pop(link, None)
        askings.setdefault(last, []).append(reply)
    return list(askings.values())


def source_of(turn: Link, replies: list[Reply]) -> Reply | None:
    """The reply that this turn of a history retells most closely, and of equals the latest."""

    def closeness(reply: Reply) -> tuple[bool, bool, bool, int]:
        ours, theirs = reply.message, turn.message
        return (
            _actions(ours) == _actions(theirs),
            reply.text == text_of(theirs).strip(),
            ours.get("tool_calls") == theirs.get("tool_calls"),
            reply.call.number,
        )

    near = (each for each in replies if each.call.last and turn.length <= each.call.last.length + 1)
    return max((r for r in near if r.is_retold_in(turn.message)), key=closeness, default=None)


def _times(words: str, text: str) -> int:
    """How often they stand in the text, other than inside longer words."""
    if not words or words not in text:
        return 0
    return len(re.findall(rf"(?a)(?<!\w){re.escape(words)}(?!\w)", text))


def _actions(message: Json) -> list[tuple[str, Json]]:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return [(each["name"], json_object(each["arguments"]) or {}) for each in functions]
