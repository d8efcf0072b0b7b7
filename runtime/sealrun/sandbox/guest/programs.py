"""A program's life in the sandbox: its start, user, logs and end. Standard library only."""

from __future__ import annotations

import os
import select
import sys

from sealrun.sandbox.guest import frames, witness
from sealrun_agents.light import dumps, signal, suppress

TYPE_CHECKING = False  # Importing typing would be paid for on every task.
if TYPE_CHECKING:
    from typing import Any

PR_SET_DUMPABLE = 4


def set_dumpable(is_dumpable: bool) -> None:
    """A process that is not has its /proc folder closed to its own user."""
    witness.LIBC.prctl(PR_SET_DUMPABLE, is_dumpable, 0, 0, 0)


def die_first() -> None:
    """When memory runs out in files, the largest process may be the supervisor."""
    set_dumpable(True)
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb") as file:
        file.write(b"1000")
    set_dumpable(False)


def run_in_place(code: str) -> None:
    """In the forked child, as frames.THIS_PYTHON would, without the cost of starting it again."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.closerange(3, 1024)
    exec(code, {"__name__": "__main__"})
    sys.exit()


def become(user: str, files: list[str]) -> None:
    """Takes on USER[:GROUP], by name or number, as the image's own files define them."""

    def table(path: str, width: int) -> list[list[str]]:
        with suppress(OSError), open(path, errors="replace") as lines:
            return [row for line in lines if len(row := line.strip().split(":")) >= width]
        return []

    name, _, group = user.partition(":")
    groups = table("/etc/group", 4)
    row = next((row for row in table("/etc/passwd", 6) if name in (row[0], row[2])), None)
    if not row and name != "root" and not name.isdigit():
        raise ValueError(f"the image has no user {name}")
    login, _, uid, gid, _, home = (row or ["", "", name.replace("root", "0"), "0", "", "/"])[:6]
    gid = next((row[2] for row in groups if row[0] == group), group or gid)
    os.environ.setdefault("HOME", home)
    if (int(uid), int(gid)) != (0, 0):
        for path in files:
            os.lchown(path, int(uid), int(gid))
        os.setgroups([int(row[2]) for row in groups if login and login in row[3].split(",")])
        os.setgid(int(gid))
        os.setuid(int(uid))


def is_server(pid: int) -> bool:
    listening = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as rows:
            listening |= {f"socket:[{row[9]}]" for row in map(str.split, rows) if row[3] == "0A"}
    with suppress(OSError):
        return any(os.readlink(fd.path) in listening for fd in os.scandir(f"/proc/{pid}/fd"))
    return False


def kill_foreground(program: int) -> None:
    """Spares servers, what was detached, and what `&` or `nohup` has told to ignore a signal."""
    detached = 1 << signal.SIGHUP - 1 | 1 << signal.SIGINT - 1
    os.kill(program, signal.SIGSTOP)
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if (fields := witness.stat_fields(f"/proc/{pid}")) and not int(fields[30]) & detached:
            children.setdefault(int(fields[1]), []).append(int(pid))
    doomed = [program]
    for parent in doomed:  # Grows. A parent goes first, or it would go on to its next command.
        doomed += [child for child in children.pop(parent, []) if not is_server(child)]
        with suppress(ProcessLookupError):
            os.kill(parent, signal.SIGKILL)


class Log:
    """Forwards the head of a pipe as it comes, and keeps its tail for the end."""

    def __init__(self, channel: int) -> None:
        self.channel = channel
        self.reader, self.writer = os.pipe()
        self.total = 0
        self.tail = bytearray()
        self.is_finished = False

    def pump(self) -> bool:
        data = os.read(self.reader, 1 << 16)
        if self.is_finished:  # A service that holds the pipe must neither block nor break.
            return bool(data)
        room = max(0, frames.LOG_HEAD - self.total)
        self.total += len(data)
        if data and room:
            frames.send(frames.LOG, data[:room], self.channel)
        self.tail += data[room:]
        del self.tail[: -frames.LOG_TAIL]
        return bool(data)

    def finish(self) -> None:
        for _ in range(16):  # The most that a pipe holds.
            if not (select.select([self.reader], [], [], 0)[0] and self.pump()):
                break
        self.is_finished = True
        if (omitted := self.total - frames.LOG_HEAD - frames.LOG_TAIL) > 0:
            frames.send(frames.LOG, f"\n[... {omitted} bytes omitted ...]\n".encode(), self.channel)
        frames.send(frames.LOG, bytes(self.tail), self.channel)


class Child:
    def __init__(self, number: int, request: dict[str, Any]) -> None:
        self.number = number
        self.request = request
        self.logs = [Log(2 * number + 1), Log(2 * number + 2)]
        self.earlier_own_kills = witness.memory_kills()[0]
        self.was_stopped = False

    def execute(self, files: list[str]) -> None:
        """In the forked process. Never returns."""
        command = self.request["command"]
        try:
            os.setsid()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, witness.STOP_SIGNALS)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for descriptor, log in enumerate(self.logs, 1):
                os.dup2(log.writer, descriptor)
            die_first()  # Only once the stream is closed here.
            os.chdir(self.request["directory"])
            if user := self.request["user"]:
                os.environ.clear()
            os.environ.update(self.request["environment"])
            if user:
                become(user, files)
            if command[:-1] != frames.THIS_PYTHON:
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                    signal.signal(number, signal.SIG_DFL)
                os.execvp(command[0], command)
        except (OSError, ValueError) as error:
            os.write(2, f"cannot start {command[0]}: {error}\n".encode())
            os._exit(127)
        run_in_place(command[-1])

    def report(self, exit_code: int) -> None:
        for log in self.logs:
            log.finish()
        own_kills, hosts_kills = witness.memory_kills()
        if hosts_kills:
            frames.send(frames.HARMED, channel=frames.BY_MEMORY)
        met_limit = own_kills > self.earlier_own_kills
        ending = [None if self.was_stopped else exit_code, met_limit]
        frames.send(frames.EXIT, dumps(ending), self.number)
