"""Reads a run back, live or not."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sealrun.benchmarks import open_benchmark
from sealrun.core.errors import UserError
from sealrun.store.finding import read_each
from sealrun.store.folder import RunFolder, run_folders
from sealrun.store.summaries import RunSummary, summarize, with_stored_metrics

log = logging.getLogger(__name__)


def read_runs(path: Path) -> list[RunSummary]:
    """Figures from the attempts as they stand now. Needs no lock, data, engine or key."""
    has_begun = any(folder.exists() for folder in run_folders(path))

    def read(folder: RunFolder) -> RunSummary | None:
        if has_begun and folder.has_yet_to_begin():
            log.warning("%s has not begun. A resume of %s begins it.", folder.path, path)
            return None
        return _summary(folder)

    return list(filter(None, read_each(path, read)))


def _summary(folder: RunFolder) -> RunSummary:
    manifest = folder.read_manifest()
    settings, benchmark = manifest.settings, None
    with suppress(UserError):  # It adds only its own metrics.
        benchmark = open_benchmark(
            settings.benchmark, settings.data, settings.split, settings.options
        )
    summary = summarize(folder, manifest, folder.read_history(), benchmark, folder.is_live())
    if benchmark is None or benchmark.has_task_images:  # A set's metric takes a sandbox.
        summary = replace(summary, metrics=with_stored_metrics(summary.metrics, folder.path))
    return summary
