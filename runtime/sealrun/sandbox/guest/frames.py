"""The stream's wire format, and what else host and guest agree on. Standard library only."""

import os
import struct

HEADER = struct.Struct(">BII")  # kind, channel, payload length
MAX_PAYLOAD = 1 << 18

HEARTBEAT = 1  # Host: still here. The guest answers in kind.
READY = 2  # Guest: what it sees at /workspace.
START = 3  # Host: a program to run, numbered by the channel.
STOP = 4  # Host: end that program now.
FILE = 5  # Either side: a file's name, with its mode or 0 as the channel; FILE_DATA frames follow.
FILE_DATA = 6
OPEN = 7  # Guest: a new loopback connection, numbered by the channel.
DATA = 8
CLOSE = 9
LOG = 10  # Guest: the stdout (channel 2N + 1) or stderr (2N + 2) of program N.
EXIT = 11  # Guest: how a program ended. After the last one, the files of /output follow.
DONE = 12  # Guest: the end of the files, naming what could not be collected.
READ = 13  # Either side: it has passed on another STEP bytes of a connection.
FETCH = 14  # Host: send this file or folder.
LOAD = 15  # Host: how busy are its programs? The guest answers in kind.
HARMED = 16  # Guest: the host did it harm, of the sort that the channel names.
DISK = 17  # Host: count the disk, allow it so many bytes more, and say DONE. Guest: it passed them.
JOIN = 18  # Host: be this member of a group of peers, and say DONE, with any problem.
PORTS = 19  # Guest: those on which it listens. Host: those of a member.
DIAL = 20  # Either side: a connection to a peer's TARGET port, or from that peer to this port.
SHUT = 21  # Either side: it has no more to send to that peer.
REPEAT = 22  # Guest: as DATA, in the form of repeats.py.
HAND = 23  # Host: it can take one connection's socket. Guest: here is that of this channel.
LAST_KIND = HAND

TARGET = struct.Struct(">BH")  # member, port
TO_PEER, FROM_PEER = 1 << 30, 1 << 31  # The first channel of each sort of connection.
MAX_PEER_CONNECTIONS, MAX_OPEN_PORTS = 450, 100

BY_SIGNAL, BY_MEMORY, BY_DISK = range(3)

# A side sends no more of a connection once WINDOW bytes wait at the other. So a slow reader holds
# up its own connection, and no other.
STEP = 1 << 17
WINDOW = 4 * STEP

PORT = 8377  # Connections to it, inside the sandbox, are carried to the host.
THIS_PYTHON = ["python3", "-I", "-S", "-B", "-c"]  # Such a command runs in a fork of process 1.
LOG_HEAD, LOG_TAIL = 4 << 20, 1 << 20
MAX_FILES, MAX_DEPTH = 1000, 16


class FrameError(Exception):
    pass


def member_address(member: int) -> str:
    return f"172.30.0.{member + 2}"


def encode(kind: int, payload: bytes = b"", channel: int = 0) -> bytes:
    """One frame, or several of the same kind when the payload is long."""
    if len(payload) <= MAX_PAYLOAD:
        return HEADER.pack(kind, channel, len(payload)) + payload
    starts = range(0, len(payload), MAX_PAYLOAD)
    return b"".join(encode(kind, payload[at : at + MAX_PAYLOAD], channel) for at in starts)


def send(kind: int, payload: bytes = b"", channel: int = 0) -> None:
    """From the guest, whose stdout is the stream."""
    send_encoded(encode(kind, payload, channel))


def send_encoded(encoded: bytes) -> None:
    data = memoryview(encoded)
    while data:
        data = data[os.write(1, data) :]


class Decoder:
    """Cuts bytes into (kind, channel, payload). Holds less than one frame between calls."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        self.pending += data
        frames = []
        while len(self.pending) >= HEADER.size:
            kind, channel, length = HEADER.unpack_from(self.pending)
            if not HEARTBEAT <= kind <= LAST_KIND:
                raise FrameError(f"a frame of unknown kind {kind}")
            if length > MAX_PAYLOAD:
                raise FrameError(f"a frame of {length:,} bytes, over the limit of {MAX_PAYLOAD:,}")
            end = HEADER.size + length
            if len(self.pending) < end:
                break
            frames.append((kind, channel, bytes(self.pending[HEADER.size : end])))
            del self.pending[:end]
        return frames
