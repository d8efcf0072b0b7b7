"""A run folder: its manifest, its lock, and the attempts in it."""

import fcntl
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sealrun.benchmarks.base import Protocol
from sealrun.errors import UserError
from sealrun.settings import RunSettings
from sealrun.store.attempt import Attempt, read_attempts
from sealrun.store.files import write_json
from sealrun.text import folder_name

FORMAT_VERSION = 1
MANIFEST_FILE = "experiment.json"
GRID_FILE = "grid.json"
LOCK_FILE = ".lock"

TrialKey = tuple[str, int]  # Task id, and epoch from 1.
History = dict[TrialKey, list[Attempt]]


class PlannedTask(BaseModel):
    id: str
    has_reference: bool
    tags: dict[str, str] = {}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    created: str
    settings: RunSettings
    versions: dict[str, str]
    images: dict[str, str]  # Tag to id.
    fingerprint: str
    identity: dict[str, Any]  # What the fingerprint is a digest of.
    protocol: Protocol
    prediction_file: str | None = None  # Set where answers are files, gathered in predictions/.
    replay_of: str | None = None
    available_tasks: int
    data_digest: str  # Of every available task's id, prompt and reference.
    tasks: list[PlannedTask]

    def trials(self) -> Iterator[TrialKey]:
        epochs = range(1, self.settings.epochs + 1)
        return ((task.id, epoch) for epoch in epochs for task in self.tasks)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return (self.path / MANIFEST_FILE).is_file()

    def read_manifest(self) -> Manifest:
        path = self.path / MANIFEST_FILE
        if not self.exists():
            raise UserError(f"{self.path} is not a run folder: it has no {MANIFEST_FILE}.")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.path} was made by a newer Sealrun. Upgrade to open it.")
            return Manifest.model_validate(stored)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UserError(f"{path} is damaged. Restore it from a copy.") from None

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.path / MANIFEST_FILE, manifest.model_dump(mode="json"))

    def task_folder(self, task_id: str) -> Path:
        return self.path / "tasks" / folder_name(task_id)

    def read_history(self) -> History:
        """Each trial's attempts, oldest first. The last one is its result."""
        history: History = defaultdict(list)
        tasks = self.path / "tasks"
        for name in sorted(os.listdir(tasks)) if tasks.is_dir() else ():
            for attempt in read_attempts(tasks / name):
                history[attempt.header.task_id, attempt.header.epoch].append(attempt)
        return dict(history)

    def is_live(self) -> bool:
        try:
            with (self.path / LOCK_FILE).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The kernel drops this lock when its holder dies, so there is no stale one to clear."""
    path.mkdir(parents=True, exist_ok=True)
    with (path / LOCK_FILE).open("ab") as lock:
        for _ in range(5):  # `runtime status` holds it for an instant.
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.03)
        else:
            raise UserError(
                f"Another runner is working in {path}. Wait for it or stop it; "
                "`runtime status` shows its progress."
            )
        yield


def require_unused(path: Path) -> None:
    if (path / MANIFEST_FILE).exists() or (path / GRID_FILE).exists():
        raise UserError(
            f"{path} already holds a run. Add --resume to go on with it, "
            "or choose another --run-dir."
        )
    if path.is_file() or (path.is_dir() and any(n[0] != "." for n in os.listdir(path))):
        raise UserError(f"{path} is not an empty folder. Choose another --run-dir.")


def run_folders(path: Path) -> list[RunFolder]:
    """The run at `path`, or every run of the experiment there."""
    if not (path / GRID_FILE).is_file():
        return [RunFolder(path)]
    try:
        names = json.loads((path / GRID_FILE).read_bytes())["runs"]
        return [RunFolder(path / Path(name).name) for name in names]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path / GRID_FILE} is damaged. Restore it from a copy.") from None


def new_run_path(label: str) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{folder_name(label)}"
    Path("runs").mkdir(exist_ok=True)
    number = 1
    while True:
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            number += 1
        else:
            return path
