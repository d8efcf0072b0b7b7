"""The lines of one attempt that match, each once, with the turn as `runtime shell` counts it."""

import json
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sealrun.core.aliases import Json
from sealrun.gateway.apis.form import json_object, tidy_response
from sealrun.gateway.apis.history import reasoning_text
from sealrun.report.conversations import Exchange, exchanges, text_of
from sealrun.report.viewer.content import read_inside
from sealrun.store.attempt import Attempt
from sealrun.store.events import EVENTS_FILE
from sealrun.store.evidence import BUILD_LOG, PATCH_FILE, TESTS_OUTPUT, VERIFIER_FOLDER, places
from sealrun.store.files import read_lines
from sealrun.store.record import JUDGE, Call, judge_calls, read_calls
from sealrun.store.steps import first_calls

MAX_FILE_BYTES = 64 << 20
_EVIDENCE = {f"{VERIFIER_FOLDER}/{TESTS_OUTPUT}": "tests", PATCH_FILE: "diff"}
_LOGS = (BUILD_LOG, "stdout.log", "stderr.log")
_ROLES = {"system": "system", "developer": "system", "tool": "output"}

_Said = tuple[str, str, str]  # The role, the tool call that it answers, and the line.


class Line(NamedTuple):
    turn: int
    role: str
    text: str


def matching_lines(attempt: Attempt, pattern: re.Pattern[str]) -> Iterator[Line]:
    calls = read_calls(attempt.folder, salvage=True)
    if not calls:
        for event in read_lines(attempt.folder / EVENTS_FILE):
            prompt = event.get("prompt") if event.get("event") == "started" else None
            yield from (Line(0, "user", text) for text in _lines(pattern, prompt or ""))
    yield from _Record(pattern).read(calls)

    turns = [call for call in calls if call.role == "agent"]
    last = max((turn for turn, call in enumerate(turns, 1) if call.ending), default=0)
    judged = _Record(pattern).read(judge_calls(attempt.folder))
    yield from (line._replace(turn=last) for line in judged)
    steps = list(places(attempt).values())
    numbers = [call.number for call in turns]
    later = first_calls(attempt.folder)[1:] if steps[1:] else []
    ends = [bisect_left(numbers, first) for first in later] + [last] * len(steps)
    files = [
        (turn, role, place / name)
        for place, turn in zip(steps, ends, strict=False)
        for name, role in _EVIDENCE.items()
    ]
    for turn, role, path in (*files, *((last, "log", attempt.folder / name) for name in _LOGS)):
        if path.exists():
            content = read_inside(attempt.folder, path.absolute(), MAX_FILE_BYTES) or b""
            texts = _lines(pattern, content.decode(errors="replace"))
            yield from (Line(turn, role, text) for text in texts)


def _lines(pattern: re.Pattern[str], text: str) -> Iterable[str]:
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    return filter(pattern.search, lines)


class _Record:
    """A line of a request is new when a call holds it more often than any call before.

    So one that is sent again is not, even in a message that the harness has rewritten.
    """

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._turn = 0
        self._held: dict[int, Counter[_Said]] = defaultdict(Counter)  # By conversation.
        self._seen: Counter[tuple[str, _Said]] = Counter()  # With who was calling.
        self._in_message: dict[int, list[_Said]] = {}
        self._turn_of_command: dict[str, int] = {}
        self._replied: set[str] = set()

    def read(self, calls: Sequence[Call]) -> Iterator[Line]:
        for exchange in exchanges(calls):
            caller = exchange.call.role
            for line in (*self._request(exchange), *self._reply(exchange.call)):
                side = JUDGE if caller == JUDGE else "task-model"
                yield line if caller == "agent" else line._replace(role=side)

    def _request(self, exchange: Exchange) -> Iterator[Line]:
        held, caller = self._held[exchange.conversation], exchange.call.role
        for message in exchange.dropped:
            held.subtract(self._said_in(message, caller))
        for message in exchange.added:
            for said in self._said_in(message, caller):
                held[said] += 1
                if held[said] > self._seen[caller, said]:
                    self._seen[caller, said] += 1
                    role, id, text = said
                    id = id if id in self._turn_of_command else id.rpartition("_")[0]  # A suffix.
                    yield Line(self._turn_of_command.get(id, self._turn), role, text)

    def _said_in(self, message: Json, caller: str) -> list[_Said]:
        if id(message) not in self._in_message:
            if message["role"] == "assistant":  # After a reply, it is the harness's echo of one.
                parts = [] if caller in self._replied else list(_parts_of_reply(message))
            else:
                role, text = _ROLES.get(message["role"], "user"), text_of(message)
                parts = [(role, _unwrapped(text) if role == "output" else text)]
            answers = str(message.get("tool_call_id") or "")
            self._in_message[id(message)] = [
                (role, answers, line)
                for role, text in parts
                for line in _lines(self._pattern, text)
            ]
        return self._in_message[id(message)]

    def _reply(self, call: Call) -> Iterator[Line]:
        self._turn += call.role == "agent"
        if not call.ending:
            return
        if call.ending["kind"] == "reply":
            self._replied.add(call.role)
            message = tidy_response(call.ending["response"], call.key)["choices"][0]["message"]
            ids = (made["id"] for made in message.get("tool_calls", ()))
            self._turn_of_command |= dict.fromkeys(ids, self._turn)
        else:
            message = {"content": call.ending["message"]}  # Why there was none.
        for role, text in _parts_of_reply(message):
            yield from (Line(self._turn, role, line) for line in _lines(self._pattern, text))


def _parts_of_reply(message: Json) -> Iterator[tuple[str, str]]:
    yield "thinking", reasoning_text(message)
    yield "reply", text_of(message)
    for made in message.get("tool_calls") or ():
        name, arguments = made["function"]["name"], made["function"]["arguments"]
        yield "command", f"{name}\n{_plain(json_object(arguments) or arguments)}"


def _unwrapped(output: str) -> str:
    """Some harnesses send a command's output as a field of JSON."""
    wrapper = json_object(output) if output.startswith("{") else None
    if not (wrapper and isinstance(wrapper.get("output"), str)):
        return output
    rest = {name: value for name, value in wrapper.items() if name != "output"}
    return str(wrapper["output"]).removesuffix("\n") + (f"\n{json.dumps(rest)}" if rest else "")


def _plain(value: object) -> str:
    """Without JSON's escapes, so that a command is found as it would be typed."""
    if isinstance(value, dict):
        return "\n".join(map(_plain, value.values()))
    if isinstance(value, list):
        return " ".join(map(_plain, value))
    return value if isinstance(value, str) else json.dumps(value)
