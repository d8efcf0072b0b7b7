"""Reads a provider's server-sent events, and tells a model at work from a stream that hangs."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from sealrun.core import quick_json
from sealrun.core.aliases import Json
from sealrun.core.clock import awake_time
from sealrun.gateway.apis.api import Wire
from sealrun.gateway.apis.form import MALFORMED
from sealrun.gateway.apis.turns import Stage
from sealrun.gateway.provider.bounds import Bounds
from sealrun.gateway.provider.transport import NoReply

_PING: Json = {"type": "ping"}


class Stream:
    def __init__(
        self, wire: Wire, bounds: Bounds, silence: float, patience: float, hear: Callable[[], None]
    ) -> None:
        """A thought may last `patience` seconds. `hear` lets the agent's clock run."""
        self._wire, self._bounds, self._silence, self._hear = wire, bounds, silence, hear
        self._thought_ends = awake_time() + patience
        self._stage: Stage = "between"
        self._broken: NoReply | None = None
        self._is_news = False  # No event of the latest piece has been heard yet.

    def reply(self, pieces: Iterable[bytes], request: Json) -> Json:
        """Raises NoReply, with the usage that was known by then."""
        try:
            reply = self._wire.assemble(self._events(pieces), request)
        except MALFORMED as error:
            reply = {"error": f"a malformed stream ({type(error).__name__})"}
        if self._broken:
            self._broken.usage = reply.get("usage") or {}
            raise self._broken
        return reply

    def _events(self, pieces: Iterable[bytes]) -> Iterator[Json]:
        """Up to the reply's last. [DONE] is an empty one."""
        try:
            for event in _parsed_events(map(self._arrived, pieces)):
                if event.get("type") in ("ping", "keepalive"):
                    self._hear_ping()
                    continue
                if self._is_news:
                    is_thought = self._stage in ("thinking", "unseen") and self._may_think()
                    self._bounds.hear(self._silence, excused=is_thought)
                    self._hear()
                    self._is_news = False
                self._stage = self._wire.stage(event) or self._stage
                yield event
                if not event or self._wire.is_last(event):
                    return
        except NoReply as error:
            self._broken = error

    def _arrived(self, piece: bytes) -> bytes:
        self._is_news = True
        return piece

    def _hear_ping(self) -> None:
        """A dead stream can ping too, so only one inside an open block shows work."""
        if self._stage != "between" and self._may_think():
            self._bounds.hear(self._silence, excused=True)
            if self._stage != "unseen":
                self._hear()

    def _may_think(self) -> bool:
        """One ping past the end is heard too, so that the agent's clock is sure to run out."""
        return self._bounds.heard < self._thought_ends


def _parsed_events(pieces: Iterable[bytes]) -> Iterator[Json]:
    rest = bytearray()
    data: list[bytes | bytearray] = []
    for piece in chain(pieces, [b"\n\n"]):
        rest += piece
        if b"\n" not in piece:
            continue
        *lines, rest = rest.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif line.startswith(b"error:"):  # As llama.cpp has sent one.
                data.append(b'{"error":' + line[6:] + b"}")
            elif line.startswith(b":"):
                yield _PING
            elif not line.strip():
                if whole := b"\n".join(data).strip():
                    yield {} if whole == b"[DONE]" else as_object(whole)
                data = []


def as_object(raw: bytes) -> Json:
    text = raw.decode(errors="replace")
    try:
        body = quick_json.loads(text)
    except (ValueError, RecursionError):
        # A reply that was cut holds the model's words, which must not be read as an error's.
        is_cut = text.lstrip().startswith("{")
        return {"error": "a reply that is not JSON" if is_cut else text[:2000] or "an empty reply"}
    body = body[0] if isinstance(body, list) and body else body
    return body if isinstance(body, dict) else {"error": text[:2000]}
