"""calls.jsonl: every model call of an attempt. Usage, traces, resume and replay all read it.

A request is stored as its difference from an earlier one, so the file grows with what is new.
"""

import hashlib
import json
import re
import threading
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.series import Fold, Memory, Series, folded, is_same
from sealrun.core.text import digest
from sealrun.core.usage import Usage, total_usage
from sealrun.store.bill import JUDGE as JUDGE
from sealrun.store.bill import Bill, Tally
from sealrun.store.call_lines import ENDINGS, read_call_lines
from sealrun.store.files import LineFile
from sealrun.store.forks import PLAYED
from sealrun.store.tokens import Differences, Tokens, read_tokens

CALLS_FILE = "calls.jsonl"
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")


class _Prefixes(Fold[Json]):
    def __init__(self, role: str) -> None:
        self._role = role
        self.digests: list[str] = []

    def add(self, item: Json) -> None:
        self.digests.append(digest([self.digests[-1] if self.digests else self._role, item]))


class _Steady(Fold[Json]):
    """`digest([role, text])`, where the text is the messages' JSON without what is volatile."""

    def __init__(self, role: str, volatile: str) -> None:
        self._volatile = re.compile(volatile)
        self._hash = hashlib.sha256(f'[{json.dumps(role)}, "'.encode())
        self._open, self._separator = "[", ""

    def add(self, item: Json) -> None:
        self._take(self._separator + json.dumps(item, sort_keys=True))
        self._separator = ", "

    def digest(self) -> str:
        closed = self.copy()
        closed._take("]")
        closed._hash.update(b'"]')
        return closed._hash.hexdigest()

    def _take(self, more: str) -> None:
        text, self._open = self._open + more, ""
        steady = self._volatile.sub(self._leave_out, text)
        self._hash.update(json.dumps(steady)[1:-1].encode())

    def _leave_out(self, match: re.Match[str]) -> str:
        if match.end() == match.endpos:  # It may run on into the next message.
            self._open += match[0]
        return ""


class Request:
    """An upstream request, with a digest for each prefix of its messages."""

    def __init__(
        self, body: Json, role: str, volatile: Sequence[str] = (), previous: "Request | None" = None
    ) -> None:
        """What is the same as in `previous` is not hashed again, which keeps long tasks quick."""
        self.body = body
        self.role = role  # "agent", or the name of a task's own model, such as "oracle".
        messages, known = body["messages"], previous.fields if previous else {}
        self.fields: dict[str, str] = {
            name: known[name]
            if previous and name in known and is_same(previous.body[name], value)
            else digest(value)
            for name, value in body.items()
            if name != "messages"
        }
        if not isinstance(messages, Series):
            messages = Series(messages, previous._memory if previous else None)
        self._memory: Memory = messages.memory
        self.prefixes = folded(_Prefixes, messages, role).digests
        self._chain = self.prefixes[-1] if self.prefixes else role
        if volatile:
            self._chain = folded(_Steady, messages, role, "|".join(volatile)).digest()
        self.key = self._key()

    def with_limit(self, limit: int) -> "Request":
        other = copy(self)
        names = [name for name in _LIMIT_FIELDS if name in self.body]
        other.body = self.body | dict.fromkeys(names, limit)
        other.fields = self.fields | dict.fromkeys(names, digest(limit))
        other.key = other._key()
        return other

    def standing_for(self, call: "Call") -> "Request | None":
        """Under the key of a call whose messages are like its own, if all else is the same."""
        limit = next(filter(None, map(call.fields.get, _LIMIT_FIELDS)), None)
        other = self.with_limit(limit) if limit else copy(self)
        for name in {*call.fields, *self.fields} - {*_LIMIT_FIELDS}:
            if digest(call.fields.get(name)) != self.fields.get(name):
                return None
        other.key = call.key
        return other

    def _key(self) -> str:
        # These two are one setting, whose name follows the endpoint.
        named = {k.replace("max_completion_", "max_"): v for k, v in self.fields.items()}
        return digest([self._chain, named])


class CallWriter:
    def __init__(self, folder: Path) -> None:
        self._path = folder / CALLS_FILE
        self._lock = threading.Lock()
        self._fields: list[dict[str, str]] = []
        self._call_with_prefix: dict[str, int] = {}
        self._differences = Differences()
        self._tally = Tally()
        self._file: LineFile | None = None
        self._closed = False
        self._putting_off: set[int] = set()  # Threads.
        self._is_synced = True

    def begin(self, request: Request) -> int:
        """Stores a request, and returns its number."""
        with self._lock:
            number = len(self._fields)
            keep = bisect(request.prefixes, False, key=lambda p: p not in self._call_with_prefix)
            base = self._call_with_prefix[request.prefixes[keep - 1]] if keep else None
            known = {} if base is None else self._fields[base]
            changed = [name for name, value in request.fields.items() if known.get(name) != value]
            line = {
                "kind": "request",
                "call": number,
                "role": request.role,
                "key": request.key,
                "base": base,
                "keep": keep,
                "messages": request.body["messages"][keep:],
                "set": {name: request.body[name] for name in changed},
                "unset": [name for name in known if name not in request.fields],
            }
            self._append(line)
            self._fields.append(request.fields)
            self._call_with_prefix |= dict.fromkeys(request.prefixes[keep:], number)
            return number

    def add(self, kind: str, call: int, **fields: object) -> None:
        """`sent` marks a try. It is followed by an ending or a `failure`, or by a kill."""
        with self._lock:
            if isinstance(tokens := fields.get("tokens"), Tokens):
                fields["tokens"] = self._differences.stored(call, tokens)
            self._append({"kind": kind, "call": call, **fields})
            if kind == "reply":
                self._is_synced = False
                if threading.get_ident() not in self._putting_off:
                    self._sync()

    def put_off_sync(self) -> None:
        """Of the replies that this thread adds, until it calls `sync`."""
        self._putting_off.add(threading.get_ident())

    def sync(self) -> None:
        with self._lock:
            self._putting_off.discard(threading.get_ident())
            self._sync()

    def bill(self) -> Bill:
        """As `read_bill`, with nothing to read."""
        with self._lock:
            return self._tally.bill()

    def close(self) -> None:
        with self._lock:
            self._sync()
            self._closed = True
            if self._file:
                self._file.close()

    def _sync(self) -> None:
        if self._file and not (self._is_synced or self._closed):
            self._is_synced = True
            self._file.sync()

    def _append(self, line: Json) -> None:
        if not self._closed:
            self._file = self._file or LineFile(self._path)
            self._file.append(quick_json.dumps(line, in_ascii=True))
            self._tally.add(line)


@dataclass(frozen=True, eq=False, repr=False)
class Link:
    """A message of a request. Requests that begin alike share the links of that beginning."""

    message: Json
    previous: "Link | None"
    length: int  # Of the request up to here.

    def backwards(self) -> Iterator["Link"]:
        link: Link | None = self
        while link:
            yield link
            link = link.previous


@dataclass
class Call:
    number: int
    role: str
    key: str
    fields: Json  # The request that the key stands for, but for its messages.
    last: Link | None
    ending: Json | None = None  # Its line of a kind in ENDINGS, if there was one.

    @cached_property
    def request(self) -> Json:
        """As it was sent. For every call of a long trial, that takes quadratic time and memory."""
        messages = [link.message for link in self.last.backwards()] if self.last else []
        adapted = (self.ending or {}).get("adapted") or {"set": {}, "unset": []}
        kept = {name: value for name, value in self.fields.items() if name not in adapted["unset"]}
        return {"messages": messages[::-1], **kept, **adapted["set"]}


def read_calls(folder: Path, *, salvage: bool = False) -> list[Call]:
    """The calls of one attempt.

    Raises DamagedRecord, unless told to salvage the calls that can be read.
    """
    calls: dict[int, Call] = {}
    tokens: dict[int, Tokens] = {}
    for line in read_call_lines(folder / CALLS_FILE, salvage=salvage):
        if line["kind"] == "request":
            calls[line["call"]] = _begun(line, calls.get(line["base"]))
        elif line["kind"] in ENDINGS and line["call"] in calls:
            calls[line["call"]].ending = line
        if (stored := line.pop("tokens", None)) and (read := read_tokens(stored, tokens)):
            line["tokens"] = tokens[line["call"]] = read
    return list(calls.values())


def _begun(line: Json, base: Call | None) -> Call:
    fields, last = (base.fields, base.last) if base else ({}, None)
    while last and last.length > line["keep"]:
        last = last.previous
    for message in line["messages"]:
        last = Link(message, last, last.length + 1 if last else 1)
    kept = {name: value for name, value in fields.items() if name not in line["unset"]}
    return Call(line["call"], line["role"], line["key"], kept | line["set"], last)


def read_bill(folder: Path) -> Bill:
    tally = Tally()
    for line in read_call_lines(folder / CALLS_FILE, salvage=True):
        tally.add(line)
    return tally.bill()


def judge_sittings(folder: Path) -> list[Path]:
    """Each scoring that asks the judge has a record of its own, in judge/N."""
    return sorted((folder / JUDGE).glob("[0-9]*"))


def judge_calls(folder: Path) -> list[Call]:
    return [call for each in judge_sittings(folder) for call in read_calls(each, salvage=True)]


def judge_bill(folder: Path) -> tuple[Usage, Usage, int]:
    """What the latest verdict on an answer used; what all were paid; their unanswered calls."""
    bills = [read_bill(sitting) for sitting in judge_sittings(folder)]
    used = bills[-1].judge if bills else Usage()
    return used, total_usage(b.paid for b in bills), sum(b.unanswered_calls for b in bills)


class RecordedReplies:
    """Call endings that were paid for before. Each is served once, for exactly the same request."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._by_key: dict[str, deque[Json]] = defaultdict(deque)
        self._limits: set[int] = set()
        self._agents: set[str] = set()
        for call in calls:
            if call.ending and PLAYED in call.ending:  # A fork's past is served by PlayedFirst.
                continue
            # A task's own model that declined leaves the task unscored, and is asked again.
            if call.ending and (call.role == "agent" or call.ending["kind"] != "refusal"):
                self._by_key[call.key].append(call.ending)
                self._agents |= {call.key} if call.role == "agent" else set()
                self._limits |= {call.fields[n] for n in _LIMIT_FIELDS if call.fields.get(n)}

    @property
    def is_used_up(self) -> bool:
        """Of the agent's calls."""
        return not any(map(self.has, self._agents))

    @property
    def notes(self) -> list[str]:
        """For the run's summary, once the trial is over."""
        return []

    def has(self, key: str) -> bool:
        return bool(self._by_key.get(key))

    def as_recorded(self, request: Request) -> Request:
        """A resume may change the output limit. What was paid for under another still serves."""
        if self.has(request.key):
            return request
        others = map(request.with_limit, self._limits)
        return next((other for other in others if self.has(other.key)), request)

    def count(self, request: Request) -> int:
        return len(self._by_key.get(self.as_recorded(request).key, ()))

    def take(self, key: str) -> Json | None:
        """For the agent, whose course a subclass may steer."""
        return self.take_exact(key)

    def take_exact(self, key: str) -> Json | None:
        try:
            return self._by_key.get(key, deque()).popleft()
        except IndexError:
            return None


def first_hand_calls(attempts: Iterable[Path]) -> Iterator[Call]:
    """The calls of earlier attempts, leaving out the copies that they took from each other."""
    for folder in attempts:
        calls = [*read_calls(folder, salvage=True), *judge_calls(folder)]
        yield from (call for call in calls if call.ending and not call.ending.get("reused"))
