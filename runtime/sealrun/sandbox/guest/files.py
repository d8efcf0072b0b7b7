"""Files into and out of the sandbox. Standard library only."""

from __future__ import annotations

import os
import stat

from sealrun.sandbox.guest import frames
from sealrun_agents.light import dumps, suppress


def survey(root: str) -> list[int]:
    """The count and total size of the regular files that this user can read."""
    count = size = 0
    for folder, _, names in os.walk(root):
        for name in names:
            path = os.path.join(folder, name)
            with suppress(OSError):
                info = os.lstat(path)
                if stat.S_ISREG(info.st_mode) and os.access(path, os.R_OK):
                    count, size = count + 1, size + info.st_size
    return [count, size]


class Inbox:
    def __init__(self) -> None:
        self.latest = ""
        self.made: list[str] = []  # For the next program, whose user will own them.

    def create(self, name: str, mode: int) -> None:
        """A link's name is followed by a NUL and its target."""
        path, _, target = name.partition("\0")
        self.latest = missing = path
        while not mode and not os.path.lexists(missing):
            self.made.append(missing)
            missing = os.path.dirname(missing)
        os.makedirs(path if stat.S_ISDIR(mode) else os.path.dirname(path), exist_ok=True)
        if stat.S_ISDIR(mode):
            return
        with suppress(FileNotFoundError):
            os.unlink(path)
        if target:
            os.symlink(target, path)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, mode & 0o777 or 0o777))

    def append(self, data: bytes) -> None:
        with open(self.latest, "ab") as file:
            file.write(data)


def send_files(root: str, bytes_left: int, first: str | None = None, unlock: bool = False) -> None:
    """Sends regular files only, and then notes on the rest."""
    skipped = []
    files_left = frames.MAX_FILES
    paths = [""]
    if os.path.isfile(root):
        root, paths[0] = os.path.split(root)
    for name in paths:  # Grows as folders are listed.
        path = os.path.join(root, name)
        try:
            info = os.lstat(path)
            if not (stat.S_ISDIR(info.st_mode) or stat.S_ISREG(info.st_mode)):
                raise OSError(0, "not a regular file")
            if not name.isprintable() or "\\" in name or name.count("/") > frames.MAX_DEPTH:
                raise OSError(0, "unusable name")
            if unlock:
                with suppress(OSError):
                    os.chmod(path, 0o700)
            if stat.S_ISDIR(info.st_mode):
                inside = [os.path.join(name, entry) for entry in os.listdir(path)]
                paths += sorted(inside, key=lambda p: (p != first, p))
                continue
            if not files_left or info.st_size > bytes_left:
                raise OSError(0, "over the output limit")
            # A program that still runs may have grown the file, or put a pipe in its place.
            with open(os.open(path, os.O_NONBLOCK), "rb") as file:
                files_left, bytes_left = files_left - 1, bytes_left - info.st_size
                frames.send(frames.FILE, name.encode(), 0 if unlock else info.st_mode)
                unsent = info.st_size
                while data := file.read(min(unsent, frames.MAX_PAYLOAD)):
                    unsent -= len(data)
                    frames.send(frames.FILE_DATA, data)
        except OSError as error:
            skipped.append(f"{name[:200]!r}: {error.strerror}")
    frames.send(frames.DONE, dumps(skipped[:50]))
