"""The loopback connections that are made in a sandbox, as the host sees them."""

import io
import queue
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sealrun.core.control import in_background
from sealrun.sandbox.guest import frames
from sealrun.sandbox.session.stream import SandboxError, Stream

MAX_UNREAD_BYTES = 64 << 20
MAX_CONNECTIONS = 128
MAX_HEAD_BYTES = 16 << 10


class Connection(io.RawIOBase):
    """One loopback connection made in the container, as a file on the host."""

    def __init__(self, stream: Stream, channel: int) -> None:
        self._stream = stream
        self._channel = channel
        self._chunks: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None: see _own.
        self._current = memoryview(b"")
        self._ended = False
        self._changed = threading.Condition()
        self._unread_there = 0
        self._is_gone = False
        self._peers: set[socket.socket] = set()
        self._own: socket.socket | None = None  # Once it is handed over.
        self.delivered = 0
        self.consumed = 0

    @property
    def is_gone(self) -> bool:
        with self._changed:
            if self._own and not self._is_gone:
                (watch := select.poll()).register(self._own, select.POLLRDHUP)
                return bool(watch.poll(0))
            return self._is_gone

    def take_over(self, own: socket.socket) -> bool:
        """From here on, it is served by its own socket. False if that comes too late."""
        with self._changed:
            if self._is_gone or self._own or self.delivered:
                return False
            self._own = own
            self._peers.add(own)
        self._chunks.put(None)
        return True

    def let_go(self) -> bool:
        """Once it has been served. True if it had a socket of its own."""
        with self._changed:
            self._is_gone = True
            if self._own:
                self._own.close()
            return bool(self._own)

    def deliver(self, data: bytes) -> None:
        self.delivered += len(data)
        self._chunks.put(data)

    def was_read(self) -> None:
        with self._changed:
            self._unread_there = max(0, self._unread_there - frames.STEP)
            self._changed.notify_all()

    def hang_up(self) -> None:
        """Ends the input, and wakes whoever waits to write."""
        self._chunks.put(b"")
        with self._changed:
            self._is_gone = True
            self._changed.notify_all()
            for peer in self._peers:
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def peek(self) -> bytes:
        """The first of what the next read will give. Empty at the end."""
        self._fill()
        return bytes(self._current[:512])

    def peek_head(self) -> bytes:
        """As `peek`, but waits for the whole head of an HTTP request."""
        self._fill()
        head = bytes(self._current)
        while b"\r\n\r\n" not in head and len(head) < MAX_HEAD_BYTES and not self._ended:
            head += (more := self._next_chunk())
            self._ended = not more
        self._current = memoryview(head)
        return head

    def readinto(self, buffer: Any) -> int:
        if self._own and not self._current:
            try:
                return self._own.recv_into(buffer)
            except OSError:
                return 0
        self._fill()
        count = min(len(buffer), len(self._current))
        buffer[:count] = self._current[:count]
        self._current = self._current[count:] or memoryview(b"")  # An empty view holds its bytes.
        steps = (self.consumed + count) // frames.STEP - self.consumed // frames.STEP
        self.consumed += count
        if steps and not self._own:
            with suppress(BrokenPipeError):
                self._stream.send(frames.encode(frames.READ, channel=self._channel) * steps)
        return count

    def write(self, data: Any) -> int:
        whole = memoryview(data)
        if self._own:
            with suppress(OSError):  # The next read tells of it, as on the stream.
                self._own.sendall(whole)
            return len(whole)
        for start in range(0, len(whole), frames.MAX_PAYLOAD):
            piece = bytes(whole[start : start + frames.MAX_PAYLOAD])
            with self._changed:
                while self._unread_there >= frames.WINDOW:
                    if self._is_gone:
                        raise BrokenPipeError("the connection is closed")
                    self._changed.wait()
                self._unread_there += len(piece)
            self._stream.send(frames.encode(frames.DATA, piece, self._channel), wait_for_room=True)
        return len(whole)

    @contextmanager
    def closing_with(self, peer: socket.socket) -> Iterator[None]:
        """Meanwhile, a hang-up ends any wait on `peer` too."""
        with self._changed:
            if self._is_gone:
                raise BrokenPipeError("the connection is closed")
            self._peers.add(peer)
        try:
            yield
        finally:
            with self._changed:
                self._peers.discard(peer)

    def join(self, peer: socket.socket) -> None:
        """Carries bytes both ways until either end closes."""

        def upload() -> None:
            with suppress(OSError):
                while data := self.read(frames.STEP):
                    peer.sendall(data)
                peer.shutdown(socket.SHUT_RDWR)

        in_background(upload)
        try:
            while data := peer.recv(frames.STEP):
                self.write(data)
        finally:
            self.hang_up()

    def _fill(self) -> None:
        if not self._current and not self._ended:
            self._current = memoryview(self._next_chunk())
            self._ended = not self._current

    def _next_chunk(self) -> bytes:
        if not self._own and (chunk := self._chunks.get()) is not None:
            return chunk
        assert self._own
        with suppress(OSError):
            return self._own.recv(MAX_HEAD_BYTES)
        return b""


Serve = Callable[[Connection], None]


class Switchboard:
    """Serves each of a container's connections on a thread of its own, within bounds."""

    def __init__(self, stream: Stream, serve: Serve | None) -> None:
        self._stream = stream
        self._serve = serve
        self._connections: dict[int, Connection] = {}

    def handle(self, kind: int, channel: int, payload: bytes) -> None:
        connection = self._connections.get(channel)
        if kind == frames.OPEN and not connection:
            if self._serve is None or len(self._connections) >= MAX_CONNECTIONS:
                self._stream.send(frames.encode(frames.CLOSE, channel=channel))
                return
            self._connections[channel] = Connection(self._stream, channel)
            threading.Thread(target=self._run, args=(channel,), daemon=True).start()
        elif kind == frames.HAND:
            own = self._stream.take_socket()
            if not (connection and connection.take_over(own)):
                own.close()
                self._stream.invite_a_socket()
        elif connection and kind == frames.CLOSE:
            connection.hang_up()
        elif connection and kind == frames.READ:
            connection.was_read()
        elif connection and payload:
            connection.deliver(payload)
            unread = sum(c.delivered - c.consumed for c in self._connections.copy().values())
            if unread > MAX_UNREAD_BYTES:
                raise SandboxError("the container flooded its connections to the gateway")

    def hang_up(self) -> None:
        for connection in self._connections.copy().values():
            connection.hang_up()

    def _run(self, channel: int) -> None:
        assert self._serve
        try:
            with suppress(BrokenPipeError):
                self._serve(self._connections[channel])
        finally:
            with suppress(BrokenPipeError):
                if self._connections.pop(channel).let_go():
                    self._stream.invite_a_socket()
                self._stream.send(frames.encode(frames.CLOSE, channel=channel))
