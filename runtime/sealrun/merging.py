"""Joins the shards of a run into one run folder. The shards are only read."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

from sealrun.batch import Report
from sealrun.errors import UserError
from sealrun.experiment import read_runs
from sealrun.identity import identity_changes
from sealrun.store.files import write_json
from sealrun.store.folder import (
    GRID_FILE,
    Manifest,
    RunFolder,
    locked,
    new_run_path,
    require_unused,
    run_folders,
)
from sealrun.store.summaries import write_summaries

Shard = tuple[RunFolder, Manifest]


def merge_shards(sources: Sequence[Path], path: Path | None) -> Report:
    if not sources:
        raise UserError("Name the folders of the shards to merge.")
    if path:
        require_unused(path)
    grids = [
        {("" if f.path == source else f.path.name): f for f in run_folders(source)}
        for source in sources
    ]
    for source, grid in zip(sources, grids, strict=True):
        if grid.keys() != grids[0].keys():
            raise UserError(f"{source} and {sources[0]} are shards of different experiments.")
    runs = {name: _in_order([grid[name] for grid in grids]) for name in grids[0]}
    with ExitStack() as stack:
        for shards in runs.values():
            for folder, _ in shards:
                if folder.is_live():
                    raise UserError(f"A runner is still working in {folder.path}. Wait for it.")
        path = path or new_run_path("merged")
        stack.enter_context(locked(path))
        for name, shards in runs.items():
            _join(shards, RunFolder(path / name))
        if "" not in runs:
            write_json(path / GRID_FILE, {"runs": list(runs)})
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
        if not manifest.settings.shard:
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
    return [by_index[index] for index in sorted(by_index)]


def _shared(manifest: Manifest) -> dict[str, object]:
    settings = manifest.settings
    return manifest.identity | {
        "shards": str(settings.shard).partition("/")[2],
        "data": manifest.data_digest[:16],
        **settings.model_dump(mode="json", include={"tasks", "limit", "epochs"}),
    }


def _join(shards: Sequence[Shard], target: RunFolder) -> None:
    target.path.mkdir(exist_ok=True)
    for folder, manifest in shards:
        for task in manifest.tasks:
            if (source := folder.task_folder(task.id)).is_dir():
                shutil.copytree(source, target.task_folder(task.id), symlinks=True)
    first = shards[0][1]
    turns = zip_longest(*(manifest.tasks for _, manifest in shards))
    changes = {
        "settings": first.settings.model_copy(update={"shard": None}),
        "tasks": [task for turn in turns for task in turn if task],
    }
    target.write_manifest(first.model_copy(update=changes))  # Last: it makes the folder a run.
