"""--failed-in: narrows a run to the tasks that an earlier run did not get right."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.core.text import split_epoch
from sealrun.runs.load import Loaded
from sealrun.runs.resume.rules import require_epoch
from sealrun.runs.settings.inherited import run_and_epoch
from sealrun.store.folder import TrialKey, run_folders

log = logging.getLogger(__name__)


def narrowed(runs: Sequence[Loaded]) -> list[Loaded]:
    """With the ids settled, so that a resume needs no earlier run. Drops a run that has none."""
    kept = []
    for loaded in runs:
        settings = loaded.settings
        if settings.failed_in:
            named = [
                (n, None) if n in loaded.cases else split_epoch(n) for n in settings.tasks or ()
            ]
            failed = _not_right(settings.failed_in, settings.benchmark, named)
            if named:
                failed = [(id, n) for id, n in failed if (id, n) in named or (id, None) in named]
            ids = tuple(dict.fromkeys(id for id, _ in failed))
            log.info(
                "Tasks of %s not right in %s: %d.", settings.benchmark, settings.failed_in, len(ids)
            )
            if not ids:
                continue
            settings = settings.model_copy(update={"tasks": ids, "failed_in": None})
        kept.append(replace(loaded, settings=settings))
    if not kept:
        raise UserError("--failed-in selects no task, so there is nothing to run.")
    return kept


def _not_right(
    given: Path, benchmark: str, named: Sequence[tuple[str, int | None]]
) -> list[TrialKey]:
    """In any run of an experiment. An unscored trial is not right either."""
    path, only = run_and_epoch(given)
    manifests = {folder: folder.read_manifest() for folder in run_folders(path)}
    names = sorted({manifest.settings.benchmark for manifest in manifests.values()})
    if benchmark not in names:
        raise UserError(f"{path} ran {', '.join(names)}, not {benchmark}. Check --failed-in.")
    failed: list[TrialKey] = []
    most = 1
    for folder, manifest in manifests.items():
        if manifest.settings.benchmark == benchmark:
            history = folder.read_history()
            right = {trial for trial, (*_, last) in history.items() if last.result.score == 1}
            epochs = manifest.epochs_by_task(history)
            for task in manifest.tasks:
                own = epochs.get(task.id, ())
                most = max([most, *own])
                if task.has_reference:
                    failed += ((task.id, n) for n in own if (task.id, n) not in right)
    for name, epoch in [(given, only), *((f"{id}#{n}", n) for id, n in named)]:
        require_epoch(name, epoch, most)
    return [(id, epoch) for id, epoch in failed if only in (None, epoch)]
