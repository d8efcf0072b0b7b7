"""Finds the runs in a folder, for the commands that only read them."""

import logging
import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from sealrun.core.errors import UserError
from sealrun.store.folder import LOCK_FILE, MANIFEST_FILE, RunFolder, holds_run, run_folders

MAX_FOLDERS = 50_000  # Looked into. What a run holds does not count.

T = TypeVar("T")

log = logging.getLogger(__name__)


def find_runs(path: Path) -> list[RunFolder]:
    """The run at `path`, the runs of the experiment there, or all that lie under it, by name.

    With none, it is `path` itself, whose manifest then says what is wrong.
    """
    return run_folders(path) if holds_run(path) else runs_under(path) or [RunFolder(path)]


def read_each(path: Path, read: Callable[[RunFolder], T]) -> Iterator[T]:
    """A run that was named must be readable. One that was only found is left out, with a word."""
    for folder in find_runs(path):
        try:
            yield read(folder)
        except (UserError, OSError) as error:
            if holds_run(path) or folder.path == path:
                raise
            _warn_once(f"{folder.path} is left out: {error}")


def runs_under(path: Path) -> list[RunFolder]:
    """At any depth, but never inside a run, whose agent may have written anything there."""
    found, seen, top = [], set(), path.resolve()
    for parent, folders, files in os.walk(path, followlinks=True):
        is_new = (place := os.path.realpath(parent)) not in seen
        seen.add(place)
        if len(seen) > MAX_FOLDERS:
            raise UserError(
                f"{path} holds more than {MAX_FOLDERS:,} folders. Name the one that has the runs."
            )
        is_run = MANIFEST_FILE in files or _lacks_its_manifest(folders, files)
        if is_new and is_run:
            found.append(RunFolder(Path(parent)))
        inner = sorted(name for name in folders if _is_searched(Path(parent, name), top))
        folders[:] = inner if is_new and not is_run else []
    return found


def _is_searched(folder: Path, top: Path) -> bool:
    """Not a hidden one, nor a link that leads back into `top` or to a folder above it."""
    if folder.name.startswith(".") or not os.path.islink(folder):
        return not folder.name.startswith(".")
    target = Path(os.path.realpath(folder))
    return not (target.is_relative_to(top) or top.is_relative_to(target))


def _lacks_its_manifest(folders: list[str], files: list[str]) -> bool:
    """It was stopped before it began, or has lost that file."""
    return LOCK_FILE in files and ("tasks" in folders or [*folders, *files] == [LOCK_FILE])


@cache
def _warn_once(text: str) -> None:
    """A report that is served reads its runs again and again."""
    log.warning("%s", text)
