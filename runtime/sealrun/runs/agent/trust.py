"""Remembers, outside any run's folder, which agents' code this user has chosen to run."""

import os
from contextlib import suppress
from pathlib import Path

from sealrun.store.kept_agent import Index

_UNSEALED = ("code/", "image/", "pip/", "npm/")  # These run on the host, or in a build.


def is_trusted(index: Index) -> bool:
    return not _needs_trust(index) or os.path.isfile(_mark(index))


def remember(index: Index) -> None:
    if not is_trusted(index):
        with suppress(OSError):  # Then its replay asks.
            _mark(index).parent.mkdir(parents=True, exist_ok=True)
            _mark(index).touch()


def _needs_trust(index: Index) -> bool:
    return bool(index.python) or any(name.startswith(_UNSEALED) for name in index.files)


def _mark(index: Index) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "sealrun", "trusted", index.digest)
