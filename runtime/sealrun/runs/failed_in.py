"""--failed-in: narrows a run to the tasks that an earlier run did not get right."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.runs.load import Loaded
from sealrun.store.folder import run_folders

log = logging.getLogger(__name__)


def narrowed(runs: Sequence[Loaded]) -> list[Loaded]:
    """With the ids settled, so that a resume needs no earlier run. Drops a run that has none."""
    kept = []
    for loaded in runs:
        settings = loaded.settings
        if settings.failed_in:
            failed = _not_right(settings.failed_in.expanduser(), settings.benchmark)
            ids = tuple(id for id in failed if not settings.tasks or id in settings.tasks)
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


def _not_right(path: Path, benchmark: str) -> list[str]:
    """In any epoch, and in any run of an experiment. An unscored trial is not right either."""
    manifests = {folder: folder.read_manifest() for folder in run_folders(path)}
    names = sorted({manifest.settings.benchmark for manifest in manifests.values()})
    if benchmark not in names:
        raise UserError(f"{path} ran {', '.join(names)}, not {benchmark}. Check --failed-in.")
    failed: dict[str, None] = {}
    for folder, manifest in manifests.items():
        if manifest.settings.benchmark == benchmark:
            history = folder.read_history()
            right = {trial for trial, (*_, last) in history.items() if last.result.score == 1}
            epochs = manifest.epochs_by_task(history)
            for task in manifest.tasks:
                own = epochs.get(task.id, ())
                if task.has_reference and any((task.id, n) not in right for n in own):
                    failed[task.id] = None
    return list(failed)
