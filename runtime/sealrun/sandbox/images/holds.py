"""Keeps an image from removal while a process that has looked it up lives.

Between two trials no sandbox shows that a run needs it. Each image is one byte of a lock file, so
a run of a thousand tasks takes one descriptor, and the kernel lets go when the process dies.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

HOLDS = "_holds"  # The lock file's name, which no image can have.

_held: set[tuple[Path, int]] = set()


def hold(file: Path, id: str) -> bool:
    """True the first time. That waits for a removal under way, so the image may now be gone."""
    if (key := (file, _byte(id))) in _held:
        return False
    fcntl.lockf(_opened(file), fcntl.LOCK_SH, 1, _byte(id))
    _held.add(key)
    return True


@contextmanager
def unheld(file: Path, ids: Iterable[str]) -> Iterator[set[str]]:
    """Those that no other process holds. None can take them up meanwhile."""
    free = set()
    try:
        for id in ids:
            with suppress(BlockingIOError, PermissionError):
                fcntl.lockf(_opened(file), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte(id))
                free.add(id)
        yield free
    finally:
        for byte in map(_byte, free):
            mode = fcntl.LOCK_SH if (file, byte) in _held else fcntl.LOCK_UN
            fcntl.lockf(_opened(file), mode, 1, byte)


@cache
def _opened(file: Path) -> int:
    """For good, since closing any descriptor of a file drops all of a process's locks on it."""
    return os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)


def _byte(id: str) -> int:
    return int(id.removeprefix("sha256:")[:12], 16)
