"""Stored runs as they stand now, grouped by what they can be compared on."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from sealrun.core.errors import UserError
from sealrun.core.settings.schema import NO_MODEL
from sealrun.core.text import digest
from sealrun.store.finding import read_each
from sealrun.store.folder import RunFolder, holds_run
from sealrun.store.metrics import latest_attempts, run_metrics
from sealrun.store.summaries import with_stored_metrics

RunPaths = str | Path | Sequence[str | Path]

_LONGEST_IN_NAME = 32
# The settings that a name is made of first, in this order. Any other comes after these.
_MOST_TELLING = (
    *("options.", "system.", "harness.version", "model.", "limits.", "network", "file."),
    "harness_options.",
)
_DIGEST = re.compile(r"(?=\d*[a-f])[0-9a-f]{8}|\d{16}")
_MADE_UP_VERSION = re.compile(r"(?!20\d{6})[0-9a-f]{8}")  # Of an agent that states none.

# The folders of an absolute path, unless it is part of a URL or one of a container's own.
_FOLDERS = re.compile(r"(?:(?<![\w:/.~-])|(?<=://))/(?!workspace/|output/)(?:[^\s/'\"]+/)+")


class StoredRun:
    def __init__(self, folder: RunFolder, given: Path) -> None:
        self.path = folder.path.resolve()
        self.named_path = folder.path
        self.given = given  # The argument that it came from.
        self.manifest = folder.read_manifest()
        self.settings = self.manifest.settings
        self.is_live = folder.is_live()
        self.history = folder.read_history()
        if self.manifest.rollouts:  # The other tasks were on offer, and are not left to do.
            asked = {id for id, _ in self.history}
            self.manifest.tasks = [task for task in self.manifest.tasks if task.id in asked]
        self.is_raced = self.manifest.is_raced(self.history)
        self.stamp = self.manifest.stamp
        self.attempts = latest_attempts(self.manifest, self.history)
        self.metrics = with_stored_metrics(
            run_metrics(self.manifest, self.history, None), self.path
        )
        self.model = str(self.shareable(self.settings.model.name))
        self.variant = ""  # What tells it from the other runs of its leaderboard, in brackets.
        self.hides_references = False  # See hiding.py.
        self.data_name: str | None = None  # What tells its leaderboard from another of its subject.

    @property
    def name(self) -> str:
        model = "" if self.model == NO_MODEL else f" / {self.model}"
        return (self.settings.name or f"{self.settings.harness}{model}") + self.variant

    @property
    def is_cut_short(self) -> bool:
        return self.is_raced and bool(self.metrics["score_range"])

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """Whatever could move a score, a cost or a time."""
        settings, model = self.settings, self.settings.model
        scorers = {each.result.scorer_version for each in self.attempts if each.result.verdict}
        return {
            **self.manifest.identity,
            **{f"harness_options.{k}": value for k, value in settings.harness_options.items()},
            "protocol": self.manifest.protocol.label,
            "scorer": ", ".join(sorted(scorers)) or None,
            "epochs": settings.epochs,
            "concurrency": settings.concurrency,
            "model.base_url": model.base_url,
            "model.drop_fields": list(model.drop_fields),
            "sealrun": self.manifest.versions.get("sealrun"),
        }

    @cached_property
    def ran_with(self) -> dict[str, str]:
        """Each value that its trials were sent with, the commonest first. Empty if none says."""
        told = [attempt.result.ran_with for attempt in self.attempts if attempt.result.ran_with]
        names = ("effort", "thinking", "window") if told else ()
        counts = {name: Counter(each.get(name, "default") for each in told) for name in names}
        return {name: ", ".join(v for v, _ in own.most_common(3)) for name, own in counts.items()}

    @property
    def subject(self) -> tuple[str, str | None, str]:
        """Runs with the same subject share a leaderboard."""
        return self.settings.benchmark, self.settings.split, self.manifest.protocol.metric

    @property
    def is_rated(self) -> bool:
        return not (self.manifest.rollouts or self.manifest.fork)

    @property
    def board(self) -> object:
        """The forks of one trial stand together, and apart from all else."""
        if fork := self.manifest.fork:
            return fork.stamp, fork.source, fork.task_id, fork.epoch
        return self.path if self.manifest.rollouts else self.subject

    def require_score(self) -> None:
        if self.manifest.fork:
            raise UserError(
                f"{self.named_path} is a fork. Its trials share a past, so it stays off "
                "leaderboards. `runtime view` shows forks beside each other and their source."
            )
        if self.manifest.rollouts:
            raise UserError(
                f"{self.named_path} holds a trainer's rollouts, which give no score to compare. "
                "Serve the trained weights, and use `runtime run` on them."
            )

    def shareable(self, value: Any) -> Any:
        """The value, with each path of the host cut down to its last part."""
        if isinstance(value, dict):
            return {key: self.shareable(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.shareable(item) for item in value]
        if not isinstance(value, str) or "/" not in value:
            return value
        # Known paths go first, as the pattern cannot tell where one with spaces ends.
        for known in (
            self.path,
            self.settings.data,
            self.manifest.replay_of,
            self.settings.baseline,
        ):
            if known and (path := Path(known)).is_absolute() and len(path.parts) > 2:
                value = value.replace(str(path), path.name)
        return _FOLDERS.sub("", value)


def given_paths(run_paths: RunPaths) -> list[Path]:
    paths = [run_paths] if isinstance(run_paths, str | os.PathLike) else run_paths
    if not paths:
        raise UserError("Name at least one folder of a run or an experiment.")
    return [Path(path).expanduser() for path in paths]


def read_runs(run_paths: RunPaths) -> list[StoredRun]:
    return [run for runs in read_groups(run_paths) for run in runs]


def read_groups(run_paths: RunPaths, *, with_baselines: bool = False) -> list[list[StoredRun]]:
    """One list of runs for each leaderboard, in the order given, each with a name of its own."""
    groups: dict[object, list[StoredRun]] = defaultdict(list)
    seen = set()
    for given in (paths := given_paths(run_paths)):
        for run in read_each(given, partial(StoredRun, given=given)):
            if run.path not in seen:
                seen.add(run.path)
                groups[run.board].append(run)
    if not groups:
        raise UserError("No run there can be read. If one is just starting, try again.")
    boards = list(groups.values())
    if not all(map(holds_run, paths)):
        boards = [board for runs in boards for board in _by_data(runs)]
    for runs in boards:
        if with_baselines:
            _add_baselines(runs)
        _tell_apart(runs)
        if fork := runs[0].manifest.fork:
            runs[0].data_name = f"forks of {fork.task_id} #{fork.epoch} in {fork.source.name}"
    return boards


def _by_data(runs: list[StoredRun]) -> list[list[StoredRun]]:
    """Nobody chose a folder's runs as rivals, so those with no data in common stand apart."""
    sets: list[tuple[set[object], list[StoredRun]]] = []
    for run in runs:
        marks: set[object] = {run.manifest.data_digest, run.settings.data}
        marks |= {(each.header.task_id, each.header.task_digest) for each in run.attempts}
        akin = [each for each in sets if not marks.isdisjoint(each[0])]
        sets = [each for each in sets if marks.isdisjoint(each[0])]
        members = [other for _, others in akin for other in others]
        sets.append((marks.union(*(theirs for theirs, _ in akin)), [*members, run]))
    boards = sorted((members for _, members in sets), key=lambda board: runs.index(board[0]))
    names = [Path(board[0].settings.data or "its own data").name for board in boards]
    for number, (name, board) in enumerate(zip(names, boards, strict=True), 1):
        for run in board if len(boards) > 1 else ():
            run.data_name = name if names.count(name) == 1 else f"{name} #{number}"
    return boards


def _add_baselines(runs: list[StoredRun]) -> None:
    """Those that the runs raced against, while they are still where they were."""
    for run in list(runs):
        copy = run.manifest.race and run.manifest.race.baseline
        if copy and not any(other.stamp == copy.stamp for other in runs if other is not run):
            folder = RunFolder(copy.path)
            if folder.exists() and folder.read_manifest().stamp == copy.stamp:
                runs.append(StoredRun(folder, run.given))


def setting_text(value: Any) -> str:
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value)


def _tell_apart(runs: Sequence[StoredRun]) -> None:
    """Adds to names the benchmark options that vary, and the settings that like names need.

    Runs go by their folder where their settings are the same, or differ in what nobody can read,
    such as a digest. A name that the user gave gets an addition only if it is not the only one.
    """
    settings = {run: _nameable(run) for run in runs}
    labels: dict[StoredRun, list[str]] = {run: [] for run in runs}

    def alike() -> list[list[StoredRun]]:
        by_name = defaultdict(list)
        for run in runs:
            by_name[run.name, *labels[run]].append(run)
        return [group for group in by_name.values() if len(group) > 1]

    keys = {key for own in settings.values() for key in own} - {"harness", "model.name", "protocol"}
    for key in sorted(keys, key=_naming_order):
        texts = {run: setting_text(run.shareable(settings[run].get(key))) for run in runs}
        is_option = key.startswith("options.")
        unnamed = [run for run in runs if not run.settings.name]
        if is_option and len(set(texts.values())) > 1:
            for run in unnamed:
                labels[run].append(_label(key, texts[run]))
        for group in (group for group in alike() if len({texts[run] for run in group}) > 1):
            is_readable = all(_is_readable(key, texts[run]) for run in group)
            own = [_label(key, texts[run]) for run in group] if is_readable else _folders(group)
            for run, label in zip(group, own, strict=True):
                labels[run].append(label)
    for group in alike():
        for run, label in zip(group, _folders(group), strict=True):
            labels[run].append(label)
    for run in runs:
        run.variant = f" ({', '.join(labels[run])})" if labels[run] else ""


def _label(key: str, text: str) -> str:
    return text if key.startswith("system.") else f"{key.partition('.')[2] or key}={_short(text)}"


def _is_readable(key: str, text: str) -> bool:
    if key.startswith(("options.", "system.")):
        return True
    is_typed = key.startswith(_MOST_TELLING)
    return len(text) <= _LONGEST_IN_NAME and (is_typed or not _DIGEST.search(text))


def _folders(runs: Sequence[StoredRun]) -> list[str]:
    """The first that is each run's own: its agent's folder, its own, the one above, a number."""
    for names in (
        [Path(str(run.settings.harness_options.get("file", ""))).parent.name for run in runs],
        [run.path.name for run in runs],
        [run.path.parent.name for run in runs],
    ):
        if len(set(names) - {""}) == len(runs):
            return names
    return [str(number) for number, _ in enumerate(runs, 1)]


def _nameable(run: StoredRun) -> dict[str, Any]:
    """A file's name says more than the digest by which the identity knows it."""
    settings = run.settings
    known = {f"file.{key}": value.name for key, value in settings if isinstance(value, Path)}
    known.pop("file.baseline", None)  # It is no part of the system.
    known |= {"system.harness": settings.harness, "system.model": run.model}
    known |= settings.model_dump(mode="json", include={"limit", "shard", "tasks"})
    if isinstance(settings.image, str):
        known["file.image"] = settings.image
    if _MADE_UP_VERSION.fullmatch(str(run.conditions.get("harness.version"))):
        return run.conditions | known | {"harness.version": None}
    return run.conditions | known


def _naming_order(key: str) -> tuple[bool, list[bool], str]:
    is_operational = key in ("concurrency", "scorer", "sealrun", "model.base_url")
    return is_operational, [not key.startswith(start) for start in _MOST_TELLING], key


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_IN_NAME else f"{text[:20]}...{digest(text)[:4]}"
