"""HTTP to a provider, with each call bounded in time, silence and size.

llhttp reads the replies. A whole client in Python took more time than all else in a call.
"""

import errno
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httptools

from sealrun.gateway.provider.bounds import Bounds, Watcher
from sealrun.gateway.provider.connections import Connections, Route

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_SEE_OTHER = 303
_SECRET_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
_USUAL = {
    "Content-Type": "application/json",
    "User-Agent": "sealrun",
    "Accept-Encoding": "identity",
}
_READING_ON_SECONDS = 0.2
_PIECE_BYTES = 1 << 14  # A TLS record. Each call holds this much while it waits.
_BROKEN = (OSError, zlib.error, httptools.HttpParserError, httptools.HttpParserUpgrade)


class NoReply(Exception):
    def __init__(self, reason: str, *, unreachable: bool = False, cut_off: bool = False) -> None:
        super().__init__(reason)
        self.unreachable = unreachable  # No connection could be made at all.
        self.cut_off = cut_off  # By us, at one of its bounds.
        self.usage: object = None  # What a stream had reported so far. None if none had begun.


class Transport:
    def __init__(self, base_url: str) -> None:
        self._connections = Connections(base_url)
        self.watcher = Watcher()

    def close(self) -> None:
        self._connections.close()
        self.watcher.close()

    @contextmanager
    def post(
        self, url: str, body: list[bytes], headers: Mapping[str, str], bounds: Bounds
    ) -> Iterator[tuple[int, Mapping[str, str], Iterator[bytes]]]:
        """Yields the reply's status, headers by lower-case name, and bytes. Raises NoReply."""
        method = "POST"
        try:
            route = self._connections.route(url)
            for redirects_left in range(MAX_REDIRECTS, -1, -1):
                with self._exchange(method, route, headers, body, bounds) as reply:
                    place = reply.status in _REDIRECTS and reply.headers.get("location")
                    if not (place and redirects_left):
                        yield reply.status, reply.headers, reply.pieces()
                        return
                before, route = route, self._connections.route(route.url, place)
                if route.origin != before.origin:
                    headers = {n: v for n, v in headers.items() if n.lower() not in _SECRET_HEADERS}
                if reply.status == _SEE_OTHER:
                    method, body = "GET", []
        except _BROKEN as error:
            raise _no_reply(error, bounds) from None

    @contextmanager
    def _exchange(
        self,
        method: str,
        route: Route,
        headers: Mapping[str, str],
        body: list[bytes],
        bounds: Bounds,
    ) -> Iterator["_Reply"]:
        fields = {**route.headers, **_USUAL, **headers, "Content-Length": sum(map(len, body))}
        lines = [f"{method} {route.target} HTTP/1.1", *(f"{n}: {v}" for n, v in fields.items())]
        if not "".join(lines).isprintable():
            raise OSError("a header holds a control character")
        peer = self._connections.take(route.origin)
        reply = _Reply(peer, bounds)
        try:
            bounds.set_socket(peer)
            with suppress(ConnectionError):  # A server may refuse before it has read it all.
                peer.sendall(b"".join(["\r\n".join([*lines, "", ""]).encode(), *body[:1]]))
                for piece in body[1:]:
                    peer.sendall(piece)
            while not reply.status:
                reply.receive()
            yield reply
            reply.read_on()
        finally:
            bounds.set_socket(False)
            if reply.close():
                self._connections.give_back(route.origin, peer)
            else:
                peer.close()


class _Reply:
    """The parser calls its `on_` methods."""

    def __init__(self, peer: Any, bounds: Bounds) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self._peer, self._bounds = peer, bounds
        self._received: list[bytes] = []
        self._size = 0
        self._has_ended = self._keeps_alive = False
        self._parser = httptools.HttpResponseParser(self)
        # These guard a server against smuggled requests. Providers' relays do not all keep them.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_transfer_encoding=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def on_message_begin(self) -> None:
        if self._has_ended:
            raise ValueError("a second reply")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # Any other comes before the reply.
            self.status = status

    def on_body(self, piece: bytes) -> None:
        self._received.append(piece)

    def on_message_complete(self) -> None:
        self._has_ended = bool(self.status)
        self._keeps_alive = self._has_ended and self._parser.should_keep_alive()

    def read_on(self) -> None:
        """To the end, if that comes soon, since the connection can then be used again."""
        until = time.monotonic() + _READING_ON_SECONDS
        with suppress(NoReply, *_BROKEN):
            while not self._has_ended and (left := until - time.monotonic()) > 0:
                self._peer.settimeout(left)
                self.receive()
                self._peer.settimeout(None)

    def close(self) -> bool:
        """Whether its connection can be used again."""
        del self._parser  # The two hold each other.
        return self._keeps_alive

    def receive(self) -> None:
        if data := self._peer.recv(_PIECE_BYTES):
            self._count(data)
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserError:
                self._keeps_alive = False
                if not self._has_ended:  # What follows a whole reply does not spoil it.
                    raise
            return
        has_length = {"content-length", "transfer-encoding"} & self.headers.keys()
        if has_length or not self.status or self._bounds.passed:
            raise ConnectionError("the server hung up before its reply was complete")
        self._has_ended = True

    def pieces(self) -> Iterator[bytes]:
        is_packed = self.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        unpacker = zlib.decompressobj(32 + zlib.MAX_WBITS) if is_packed else None
        try:
            while self._received or not self._has_ended:
                if not self._received:
                    self.receive()
                piece, self._received = b"".join(self._received), []
                if unpacker:
                    self._count(piece := unpacker.decompress(piece, self._bounds.size))
                if piece:
                    yield piece
        except _BROKEN as error:
            raise _no_reply(error, self._bounds) from None

    def _count(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > self._bounds.size:
            raise NoReply(f"the reply grew past {self._bounds.size >> 20} MiB", cut_off=True)


def _no_reply(error: Exception, bounds: Bounds) -> NoReply | OSError:
    cause = error.__cause__ or error
    if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
        return cause  # This machine's fault, and not the provider's.
    reason = bounds.passed or str(error)
    return NoReply(reason, unreachable=bounds.socket is None, cut_off=bool(bounds.passed))
