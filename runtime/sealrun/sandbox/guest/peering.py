"""Carries connections to and from peers over the stream. Standard library only."""

from __future__ import annotations

import _socket as socket
import struct

from sealrun.sandbox.guest import addresses, frames, relay
from sealrun_agents.light import dumps, loads, suppress

MAX_LISTENERS = 200  # With the connections, they must stay below what select() can watch.


class PeerRelay(relay.Relay):
    """Unlike the host, a peer may close one direction and go on reading, or reset both."""

    def __init__(self, own: int, count: int, hosts: str) -> None:
        addresses.join(own, count, hosts)
        super().__init__([])
        self.last_channel = frames.TO_PEER
        self.own = own
        self.ports = addresses.open_ports(own)
        self.targets: dict[tuple[int, int], socket.socket] = {}  # By member and port.
        self.read_out: set[int] = set()
        self.ending: set[int] = set()  # The peer has sent its last.
        self.written_out: set[int] = set()

    def announce(self) -> None:
        """Done before any news leaves, so no peer hears of a server before it can reach it."""
        with suppress(OSError):
            if (ports := addresses.open_ports(self.own)) != self.ports:
                self.ports = ports
                frames.send(frames.PORTS, dumps(ports))

    def watched(self) -> tuple[dict[int, int], dict[int, int]]:
        to_read, to_write = super().watched()
        return {fd: each for fd, each in to_read.items() if each not in self.read_out}, to_write

    def from_host(self, kind: int, channel: int, payload: bytes) -> None:
        if kind == frames.PORTS:
            self.mirror(*loads(payload))
        elif kind == frames.DIAL:
            self.dial(channel, *frames.TARGET.unpack(payload))
        elif kind == frames.SHUT and channel in self.connections:
            self.ending.add(channel)
            self.flush(channel)
        else:
            super().from_host(kind, channel, payload)

    def mirror(self, member: int, ports: list[int]) -> None:
        for gone in [key for key in self.targets if key[0] == member and key[1] not in ports]:
            self.targets.pop(gone).close()
        for port in ports:
            if (member, port) not in self.targets and len(self.targets) < MAX_LISTENERS:
                for listener in relay.listen(addresses.stand_in(member, port)):
                    listener.setblocking(False)
                    self.targets[member, port] = listener
        self.listeners = list(self.targets.values())

    def accept(self, listener: socket.socket) -> None:
        target = next((key for key, each in self.targets.items() if each is listener), None)
        while target and len(self.connections) < frames.MAX_PEER_CONNECTIONS:
            try:
                near = relay.accepted(listener)
            except OSError:
                return
            self.last_channel += 1
            self.add(self.last_channel, near)
            self.announce()
            frames.send(frames.DIAL, frames.TARGET.pack(*target), self.last_channel)
        with suppress(OSError):
            relay.accepted(listener).close()

    def dial(self, channel: int, caller: int, port: int) -> None:
        if len(self.connections) >= frames.MAX_PEER_CONNECTIONS:
            frames.send(frames.CLOSE, channel=channel)
            return
        self.add(channel, near := socket.socket())
        try:
            near.setsockopt(socket.IPPROTO_IP, 24, 1)  # IP_BIND_ADDRESS_NO_PORT
            near.bind((frames.member_address(caller).encode(), 0))
            near.connect((frames.member_address(self.own).encode(), port))
        except BlockingIOError:
            pass
        except OSError:
            self.close(channel)

    def read(self, channel: int) -> None:
        if channel not in self.connections:
            return
        try:
            data = self.connections[channel].recv(1 << 18)
        except OSError:
            self.close(channel)
            return
        self.announce()
        self.sent[channel] += len(data)
        frames.send(frames.DATA if data else frames.SHUT, data, channel)
        if not data:
            self.read_out.add(channel)
            self.flush(channel)

    def flush(self, channel: int) -> None:
        if self.unsent[channel] or channel in self.closing:
            super().flush(channel)
        if channel in self.ending and not self.unsent[channel]:
            if channel not in self.written_out:
                self.written_out.add(channel)
                with suppress(OSError):
                    self.connections[channel].shutdown(socket.SHUT_WR)
            if channel in self.read_out:
                self.close(channel)

    def close(self, channel: int) -> None:
        if channel not in self.ending:  # Else a cut would look like the end of what was sent.
            at_once = struct.pack("ii", 1, 0)
            self.connections[channel].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        for channels in (self.read_out, self.ending, self.written_out):
            channels.discard(channel)
        super().close(channel)
