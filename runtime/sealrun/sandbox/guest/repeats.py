"""Keeps off the stream what a request repeats of the one before. Standard library only.

Each end holds a copy of the latest bodies, laid over one another, and changes it in the same way.
"""

import struct

from sealrun.sandbox.guest import frames

PLACE = struct.Struct(">II")  # In a body; and how many bytes there are as before. New ones follow.
MAX_KEPT = 8 << 20
MIN_PIECE = 16 << 10  # A smaller one is sent as it is, so a tool's call spoils no model's.


class Repeats:
    def __init__(self) -> None:
        self.kept = bytearray()

    def encode(self, data: bytes, at: int, channel: int) -> bytes:
        """The frames for these bytes, which lie at that place in a body."""
        if len(data) < MIN_PIECE or at + len(data) > MAX_KEPT:
            return frames.encode(frames.DATA, data, channel)
        same, encoded = self._same(memoryview(data), at), b""
        while data:
            new, data = data[same : same + frames.STEP], data[same + frames.STEP :]
            self._keep(new, at + same)
            encoded += frames.encode(frames.REPEAT, PLACE.pack(at, same) + new, channel)
            at, same = at + same + len(new), 0
        return encoded

    def decode(self, payload: bytes) -> bytes:
        at, same = PLACE.unpack_from(payload.ljust(PLACE.size, b"\xff"))
        new = payload[PLACE.size :]
        if same > frames.WINDOW or at + same + len(new) > MAX_KEPT:
            raise frames.FrameError("a repeat past the limit")
        self._keep(new, at + same)
        return bytes(memoryview(self.kept)[at : at + same + len(new)])

    def _same(self, data: memoryview, at: int) -> int:
        """How much of the start, to within 256 bytes."""
        same, step = 0, len(data)
        while same < len(data) and step >= 256:
            if self.kept.startswith(piece := data[same : same + step], at + same):
                same += len(piece)
            step //= 2
        return same

    def _keep(self, new: bytes, at: int) -> None:
        self.kept += bytes(max(0, at - len(self.kept)))
        self.kept[at : at + len(new)] = new
