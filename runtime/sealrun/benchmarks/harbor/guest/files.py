"""Chores on a sandbox's disk, and what the other chores share.

The agent may have changed anything there, so none of the image's programs is relied on.
"""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Not sent, since importing it would be paid for on every chore.
    from typing import Any

IDLE = ["sh", "-c", "sleep infinity"]  # What an ENTRYPOINT is given to run.
ARCHIVE = "/.workspace.tar"
LISTING = "/.workspace.json"  # Paths, too many for a command.


def prepare(directory: str, tools: str, needs_loader: bool) -> dict[str, object]:
    began = time.time() - 0.05  # File times come from a coarser clock.
    for name in ("agent", "verifier", "artifacts"):
        _open_folder(f"/logs/{name}")
    os.makedirs(directory, exist_ok=True)
    with open(f"{tools}/links") as listed:
        links = [line.split() for line in listed]
    lent = links if needs_loader and not os.path.lexists(links[0][0]) else []
    made = []
    for path, target in (*lent, ("/bin/bash", f"{tools}/bin/bash")):
        if not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
            made.append(path)
    return {"lent": made, "began": began}


def has_user(name: str) -> bool:
    with suppress(OSError), open("/etc/passwd", errors="replace") as lines:
        return any(line.startswith(f"{name}:") for line in lines)
    return False


def make_runnable(script: str) -> None:
    with open(script, "rb") as file:
        content = file.read()
    if content.startswith(b"\xef\xbb\xbf") or content.partition(b"\n")[0].endswith(b"\r"):
        with open(script, "wb") as file:
            file.write(content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))
    os.chmod(script, 0o755)


def survey(began: float, artifacts: list[str], take_back: list[str]) -> dict[str, object]:
    for path in take_back:
        _remove(path)
    left = [c for c in _commands() if c[-1] != IDLE[-1] and c[-2:] != IDLE[-1].split()]
    return {
        "processes": [command[0][:100] or "(just starting)" for command in left[:20]],
        "planted": [path[:200] for path in _planted(began)][:20],
        "files": [path for path in artifacts if os.path.isfile(path)],
        "folders": [path for path in artifacts if os.path.isdir(path)],
    }


def touched(began: float, volumes: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    """The paths written to since then, and the folders above them.

    An overlay copies up every folder above a change, so the others need not be entered.
    """
    with open("/proc/mounts") as table:
        mounts = {row[1]: row[2] for row in map(str.split, table)}
    folders = [("/", mounts.get("/") == "overlay"), *((each, False) for each in volumes)]
    for folder, is_overlay in folders:  # Grows.
        with suppress(OSError):
            for entry in os.scandir(folder):
                with suppress(OSError):
                    info = entry.stat(follow_symlinks=False)
                    if entry.path in mounts or entry.path in volumes:
                        continue
                    if info.st_ctime > began:
                        yield entry.path, info
                    if stat.S_ISDIR(info.st_mode) and (info.st_ctime > began or not is_overlay):
                        folders.append((entry.path, is_overlay))


def beyond_snapshot(began: float, volumes: list[str]) -> bool:
    """Whether there is work that a snapshot may lose: ACLs, attributes, holes, shared memory."""
    for path, info in touched(began, volumes):
        with suppress(OSError):
            names = os.listxattr(path, follow_symlinks=False)
            has_holes = info.st_size - info.st_blocks * 512 > 1 << 16
            if has_holes or any(name.startswith(("user.", "system.posix")) for name in names):
                return True
    return os.path.isdir("/dev/shm") and bool(os.listdir("/dev/shm"))


def clear_for_tests(began: float, scratch: str, spared: list[str] | None = None) -> list[str]:
    """Leaves in /tests only what the image itself has there. Returns the names in /etc/hosts.

    `spared` is what sidecars have put in /logs/verifier, where that folder is theirs too.
    """
    logs = ["/logs/verifier"]
    if spared:
        logs = [entry.path for entry in os.scandir(logs[0]) if entry.name not in spared]
    planted = [path for path in _planted(began) if not path.startswith("/logs/verifier/")]
    for path in (*planted, *logs, scratch):
        _remove(path)
    for folder, _, _ in os.walk("/tests", topdown=False):  # A folder could be in a file's way.
        with suppress(OSError):
            os.rmdir(folder)
    _open_folder("/logs/verifier")
    return _own_names()


def pack(recursive: bool) -> None:
    """Each listed path comes with the patterns that are left out below it."""
    import fnmatch
    import tarfile

    def kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        names = (entry.name, os.path.basename(entry.name), os.path.relpath(f"/{entry.name}", path))
        return None if any(fnmatch.filter(names, pattern) for pattern in excluded) else entry

    _remove(ARCHIVE)
    with tarfile.open(ARCHIVE, "w") as archive:
        for path, excluded in _listed():
            with suppress(FileNotFoundError, NotADirectoryError):
                archive.add(path, recursive=recursive, filter=kept if excluded else None)


def unpack() -> None:
    import tarfile

    for path in _listed():
        _remove(path)
    with tarfile.open(ARCHIVE, "r:") as archive:
        for entry in archive:
            if not (entry.isdir() and os.path.isdir(f"/{entry.name}")):
                _remove(f"/{entry.name}")
        archive.extractall("/", numeric_owner=True)
    _remove(ARCHIVE)


def discard_archive() -> None:
    _remove(ARCHIVE)


def _commands() -> Iterator[list[str]]:
    """Of the living. One that is in the middle of an `exec` has no words, but is at work."""
    for pid in _others():
        with suppress(OSError), open(f"/proc/{pid}/cmdline", errors="replace") as file:
            if (text := file.read()) or _state(f"/proc/{pid}") not in ("", "Z", "X"):
                yield text.rstrip("\0").split("\0")


def _others() -> list[int]:
    return [int(n) for n in os.listdir("/proc") if n.isdigit() and int(n) not in (1, os.getpid())]


def _state(folder: str) -> str:
    with suppress(OSError, IndexError), open(f"{folder}/stat", errors="replace") as file:
        return file.read().rpartition(")")[2].split()[0]
    return ""


def _own_names() -> list[str]:
    with suppress(OSError), open("/etc/hosts", errors="replace") as hosts:
        names = [name for line in hosts for name in line.partition("#")[0].split()[1:]]
        return [name for name in names if name.isprintable() and len(name) < 256][:100]
    return []


def _planted(began: float) -> Iterator[str]:
    for root in ("/tests", "/logs", "/logs/verifier"):
        if os.path.lexists(root) and not stat.S_ISDIR(os.lstat(root).st_mode):
            yield root
        elif root != "/logs":
            for folder, folders, files in os.walk(root):
                for path in (os.path.join(folder, name) for name in (*folders, *files)):
                    with suppress(OSError):
                        info = os.lstat(path)
                        if info.st_ctime > began and not stat.S_ISDIR(info.st_mode):
                            yield path


def _listed() -> Any:
    with open(LISTING) as file:
        listed = json.load(file)
    os.unlink(LISTING)
    return listed


def _open_folder(path: str) -> None:
    os.makedirs(path, exist_ok=True)
    os.chmod(path, 0o777)


def _remove(path: str) -> None:
    with suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            for name in os.listdir(path):
                _remove(os.path.join(path, name))
            os.rmdir(path)
        else:
            os.unlink(path)
