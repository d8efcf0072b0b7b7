"""Process 1 of every container. Sent over the stream at start; standard library only.

It starts programs, and carries their loopback connections, logs and files. It forks only to start
one, and has no threads, so a fork bomb cannot stall it. When it exits, the kernel ends every other
process and the engine removes the container.
"""

from __future__ import annotations

import gc
import os
import select
import sys
import time

from sealrun.sandbox.guest import disk, files, frames, peering, programs, relay, witness
from sealrun_agents.light import dumps, loads, signal, suppress

HEARTBEAT_TIMEOUT = 60.0
LOOK_INTERVAL = 0.25
PORTS_INTERVAL = 0.05
FOR_CHORES = ("contextlib", "json", "signal")  # A writable sandbox forks many that import these.


class Supervisor:
    def __init__(self) -> None:
        self.decoder = frames.Decoder()
        self.relay = relay.Relay(relay.listen())
        self.peers: peering.PeerRelay | None = None
        self.inbox = files.Inbox()
        self.open_logs: dict[int, programs.Log] = {}
        self.children: dict[int, programs.Child] = {}  # By process id.
        self.give_up_at = time.monotonic() + HEARTBEAT_TIMEOUT
        self.wake_reader, wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.signals = witness.watch_stop_signals()
        self.has_disk = not os.statvfs("/").f_flag & os.ST_RDONLY
        for name in FOR_CHORES if self.has_disk else ():
            __import__(name)
        self.was_disk_full = False
        self.quota: disk.Quota | None = None

    def run(self) -> None:
        frames.send(frames.READY, dumps(files.survey("/workspace")))
        while time.monotonic() < self.give_up_at:
            self.step()
        os._exit(3)

    def finish(self, last: programs.Child, exit_code: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:
                os.wait()
        last.report(exit_code)
        files.send_files(
            "/output", last.request["output_bytes"], last.request["awaited"], unlock=True
        )
        # The host hangs up first: if it wrote to an ended container, Podman would drop our output.
        while readable := select.select([self.signals, 0], [], [], 5)[0]:
            if self.signals in readable:
                self.read_signal()
            elif not os.read(0, 1 << 18):
                break
        os._exit(0)

    def read_signal(self) -> None:
        if witness.is_from_outside(self.signals):
            frames.send(frames.HARMED, channel=frames.BY_SIGNAL)

    def look_at_disk(self) -> None:
        self.keep_quota()
        is_full = witness.is_disk_full() or bool(self.quota and self.quota.is_host_short)
        if is_full and not self.was_disk_full and not self.count_disk():
            frames.send(frames.HARMED, channel=frames.BY_DISK)
        self.was_disk_full = is_full

    def keep_quota(self) -> bool:
        """True if it has just been passed, which ends every process."""
        if not (self.quota and self.quota.step()):
            return False
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        frames.send(frames.DISK)
        return True

    def count_disk(self) -> bool:
        """As `keep_quota`, after a whole new count."""
        was_passed = False
        if self.quota:
            self.quota.begin_count()
            while not (was_passed := self.keep_quota()) and self.quota.is_counting:
                frames.send(frames.HEARTBEAT)
                self.give_up_at = time.monotonic() + HEARTBEAT_TIMEOUT
        return was_passed

    def step(self) -> None:
        relays = [self.relay, self.peers] if self.peers else [self.relay]
        readers, writers = [self.signals, 0, self.wake_reader, *self.open_logs], []
        for each in relays:
            to_read, to_write = each.watched()
            readers += [*to_read, *(listener.fileno() for listener in each.listeners)]
            writers += list(to_write)
        patience = PORTS_INTERVAL if self.peers else LOOK_INTERVAL if self.has_disk else 1.0
        patience = 0 if self.quota and self.quota.is_counting else patience
        readable, writable, _ = select.select(readers, writers, [], patience)
        if self.has_disk:
            self.look_at_disk()
        own = [fd for fd in readable if fd in self.open_logs or fd in readers[:3]]
        for each in relays:
            each.serve(readable, writable)
        if self.peers:
            self.peers.announce()
        for fd in own:
            if fd == 0:
                self.read_host()
            elif fd == self.signals:
                self.read_signal()
            elif fd == self.wake_reader:
                self.reap()
            elif not self.open_logs[fd].pump() and self.open_logs[fd].is_finished:
                os.close(self.open_logs.pop(fd).reader)

    def read_host(self) -> None:
        if not (data := os.read(0, 1 << 18)):
            os._exit(3)
        for kind, channel, payload in self.decoder.feed(data):
            if kind == frames.HEARTBEAT:
                self.give_up_at = time.monotonic() + HEARTBEAT_TIMEOUT
                frames.send(frames.HEARTBEAT)
            elif kind == frames.LOAD:
                frames.send(frames.LOAD, dumps(witness.processor_use()))
            elif kind == frames.DISK:
                self.quota = self.quota or disk.Quota()
                self.count_disk()
                self.quota.allow(int(payload))
                frames.send(frames.DONE, b"[]")
            elif kind == frames.FILE:
                self.inbox.create(os.fsdecode(payload), channel)
            elif kind == frames.FILE_DATA:
                self.inbox.append(payload)
            elif kind == frames.START:
                self.start(programs.Child(channel, loads(payload)))
            elif kind == frames.STOP:
                self.stop(channel)
            elif kind == frames.FETCH:
                files.send_files(*loads(payload))
            elif kind == frames.HAND:
                self.relay.may_hand_over = True
            elif kind == frames.JOIN:
                self.join(*loads(payload))
            elif self.peers and (kind == frames.PORTS or channel >= frames.TO_PEER):
                self.peers.from_host(kind, channel, payload)
            else:
                self.relay.from_host(kind, channel, payload)

    def join(self, own: int, count: int, hosts: str) -> None:
        problems = []
        try:
            self.peers = peering.PeerRelay(own, count, hosts)
        except OSError as error:
            problems.append(str(error))
        frames.send(frames.DONE, dumps(problems))

    def start(self, child: programs.Child) -> None:
        made, self.inbox.made = self.inbox.made, []
        self.open_logs.update({log.reader: log for log in child.logs})
        if not (pid := os.fork()):
            child.execute(made)
        self.children[pid] = child

    def stop(self, number: int) -> None:
        for pid, child in self.children.items():
            if child.number == number:
                child.was_stopped = True
                if child.request["is_last"]:
                    self.finish(child, 0)
                programs.kill_foreground(pid)

    def reap(self) -> None:
        os.read(self.wake_reader, 1 << 12)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self.children.pop(ended[0], None):
                    exit_code = os.waitstatus_to_exitcode(ended[1])
                    if child.request["is_last"]:
                        self.finish(child, exit_code)
                    if self.peers:
                        self.peers.announce()
                    child.report(exit_code)
                    for log in child.logs:
                        os.close(log.writer)


if __name__ == "__main__":
    if os.getpid() != 1:  # Anywhere else, its kill(-1) would end all of the user's processes.
        sys.exit("the supervisor must be process 1 of its sandbox")
    # The agent has the same uid; this closes /proc/1/fd to it, and with that the stream.
    programs.set_dumpable(False)
    # No signal ends process 1 by default. And programs must not inherit a runner's nohup.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    bytes(2 * frames.WINDOW)  # Once this is freed, glibc maps no new memory for each read.
    supervisor = Supervisor()
    gc.freeze()  # Else a forked program would copy every page, only to look for garbage.
    gc.enable()
    supervisor.run()
