"""Frames to and from a supervisor, and the heartbeat by which each knows that the other lives."""

from collections import deque
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from sealrun.core.clock import awake_time
from sealrun.sandbox.guest import frames
from sealrun.sandbox.guest.repeats import Repeats
from sealrun.sandbox.session.stream import SandboxError, Stream

SILENCE_LIMIT = 60.0
HEARTBEAT_INTERVAL = 2.0
LONGEST_SLEEP = 5.0

Frame = tuple[int, int, bytes]
Value = TypeVar("Value")


class Link:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._received: deque[Frame] = deque()
        self._repeats = Repeats()
        self._heard = self._beaten = awake_time()

    def send(self, kind: int, payload: bytes = b"", channel: int = 0) -> None:
        self.stream.send(frames.encode(kind, payload, channel))

    def receive(self, patience: float = LONGEST_SLEEP) -> Frame | None:
        """The guest's next frame, if one comes in time and nothing wakes the stream first."""
        if not self._received:
            received = self.stream.poll(min(patience, LONGEST_SLEEP))
            now = awake_time()
            if received:
                self._heard = now
            if now - self._heard > SILENCE_LIMIT:
                raise SandboxError(f"the container sent nothing for {SILENCE_LIMIT:g} s")
            if now - self._beaten > HEARTBEAT_INTERVAL:
                self._beaten = now
                self.send(frames.HEARTBEAT)
            self._received.extend(frame for frame in received if frame[0] != frames.HEARTBEAT)
        return self._expanded(*self._received.popleft()) if self._received else None

    def _expanded(self, kind: int, channel: int, payload: bytes) -> Frame:
        """One at a time, since a few bytes can stand for many."""
        if kind != frames.REPEAT:
            return kind, channel, payload
        try:
            return frames.DATA, channel, self._repeats.decode(payload)
        except frames.FrameError as error:
            raise SandboxError(f"the container sent {error}") from None


def parse(shape: TypeAdapter[Value], payload: bytes) -> Value:
    try:
        return shape.validate_json(payload)
    except ValidationError:
        raise SandboxError("the container sent a malformed report") from None
