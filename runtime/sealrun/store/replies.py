"""Finds a recorded reply for an agent whose request is not quite the recorded one."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from sealrun.core.aliases import Json
from sealrun.core.statuses import Status
from sealrun.core.text import digest
from sealrun.store.attempt import Attempt
from sealrun.store.likeness import plain_words, steady
from sealrun.store.record import (
    Call,
    RecordedReplies,
    Request,
    first_hand_calls,
    judge_calls,
    read_calls,
)
from sealrun.store.steps import agents_endings, calls_by_step, first_calls

_FINAL = [status for status in Status if status.is_final]
LATE = {"kind": "late", "seconds": 0, "message": "its time was up at this point"}
_Backwards = Iterator[tuple[Hashable, Json]]  # Messages, each with a name for all up to it.


class _Lookalikes:
    """Calls by what `essence` keeps of their messages. Each message is read once."""

    def __init__(
        self, calls: Iterable[Call], volatile: Sequence[str], essence: Callable[[str], object]
    ) -> None:
        self._volatile = "|".join(volatile)
        self._essence = essence
        self._unread = [call for call in calls if call.role == "agent" and call.ending]
        self._known: dict[Hashable, tuple[str, str]] = {}  # A digest, and the latest reply.

    @cached_property
    def _calls(self) -> dict[str, list[Call]]:
        calls = defaultdict(list)
        for call in self._unread:
            calls[self._digest(_of_call(call))].append(call)
        return calls

    def of(self, request: Request) -> Iterator[tuple[Call, Request]]:
        """Each call that is like it, with the request under that call's key."""
        for call in self._calls.get(self._digest(_of_request(request)), ()):
            if twin := request.standing_for(call):
                yield call, twin

    def text(self, message: Json) -> str:
        return re.sub(self._volatile, "", json.dumps(message, sort_keys=True, ensure_ascii=False))

    def _digest(self, messages: _Backwards) -> str:
        chain, reply, new = "", "", []
        for name, message in messages:
            if name in self._known:
                chain, reply = self._known[name]
                break
            new.append((name, message))
        for name, message in reversed(new):
            if message.get("role") == "assistant":
                chain = digest([chain, reply := self.text(message)])
            else:
                chain = digest([chain, self._essence(steady(self.text(message), reply))])
            self._known[name] = chain, reply
        return chain


def _of_call(call: Call) -> _Backwards:
    return ((link, link.message) for link in (call.last.backwards() if call.last else ()))


def _of_request(request: Request) -> _Backwards:
    return zip(reversed(request.prefixes), reversed(request.body["messages"]), strict=True)


class SteadyReplies(RecordedReplies):
    """Clock times, dates, durations and process ids in what an agent saw are no difference.

    For a judge or a task's own model they are: a date may be the very answer that is judged.
    """

    def __init__(self, calls: Sequence[Call], volatile: Sequence[str]) -> None:
        super().__init__(calls)
        self._steady = _Lookalikes(calls, volatile, str)
        self._lock = threading.Lock()

    def as_recorded(self, request: Request) -> Request:
        exact = super().as_recorded(request)
        if self.has(exact.key) or request.role != "agent" or self.is_used_up:
            return exact
        with self._lock:
            return next((twin for twin in self._twins(request) if self.has(twin.key)), request)

    def _twins(self, request: Request) -> Iterator[Request]:
        return (twin for _, twin in self._steady.of(request))


class FinishedReplies(SteadyReplies):
    """Plays the actions of an agent that had finished, so that its sandbox can be verified.

    Figures and names in the tools' output may differ too. The actions cannot be played again if
    the output says something else, such as an error, or if one uses a figure or name that is gone.
    """

    def __init__(
        self, finished: Attempt, later: Iterable[Attempt], volatile: Sequence[str]
    ) -> None:
        calls = [call for call in read_calls(finished.folder, salvage=True) if call.ending]
        since = [*judge_calls(finished.folder), *first_hand_calls(each.folder for each in later)]
        super().__init__([*calls, *since], volatile)
        self._loose = _Lookalikes(calls, volatile, plain_words)
        self._ran_out_of_time = finished.agents_ending is Status.TIME_LIMIT
        self._compared: set[Hashable] = set()
        self._gone: set[str] = set()

    def take(self, key: str) -> Json | None:
        if self._ran_out_of_time and self.is_used_up:
            return dict(LATE)
        return super().take(key)

    def _twins(self, request: Request) -> Iterator[Request]:
        yield from super()._twins(request)
        for call, twin in self._loose.of(request):
            for (_, was), (name, now) in zip(_of_call(call), _of_request(request), strict=True):
                if name in self._compared:
                    break
                self._compared.add(name)
                self._gone |= self._words(was) - self._words(now)
            if not self._gone & self._words(_actions(call)):
                yield twin

    def _words(self, message: Json) -> set[str]:
        return set(re.findall(r"\w+", steady(self._loose.text(message))))


class SteppedReplies(FinishedReplies):
    """Plays the steps that any attempt had finished, and what was paid for of the next one."""

    def __init__(
        self, earlier: Sequence[Attempt], latest: Attempt, volatile: Sequence[str]
    ) -> None:
        super().__init__(earlier[0], earlier[1:], volatile)
        ended: dict[int, tuple[object, list[Call]]] = {}
        for folder in (attempt.folder for attempt in earlier):
            steps = enumerate(zip(agents_endings(folder), calls_by_step(folder), strict=False))
            ended |= {number: step for number, step in steps if step[0] in _FINAL}
        calls = (call for _, step in ended.values() for call in step)
        self._loose = _Lookalikes(calls, volatile, plain_words)
        self._ran_out_of_time = False
        self._latest = latest.folder
        self._timed_out = {
            number: [call.key for call in step if call.role == "agent"]
            for number, (status, step) in ended.items()
            if status == Status.TIME_LIMIT
        }
        self._late: set[str] = set()

    def as_recorded(self, request: Request) -> Request:
        request = super().as_recorded(request)
        if self._timed_out and request.role == "agent" and not self.has(request.key):
            keys = self._timed_out.get(len(first_calls(self._latest)) - 1)
            if keys is not None and not any(map(self.has, keys)):
                self._late.add(request.key)
        return request

    def take(self, key: str) -> Json | None:
        if key in self._late:
            self._late.remove(key)
            return dict(LATE)
        return super().take(key)


def _actions(call: Call) -> Json:
    """A harness that offers no tools reads its actions from the text."""
    if not (call.ending and call.ending["kind"] == "reply"):
        return {}
    message = call.ending["response"]["choices"][0]["message"]
    return {"": message.get("tool_calls" if call.fields.get("tools") else "content")}
