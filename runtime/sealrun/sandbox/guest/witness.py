"""What process 1 can see of the host's doings. Sent with the supervisor; standard library only.

Each sign is one that the sandbox's own programs cannot give by killing, spinning or hoarding.
"""

from __future__ import annotations

import ctypes
import os
import struct

from sealrun_agents.light import signal, suppress

LIBC = ctypes.CDLL(None)
STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
FULL_DISK_BYTES = 1 << 20
_SIGINFO = struct.Struct("IiiI112x")  # Number, errno, code and sender.
_SENT_BY_KILL = 0  # The only code whose sender the kernel vouches for.
_CGROUP = "/sys/fs/cgroup"
RUNNERS_COUNTER = f"{_CGROUP}/runner.events"  # Of the cgroup that it shares, if it has none.
_NO_LIMIT = 1 << 60


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", 0) as file:
        return file.read()
    return b""


def _counters(path: str) -> dict[bytes, int]:
    words = _read(path).split()
    return {words[at]: int(words[at + 1]) for at in range(0, len(words) - 1, 2)}


def stat_fields(path: str) -> list[bytes]:
    """From the state on. None are left of a process that has ended."""
    return _read(f"{path}/stat").rpartition(b")")[2].split()


def watch_stop_signals() -> int:
    """Blocks them, and returns the descriptor on which they arrive."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    mask = (ctypes.c_uint64 * 16)(sum(1 << number - 1 for number in STOP_SIGNALS))
    return int(LIBC.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK))


def is_from_outside(descriptor: int) -> bool:
    """Takes the next signal. A sender outside the sandbox has no process id in it."""
    _, _, code, sender = _SIGINFO.unpack(os.read(descriptor, _SIGINFO.size))
    return bool(code == _SENT_BY_KILL and not sender)


def memory_kills() -> tuple[int, int]:
    """How many of its processes were killed at its own limit, and for the host's shortage.

    A cgroup counts both kinds as one, so all are the host's until it has met its limit.
    """
    if events := _counters(f"{_CGROUP}/memory.events"):
        kills, has_met_limit = events.get(b"oom_kill", 0), bool(events.get(b"oom"))
    else:
        kills = _counters(f"{_CGROUP}/memory/memory.oom_control").get(b"oom_kill", 0)
        peak = int(kills and _read(f"{_CGROUP}/memory/memory.max_usage_in_bytes"))
        has_met_limit = bool(kills) and peak >= 0.98 * _memory_limit()
    if has_met_limit or not kills:
        return kills, _runners_kills() - _KILLS_BEFORE
    return 0, kills if _memory_limit() < _NO_LIMIT else 0  # Else the count is not its own.


def _runners_kills() -> int:
    return _counters(RUNNERS_COUNTER).get(b"oom_kill", 0)


_KILLS_BEFORE = _runners_kills()


def _memory_limit() -> int:
    limit = _read(f"{_CGROUP}/memory.max") or _read(f"{_CGROUP}/memory/memory.limit_in_bytes")
    return int(limit) if limit.strip().isdigit() else _NO_LIMIT


def is_disk_full() -> bool:
    """For a root that can be written, which lies on a disk of the host's."""
    disk = os.statvfs("/")
    has_no_room = disk.f_blocks and disk.f_bavail * disk.f_frsize < FULL_DISK_BYTES
    has_no_names = disk.f_files and not disk.f_favail
    return bool(has_no_room or has_no_names)


def processor_use() -> tuple[int, float]:
    """On how many processors its programs want to run now, and the seconds they have had.

    Threads that crowd one processor want it once, and one that lowered its priority wants none.
    """
    own = stat_fields("/proc/1")
    wanted, ticks = set(), sum(map(int, own[13:15]))
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if pid == "1" or not (process := stat_fields(f"/proc/{pid}")):
            continue
        ticks += sum(map(int, process[11:15]))
        threads = [process]
        with suppress(OSError):
            if process[17] != b"1":
                threads = [stat_fields(entry.path) for entry in os.scandir(f"/proc/{pid}/task")]
        for thread in filter(None, threads):
            if thread[0] == b"R" and int(thread[16]) <= int(own[16]) and thread[38] == own[38]:
                wanted.add(thread[36])
    return len(wanted), ticks / os.sysconf("SC_CLK_TCK")
