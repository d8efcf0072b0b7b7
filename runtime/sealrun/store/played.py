"""Plays a fork's past: gives each request the reply that the source got at the same point.

Unlike a replay, it goes on past a request that differs. The order of calls settles nothing by
itself, since a harness makes side calls, and runs subagents, in parallel.
"""

import json
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.statuses import Status
from sealrun.core.text import digest, printable
from sealrun.core.usage import Usage
from sealrun.store.forks import PLAYED, SOURCE_FOLDER, Fork
from sealrun.store.likeness import steady
from sealrun.store.record import JUDGE, Call, RecordedReplies, Request, read_calls
from sealrun.store.replies import LATE
from sealrun.store.steps import agents_endings, first_calls

DIFFERS = "differs"  # In a played ending: what the agent had seen otherwise than in the source.
NEVER_LIVE = "The agent ended within the played turns, so no model was asked"
_EXCERPT = 160
_OF_THE_FIRST_TIME = ("call", "notes", "dropped_thoughts", DIFFERS)


class NotPlayed(Exception):
    """The past has no reply to this request."""


def up_to(turn: int | None, calls: list[Call]) -> list[Call]:
    """With the calls that the task's own model made in answer to that turn. Default: the last."""
    turns = [call for call in calls if call.role == "agent"]
    last = max((number for number, call in enumerate(turns, 1) if call.ending), default=0)
    if turn is not None and not 0 <= turn <= last:
        raise UserError(f"That trial has {last} turns. Give a --turn from 0 to {last}.")
    later = turns[last if turn is None else turn :]
    return [call for call in calls if not later or call.number < later[0].number]


def text_in(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", f"[picture {digest(part)[:8]}]") for part in content)


def reply_digest(message: Json) -> str:
    """Without ids and reasoning, which differ with the wire."""
    made = [call["function"] for call in message.get("tool_calls") or ()]
    actions = [(function["name"], _arguments(function["arguments"])) for function in made]
    return digest(actions or steady(json.dumps(text_in(message).strip())))[:16]


def _arguments(text: str) -> object:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(text), dict):
            return arguments
    return {}


def messages_of(call: Call) -> list[Json]:
    return [link.message for link in call.last.backwards()][::-1] if call.last else []


@dataclass(frozen=True)
class _Point:
    """Where a request stands in its conversation."""

    kind: tuple[object, ...]  # What no tool's output can change.
    opening: Sequence[Json]
    reply: Json  # The last.
    news: Sequence[Json]  # What followed it.

    @classmethod
    def of(cls, messages: Sequence[Json], fields: Json, step: int) -> "_Point":
        at = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        offer = bool(fields.get("tools")), isinstance(fields.get("tool_choice"), dict)
        if not at:
            return cls((step, *offer), (), {}, messages)
        kind = step, *offer, len(at), reply_digest(last := messages[at[-1]])
        return cls(kind, messages[: at[0]], last, messages[at[-1] + 1 :])


@dataclass(frozen=True)
class Past:
    folder: Path  # Of the record.
    calls: Sequence[Call]  # All of it.
    legs: dict[int, int]  # Of each call that is to be played, by its number.

    @classmethod
    def kept_in(cls, run: Path, fork: Fork) -> "Past":
        if not (calls := read_calls(folder := run / SOURCE_FOLDER)):
            raise UserError(f"{folder} lacks the turns that this fork plays. Fork the source anew.")
        last = len(fork.legs) - 2
        legs = {c.number: (c.ending or {}).get(PLAYED) for c in up_to(fork.turn, calls)}
        return cls(folder, calls, {n: min(p["leg"], last) if p else last for n, p in legs.items()})

    @classmethod
    def played_in(cls, attempt: Path, calls: Sequence[Call]) -> "Past":
        """Of an attempt of a fork, to do it again as it happened."""
        played = {call.number: (call.ending or {}).get(PLAYED) for call in calls}
        return cls(attempt, calls, {number: own["leg"] for number, own in played.items() if own})


class PlayedFirst(RecordedReplies):
    """`then` serves what the past does not, such as the live calls of an attempt that was cut."""

    def __init__(
        self,
        past: Past,
        then: RecordedReplies,
        latest: Path,
        volatile: Sequence[str],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__()
        self.issued: dict[str, set[int]] = {}  # For the gateway, over all steps.
        self._past, self._then, self._latest, self._warn = past, then, latest, warn
        self._volatile = "|".join(volatile)
        self._left = {c.number: c for c in past.calls if c.number in past.legs and c.ending}
        turns = [call for call in past.calls if call.role == "agent"]
        self._turns = {call.number: turn for turn, call in enumerate(turns, 1)}
        self._later = [call for call in turns if call.number not in past.legs]
        self._unplayed = sum(call.role == "agent" for call in self._left.values())
        self._firsts = first_calls(past.folder)[1:]
        self._points: dict[int, _Point] = {}
        self._first_difference: int | None = None
        self._is_live = False
        self._lock = threading.Lock()
        self._own = threading.local()  # A call is made on one thread, from gateway to record.

    @property
    def step(self) -> int:
        return len(first_calls(self._latest)[1:])

    @property
    def legs_left(self) -> list[int]:
        with self._lock:
            agents = (call for call in self._left.values() if call.role == "agent")
            return sorted({self._past.legs[call.number] for call in agents})

    @property
    def notes(self) -> list[str]:
        notes = {
            _differs(self._first_difference): self._first_difference,
            f"The agent left the source's course: {self._unplayed} turn(s) were not played": (
                self._unplayed
            ),
            NEVER_LIVE: not self._is_live,
        }
        return [note for note, applies in notes.items() if applies]

    @contextmanager
    def playing(self, leg: int, step: int) -> Iterator[None]:
        """In here, a call of the agent's is played or raises NotPlayed. It never goes live."""
        self._own.place = leg, step
        try:
            yield
        finally:
            self._own.place = None

    def as_recorded(self, request: Request) -> Request:
        self._own.ending = None
        with self._lock:
            if request.role != "agent":
                call = self._for_the_task(request)
            elif place := getattr(self._own, "place", None):
                call = self._for_the_agent(request, *place)
            else:
                call, self._is_live = None, True
        if not call:
            return request if self._own.ending else self._then.as_recorded(request)
        twin = copy(request)
        twin.key = call.key  # Missing ids are made from it, and must come out as they did.
        return twin

    def take(self, key: str) -> Json | None:
        ending: Json | None = self._own.ending
        with self._lock:
            self._unplayed -= PLAYED in (ending or ())
        return ending or self._then.take(key)

    def take_exact(self, key: str) -> Json | None:
        ending: Json | None = self._own.ending
        return ending or self._then.take_exact(key)

    def _for_the_task(self, request: Request) -> Call | None:
        """An oracle says what it said before. A verdict holds only for the very same work."""
        own = [call for call in self._left.values() if call.role == request.role]
        same = [call for call in own if call.key == request.key]
        found = same or ([] if self._is_live or request.role == JUDGE else own)
        return self._play(found[0]) if found else None

    def _for_the_agent(self, request: Request, leg: int, step: int) -> Call | None:
        agents = [call for call in self._left.values() if call.role == "agent"]
        left = [call for call in agents if self._past.legs[call.number] == leg]
        now = _Point.of(request.body["messages"], request.body, step)
        alike = [call for call in left if self._point(call).kind == now.kind]
        if same := [call for call in alike if call.key == request.key]:
            return self._play(same[0])
        if alike:  # A later call may have overtaken them.
            alike += [call for call in self._later if self._point(call).kind == now.kind]
            best = min(alike, key=lambda call: self._distance(self._point(call), now))
            if best.number in self._left:
                return self._play(best, self._difference(self._point(best), now))
        is_used_up = agents and min(map(self._step_of, agents)) > step
        if is_used_up and agents_endings(self._past.folder)[step:][:1] == [Status.TIME_LIMIT]:
            self._own.ending = dict(LATE)
            return None
        raise NotPlayed

    def _play(self, call: Call, difference: Json | None = None) -> Call:
        """With no usage, so that no reader takes it for something that the fork has paid for."""
        del self._left[call.number]
        was = call.ending or {}
        played = {"leg": self._past.legs[call.number], "usage": was.get(PLAYED, was).get("usage")}
        ending = {name: value for name, value in was.items() if name not in _OF_THE_FIRST_TIME}
        ending |= {PLAYED: played, "usage": Usage().model_dump()}
        self._own.ending = ending | ({DIFFERS: difference} if difference else {})
        if difference and not self._first_difference:
            self._first_difference = self._turns[call.number]
            self._warn(_differs(self._first_difference))
        return call

    def _step_of(self, call: Call) -> int:
        return bisect_right(self._firsts, call.number)

    def _point(self, call: Call) -> _Point:
        if call.number not in self._points:
            point = _Point.of(messages_of(call), call.fields, self._step_of(call))
            self._points[call.number] = point
        return self._points[call.number]

    def _distance(self, was: _Point, now: _Point) -> tuple[bool, bool]:
        opening, other = ([self._steady(text_in(m), {}) for m in p.opening] for p in (was, now))
        return opening != other, self._difference(was, now) is not None

    def _difference(self, was: _Point, now: _Point) -> Json | None:
        """The first line that differs by more than clocks and process ids."""
        old, new = ("\n".join(map(text_in, point.news)) for point in (was, now))
        if self._steady(old, now.reply) == self._steady(new, now.reply):
            return None
        for a, b in zip_longest(old.splitlines(), new.splitlines(), fillvalue=""):
            if self._steady(a, now.reply) != self._steady(b, now.reply):
                old, new = a, b
                break
        same = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
        start = max(0, same - _EXCERPT // 2)
        return {"was": printable(old[start:], _EXCERPT), "now": printable(new[start:], _EXCERPT)}

    def _steady(self, text: str, reply: Json) -> str:
        plain = re.sub(self._volatile, "", json.dumps({"": text}, ensure_ascii=False))
        return steady(plain, json.dumps(reply, ensure_ascii=False))


def _differs(turn: int | None) -> str:
    return (
        f"Before turn {turn} the agent saw something other than in the source, so its files may "
        "differ too. The recorded replies were played all the same"
    )
