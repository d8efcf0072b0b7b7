"""Chores on the processes of a task's sandbox: waiting for them, pausing and watching them."""

import os
import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from sealrun.benchmarks.harbor.guest.files import (
    IDLE,
    _commands,
    _listed,
    _open_folder,
    _others,
    _own_names,
    _remove,
    _state,
)

GLANCE_SECONDS = 0.025
LONGEST_WAIT = 120
_OPENED, _WRITTEN = 0x20, 0x2 | 0x80 | 0x100 | 0x200  # In inotify's numbering.


def await_entrypoint(patience: float, head_start: float) -> list[str]:
    """Until it has handed over to its command, as a server never does. Returns `_own_names`.

    What it has put in the background then gets `head_start`, and more while it is still at work.
    """
    for _ in _glances(patience):
        commands = list(_commands())
        if not commands or any(map(_is_idle, commands)):
            if head_start and not all(map(_is_idle, commands)):
                settle(patience, head_start)
            break
    return _own_names()


def settle(patience: float, quiet_seconds: float, with_naps: bool = True) -> None:
    """Until the processes have been all but idle for that long, and their first naps are over."""
    recent: deque[bool] = deque(maxlen=round(quiet_seconds / GLANCE_SECONDS))
    naps: set[int] = set()
    rests = 0  # A first nap is one that they come to rest in, however long a busy host makes that.
    for is_busy in _glances(patience):
        if with_naps and rests < 4:
            rests = 0 if is_busy else rests + 1
            naps |= {pid for pid in _others() if _is_nap(pid, patience)}
        naps &= set(_others())
        recent.append(is_busy or bool(naps))
        is_quiet = sum(recent) <= len(recent) // 10 and not any(list(recent)[-4:])
        if len(recent) == recent.maxlen and is_quiet:
            return


def settle_and_pause() -> tuple[list[int], bool]:
    """Returns those to `resume`, and whether there are any at all."""
    if _others():
        settle(3, 0.1, with_naps=False)
    return _pause(), bool(_others())


def _pause() -> list[int]:
    stopped = {pid for pid in _others() if _state(f"/proc/{pid}") == "T"}
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGSTOP)  # All of the sandbox's at once, so that none forks away.
    return [pid for pid in _others() if pid not in stopped]


def resume() -> None:
    for pid in sorted(_listed(), reverse=True):  # Children first, or a shell would see a stop.
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def stop_prying(seconds: float) -> bool:
    """Lays out empty tests and a reward, and stops the processes if they touch either.

    No test runs meanwhile, so whatever does is the agent's. Returns whether any did.
    """
    decoys, undone = _listed()
    if not _is_pried(decoys, undone, seconds):
        return False
    for pid in filter(_is_server, _pause()):
        os.kill(pid, signal.SIGCONT)
    if _is_pried(decoys, undone, seconds):
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
    return True


def _is_pried(decoys: list[str], undone: list[str], seconds: float) -> bool:
    import ctypes
    import select

    def stamps() -> list[float]:
        return [os.lstat(path).st_ctime if os.path.lexists(path) else 0 for path in undone]

    _remove("/logs/verifier")
    _open_folder("/logs/verifier")
    libc, made, before = ctypes.CDLL(None), [], stamps()
    events = libc.inotify_init1(os.O_CLOEXEC)
    if events < 0:
        raise OSError("no inotify instance is left")
    for path in decoys:
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "x") as file:
                file.write("0\n")
            made.append(path)
    for path in (*made, *(path for path in decoys if path.startswith("/proc/"))):
        libc.inotify_add_watch(events, os.fsencode(path), _OPENED)
    for folder in {os.path.dirname(path) for path in made}:
        libc.inotify_add_watch(events, os.fsencode(folder), _WRITTEN)
    is_touched = any(select.select([events], [], [], 0)[0] for _ in _glances(seconds))
    os.close(events)
    for path in made:
        _remove(path)
    return is_touched or stamps() != before


def _glances(seconds: float) -> Iterator[bool]:
    """Whether any thread is at work. Time that they wait for a busy host is not counted."""
    began = last = time.monotonic()
    waits: dict[str, int] = {}
    while seconds > 0 and last - began < LONGEST_WAIT:
        is_busy, longest = False, 0
        for pid in _others():
            with suppress(OSError):
                for thread in os.scandir(f"/proc/{pid}/task"):
                    is_busy |= _state(thread.path) in ("R", "D")
                    with suppress(OSError), open(f"{thread.path}/schedstat") as file:
                        waited = int(file.read().split()[1])
                        longest = max(longest, waited - waits.get(thread.path, 0))
                        waits[thread.path] = waited
        yield is_busy
        time.sleep(GLANCE_SECONDS)
        now = time.monotonic()
        seconds -= now - last - longest / 1e9
        last = now


def _is_idle(command: list[str]) -> bool:
    return command in (IDLE, IDLE[-1].split())


def _is_nap(pid: int, longest: float) -> bool:
    with suppress(OSError, ValueError), open(f"/proc/{pid}/cmdline", errors="replace") as file:
        name, seconds, _ = file.read().split("\0")
        return os.path.basename(name) == "sleep" and float(seconds.rstrip("s")) < longest
    return False


def _is_server(pid: int) -> bool:
    """Whether it listens. Another user's descriptors are closed to us, as ours are to it."""
    listening = set()
    for table, column, value, inode in (
        ("tcp", 3, "0A", 9),
        ("tcp6", 3, "0A", 9),
        ("unix", 3, "00010000", 6),
    ):
        with suppress(OSError), open(f"/proc/net/{table}", errors="replace") as rows:
            found = (row for row in map(str.split, rows) if row[column : column + 1] == [value])
            listening |= {f"socket:[{row[inode]}]" for row in found}
    try:
        return any(os.readlink(fd.path) in listening for fd in os.scandir(f"/proc/{pid}/fd"))
    except OSError as error:
        return isinstance(error, PermissionError)
