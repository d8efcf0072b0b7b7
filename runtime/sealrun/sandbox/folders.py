"""Folders of the host's that a sandbox uses, and may leave with any modes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sealrun_data.locks import take_lock

_LONGEST_PATH = 200  # Below a folder that is being removed.


def remove(path: Path | str) -> None:
    """A file, a link, or a folder whatever its modes and depth. It need not exist."""
    if os.path.isdir(path) and not os.path.islink(path):
        _bring_within_reach(os.fspath(path))
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _bring_within_reach(root: str) -> None:
    """Opens each folder to its owner, and moves the deep ones up, where a path can name them."""
    folders = [root]
    _open_to_owner(root)
    while folders:
        for entry in list(os.scandir(folders.pop())):
            if entry.is_dir(follow_symlinks=False):
                _open_to_owner(place := entry.path)
                if len(place) > len(root) + _LONGEST_PATH:
                    os.rename(entry, place := tempfile.mkdtemp(dir=root))
                folders.append(place)


def _open_to_owner(folder: Path | str) -> None:
    if (mode := os.stat(folder).st_mode) & 0o700 != 0o700:
        os.chmod(folder, mode | 0o700)


def walk(root: Path | str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry by its relative name, in a fixed order, with a folder before what it holds."""
    _open_to_owner(root)
    for entry in sorted(os.scandir(root), key=lambda entry: entry.name):
        yield prefix + entry.name, entry
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path, f"{prefix}{entry.name}/")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """On the local disk, which an overlay needs. Its lock tells it from a killed runner's."""
    while True:  # A sweep may take a new folder before it is locked.
        folder = Path(tempfile.mkdtemp(prefix="sealrun-sandbox-"))
        with suppress(FileNotFoundError):
            lock = os.open(folder, os.O_RDONLY)
            take_lock(lock, wait=True)
            if folder.exists():
                break
            os.close(lock)
    try:
        yield folder
    finally:
        with suppress(OSError):
            remove(folder)
        os.close(lock)


def sweep_scratch() -> None:
    for folder in Path(tempfile.gettempdir()).glob("sealrun-sandbox-*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
            try:
                if os.fstat(lock).st_uid == os.getuid() and take_lock(lock):
                    remove(folder)
            finally:
                os.close(lock)
