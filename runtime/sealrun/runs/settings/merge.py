"""The one place where settings are merged.

A source is an experiment file or a stored run. Changes are a command's flags, or the keywords of
`sealrun.load_settings`. Changes win, and the schema's defaults fill the rest.
"""

import itertools
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from sealrun.core.aliases import Raw
from sealrun.core.errors import UserError
from sealrun.core.sequences import distinct
from sealrun.core.settings.config import validate
from sealrun.core.settings.experiment_file import LABEL, read_experiment
from sealrun.core.settings.paths import anchored, anchored_run
from sealrun.core.settings.schema import RunSettings, needs_no_model, plain_keys
from sealrun.core.text import split_epoch
from sealrun.runs.settings.inherited import run_and_epoch
from sealrun.store.folder import holds_run, run_folders, stored_settings
from sealrun_data.catalog import canonical_name

AXES = ("benchmark", "harness", "model")
EVERY_TASK: Raw = {"tasks": None, "limit": None, "shard": None}
NO_RIVAL: Raw = {"until_decided": False, "baseline": None}


def settings_of_command(
    flags: Raw, config: Path | None, run_dir: Path | None, resume: bool
) -> list[RunSettings]:
    """The flags, over the experiment file, or else the run to resume, or else --failed-in's."""
    if resume and not run_dir:
        raise UserError("--resume needs --run-dir, the folder of the run to go on with.")
    if config:
        return settings_from(config, flags)
    if resume and run_dir and holds_run(run_dir):
        _require_stored(run_dir, flags)
        return settings_from(run_dir, flags)
    if resume and "benchmark" not in flags:
        raise UserError(f"There is no run to resume in {run_dir}. Check --run-dir.")
    if "failed_in" in flags and "benchmark" not in flags:
        return _settings_of_failed(EVERY_TASK | NO_RIVAL | flags)
    return settings_from(None, flags)


def _settings_of_failed(flags: Raw) -> list[RunSettings]:
    """Single trials are done once each, and not as often as the earlier run did its tasks."""
    path, epoch = run_and_epoch(flags["failed_in"])
    runs = settings_from(path, flags)
    if "epochs" in flags or not (epoch or flags["tasks"]):
        return runs
    ids = {task.id for folder in run_folders(path) for task in folder.read_manifest().tasks}
    is_single = epoch or all(n not in ids and split_epoch(n)[1] for n in flags["tasks"])
    return settings_from(path, flags | {"epochs": 1}) if is_single else runs


def settings_from(source: Path | None, changes: Raw) -> list[RunSettings]:
    return [finished(raw, source) for raw in merged(source, changes)]


def merged(source: Path | None, changes: Raw) -> list[Raw]:
    """Each run's settings, not yet checked."""
    if isinstance(names := changes.get("name"), list | tuple):
        return _each_named(merged(source, {k: v for k, v in changes.items() if k != "name"}), names)
    if source is None:
        return each_system(changes)
    path = source.expanduser()
    over = _over_stored if path.is_dir() else _over_file
    return distinct(raw for system in each_system(changes) for raw in over(path, system))


def _each_named(runs: list[Raw], names: Sequence[str]) -> list[Raw]:
    """One name is for all. Several go to the systems in order, on whichever benchmark."""
    if len(names) == 1:
        return [run | {"name": names[0]} for run in runs]
    parts = ("harness", "harness_options", "model", "system_prompt", "skills")
    of_runs = [{part: run.get(part) for part in parts} for run in runs]
    if len(systems := distinct(of_runs)) != len(names):
        listed = (f"{_name(s, 'harness') or 'react'} / {_name(s, 'model')}" for s in systems)
        raise UserError(
            f"--name was given {len(names)} times. Give it once, or once for each system, in this "
            f"order: {', '.join(listed)}."
        )
    return [r | {"name": names[systems.index(s)]} for r, s in zip(runs, of_runs, strict=True)]


def finished(raw: Raw, source: Path | None = None) -> RunSettings:
    if not raw.get("benchmark"):
        raise UserError("Name a benchmark, or give --config. `runtime list` shows the names.")
    if not _name(raw, "model") and not needs_no_model(raw):
        raise UserError("Name a model with --model. To try things with no key, use `runtime demo`.")
    return validate(RunSettings, raw, f"the settings from {source}" if source else "the settings")


def overlay(base: Raw, changes: Raw) -> Raw:
    """`changes` wins. Sections merge key by key; any other value is replaced whole."""
    both = base | changes
    for section in ("model", "limits", "retry", "options"):
        if isinstance(base.get(section), dict) and isinstance(changes.get(section), dict):
            both[section] = plain_keys(base[section]) | plain_keys(changes[section])
    return both


def each_system(changes: Raw) -> list[Raw]:
    """The changes for each harness and model, where they list several."""
    shared = {k: v for k, v in changes.items() if k not in ("harnesses", "models")}
    harness = changes.get("harnesses", changes.get("harness"))
    model = changes.get("models", changes.get("model"))
    if isinstance(model, dict) and isinstance(model.get("name"), list):  # From --model.
        model = [model | {"name": name} for name in model["name"]]
    harnesses, models = (v if isinstance(v, list | tuple) else [v] for v in (harness, model))
    cells = (
        {"harness": each, "model": {"name": other} if isinstance(other, str) else other}
        for each, other in itertools.product(harnesses, models)
    )
    return distinct(shared | {k: v for k, v in cell.items() if v is not None} for cell in cells)


def _over_file(path: Path, changes: Raw) -> list[Raw]:
    shared, axes = read_experiment(path)
    for axis, entries in axes.items():
        if picked := _named(entries, axis, _name(changes, axis)):
            axes[axis], changes = picked, _without_name(changes, axis)
        elif _name(changes, axis):  # It takes the entries' place, but not their labels.
            axes[axis] = [entry | {LABEL: None} for entry in entries]
    combinations = itertools.product(*(entries or [{}] for entries in axes.values()))
    runs = (_combined(shared, entries) for entries in combinations)
    return [overlay(anchored_run(run, path.parent), changes) for run in runs]


def _combined(shared: Raw, entries: Sequence[Raw]) -> Raw:
    labels = [str(entry[LABEL]) for entry in entries if entry.get(LABEL)]
    run = reduce(overlay, ({k: v for k, v in e.items() if k != LABEL} for e in entries), shared)
    return run | {"name": " / ".join(labels)} if labels else run


def _over_stored(path: Path, changes: Raw) -> list[Raw]:
    runs = [settings.model_dump() for settings in stored_settings(path)]
    for axis in AXES:
        if picked := _named(runs, axis, wanted := _name(changes, axis)):
            runs, changes = picked, _without_name(changes, axis)
        elif wanted:
            runs = [_without_particulars(run, axis) for run in runs]
    return [overlay(run, changes) for run in runs]


def _require_stored(path: Path, changes: Raw) -> None:
    """For a resume, where a name that picks none of several would pay for runs nobody meant."""
    runs = [settings.model_dump() for settings in stored_settings(path)]
    for axis in AXES:
        names = distinct(str(_name(run, axis)) for run in runs)
        wanted = {w: _named(runs, axis, w) for s in each_system(changes) if (w := _name(s, axis))}
        is_adding = all(any(run in picked for picked in wanted.values()) for run in runs)
        new = [name for name, picked in wanted.items() if not picked]
        if new and len(names) > 1 and not is_adding:
            raise UserError(
                f"{path} has no {axis} '{new[0]}'. Choose from: {', '.join(names)}. "
                "To add one, name it beside all of these, or in the experiment file for --config."
            )


def _name(settings: Raw, axis: str) -> str | None:
    entry = settings.get(axis)
    name = entry.get("name") if isinstance(entry, dict) else entry
    return str(name) if name else None


def _named(runs: list[Raw], axis: str, wanted: str | None) -> list[Raw]:
    """A change that names one of an experiment's benchmarks, harnesses or models picks its runs."""
    if not wanted:
        return []
    spelling = canonical_name if axis == "benchmark" else str.lower
    exact = [run for run in runs if _name(run, axis) == wanted]
    if axis == "harness" and not exact:  # A harness of the user's is stored under its own name.
        file = anchored({"file": wanted}, Path())["file"]
        exact = [run for run in runs if run["harness_options"].get("file") == file]
    return exact or [run for run in runs if spelling(_name(run, axis) or "") == spelling(wanted)]


def _without_name(changes: Raw, axis: str) -> Raw:
    """The picked run's own spelling stands: it names the run's folder."""
    rest = {key: value for key, value in changes.items() if key != axis}
    if isinstance(given := changes[axis], dict):
        rest[axis] = {key: value for key, value in given.items() if key != "name"}
    return rest


def _without_particulars(run: Raw, axis: str) -> Raw:
    """What was true of the stored one is not true of the one that takes its place."""
    if axis == "model":
        return run | {"model": run["model"] | {"prices": None}, "name": None}
    return run | {"harness_options": {}, "name": None} if axis == "harness" else run
