"""A run folder: its manifest, its lock, and the attempts in it."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, model_validator

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.scores import Protocol
from sealrun.core.settings.config import validate
from sealrun.core.settings.schema import RunSettings
from sealrun.core.text import folder_name
from sealrun.store.attempt import Attempt, read_attempts
from sealrun.store.files import TEMPORARY_FILES, write_json
from sealrun.store.forks import Fork
from sealrun_data.locks import is_locked, take_lock

FORMAT_VERSION = 1
MANIFEST_FILE = "experiment.json"
RUN_LIST_FILE = "grid.json"  # Names the runs of an experiment, with the settings they began with.
LOCK_FILE = ".lock"

TrialKey = tuple[str, int]  # Task id, and epoch from 1.
History = dict[TrialKey, list[Attempt]]


class PlannedTask(BaseModel):
    id: str
    has_reference: bool
    tags: dict[str, str] = {}


class Baseline(BaseModel):
    """A copy, so that the verdict stands whatever becomes of that run."""

    path: Path
    stamp: str  # Tells it from another run at that path.
    scores: dict[str, tuple[float, float]]  # By task: the least and the most that it can be.


class Race(BaseModel):
    """The terms of --until-decided. Every run in the race holds them, from before any trial."""

    rule: str
    level: float
    seed: str
    order: list[str]
    entrants: list[str]  # The runs' folders. A lone run is "".
    baseline: Baseline | None = None


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    created: str
    settings: RunSettings
    versions: dict[str, str]
    images: dict[str, str]  # Tag to id.
    fingerprint: str
    identity: dict[str, Any]  # What the fingerprint is a digest of.
    protocol: Protocol
    # What a resume has changed. They stand among the protocol's caveats too, and stay there.
    lasting_caveats: tuple[str, ...] = ()
    prediction_file: str | None = None  # Set where answers are files, gathered in predictions/.
    replay_of: str | None = None
    # Of a shard: a digest of the files of each task of all the shards, for `merge` to compare.
    input_digests: dict[str, str] | None = None
    available_tasks: int
    data_digest: str  # Of every available task's id, prompt and reference.
    tasks: list[PlannedTask]
    race: Race | None = None
    fork: Fork | None = None
    rollouts: bool = False  # A trainer's pool. It has no plan: a task is run as often as asked.

    @model_validator(mode="after")
    def _with_lasting_caveats(self) -> Self:
        """A manifest that was stored without them tells them apart only by their words."""
        if "lasting_caveats" not in self.model_fields_set:
            said = "The output limit was changed on a resume"
            self.lasting_caveats = tuple(c for c in self.protocol.caveats if c.startswith(said))
        return self

    @property
    def stamp(self) -> str:
        """Tells the run from another at the same path."""
        return f"{self.created} {self.fingerprint}"

    def is_raced(self, history: History) -> bool:
        """Its results may have chosen where it stopped, so the usual statistics do not hold."""
        return self.race is not None and (
            self.settings.until_decided or any(trial not in history for trial in self.trials())
        )

    def trials(self) -> Iterator[TrialKey]:
        epochs = range(1, self.settings.epochs + 1)
        return ((task.id, epoch) for epoch in epochs for task in self.tasks)

    def epochs_by_task(self, history: History) -> dict[str, Sequence[int]]:
        """Those that are planned. Of a pool, those that are in the folder."""
        if not self.rollouts:
            epochs = range(1, self.settings.epochs + 1)
            return {task.id: epochs for task in self.tasks}
        found = defaultdict(list)
        for id, epoch in sorted(history):
            found[id].append(epoch)
        return {task.id: found[task.id] for task in self.tasks if task.id in found}


def _is_on_unnamed_samples(settings: Json) -> bool:
    """A stored DataSpace run with no data ran on the samples, whether or not its split says so."""
    return settings.get("benchmark") == "dataspace" and not settings.get("data")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return (self.path / MANIFEST_FILE).is_file()

    def has_yet_to_begin(self) -> bool:
        """Its experiment lists it, but was stopped before it could write the manifest."""
        experiment = self.path.parent
        is_missing = not self.exists() and is_experiment(experiment)
        return is_missing and self.path.name in _read_run_list(experiment)

    def read_manifest(self) -> Manifest:
        path = self.path / MANIFEST_FILE
        if not self.exists():
            if self.has_yet_to_begin():
                raise UserError(
                    f"{self.path} was stopped before it began. Go on with `runtime run --resume "
                    f"--run-dir {self.path.parent}`, or repeat the first command with --resume."
                )
            raise UserError(
                f"{self.path} is not a run folder: it has no {MANIFEST_FILE}. Name the folder that "
                "`runtime run` printed as it began: its --run-dir, or one under ./runs."
            )
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.path} was made by a newer Sealrun. Upgrade to open it.")
            if _is_on_unnamed_samples(stored["settings"]):
                stored["settings"]["split"] = stored["identity"]["split"] = "sample"
            return Manifest.model_validate(stored)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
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

    def remove_leftovers(self, history: History, *, is_finished: bool = False) -> None:
        """The temporary files of writes that a kill cut short. For the holder of the lock.

        A kill in a trial's write leaves work to do, so a finished run's trials are not searched.
        """
        places = ["", "predictions*/*/", *([] if is_finished else ["tasks/*/", "tasks/*/run_*/"])]
        found = [path for place in places for path in self.path.glob(place + TEMPORARY_FILES)]
        for attempts in history.values():  # A finished attempt's output is all the agent's.
            outputs = (attempt.folder / "output" for attempt in attempts if not attempt.saved)
            found += (path for output in outputs for path in output.glob(TEMPORARY_FILES))
        for path in found:
            with suppress(OSError):
                path.unlink()

    def is_live(self) -> bool:
        return is_locked(self.path / LOCK_FILE)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The kernel drops this lock when its holder dies, so there is no stale one to clear."""
    path.mkdir(parents=True, exist_ok=True)
    with (path / LOCK_FILE).open("ab") as lock:
        for _ in range(5):  # `runtime status` holds it for an instant.
            if take_lock(lock):
                break
            time.sleep(0.03)
        else:
            raise UserError(
                f"Another runner is working in {path}. Wait for it or stop it; "
                "`runtime status` shows its progress."
            )
        yield


def require_idle(path: Path) -> None:
    if (path / LOCK_FILE).exists():
        with locked(path):
            pass


def is_experiment(path: Path) -> bool:
    return (path / RUN_LIST_FILE).is_file()


def holds_run(path: Path) -> bool:
    return RunFolder(path).exists() or is_experiment(path)


def is_part_of_a_run(file: Path) -> bool:
    """One that the run itself wrote, unlike an export that was put beside them."""
    own = {MANIFEST_FILE, RUN_LIST_FILE, "results.jsonl", "metrics.json"}
    own |= {"tasks", "agent", "source", "predictions"}
    real = file.resolve()
    places = (real, *real.parents) if real.is_file() else ()
    return any(place.name in own and holds_run(place.parent) for place in places)


def require_unused(path: Path) -> None:
    if holds_run(path):
        raise UserError(
            f"{path} already holds a run. Add --resume to go on with it, "
            "or choose another --run-dir."
        )
    if path.is_file() or (path.is_dir() and any(n[0] != "." for n in os.listdir(path))):
        raise UserError(f"{path} is not an empty folder. Choose another --run-dir.")


def run_folders(path: Path) -> list[RunFolder]:
    """The run at `path`, or every run of the experiment there."""
    if not is_experiment(path):
        return [RunFolder(path)]
    return [RunFolder(path / name) for name in _read_run_list(path)]


def stored_settings(path: Path) -> list[RunSettings]:
    """Of the run at `path`, or of every run of the experiment there, begun or not."""
    listed = _read_run_list(path) if is_experiment(path) else {}
    found = []
    for folder in run_folders(path):
        if folder.exists() or not (first := listed.get(folder.path.name)):
            found.append(folder.read_manifest().settings)
        else:
            first |= {"split": "sample"} if _is_on_unnamed_samples(first) else {}
            found.append(validate(RunSettings, first, f"{path / RUN_LIST_FILE}"))
    return found


def _read_run_list(path: Path) -> dict[str, Json | None]:
    try:
        stored = json.loads((path / RUN_LIST_FILE).read_bytes())
        return {Path(name).name: stored.get("settings", {}).get(name) for name in stored["runs"]}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path / RUN_LIST_FILE} is damaged. Restore it from a copy.") from None


@contextmanager
def new_folder(path: Path | None, label: str) -> Iterator[Path]:
    """Makes and locks a folder that holds no run: `path`, or else a new one under ./runs."""
    if path:
        require_unused(path)
    with locked(path := path or _make_default(label)):
        require_unused(path)  # Another runner may have come and gone meanwhile.
        yield path


@contextmanager
def run_folders_in(path: Path, runs: Mapping[str, RunSettings | None]) -> Iterator[list[RunFolder]]:
    """Makes and locks each run's folder in the locked `path`. The name "" is `path` itself.

    The settings, where given, let a resume begin a run that a kill has left with no manifest.
    """
    with ExitStack() as stack:
        if any(runs):
            listed = _read_run_list(path) if is_experiment(path) else {}
            for name, settings in runs.items():
                listed[name] = listed.get(name) or (
                    settings.model_dump(mode="json") if settings else None
                )
            write_json(path / RUN_LIST_FILE, {"runs": list(listed), "settings": listed})
            RunFolder(path).remove_leftovers({})
            for name in runs:
                stack.enter_context(locked(path / name))
        yield [RunFolder(path / name) for name in runs]


def timestamp() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


def numbered_paths(parent: Path, stem: str) -> Iterator[Path]:
    return (parent / (stem if number == 1 else f"{stem}-{number}") for number in count(1))


def _make_default(label: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    paths = numbered_paths(Path("runs"), f"{timestamp()}-{folder_name(label)}")
    while True:
        with suppress(FileExistsError):
            (path := next(paths)).mkdir()
            return path
