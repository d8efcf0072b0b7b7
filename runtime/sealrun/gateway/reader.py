"""Parses a harness's requests, without reading again the turns and tools that an earlier one had.

Bytes are compared, so the result is what a whole parse gives. Anything unusual gets a whole parse.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.series import Series, like
from sealrun.gateway.apis import form

MAX_KNOWN_LISTS = 16  # A few for each conversation, since subagents and side calls come between.
MAX_KNOWN_BYTES = 16 << 20  # Besides the latest request.
MAX_FIELDS = 100

_SPACE = rb"[ \t\n\r]*"
_FIELD = re.compile(rb'%b([{,])%b"(\w+)"%b:%b' % (_SPACE, _SPACE, _SPACE, _SPACE))
_ITEM = re.compile(rb"%b([\[,])%b(?={)" % (_SPACE, _SPACE))
_END_OF_LIST = re.compile(_SPACE + b"]")
_END = re.compile(_SPACE + b"}" + _SPACE)
_scan = json.JSONDecoder().raw_decode


@dataclass(frozen=True, eq=False)
class _Known:
    """A list of objects in an earlier request."""

    name: str
    items: Series[Json]
    raw: memoryview  # From its opening bracket on.
    ends: list[int]  # Of its first 0, 1, 2... items.

    def repeated_in(self, body: bytearray, start: int) -> int:
        """How many of its items come again at that place, or somewhat fewer."""
        count, step = len(self.items), 1
        while count and not body.startswith(self.raw[: self.ends[count]], start):
            count, step = max(count - step, count // 2), 2 * step
        return count


class Reader:
    """For one trial."""

    def __init__(self) -> None:
        self._known: list[_Known] = []  # The latest first. Replaced whole, for other threads.

    def read(self, body: bytearray, repeated: Collection[str]) -> Json | None:
        """Each of the `repeated` fields that is a list comes as a Series. None if no object."""
        with suppress(ValueError, RecursionError):
            return self._read_fields(body, repeated)
        return form.json_object(body)

    def _read_fields(self, body: bytearray, repeated: Collection[str]) -> Json:
        request: Json = {}
        at = 0
        for _ in range(MAX_FIELDS):
            if not (field := _FIELD.match(body, at)) or (field[1] == b"{") != (at == 0):
                break
            name, at = field[2].decode(), field.end()
            if name in repeated and body.startswith(b"[", at) and _ITEM.match(body, at):
                request[name], at = self._read_list(name, body, at)
            else:
                request[name], at = _value(body, at)
        if not (request and _END.fullmatch(body, at)):
            raise ValueError
        return request

    def _read_list(self, name: str, body: bytearray, start: int) -> tuple[list[Json], int]:
        same, earlier = max(
            (
                (known.repeated_in(body, start), known)
                for known in self._known
                if known.name == name
            ),
            key=lambda found: found[1].ends[found[0]],
            default=(0, _Known(name, Series(), memoryview(b""), [0])),
        )
        goes_on = 2 * earlier.ends[same] >= earlier.ends[-1]  # Else it is another conversation.
        items = Series(earlier.items[:same], earlier.items.memory if goes_on else None)
        ends = earlier.ends[: same + 1]
        at = start + ends[-1]
        while (item := _ITEM.match(body, at)) and (item[1] == b"[") == (at == start):
            value, at = _value(body, item.end())
            items.append(value)
            ends.append(at - start)
        if not (end := _END_OF_LIST.match(body, at)):
            raise ValueError
        others = [known for known in self._known if not (goes_on and known is earlier)]
        self._keep([_Known(name, items, memoryview(body)[start:], ends), *others], body)
        return like(items, items), end.end()

    def _keep(self, lists: list[_Known], body: bytearray) -> None:
        del lists[MAX_KNOWN_LISTS:]
        while _bytes_held(lists, body) > MAX_KNOWN_BYTES:
            lists.pop()
        self._known = lists


def _value(body: bytearray, start: int, reach: int = 1 << 13) -> tuple[Any, int]:
    """The value that begins there, and its end."""
    try:  # In Latin-1, each byte keeps its place.
        value, length = _scan(body[start : start + reach].decode("latin-1"))
    except ValueError:
        if start + reach >= len(body):
            raise
        return _value(body, start, 8 * reach)
    raw = body[start : start + length]
    return value if raw.isascii() else quick_json.loads(raw), start + length


def _bytes_held(lists: list[_Known], latest: bytearray) -> int:
    bodies = {id(known.raw.obj): len(memoryview(known.raw.obj)) for known in lists}
    return sum(bodies.values()) - len(latest)
