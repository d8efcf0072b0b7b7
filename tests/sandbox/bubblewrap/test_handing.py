"""What the runner does with the sockets that a supervisor hands over, whether it is ours or not."""

import os
import socket
from contextlib import ExitStack, closing

import pytest

from sealrun.sandbox.bubblewrap.running.stream import LocalStream
from sealrun.sandbox.guest import frames
from sealrun.sandbox.session.connections import Switchboard
from sealrun.sandbox.session.stream import SandboxError
from support import runs

OPEN, HAND = (frames.encode(kind, channel=1) for kind in (frames.OPEN, frames.HAND))


class Guest:
    def __init__(self, stack):
        near, self.far = map(stack.enter_context, socket.socketpair())
        self.stream = stack.enter_context(closing(LocalStream(near, str)))
        self.board = Switchboard(self.stream, lambda connection: connection.read(1))
        stack.callback(lambda: self.board.hang_up())
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.agent = stack.enter_context(socket.create_connection(listener.getsockname(), 30))
            self.accepted = stack.enter_context(listener.accept()[0])
        self.stream.invite_a_socket()

    def send(self, data, *files):
        socket.send_fds(self.far, [data], [file.fileno() for file in files])
        for frame in self.stream.poll(30):
            self.board.handle(*frame)


@pytest.fixture
def guest():
    with ExitStack() as stack:
        yield Guest(stack)


def test_only_a_tcp_socket_is_taken(guest):
    with pytest.raises(SandboxError, match="no connection, or `ulimit -n`"):
        guest.send(OPEN + HAND)
    with pytest.raises(SandboxError, match="what is no connection"):
        guest.send(HAND, guest.far)


def test_a_file_is_refused_and_closed(guest):
    reader, writer = os.pipe()
    with open(writer, "wb") as file, pytest.raises(SandboxError, match="what is no connection"):
        guest.send(OPEN + HAND, file)
    guest.stream.close()
    with open(reader, "rb") as file:
        assert file.read() == b""


def test_a_second_socket_waits_its_turn(guest):
    guest.send(OPEN + HAND, guest.accepted)
    with pytest.raises(SandboxError, match="out of turn"):
        guest.send(HAND, guest.accepted)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_hang_up_reaches_the_agent_and_frees_the_turn(guest, when):
    guest.send(OPEN)
    if when == "before":
        guest.board.hang_up()
    guest.send(HAND, guest.accepted)
    guest.accepted.close()
    guest.board.hang_up()
    assert guest.agent.recv(1) == b""
    invitation = frames.encode(frames.HAND)
    runs.wait_for(lambda: guest.far.recv(99, socket.MSG_PEEK).count(invitation) == 2)
