"""Finds earlier trials that say what a planned run will take. It reads little of many runs."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

from sealrun.core.errors import UserError
from sealrun.store.attempt import Result, read_attempts
from sealrun.store.folder import MANIFEST_FILE, Manifest, RunFolder

MAX_FOLDERS = 20_000  # Looked into, under each place.
MAX_MANIFESTS = 100  # Read whole.
MAX_RUNS = 10
MAX_TASKS = 300
MAX_TRIALS = 3000
ENOUGH_TASKS = 3  # With fewer, a less alike run says more.
HEAD_BYTES = 16_384  # A manifest's settings come before its list of tasks.

Likeness = Literal["same", "other_settings", "other_model"]


@dataclass
class Sample:
    likeness: Likeness
    runs: dict[Path, str] = field(default_factory=dict)  # Each with its model.
    tasks: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))

    @property
    def trials(self) -> int:
        return sum(map(len, self.tasks.values()))

    @property
    def is_full(self) -> bool:
        return len(self.tasks) >= MAX_TASKS or self.trials >= MAX_TRIALS


def stored_runs(run_dir: Path | None) -> list[Path]:
    """The runs in `run_dir`, and then those here, under ./runs or beside it, newest first."""
    own = list(_runs_under(run_dir.resolve(), 1)) if run_dir else []
    places = dict.fromkeys([Path.cwd(), *([run_dir.resolve().parent] if run_dir else [])], 2)
    found: dict[Path, float] = {}
    for place, depth in (places | {Path("runs").resolve(): 3}).items():
        for run in _runs_under(place, depth):
            with suppress(OSError):
                found[run] = os.stat(f"{run}/{MANIFEST_FILE}").st_mtime
    return list(dict.fromkeys([*own, *sorted(found, key=found.__getitem__, reverse=True)]))


def _runs_under(place: Path, depth: int) -> Iterator[Path]:
    queue = [(str(place), depth)]
    for folder, left in islice(queue, MAX_FOLDERS):  # It grows as it is read.
        if os.path.isfile(f"{folder}/{MANIFEST_FILE}"):
            yield Path(folder)
        elif left and len(queue) < MAX_FOLDERS:
            with suppress(OSError), os.scandir(folder) as entries:
                inner = (e.path for e in entries if e.name[0] != "." and e.is_dir())
                queue += ((path, left - 1) for path in sorted(inner, reverse=True))


def earlier_trials(planned: Manifest, runs: Sequence[Path]) -> Sample | None:
    """From the runs of this benchmark and harness that are most like the planned one."""
    alike: dict[Likeness, list[tuple[Path, Manifest]]]
    alike = {"same": [], "other_settings": [], "other_model": []}
    for path in _likely(planned, runs)[:MAX_MANIFESTS]:
        with suppress(UserError, OSError):  # A damaged run is no reason to refuse a plan.
            if likeness := _likeness(planned, stored := RunFolder(path).read_manifest()):
                alike[likeness].append((path, stored))
    samples = []
    for likeness, found in alike.items():
        sample = Sample(likeness)
        for path, stored in found:
            if len(sample.runs) < MAX_RUNS and not sample.is_full:
                _add_trials(sample, path, stored)
        if len(sample.tasks) >= ENOUGH_TASKS:
            return sample
        samples += [sample] if sample.tasks else []
    return max(samples, key=lambda sample: len(sample.tasks), default=None)


def _likely(planned: Manifest, runs: Sequence[Path]) -> list[Path]:
    """Those whose manifest mentions the benchmark and harness; first, the data and model too."""
    settings = planned.settings
    words = (settings.benchmark, settings.harness, str(settings.data), settings.model.name)
    benchmark, harness, data, model = (json.dumps(word).encode() for word in words)
    order = {}
    for run in runs:
        with suppress(OSError), open(f"{run}/{MANIFEST_FILE}", "rb", buffering=0) as file:
            if benchmark in (head := file.read(HEAD_BYTES)) and harness in head:
                order[run] = data not in head, model not in head
    return sorted(order, key=order.__getitem__)


def _likeness(planned: Manifest, stored: Manifest) -> Likeness | None:
    new, old = planned.settings, stored.settings
    # `custom` and `harbor` are as many benchmarks as they have data sets.
    is_same_data = planned.data_digest == stored.data_digest or (
        new.data == old.data and (new.split == "sample") == (old.split == "sample")
    )
    if (
        (new.benchmark, new.harness) != (old.benchmark, old.harness)
        or not is_same_data
        or stored.replay_of
        or stored.fork
        or (old.model.is_scripted and not new.model.is_scripted)
        or old.model.is_bundled != new.model.is_bundled
    ):
        return None
    if new.model.name != old.model.name:
        return "other_model"
    is_same = planned.identity | {"split": None} == stored.identity | {"split": None}
    return "same" if is_same else "other_settings"


def _add_trials(sample: Sample, path: Path, stored: Manifest) -> None:
    """Only those that ran to their end: an outage says nothing of what a task takes."""
    with suppress(OSError):
        begun = sorted(os.listdir(path / "tasks"))
        for name in random.Random(0).sample(begun, len(begun)):
            if sample.is_full:
                return
            with suppress(UserError):
                attempts = read_attempts(path / "tasks" / name)
                for result in {each.header.epoch: each.saved for each in attempts}.values():
                    if result and result.status.is_final:
                        sample.tasks[result.task_id].append(result)
                        sample.runs[path] = stored.settings.model.name
