"""Chores that look at the working folder before and after the agent. They write nothing.

Kinds of entry are git's modes, or `folder`, `unseen` (a folder that is not entered), `crowded` (a
folder that is listed in part) or `special`.
"""

import binascii
import os
import stat
from contextlib import suppress
from itertools import islice

from sealrun.benchmarks.harbor.guest.files import _listed

LIBRARIES = (".git", ".hg", "node_modules", "site-packages", ".cache", ".npm", ".cargo", ".m2")
MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")  # Of a cache, or of a virtual environment.


def look(root: str, began: float, most: int, most_in_folder: int) -> dict[str, object]:
    """The entries that differ from the listed ones, and at most so many new ones, shallow first.

    Every known path is looked at, so no flood of new files hides a change to an old one.
    """
    known, skipped = _listed()
    root = root if known else os.path.realpath(root)
    inside: dict[str, set[str]] = {}
    for path in known:
        inside.setdefault(os.path.dirname(path), set()).add(path)
    found, paths = {}, ["."] if os.path.realpath(root) == root else []
    for path in paths:  # Grows.
        full = os.path.normpath(os.path.join(root, path))
        try:
            info = os.lstat(full)
        except OSError:
            continue
        was = known.get(path, [None])[0]
        kind = _kind(full, info.st_mode, was if path != "." else "folder")
        if kind == "folder":
            old = inside.get(path, set())
            room = 0 if was == "crowded" else min(most, most_in_folder)
            new = [p for p in _names(full, path, len(old) + room + 1, skipped) if p not in old]
            kind = "crowded" if len(new) > room else kind
            for each in sorted(new)[:room]:
                most -= 1 + len(ascii(each)) // 100  # The answer's size is bounded too.
                paths += [each] if most >= 0 else []
                kind = kind if most >= 0 else "crowded"
            most = max(most, 0)
            paths += old
        dated = int(info.st_mtime) if info.st_ctime < began else None
        found[path] = [kind, info.st_size, dated, f"{info.st_ino:x} {info.st_ctime_ns:x}"]
    return {
        "root": root,
        "entries": {path: entry for path, entry in found.items() if entry != known.get(path)},
        "gone": [number for number, path in enumerate(known) if path not in found],
    }


def contents(root: str) -> list[str | None]:
    """Of each listed path, size and date: base64, `#` and a digest if it is binary, or None."""
    return [_content(os.path.join(root, path), size, dated) for path, size, dated in _listed()]


def _kind(path: str, mode: int, was: str | None) -> str:
    if stat.S_ISLNK(mode):
        return "120000"
    if stat.S_ISREG(mode):
        return "100755" if mode & 0o100 else "100644"
    if not stat.S_ISDIR(mode):
        return "special"
    if was in ("folder", "crowded"):  # Whatever mark the agent has put there.
        return "folder"
    is_marked = any(os.path.lexists(f"{path}/{mark}") for mark in MARKS)
    is_library = is_marked or os.path.basename(path) in LIBRARIES
    return "unseen" if was == "unseen" or is_library else "folder"


def _names(full: str, path: str, most: int, skipped: list[str]) -> list[str]:
    with suppress(OSError), os.scandir(full) as entries:
        seen = (e for e in entries if e.name != "__pycache__" and e.path not in skipped)
        return [f"{path}/{entry.name}" for entry in islice(seen, most)]
    return []


def _content(path: str, size: int, dated: int | None) -> str | None:
    try:
        if dated not in (None, int(os.lstat(path).st_mtime)):
            return None
        if os.path.islink(path):
            content = os.fsencode(os.readlink(path))
        else:  # A process that still runs may have put anything in the file's place.
            with open(os.open(path, os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOATIME), "rb") as file:
                content = file.read(size + 1) or b""
    except OSError:
        return None
    if len(content) != size:
        return None
    if b"\0" in content:
        import hashlib

        return f"#{hashlib.sha256(content).hexdigest()}"
    return binascii.b2a_base64(content, newline=False).decode()
