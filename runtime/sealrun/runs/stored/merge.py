"""Joins the shards of a run into one run folder. The shards are only read."""

import logging
import shutil
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.runs.report import Report
from sealrun.runs.resume.identity import identity_changes
from sealrun.runs.stored.status import read_runs
from sealrun.store.folder import (
    Manifest,
    RunFolder,
    new_folder,
    require_unused,
    run_folders,
    run_folders_in,
)
from sealrun.store.kept_agent import KeptAgent
from sealrun.store.summaries import write_summaries

log = logging.getLogger(__name__)

Shard = tuple[RunFolder, Manifest]


def merge_shards(sources: Sequence[Path], path: Path | None) -> Report:
    if not sources:
        raise UserError("Name the folders of the shards to merge.")
    if path:
        require_unused(path)
    experiments = [
        {("" if f.path == source else f.path.name): f for f in run_folders(source)}
        for source in sources
    ]
    for source, experiment in zip(sources, experiments, strict=True):
        if experiment.keys() != experiments[0].keys():
            raise UserError(f"{source} and {sources[0]} are shards of different experiments.")
    runs = {
        name: _in_order([experiment[name] for experiment in experiments]) for name in experiments[0]
    }
    for shards in runs.values():
        for folder, _ in shards:
            if folder.is_live():
                raise UserError(f"A runner is still working in {folder.path}. Wait for it.")
    with new_folder(path, "merged") as path, run_folders_in(path, dict.fromkeys(runs)) as targets:
        for shards, target in zip(runs.values(), targets, strict=True):
            _join(shards, target)
    summaries = read_runs(path)
    for summary in summaries:
        folder = RunFolder(summary.folder)
        write_summaries(summary, folder.read_manifest(), folder.read_history())
    return Report(path, summaries)


def _in_order(folders: Sequence[RunFolder]) -> list[Shard]:
    """Checks that these are all the shards of one run, each once."""
    shards = [(folder, folder.read_manifest()) for folder in folders]
    by_index: dict[int, Shard] = {}
    for folder, manifest in shards:
        if manifest.rollouts or not manifest.settings.shard:
            raise UserError(f"{folder.path} was not run with --shard, so it cannot be merged.")
        if changes := identity_changes(_shared(shards[0][1]), _shared(manifest)):
            lines = [
                f"{folder.path} is not a shard of the same run as {folders[0].path}:",
                *changes,
            ]
            raise UserError("\n  ".join(lines) + "\nRun that shard again with the same settings.")
        index, count = map(int, manifest.settings.shard.split("/"))
        if index in by_index:
            other = by_index[index][0].path
            raise UserError(f"{other} and {folder.path} are both shard {index}. Give only one.")
        by_index[index] = folder, manifest
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in by_index]:
        raise UserError(f"Missing shards: {', '.join(missing[:20])}. Give all {count} folders.")
    ids = [task.id for _, manifest in shards for task in manifest.tasks]
    if len(set(ids)) < len(ids):
        raise UserError("The shards overlap: one was resumed with tasks of another. Run it again.")
    _compare_inputs(shards)
    return [by_index[index] for index in sorted(by_index)]


def _compare_inputs(shards: Sequence[Shard]) -> None:
    first_seen: dict[str, tuple[str, Path]] = {}
    for folder, manifest in shards:
        if manifest.input_digests is None and any(folder.path.glob("tasks/*/inputs.json")):
            log.warning(
                "%s is from an older Sealrun: its input files are not compared.", folder.path
            )
        for id, digest in (manifest.input_digests or {}).items():
            known, other = first_seen.setdefault(id, (digest, folder.path))
            if digest != known:
                raise UserError(
                    f"{folder.path} and {other} had different input files for task {id}. "
                    "Resume both with the same --data, and merge again."
                )


def _shared(manifest: Manifest) -> dict[str, object]:
    settings = manifest.settings
    return manifest.identity | {
        "shards": str(settings.shard).partition("/")[2],
        "scorer": manifest.versions.get("scorer", "1"),
        "data": manifest.data_digest[:16],
        **settings.model_dump(mode="json", include={"tasks", "limit", "epochs"}),
    }


def _join(shards: Sequence[Shard], target: RunFolder) -> None:
    # They have one identity, so one agent.
    if kept := next(filter(None, (KeptAgent.read(folder.path) for folder, _ in shards)), None):
        kept.write(target.path)
    for folder, manifest in shards:
        for task in manifest.tasks:
            if (source := folder.task_folder(task.id)).is_dir():
                shutil.copytree(source, target.task_folder(task.id), symlinks=True)
    target.remove_leftovers(target.read_history())
    first = shards[0][1]
    turns = zip_longest(*(manifest.tasks for _, manifest in shards))
    changes = {
        "settings": first.settings.model_copy(update={"shard": None}),
        "input_digests": None,
        "tasks": [task for turn in turns for task in turn if task],
    }
    target.write_manifest(first.model_copy(update=changes))  # Last: it makes the folder a run.
