"""How much a writable sandbox has put on the host's disks. Sent with the supervisor.

A kernel's quota needs XFS and root, so process 1 counts: no program can end or trace it, and it is
there on every back end. Standard library only.
"""

from __future__ import annotations

import ctypes
import os
import stat
import struct
import time

from sealrun.sandbox.guest import witness
from sealrun_agents.light import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MAX_HOLES = 10 << 30  # In sparse files. They take no room until a snapshot fills them in.
SMALLEST_FILE = 1024  # Empty files use up a disk too.
HOSTS_RESERVE = 1 << 30
SLICE_SECONDS = 0.02
LONGEST_REST = 5.0
_IN_MEMORY = (b"tmpfs", b"devtmpfs")
_STATX = struct.Struct("I76xqI164x")  # What it knows, and the time of birth.
_BIRTH, _NO_FOLLOW, _PR_SET_DUMPABLE = 0x800, 0x100, 4
_PIECE = 4000  # Of a path, which may be longer than one call can take.


class Quota:
    """Counts only when the disk's free room has fallen by what is left, or after a long rest."""

    def __init__(self) -> None:
        with open("/proc/mounts", "rb") as file:
            rows = [line.split() for line in file]
        mounts = {row[1].decode("unicode_escape").encode("latin-1"): row for row in rows}
        self._mount_points = set(mounts)
        # An overlay copies up every folder above a change, so older ones need not be entered.
        self._since = {b"/": self._born(b"/") if mounts.pop(b"/")[2] == b"overlay" else 0}
        for path, row in mounts.items():
            with suppress(OSError):
                if row[3].startswith(b"rw") and row[2] not in _IN_MEMORY and _room(path)[0]:
                    self._since[path] = 0
        self._free = self._free_now()
        self._reserves = [min(HOSTS_RESERVE, free // 10) for free in self._free]
        self._limit: int | None = None
        self._before = self._used = self._fallen = 0
        self._counting: Iterator[None] | None = None
        self._rested = self._due = 0.0

    @property
    def is_counting(self) -> bool:
        return self._counting is not None

    @property
    def is_host_short(self) -> bool:
        """Also by what cannot be counted, such as a deleted file that is only mapped."""
        return any(self._free[at] < reserve for at, reserve in enumerate(self._reserves))

    def allow(self, size: int) -> None:
        """From the last count on."""
        import resource  # Only a writable sandbox pays for it.

        self._limit, self._before = size, self._used
        # Else one call could reserve the whole disk. It cannot be raised again.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + MAX_HOLES,) * 2)

    def begin_count(self) -> None:
        self._counting = self._count()

    def step(self) -> bool:
        """Works for a moment at most. True once, when the limit is found to be passed."""
        free, now = self._free_now(), time.monotonic()
        self._fallen += max(0, *(self._free[at] - left for at, left in enumerate(free)))
        self._free = free
        if self._limit is not None and not self._counting and now >= self._rested:
            may_be_past = self._used + self._fallen - self._before > self._limit
            if may_be_past or now >= self._due:
                self.begin_count()
        for _ in self._counting or ():
            if time.monotonic() > now + SLICE_SECONDS:
                return False
        self._counting = None
        if self._limit is None or self._used - self._before <= self._limit:
            return False
        self._limit = None
        return True

    def _free_now(self) -> list[int]:
        return [_room(path)[1] for path in self._since]

    def _count(self) -> Iterator[None]:
        began, self._fallen = time.monotonic(), 0
        used = holes = 0
        linked = set()
        for info in self._written():
            yield
            if info is None:
                continue
            if info.st_nlink != 1 and not stat.S_ISDIR(info.st_mode):
                if (info.st_dev, info.st_ino) in linked:
                    used += SMALLEST_FILE
                    continue
                linked.add((info.st_dev, info.st_ino))
            used += max(info.st_blocks * 512, SMALLEST_FILE)
            holes += max(0, info.st_size - info.st_blocks * 512)
        self._used = used + max(0, holes - MAX_HOLES)
        now = time.monotonic()
        self._rested, self._due = 2 * now - began, now + max(LONGEST_REST, 50 * (now - began))

    def _written(self) -> Iterator[os.stat_result | None]:
        """None stands for a file of the image."""
        for root, since in self._since.items():
            folders = [root]
            with suppress(OSError):
                yield os.lstat(root)  # It may be one file, such as /etc/hosts.
            while folders:
                with suppress(OSError):
                    yield from self._listed(folders.pop(), since, folders)
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                yield from self._deleted_but_open(f"/proc/{pid}")

    def _listed(
        self, folder: bytes, since: int, folders: list[bytes]
    ) -> Iterator[os.stat_result | None]:
        descriptor = _opened(folder)
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    path = os.path.join(folder, os.fsencode(entry.name))
                    try:
                        info = entry.stat(follow_symlinks=False)
                    except OSError:
                        continue
                    is_new = info.st_ctime_ns >= since and path not in self._mount_points
                    if is_new and stat.S_ISDIR(info.st_mode):
                        folders.append(path)
                    elif is_new and info.st_nlink > 1:  # Another image may have been linked to it.
                        is_new = self._born(os.fsencode(entry.name), descriptor) >= since
                    yield info if is_new else None
        finally:
            os.close(descriptor)

    def _deleted_but_open(self, process: str) -> list[os.stat_result]:
        """Only a process's own user may see its files."""
        owner, found = os.stat(process), []
        is_other = bool(owner.st_uid or owner.st_gid)
        in_memory = os.stat("/dev/shm").st_dev
        if is_other:
            self._act_as(owner.st_uid, owner.st_gid)
        try:
            for entry in os.scandir(f"{process}/fd"):
                with suppress(OSError):
                    name = os.readlink(entry.path)
                    if name.endswith(" (deleted)") and not name.startswith("/memfd:"):
                        info = os.stat(entry.path)
                        is_new = not info.st_nlink and info.st_ctime_ns >= self._since[b"/"]
                        found += [info] if is_new and info.st_dev != in_memory else []
        finally:
            if is_other:
                self._act_as(0, 0)
        return found

    def _act_as(self, user: int, group: int) -> None:
        witness.LIBC.setfsgid(group)
        witness.LIBC.setfsuid(user)
        witness.LIBC.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # A change of user resets it.

    def _born(self, name: bytes, folder: int = -1) -> int:
        """In nanoseconds, or 0 where the disk does not say."""
        found = ctypes.create_string_buffer(_STATX.size)
        with suppress(AttributeError):  # An old C library.
            witness.LIBC.statx(folder, name, _NO_FOLLOW, _BIRTH, found)
        known, seconds, nanoseconds = _STATX.unpack(found.raw)
        return int(seconds * 10**9 + nanoseconds) if known & _BIRTH else 0


def _room(path: bytes) -> tuple[int, int]:
    """A disk's size, and how much of it is free."""
    disk = os.statvfs(path)
    return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize


def _opened(folder: bytes) -> int:
    descriptor = os.open("/", os.O_DIRECTORY)
    while folder := folder.lstrip(b"/"):
        cut = len(folder) if len(folder) < _PIECE else folder.rindex(b"/", 0, _PIECE)
        above = descriptor
        try:
            descriptor = os.open(folder[:cut], os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        finally:
            os.close(above)
        folder = folder[cut:]
    return descriptor
