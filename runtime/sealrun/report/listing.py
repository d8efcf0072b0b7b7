"""One line for each run in a folder, read quickly."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.store.finding import runs_under
from sealrun.store.folder import MANIFEST_FILE, Manifest, RunFolder
from sealrun.store.metrics import run_metrics
from sealrun.store.summaries import METRICS_FILE

State = Literal["finished", "running", "unfinished", "cut_short", "not_begun", "damaged"]


@dataclass(frozen=True)
class ListedRun:
    run_dir: str
    state: State
    created: str | None = None
    benchmark: str | None = None
    split: str | None = None
    harness: str | None = None
    model: str | None = None
    name: str | None = None
    score: float | None = None  # Only once it is final.
    score_range: list[float] | None = None
    cost: float | None = None
    trials: int | None = None
    left: int | None = None
    marks: list[str] = field(default_factory=list)  # Why its score is not the whole benchmark's.
    problem: str | None = None


def list_runs(path: Path) -> list[ListedRun]:
    """Oldest first, and then those that have no date."""
    return sorted(map(_listed, runs_under(path)), key=_started)


def _started(run: ListedRun) -> float:
    return datetime.fromisoformat(run.created).timestamp() if run.created else float("inf")


def _listed(folder: RunFolder) -> ListedRun:
    try:
        if not (folder.exists() or (folder.path / "tasks").exists()):
            return ListedRun(str(folder.path), "not_begun")
        manifest, is_live = folder.read_manifest(), folder.is_live()
        datetime.fromisoformat(manifest.created)
        if not is_live and (stored := _as_it_finished(folder, manifest)):
            return stored
        return _line(folder, manifest, run_metrics(manifest, folder.read_history(), None), is_live)
    except (UserError, OSError, ValueError) as error:
        return ListedRun(str(folder.path), "damaged", problem=str(error))


def _as_it_finished(folder: RunFolder, manifest: Manifest) -> ListedRun | None:
    """From metrics.json, unless a runner has begun since, which writes the manifest first."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        summed_up, begun = (folder.path / name for name in (METRICS_FILE, MANIFEST_FILE))
        if summed_up.stat().st_mtime_ns >= begun.stat().st_mtime_ns:
            line = _line(folder, manifest, json.loads(summed_up.read_bytes()), False)
            is_whole = line.trials == len(manifest.tasks) * manifest.settings.epochs
            return line if is_whole and line.state == "finished" else None
    return None


def _line(folder: RunFolder, manifest: Manifest, metrics: Json, is_live: bool) -> ListedRun:
    settings, counts, ends = manifest.settings, metrics["counts"], metrics["score_range"]
    state: State = "running" if is_live else "unfinished" if counts["left"] else "finished"
    if state == "unfinished" and settings.until_decided:
        state = "cut_short"
    score, cost = metrics["score"], metrics["totals"]["paid"]["cost"]
    return ListedRun(
        str(folder.path),
        state,
        manifest.created,
        settings.benchmark,
        settings.split,
        settings.harness,
        settings.model.name,
        settings.name or None,
        score=None if ends or score is None else float(score),
        score_range=ends,
        cost=None if cost is None else float(cost),
        trials=counts["trials"],
        left=counts["left"],
        marks=_marks(manifest),
    )


def _marks(manifest: Manifest) -> list[str]:
    tasks, available = len(manifest.tasks), manifest.available_tasks
    marks = {
        "fork": manifest.fork,
        "rollouts": manifest.rollouts,
        "replay": manifest.replay_of,
        f"shard {manifest.settings.shard}": manifest.settings.shard,
        f"{tasks} of {available} tasks": tasks < available,
    }
    return [mark for mark, applies in marks.items() if applies]
