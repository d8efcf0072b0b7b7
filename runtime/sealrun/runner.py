"""One run: its tasks, its folder, and the work that is left in it."""

import difflib
import platform
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from sealrun.benchmarks import open_benchmark
from sealrun.benchmarks.base import Case
from sealrun.control import Control
from sealrun.errors import UserError
from sealrun.executor import Executor
from sealrun.gateway.meter import FindProvider
from sealrun.gateway.record import RecordedReplies, first_hand_calls
from sealrun.identity import identity_changes, run_identity, task_digest
from sealrun.metrics import result_line
from sealrun.resume import RetryRequest, is_capped, must_run, must_score, next_header
from sealrun.sandbox.images import image_tag
from sealrun.sandbox.inputs import survey_inputs
from sealrun.scoring import scored
from sealrun.settings import RunSettings
from sealrun.statuses import Status
from sealrun.store.attempt import Attempt, begin_attempt
from sealrun.store.files import append_line
from sealrun.store.folder import History, Manifest, PlannedTask, RunFolder
from sealrun.store.summaries import RESULTS_FILE, RunSummary, summarize, write_summaries
from sealrun.text import digest, printable
from sealrun.trial import TrialSetup, Workplace, run_trial
from sealrun.workplace import open_workplace
from sealrun_agents.base import ContainerHarness, Harness
from sealrun_agents.registry import find_harness

SELECTION = ("tasks", "limit", "shard")


@dataclass(frozen=True)
class Job:
    run: "Run"
    case: Case[Any]
    epoch: int
    only_score: bool = False


class Run:
    """Made from settings, then attached to a folder whose lock the caller holds."""

    folder: RunFolder
    manifest: Manifest
    history: History
    setup: TrialSetup

    def __init__(self, settings: RunSettings) -> None:
        """Reads the data, so that bad input fails before a folder is made or a token spent."""
        self.harness = open_harness(settings)
        self.benchmark = open_benchmark(
            settings.benchmark, settings.data, settings.split, settings.options
        )
        self.cases = {case.task.id: case for case in self.benchmark.load()}
        resolved = {
            "benchmark": self.benchmark.name,
            "data": self.benchmark.data and self.benchmark.data.absolute(),
            "split": self.benchmark.split,
            "options": self.benchmark.options,
            "harness": self.harness.name,
        }
        self.settings = settings.model_copy(update=resolved)
        self.request = RetryRequest()
        self.executor = Executor()
        self.recorded_for: Callable[[Attempt], RecordedReplies] = self._own_replies
        self._wanted: list[str] = []
        self._lock = threading.Lock()

    @property
    def own_image(self) -> str | None:
        return self.settings.image or self.harness.image

    @cached_property
    def workplace(self) -> Workplace | None:
        if not isinstance(self.harness, ContainerHarness):
            return None
        return open_workplace(self.harness, self.benchmark.image, self.own_image)

    def identity(self) -> dict[str, Any]:
        image = None
        if isinstance(self.harness, ContainerHarness):
            # Ours go by their recipe, so that a run can move to another machine.
            own = self.workplace if self.own_image else None
            image = own.image.id if own else image_tag(self.benchmark.image)
        return run_identity(self.settings, self.harness, image)

    def attach(self, folder: RunFolder | None, *, only_scoring: bool = False) -> None:
        """Reads what the folder holds, if anything, and writes nothing to it."""
        stored, self.history = None, {}
        if folder:
            self.folder = folder
            if folder.exists():
                stored, self.history = folder.read_manifest(), folder.read_history()
        identity = stored.identity if stored and only_scoring else self.identity()
        if stored and (changes := identity_changes(stored.identity, identity)):
            raise UserError(
                "\n  ".join([f"{self.folder.path} was run with other settings:", *changes])
                + "\nResume with the same ones, or start a new run with another --run-dir."
            )
        tasks = {task.id: task for task in stored.tasks} if stored else {}
        self._wanted = self._select(tasks)
        settings = self.settings
        if stored:
            kept = {name: getattr(stored.settings, name) for name in SELECTION}
            if all(getattr(settings, name) == value for name, value in kept.items()):
                self._wanted = list(
                    dict.fromkeys([*tasks, *([] if only_scoring else self._wanted)])
                )
            kept["epochs"] = max(settings.epochs, stored.settings.epochs)
            settings = settings.model_copy(update=kept)
        self._drop_missing_tasks()
        for id in self._wanted:
            case = self.cases[id]
            tasks[id] = PlannedTask(
                id=id, has_reference=case.reference is not None, tags=dict(case.tags)
            )
        files = self.benchmark.answer_kind == "file"
        self.manifest = Manifest(
            created=stored.created if stored else time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            settings=settings,
            versions=stored.versions if stored else self._versions(),
            images=stored.images if stored else {},
            fingerprint=digest(identity),
            identity=identity,
            protocol=self.benchmark.protocol(),
            prediction_file=self.benchmark.answer_file if files else None,
            replay_of=stored.replay_of if stored else None,
            available_tasks=len(self.cases),
            data_digest=digest(
                [(id, case.task.prompt, case.reference_digest) for id, case in self.cases.items()]
            ),
            tasks=list(tasks.values()),
        )

    def plan(self) -> list[Job]:
        jobs = []
        for epoch in range(1, self.manifest.settings.epochs + 1):
            for id in self._wanted:
                case, attempts = self.cases[id], self.history.get((id, epoch))
                if not attempts or must_run(
                    attempts, self.digest_of(case), self.request, self.settings.max_attempts
                ):
                    jobs.append(Job(self, case, epoch))
                elif must_score(attempts[-1], case.reference_digest):
                    jobs.append(Job(self, case, epoch, only_score=True))
        return jobs

    def digest_of(self, case: Case[Any]) -> str:
        folder = self.folder.task_folder(case.task.id) if case.task.inputs else None
        asked = task_digest(case.task, folder)
        return digest([asked, case.tools_digest]) if case.tools_digest else asked

    def prepare(
        self, jobs: Sequence[Job], find_provider: FindProvider | None, control: Control
    ) -> None:
        """Finds the key and builds the images, but only those that these jobs need."""
        workplace = None
        if to_run := [job for job in jobs if not job.only_score]:
            if find_provider:
                find_provider(self.settings.model)
            for inputs in {job.case.task.inputs for job in to_run}:
                survey_inputs(inputs)
            if workplace := self.workplace:
                self.manifest.images[workplace.image.tag] = workplace.image.id
                self.manifest.versions.setdefault("engine", workplace.engine.version)
        if jobs:
            self.benchmark.prepare()
        self.setup = TrialSetup(
            self.settings, self.benchmark, self.harness, workplace, find_provider, control
        )

    def execute(self, job: Job) -> Attempt:
        trial = job.case.task.id, job.epoch
        if not job.only_score:
            self._run_to_an_end(job)
        attempt, timeout = self.history[trial][-1], self.settings.scoring_timeout
        result = scored(self.benchmark, job.case, attempt, timeout, self.setup.control)
        if result != attempt.result:
            attempt.save(result)
        if not job.only_score:
            with self._lock:
                append_line(self.folder.path / RESULTS_FILE, result_line(attempt))
        return attempt

    def _run_to_an_end(self, job: Job) -> None:
        """One attempt, and another each time that the executor loses the machine under it."""
        id = job.case.task.id
        while True:
            with self.executor.place(self.setup) as placed:
                earlier = self.history.get((id, job.epoch), [])
                header = next_header(id, job.epoch, self.digest_of(job.case), earlier, self.request)
                attempt = begin_attempt(self.folder.task_folder(id), header)
                with self._lock:
                    self.history[id, job.epoch] = attempts = [*earlier, attempt]
                # Saved before scoring, so that a kill from here on costs no second run.
                attempt.save(run_trial(placed, job.case, attempt, self.recorded_for(attempt)))
            if (
                attempt.result.status is not Status.SANDBOX_ERROR
                or not self.executor.recover(placed, self.setup.control)
                or is_capped(attempts, self.settings.max_attempts)
            ):
                return

    def summary(self) -> RunSummary:
        with self._lock:
            return summarize(self.folder, self.manifest, self.history, self.benchmark)

    def write_summary(self, summary: RunSummary) -> None:
        with self._lock:
            write_summaries(summary, self.manifest, self.history)

    def _own_replies(self, attempt: Attempt) -> RecordedReplies:
        header = attempt.header
        earlier = self.history[header.task_id, header.epoch][:-1]
        folders = [other.folder for other in earlier if other.header.round == header.round]
        return RecordedReplies(first_hand_calls(folders))

    def _select(self, planned: Iterable[str]) -> list[str]:
        settings = self.settings
        known = {*self.cases, *planned}
        for id in (*(settings.tasks or ()), *self.request.tasks):
            if id not in known:
                near = difflib.get_close_matches(id, list(self.cases)[:5000], 3, 0.3)
                raise UserError(
                    f"{settings.benchmark} has no task '{id}' in this data and split. "
                    f"Its ids look like {', '.join(near or list(self.cases)[:3])}."
                )
        ids = list(dict.fromkeys(settings.tasks or self.cases))[: settings.limit]
        if settings.shard:
            index, count = map(int, settings.shard.split("/"))
            ids = ids[index - 1 :: count]
        return ids

    def _drop_missing_tasks(self) -> None:
        if missing := [id for id in self._wanted if id not in self.cases]:
            self._wanted = [id for id in self._wanted if id in self.cases]
            note = f"No longer in the data, so left as they are: {', '.join(missing[:5])}"
            print(printable(note) + (", ..." if missing[5:] else ""), file=sys.stderr)

    def _versions(self) -> dict[str, str]:
        return {
            "sealrun": version("sealrun"),
            "python": platform.python_version(),
            self.harness.name: self.harness.version,
        }


def open_harness(settings: RunSettings) -> Harness:
    try:
        return find_harness(settings.harness, settings.harness_options)
    except ValueError as error:
        raise UserError(str(error)) from None
