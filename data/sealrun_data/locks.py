"""Locks between processes. The kernel drops one with its holder, so none is ever stale."""

import fcntl
from pathlib import Path
from typing import IO, Any


def take_lock(file: IO[Any] | int, *, shared: bool = False, wait: bool = False) -> bool:
    """Locks an open file or folder until it is closed. False if another holds it."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, mode if wait else mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as lock:
            return not take_lock(lock, shared=True)
    except OSError:
        return False
