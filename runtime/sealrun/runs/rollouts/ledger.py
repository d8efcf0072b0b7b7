"""Numbers the rollouts in a run's folder, and removes the oldest to bound its size."""

import os
import shutil
import threading
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from sealrun.core.errors import UserError
from sealrun.store.attempt import Attempt
from sealrun.store.files import write_json
from sealrun.store.folder import History, RunFolder
from sealrun.store.summaries import RESULTS_FILE

REMOVED_FILE = "removed.json"
_GOING = ".going"  # An attempt is moved here first, so that no reader finds half of one.


class Removed(BaseModel):
    """What a pool that is opened again must still know of a task's removed rollouts."""

    task_id: str
    last_epoch: int = 0
    cost: float = 0.0


class _Kept(NamedTuple):
    folders: list[Path]
    summary: Removed


def read_removed(folder: RunFolder) -> list[Removed]:
    return list(map(_read, folder.path.glob(f"tasks/*/{REMOVED_FILE}")))


def _read(path: Path) -> Removed:
    try:
        return Removed.model_validate_json(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged. Restore it from a copy.") from None


class Ledger:
    """Holds nothing for each rollout but the paths of those that it may yet remove."""

    def __init__(self, folder: RunFolder, history: History, keep: int | None) -> None:
        self._folder, self._keep = folder, keep
        self._lock = threading.Lock()
        self._kept: deque[_Kept] = deque()
        self._epochs = Counter({each.task_id: each.last_epoch for each in read_removed(folder)})
        for id, epoch in history:
            self._epochs[id] = max(self._epochs[id], epoch)
        shutil.rmtree(folder.path / _GOING, ignore_errors=True)
        if keep is not None:
            (folder.path / RESULTS_FILE).unlink(missing_ok=True)
            for attempts in sorted(history.values(), key=lambda a: os.stat(a[-1].folder).st_mtime):
                self.add(attempts)

    def next_epoch(self, task_id: str) -> int:
        """For one thread at a time."""
        self._epochs[task_id] += 1
        return self._epochs[task_id]

    def add(self, attempts: Sequence[Attempt]) -> None:
        """Those of a rollout that has ended."""
        if self._keep is None:
            return
        header, cost = attempts[-1].header, sum(a.result.paid.known_cost for a in attempts)
        summary = Removed(task_id=header.task_id, last_epoch=header.epoch, cost=cost)
        with self._lock:
            self._kept.append(_Kept([attempt.folder for attempt in attempts], summary))
            if len(self._kept) > self._keep:
                self._remove(*self._kept.popleft())

    def _remove(self, folders: Sequence[Path], summary: Removed) -> None:
        """Its cost is written down first: a kill may count it twice, but never lifts the cap."""
        path = self._folder.task_folder(summary.task_id) / REMOVED_FILE
        if path.exists():
            before = _read(path)
            summary.last_epoch = max(summary.last_epoch, before.last_epoch)
            summary.cost += before.cost
        write_json(path, summary.model_dump())
        for folder in folders:
            with suppress(FileNotFoundError):  # The user was quicker.
                shutil.rmtree(folder.rename(self._folder.path / _GOING))
