"""Writes the report: one page, an index of the trials, and a file for each that loads on demand."""

import json
import math
import shlex
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.text import digest, printable
from sealrun.report.compare import tables
from sealrun.report.compare.comparison import leaderboard
from sealrun.report.compare.conclusions import caveats, methods, pair_notes
from sealrun.report.compare.courses import course_text, saving
from sealrun.report.runs import RunPaths, StoredRun, given_paths, read_groups
from sealrun.report.viewer.content import Pictures, questions, shown
from sealrun.report.viewer.failures import Failure, failure_of, grouped
from sealrun.report.viewer.forks import about_fork, fork_command, forked_attempt, source_page
from sealrun.report.viewer.transcript import named
from sealrun.report.viewer.trials import OUTCOMES, outcome_of, trial_page
from sealrun.store.attempt import Attempt
from sealrun.store.events import EVENTS_FILE
from sealrun.store.record import CALLS_FILE

PAGE = "index.html"
FILES = "report_files"
STATIC = Path(__file__).with_name("static")


def write_report(
    run_paths: RunPaths, output: str | Path | None = None, *, hide_references: bool = False
) -> Path:
    """Writes into the folder `output`, replacing an earlier report, and returns the page's path.

    The default folder is RUN/report for one path, and ./report for several.
    """
    paths = given_paths(run_paths)
    default = paths[0] / "report" if len(paths) == 1 else Path("report")
    folder = Path(output).expanduser() if output else default
    if folder.is_file() or folder.suffix.lower() == ".html":
        raise UserError(f"A report is a folder, and {folder} names a file. Give a folder.")
    if (folder / PAGE).exists() and not (folder / FILES / "data.js").exists():
        raise UserError(f"{folder / PAGE} is not a Sealrun report. Choose another --output.")
    groups = read_groups(paths, with_baselines=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as scratch:
            files = Path(scratch, FILES)
            Site(files, hide_references).write(groups)
            # Swapped whole, so that nothing of an earlier report with references stays behind.
            if (folder / FILES).exists():
                (folder / FILES).rename(Path(scratch, "earlier"))
            files.rename(folder / FILES)
            shutil.copyfile(STATIC / PAGE, folder / PAGE)
    except OSError as error:
        raise UserError(
            f"Cannot write the report in {folder}: {error}. Fix that, or choose another --output."
        ) from None
    return folder / PAGE


@dataclass
class _TrialFile:
    stamp: object = None  # Of the attempt as it was when the file was written.
    revision: int = 0  # A checksum, by which a page knows that its copy is out of date.
    prompt: str = ""
    failure: Failure | None = None


def run_id(run: StoredRun) -> str:
    """Its name in addresses and files, whatever else the report holds.

    The first half outlasts a move of its folder, and the second tells it from a copy.
    """
    return f"{digest([run.stamp, run.path.name])[:8]}-{digest(str(run.path))[:6]}"


def task_key(task_id: str) -> str:
    """For file names. An id may be any text, and some file systems ignore case."""
    return digest(task_id)[:12]


def _board_id(runs: Sequence[StoredRun]) -> str:
    """Boards can share a subject, so it also names one run: the oldest, as newer ones may come."""
    oldest = min(runs, key=lambda run: (run.stamp, run.path))
    return f"{digest(oldest.subject)[:6]}.{run_id(oldest)}"


class Site:
    """Can be written again as runs go on."""

    def __init__(self, folder: Path, hide_references: bool, *, is_served: bool = False) -> None:
        folder.mkdir(parents=True)
        self._folder = folder
        self._hide_references = hide_references
        self._is_served = is_served
        self._pictures = Pictures(folder / "pictures")
        self._trials: dict[str, _TrialFile] = {}
        self._runs: list[StoredRun] = []
        self._revision = ""
        for asset in STATIC.iterdir():
            if asset.name != PAGE:
                shutil.copyfile(asset, folder / asset.name)

    def write(self, groups: Sequence[Sequence[StoredRun]]) -> None:
        self._runs = [run for runs in groups for run in runs]
        index = {
            "boards": [self._board(runs) for runs in groups],
            "outcomes": OUTCOMES,
            "hides_references": self._hide_references,
        }
        if self._is_served:  # The page asks for this small file to learn that it is out of date.
            index["revision"] = self._revision = digest(index)
            self.write_revision()
        self._write_data("data", _printable(index))

    def write_revision(self, problem: str = "") -> None:
        self._write_data("revision", {"revision": self._revision, "problem": problem})

    def _write_data(self, name: str, value: object) -> int:
        """As a script, since a page opened from disk may load those but may not fetch JSON."""
        text = json.dumps(json.dumps(value, separators=(",", ":")))
        (self._folder / f"{name}.js").write_text(f'receive("{name}", {text});\n')
        return zlib.crc32(text.encode())

    def _board(self, given: Sequence[StoredRun]) -> Json:
        board, runs = leaderboard(given)
        return {
            "id": _board_id(runs),
            "title": board.title,
            "conclusion": board.conclusion,
            "caveats": caveats(board),
            "scores": asdict(tables.report_table(board)),
            "is_ranked_on_shared": tables.has_shared_column(board),
            "differences": asdict(tables.pair_table(board)),
            "ran_with": (shown := tables.settings_table(board)) and asdict(shown),
            "pairs": list(map(asdict, board.pairs)),
            "decisions": [
                asdict(each)
                | {"saving": saving(each), "texts": list(map(course_text, each.courses))}
                for each in board.decisions
            ],
            "method": " ".join(methods(board)),
            "pair_notes": pair_notes(board.pairs),
            "systems": [
                asdict(system)
                | self._about(run)
                | self._fork(run)
                | {"letter": tables.letter(index)}
                for index, (system, run) in enumerate(zip(board.systems, runs, strict=True))
            ],
            **self._tasks(runs),
        }

    def _tasks(self, runs: Sequence[StoredRun]) -> Json:
        """A task's `tags` has an index into `tag_sets` for each run, or None if it is not in it."""
        tasks: dict[str, Json] = {}
        tag_sets: dict[tuple[str, ...], int] = {}
        failures: dict[str, Failure] = {}
        for column, run in enumerate(runs):
            for task in run.manifest.tasks:
                if task.id not in tasks:
                    new = {"tags": [None] * len(runs), "question": "", "trials": []}
                    tasks[task.id] = {"id": task.id, "key": task_key(task.id), **new}
                tags = tag_sets.setdefault(tuple(map(": ".join, task.tags.items())), len(tag_sets))
                tasks[task.id]["tags"][column] = tags
            prompts, folder = {}, f"trials/{run_id(run)}"
            (self._folder / folder).mkdir(parents=True, exist_ok=True)
            for attempt in run.attempts:
                result, outcome = attempt.result, outcome_of(run, attempt)
                task_shown = tasks[result.task_id]
                name = f"{folder}/{task_shown['key']}-{result.epoch}"
                file = self._trial_file(name, run, attempt, outcome)
                prompts[result.task_id] = file.prompt
                if file.failure:
                    failures[name.removeprefix("trials/")] = file.failure
                about = [file.revision, column, result.epoch, outcome, result.score]
                task_shown["trials"].append(about)
            for id, question in questions(prompts).items():
                known = filter(None, [tasks[id]["question"], question])
                tasks[id]["question"] = min(known, key=len, default="")
        listed = {"tasks": list(tasks.values()), "tag_sets": list(tag_sets)}
        return listed | {"failures": grouped(failures)}

    def _trial_file(self, name: str, run: StoredRun, attempt: Attempt, outcome: str) -> _TrialFile:
        file = self._trials.setdefault(name, _TrialFile())
        stamp: list[object] = [attempt.number, attempt.saved, outcome]
        for record in () if attempt.saved else (CALLS_FILE, EVENTS_FILE):
            with suppress(FileNotFoundError):
                stamp.append((attempt.folder / record).stat().st_size)
        if stamp != file.stamp:
            page = trial_page(run, attempt, self._pictures, self._hide_references)
            file.stamp, file.prompt = stamp, page["prompt"]
            file.failure = failure_of(attempt.result, page, OUTCOMES[outcome])
            file.revision = self._write_data(name, page)
        return file

    def _fork(self, run: StoredRun) -> Json:
        if not (fork := run.manifest.fork):
            return {}
        if (name := f"trials/{run_id(run)}/source") not in self._trials:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            page = source_page(run, fork, self._pictures, self._hide_references)
            self._trials[name] = _TrialFile(revision=self._write_data(name, page))
        sources = (run_id(r) for r in self._runs if forked_attempt(r, fork) in r.attempts)
        about = about_fork(run, fork, next(sources, None))
        return {"fork": about, "command": fork_command(run, fork)}

    def _about(self, run: StoredRun) -> Json:
        manifest, file = run.manifest, f"run-{run_id(run)}.yaml"
        path = file if self._is_served else f"{FILES}/{file}"  # A served one is saved first.
        own, published = _experiment_file(run)
        config = yaml.safe_dump(published, sort_keys=False, allow_unicode=True)
        (self._folder / file).write_text(config, encoding="utf-8")
        data = ["--data", run.settings.data.name] if run.settings.data else []
        facts = {"started": manifest.created, **manifest.versions, **manifest.images}
        return {
            "id": run_id(run),
            "is_live": run.is_live,
            "is_rollouts": run.manifest.rollouts,
            "breakdown": run.metrics["breakdown"],
            "is_complete": not run.metrics["counts"]["left"],
            "is_cut_short": run.is_cut_short,
            "is_scripted": run.settings.model.is_scripted,
            "command": shlex.join(["runtime", "run", "--config", path, *data]),
            "config_file": file,
            "config": shown(config),
            "cut_paths": list(_changed(own, published)),
            "facts": named(run.shareable(facts | {"fingerprint": manifest.fingerprint})),
        }


def _experiment_file(run: StoredRun) -> tuple[Json, Json]:
    """As it was run, and with this machine's paths cut."""
    settings = run.settings.model_dump(mode="json", exclude_defaults=True, exclude={"data"})
    settings["harness"] = {"name": run.settings.harness, **settings.pop("harness_options", {})}
    settings["model"]["base_url"] = run.settings.model.base_url  # Its default varies by machine.
    published: Json = run.shareable(settings)
    if "command" in settings["harness"]:  # Its paths are the sandbox's own.
        published["harness"]["command"] = settings["harness"]["command"]
    return settings, published


def _changed(before: Json, after: Json) -> Iterator[str]:
    for key, value in before.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _changed(value, after[key]))
        elif value != after[key]:
            yield key


def _printable(value: Any) -> Any:
    """Spells out control characters throughout, and drops numbers that JSON cannot hold."""
    if isinstance(value, dict):
        return {printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return printable(value) if isinstance(value, str) else value
