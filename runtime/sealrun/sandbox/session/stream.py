"""The host's end of a sandbox's stream. Everything read here is untrusted."""

import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from sealrun.sandbox.guest import frames

MAX_UNSENT_BYTES = 8 << 20
PIECE_BYTES = 1 << 16  # More would fragment the heap of a large run.
NOT_READY = (BlockingIOError, TimeoutError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class SandboxError(Exception):
    """The sandbox or its back end failed. Never the agent's score."""


class HostFault(SandboxError):
    """The host ran short of something, so what the sandbox did says nothing of the agent."""


class Signalled(HostFault):
    """Something outside told the sandbox to stop, as a scheduler tells every process of a job."""

    def __str__(self) -> str:
        return "a signal from outside stopped the sandbox"


class Stream:
    """Any thread may `send`. One thread calls `poll`, to read and to finish long writes."""

    def __init__(self, peer: socket.socket, last_words: Callable[[], str]) -> None:
        self._last_words = last_words  # What the sandbox wrote outside the stream before it died.
        self._socket = peer
        self._descriptor = peer.fileno()
        self._socket.setblocking(False)
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._watch = select.poll()
        self._watch.register(self._wake_reader, select.POLLIN)
        self._changed = threading.Condition()
        self._unsent = bytearray()
        self._decoder = frames.Decoder()
        self._closed = False

    def send(self, data: bytes, *, wait_for_room: bool = False) -> None:
        with self._changed:
            while wait_for_room and not self.has_room() and not self._closed:
                self._changed.wait()
            if self._closed:
                raise BrokenPipeError("the container is gone")
            self._unsent += data
            # Writing from here saves a thread switch, but a TLS socket must keep to one thread.
            if type(self._socket) is socket.socket:
                with suppress(OSError):
                    self._flush()
            if self._unsent:
                self.wake()

    def wake(self) -> None:
        """Makes `poll` return. A stop may call it just after `close`."""
        with suppress(OSError):
            self._wake_writer.send(b".")

    @property
    def waiting_bytes(self) -> int:
        return len(self._unsent)

    def has_room(self) -> bool:
        return len(self._unsent) <= MAX_UNSENT_BYTES

    def poll(self, timeout: float) -> list[tuple[int, int, bytes]]:
        try:
            writing = select.POLLOUT if self._unsent and self._flush() else 0
            self._watch.register(self._descriptor, select.POLLIN | writing)
            for descriptor, _ in self._watch.poll(max(0, timeout) * 1000):
                if descriptor != self._descriptor:
                    self._wake_reader.recv(1 << 12)
            data = self._receive()
        except NOT_READY:
            return []
        except OSError:
            data = b""
        if not data:
            last_words = self._last_words()
            raise SandboxError(
                "the container died, or the engine stopped" + (last_words and f": {last_words}")
            )
        try:
            return self._decoder.feed(self.unwrap(data))
        except frames.FrameError as error:
            raise SandboxError(f"the container sent {error}") from None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        for opened in (self._socket, self._wake_reader, self._wake_writer):
            with suppress(OSError, ValueError):
                opened.close()

    def unwrap(self, data: bytes) -> bytes:
        """The supervisor's bytes, where a back end wraps them in a format of its own."""
        return data

    def invite_a_socket(self) -> None:
        """Where one can be passed, lets the supervisor hand over that of a connection."""

    def take_socket(self) -> socket.socket:
        """The one that came with a HAND frame."""
        raise SandboxError("the container handed over no connection, or `ulimit -n` is too low")

    def _receive(self) -> bytes:
        return self._socket.recv(PIECE_BYTES)

    def _flush(self) -> bool:
        """Writes what the socket takes. True when more is waiting."""
        with self._changed:
            with suppress(*NOT_READY):
                while self._unsent:
                    del self._unsent[: self._socket.send(self._unsent[: 1 << 18])]
            self._changed.notify_all()
            return bool(self._unsent)
