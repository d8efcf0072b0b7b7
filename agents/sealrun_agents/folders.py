"""Reads a folder of the user's, for a sandbox or a build. Raises ValueError, with a message."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 64 << 20
MAX_FILES = 5000
_MADE_BY_TOOLS = ("__pycache__", "node_modules", ".egg-info")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_RUN_MARKERS = ("experiment.json", "grid.json")  # A run holds answers.


class Origin(NamedTuple):
    path: Path
    root: Path | None  # The folder in which it was found. None: it was named itself.

    @property
    def is_linked_in(self) -> bool:
        """What it holds lies outside the folder, or is hidden there."""
        if not self.root:
            return False
        inner = Path(os.path.relpath(self.path.resolve(), self.root.resolve()))
        return any(part.startswith(".") for part in inner.parts)


_origins: ContextVar[dict[bytes, Origin]] = ContextVar("origins")


@contextmanager
def noting_origins() -> Iterator[Mapping[bytes, Origin]]:
    """Where each file that is read meanwhile came from. By content, since its name may change."""
    token = _origins.set({})
    try:
        yield _origins.get()
    finally:
        _origins.reset(token)


def read_file(path: Path, root: Path | None) -> bytes:
    content, origins = path.read_bytes(), _origins.get({})
    if content not in origins or origins[content].is_linked_in:
        origins[content] = Origin(path, root)
    return content


def read_folder(root: Path) -> dict[str, bytes]:
    """By relative path. Hidden entries are left out, since keys are kept in them."""
    if not root.is_dir():
        raise ValueError(f"{root} is not a folder. Check the path.")
    files: dict[str, bytes] = {}
    size = count = 0
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not _is_left_out(Path(folder, name)))
        paths = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        for path in filter(Path.is_file, paths):
            size += path.stat().st_size
            if size <= MAX_BYTES:
                files[path.relative_to(root).as_posix()] = read_file(path, root)
        count += len(paths) + len(folders)
        if size > MAX_BYTES or count > MAX_FILES:
            raise ValueError(
                f"{root} holds over {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files. "
                "Name a folder with only what is needed."
            )
    return files


def _is_left_out(folder: Path) -> bool:
    return (
        folder.name.startswith(".")
        or folder.name.endswith(_MADE_BY_TOOLS)
        or any((folder / marker).exists() for marker in _ENVIRONMENT_MARKERS)
        or ((folder / ".lock").exists() and any((folder / m).exists() for m in _RUN_MARKERS))
    )


def files_digest(files: Mapping[str, bytes]) -> str:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:16]
