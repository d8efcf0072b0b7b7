"""The bash tool. Runs in the container: standard library only."""

from __future__ import annotations

import _thread
import codecs
import os
import select
import time

from sealrun_agents.light import signal, suppress

MARK = "SEALRUN_COMMAND"
# The kernel then picks a command, not the agent, when memory runs out.
OFFER_TO_OOM_KILLER = "echo 1000 2>/dev/null >/proc/self/oom_score_adj; "
MAX_ARGUMENT_BYTES = 100_000  # Linux refuses one argument over 128 KiB.
QUICK_SECONDS = 0.01  # A command that ends so soon wakes the agent once, and not for each write.

_EXIT = (signal.SIGCHLD,)
_ALL_SIGNALS = signal.valid_signals()  # The C library would first ask about each that is left out.
_environment = {b"SHELL": b"/bin/bash", **os.environb}  # Else every bash looks its user up.


class HeadAndTail:
    """Keeps `limit` characters of a stream of any length."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.head = self.tail = ""
        self.total = 0

    def add(self, data: bytes, final: bool = False) -> None:
        text = self.decoder.decode(data, final)
        self.total += len(text)
        room = self.limit // 2 - len(self.head)
        self.head += text[:room]
        self.tail = (self.tail + text[room:])[self.limit // 2 - self.limit :]

    def text(self) -> str:
        self.add(b"", final=True)
        omitted = self.total - self.limit
        gap = f"\n[truncated: {omitted:,} characters omitted]\n" if omitted > 0 else ""
        return self.head + gap + self.tail


class Shell:
    def __init__(self) -> None:
        self._commands = 0
        self._memory_counters = _memory_counters()
        signal.pthread_sigmask(signal.SIG_BLOCK, _EXIT)  # Only then can it be waited for.

    def run(self, command: str, timeout: float, output_chars: int) -> str:
        """Runs a command and says what happened, with the output so far in every case."""
        mark, self._commands = str(self._commands), self._commands + 1
        if len(command.encode(errors="replace")) > MAX_ARGUMENT_BYTES:
            with open(f"/tmp/.command-{mark}", "w", encoding="utf-8", errors="replace") as script:
                script.write(command)
            command = f". {script.name}"
        kills_before = self._oom_kills()
        output = HeadAndTail(output_chars)
        shell, reader = _start(command, mark)
        exit_code = _follow(shell, reader, output, time.monotonic() + timeout)
        if exit_code is None:
            _kill_tree(shell, mark)
            os.waitpid(shell, 0)
            status = f"timed out after {timeout:g} s; the command and its children were killed"
        else:
            status = f"exit code {exit_code if exit_code >= 0 else 128 - exit_code}"
        _drain(reader, output)
        if self._oom_kills() > kills_before:
            status += "; out of memory: a process passed the memory limit and was killed"
        return f"[{status}]\n{output.text()}"

    def _oom_kills(self) -> int:
        if self._memory_counters is None:
            return 0
        after = os.pread(self._memory_counters, 4096, 0).partition(b"oom_kill ")[2]
        return int(after.partition(b"\n")[0] or 0)


def _start(command: str, mark: str) -> tuple[int, int]:
    """The shell's process id, and the pipe of its output."""
    reader, writer = os.pipe()
    try:
        shell = os.posix_spawn(
            "/bin/bash",
            ["bash", "-c", OFFER_TO_OOM_KILLER + command],
            {**_environment, MARK.encode(): mark.encode()},
            file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)],
            setsid=True,
            setsigmask=(),
            setsigdef=_ALL_SIGNALS,
        )
    except BaseException:
        os.close(reader)
        raise
    finally:
        os.close(writer)
    return shell, reader


def _follow(shell: int, reader: int, output: HeadAndTail, deadline: float) -> int | None:
    """Waits for the shell, not for the pipe, which a background child may hold open."""
    pipe_open = True
    signal.sigtimedwait(_EXIT, QUICK_SECONDS)
    while not (ended := os.waitpid(shell, os.WNOHANG))[0]:
        if time.monotonic() >= deadline:
            return None
        if not pipe_open:
            signal.sigtimedwait(_EXIT, 0.02)
        elif select.select([reader], [], [], 0.02)[0]:
            output.add(data := os.read(reader, 1 << 16))
            pipe_open = bool(data)
    return os.waitstatus_to_exitcode(ended[1])


def _drain(reader: int, output: HeadAndTail) -> None:
    """Takes what the pipe holds. A background child's later output is read and dropped."""
    for _ in range(16):
        if not select.select([reader], [], [], 0)[0]:
            break
        if not (data := os.read(reader, 1 << 16)):
            os.close(reader)
            return
        output.add(data)

    def discard() -> None:
        while os.read(reader, 1 << 16):
            pass
        os.close(reader)

    try:
        _thread.start_new_thread(discard, ())
    except RuntimeError:  # The command has used up the container's processes.
        os.close(reader)


def _kill_tree(shell: int, mark: str) -> None:
    """Finds processes by session, parent and inherited variable, so `setsid` is no escape."""
    doomed = {shell}
    with suppress(ProcessLookupError):
        os.killpg(shell, signal.SIGSTOP)
    while found := {pid for pid in _pids() - doomed if _belongs(pid, doomed, mark)}:
        _signal_all(found, signal.SIGSTOP)  # Frozen first, so that none forks out of reach.
        doomed |= found
    _signal_all(doomed, signal.SIGKILL)


def _pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _belongs(pid: int, family: set[int], mark: str) -> bool:
    with suppress(OSError, ValueError):
        with open(f"/proc/{pid}/stat", "rb") as file:
            _, parent, _, session = file.read().rpartition(b")")[2].split()[:4]
        if int(parent) in family or int(session) in family:
            return True
        with open(f"/proc/{pid}/environ", "rb") as file:
            return f"{MARK}={mark}".encode() in file.read().split(b"\0")
    return False


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _memory_counters() -> int | None:
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
        with suppress(OSError):
            return os.open(path, os.O_RDONLY)
    return None
