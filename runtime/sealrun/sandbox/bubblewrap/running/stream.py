"""The stream of a sandbox on this machine, over which a connection's socket can be handed."""

import os
import socket
import struct
from collections.abc import Callable

from sealrun.sandbox.guest import frames
from sealrun.sandbox.session.stream import PIECE_BYTES, SandboxError, Stream

_DESCRIPTOR = struct.Struct("i")


class LocalStream(Stream):
    """One socket at a time, so that no sandbox can use up the runner's descriptors."""

    def __init__(self, peer: socket.socket, last_words: Callable[[], str]) -> None:
        super().__init__(peer, last_words)
        self._is_inviting = False
        self._handed: list[int] = []

    def invite_a_socket(self) -> None:
        self._is_inviting = True
        self.send(frames.encode(frames.HAND))

    def take_socket(self) -> socket.socket:
        if not self._handed:
            return super().take_socket()
        try:
            handed = socket.socket(fileno=self._handed[0])
            if (handed.family, handed.type) != (socket.AF_INET, socket.SOCK_STREAM):
                raise OSError(handed.detach())
        except OSError:
            raise SandboxError("the container handed over what is no connection") from None
        self._handed.pop(0)
        handed.setblocking(True)
        return handed

    def close(self) -> None:
        super().close()
        while self._handed:
            os.close(self._handed.pop())

    def _receive(self) -> bytes:
        room = socket.CMSG_LEN(_DESCRIPTOR.size)  # The kernel drops any beyond the first.
        data, attached, *_ = self._socket.recvmsg(PIECE_BYTES, room, socket.MSG_CMSG_CLOEXEC)
        for _, _, descriptor in attached:
            self._handed += _DESCRIPTOR.unpack(descriptor)
            if not self._is_inviting:
                raise SandboxError("the container handed over a connection out of turn")
            self._is_inviting = False
        return data
