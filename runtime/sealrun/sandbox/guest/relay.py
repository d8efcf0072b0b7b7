"""Carries the sandbox's connections to the host's port over the stream. Standard library only."""

from __future__ import annotations

import _socket as socket  # Its wrapper is a tenth of the start-up.
import errno
import struct

from sealrun.sandbox.guest import frames, repeats
from sealrun_agents.light import suppress

MODEL_CALL = b"POST /v1"


def listen(address: str = "127.0.0.1") -> list[socket.socket]:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((address.encode(), frames.PORT))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return []  # A snapshot: the sandbox whose network it shares carries its connections.
    listener.listen(512)
    return [listener]


def accepted(listener: socket.socket) -> socket.socket:
    return socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]


class Relay:
    def __init__(self, listeners: list[socket.socket]) -> None:
        self.listeners = listeners
        self.connections: dict[int, socket.socket] = {}
        self.unsent: dict[int, bytearray] = {}
        self.sent: dict[int, int] = {}  # Bytes that the host has not read yet.
        self.passed_on: dict[int, int] = {}  # Bytes that the host has not been told of.
        self.places: dict[int, int] = {}  # How far each has come in the body of a request.
        self.repeats = repeats.Repeats()
        self.closing: set[int] = set()
        self.last_channel = 0
        self.unheard: set[int] = set()  # Nothing has been read of these yet.
        self.may_hand_over = False

    def watched(self) -> tuple[dict[int, int], dict[int, int]]:
        """The channels to read and those to write, by descriptor."""
        to_read, to_write = {}, {}
        for channel, peer in self.connections.items():
            if self.sent[channel] < frames.WINDOW:
                to_read[peer.fileno()] = channel
            if self.unsent[channel]:
                to_write[peer.fileno()] = channel
        return to_read, to_write

    def serve(self, readable: list[int], writable: list[int]) -> None:
        """Nothing may have closed a descriptor since they were found ready."""
        to_read, to_write = self.watched()
        called = [each for each in self.listeners if each.fileno() in readable]
        for fd in to_write.keys() & writable:
            self.flush(to_write[fd])
        for fd in to_read.keys() & readable:
            self.read(to_read[fd])
        for listener in called:
            self.accept(listener)

    def from_host(self, kind: int, channel: int, payload: bytes) -> None:
        if channel not in self.connections:
            return
        if kind == frames.READ:
            self.sent[channel] -= frames.STEP
            return
        self.unsent[channel] += payload
        if kind == frames.CLOSE:
            self.closing.add(channel)
        self.flush(channel)

    def accept(self, listener: socket.socket) -> None:
        peer = accepted(listener)
        if len(self.connections) >= 256:  # select() cannot watch high descriptors.
            peer.close()
            return
        self.last_channel += 1
        self.add(self.last_channel, peer)
        self.unheard.add(self.last_channel)
        frames.send(frames.OPEN, channel=self.last_channel)

    def add(self, channel: int, peer: socket.socket) -> None:
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections[channel] = peer
        self.unsent[channel] = bytearray()
        self.sent[channel] = self.passed_on[channel] = 0

    def read(self, channel: int) -> None:
        if channel not in self.connections or (channel in self.unheard and self.hand_over(channel)):
            return
        data = b""
        with suppress(OSError):
            data = self.connections[channel].recv(frames.WINDOW)
        if data:
            self.sent[channel] += len(data)
            frames.send_encoded(self.encode(data, channel))
        else:
            self.close(channel)

    def hand_over(self, channel: int) -> bool:
        """Gives the host the socket itself, if it carries model calls. They then wake no relay."""
        self.unheard.remove(channel)
        peer = self.connections[channel]
        with suppress(OSError):
            if self.may_hand_over and peer.recv(len(MODEL_CALL), socket.MSG_PEEK) == MODEL_CALL:
                attached = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", peer.fileno()))
                stream = socket.socket(fileno=1)
                try:
                    stream.sendmsg([frames.encode(frames.HAND, channel=channel)], [attached])
                finally:
                    stream.detach()
                self.may_hand_over = False
                self.forget(channel)
        return channel not in self.connections

    def encode(self, data: bytes, channel: int) -> bytes:
        """A wrong guess at where a body begins only saves less."""
        blank = data.find(b"\r\n\r\n") if data.startswith(b"POST ") else -1
        start = blank + 4 if blank > 0 else 0
        if not start and channel not in self.places:
            return frames.encode(frames.DATA, data, channel)
        at = 0 if start else self.places[channel]
        self.places[channel] = at + len(data) - start
        if not start or len(data) < repeats.MIN_PIECE:
            return self.repeats.encode(data, at, channel)
        head = frames.encode(frames.DATA, data[:start], channel)
        return head + self.repeats.encode(data[start:], at, channel)

    def flush(self, channel: int) -> None:
        unsent = self.unsent[channel]
        try:
            count = self.connections[channel].send(unsent)
        except BlockingIOError:
            return
        except OSError:
            count = len(unsent)
            self.closing.add(channel)
        del unsent[:count]
        steps, self.passed_on[channel] = divmod(self.passed_on[channel] + count, frames.STEP)
        for _ in range(steps):
            frames.send(frames.READ, channel=channel)
        if channel in self.closing and not unsent:
            self.close(channel)

    def close(self, channel: int) -> None:
        self.forget(channel)
        frames.send(frames.CLOSE, channel=channel)

    def forget(self, channel: int) -> None:
        self.connections.pop(channel).close()
        del self.unsent[channel], self.sent[channel], self.passed_on[channel]
        self.closing.discard(channel)
        self.unheard.discard(channel)
        self.places.pop(channel, None)
