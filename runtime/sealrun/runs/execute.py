"""Step three: gets ready what a plan needs, then does its jobs one trial at a time."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial

from sealrun.benchmarks.base import AGENT, Terms
from sealrun.core.control import Control
from sealrun.core.statuses import Status
from sealrun.core.text import printable
from sealrun.gateway.meter.meter import FindProvider
from sealrun.runs.plan import Job, Plan
from sealrun.runs.resume.identity import case_digest
from sealrun.runs.resume.rules import next_header
from sealrun.runs.scoring.judging import Judge
from sealrun.runs.scoring.scored import scored
from sealrun.runs.scoring.workspaces import finish_kept
from sealrun.runs.trial.environment import prepare_environment
from sealrun.runs.trial.setup import TrialSetup
from sealrun.runs.trial.trial import run_trial
from sealrun.sandbox.backend import NoRoom, Sandbox
from sealrun.sandbox.inputs import survey_inputs
from sealrun.sandbox.session.stream import SandboxError
from sealrun.store.attempt import Attempt, begin_attempt, is_capped, working_on
from sealrun.store.files import append_line
from sealrun.store.folder import Manifest, RunFolder
from sealrun.store.metrics import result_line
from sealrun.store.played import PlayedFirst
from sealrun.store.record import RecordedReplies
from sealrun.store.summaries import RESULTS_FILE, RunSummary, summarize, write_summaries

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    manifest: Manifest  # The plan's, with the images and the engine that will be used.
    setup: TrialSetup


def prepare(plan: Plan, find_provider: FindProvider | None, control: Control) -> Prepared:
    """Finds the key and builds the images, but only those that the plan's jobs need."""
    loaded, manifest, environment = plan.loaded, plan.manifest, None
    if to_run := [job for job in plan.jobs if not job.only_score]:
        if find_provider and loaded.harness.needs_model:
            find_provider(loaded.settings.model)
        for inputs in {job.case.task.inputs for job in to_run}:
            survey_inputs(inputs)
        if environment := prepare_environment(loaded, manifest.versions):
            versions = {**manifest.versions, **environment.versions}
            versions.setdefault("engine", loaded.backend.version)
            image = environment.image
            images = manifest.images | ({image.tag: image.id} if image else {})
            manifest = manifest.model_copy(update={"images": images, "versions": versions})
        loaded.benchmark.prepare_trials([job.case for job in to_run])
    if plan.jobs:
        for model in (loaded.judge, loaded.models.task_model):
            if find_provider and model:
                find_provider(model)
        loaded.benchmark.prepare()
    if fork := manifest.fork:
        loaded = replace(loaded, models=replace(loaded.models, agent=fork.tasks_model))
    setup = TrialSetup(loaded, environment, find_provider, control, fork=fork)
    return Prepared(plan, manifest, setup)


class Run:
    """A prepared plan at work in a folder whose lock the caller holds. Only its history grows."""

    def __init__(self, prepared: Prepared, folder: RunFolder, lists_results: bool = True) -> None:
        self.plan = prepared.plan
        self.manifest = prepared.manifest
        self.folder = folder
        self.history = dict(prepared.plan.history)
        self._lists_results = lists_results
        self._setup = prepared.setup
        self._loaded = prepared.setup.loaded
        self._control = prepared.setup.control
        self._lock = threading.Lock()
        self._warn_once = cache(partial(log.warning, "%s."))

    def execute(self, job: Job, began: Callable[["Run", Attempt], None]) -> Attempt:
        judge = Judge(self._loaded.judge, self._control, self._setup.find_provider, job.replies)
        trial = job.case.task.id, job.epoch
        with ExitStack() as work:
            if job.only_score:
                work.enter_context(working_on(self.history[trial][-1].folder))
            elif not self._finish_kept(job, judge):
                self._run_to_an_end(job, began, work)
            attempt, timeout = self.history[trial][-1], self._loaded.settings.scoring_timeout
            result = scored(self._loaded.benchmark, job.case, attempt, timeout, judge)
            if result != attempt.result:
                attempt.save(result)
        if self._lists_results and not job.only_score:
            with self._lock:
                append_line(self.folder.path / RESULTS_FILE, result_line(attempt))
        return attempt

    def summary(self) -> RunSummary:
        with self._lock:
            return summarize(self.folder, self.manifest, self.history, self._loaded.benchmark)

    def write_summary(self, summary: RunSummary) -> None:
        with self._lock:
            write_summaries(summary, self.manifest, self.history)

    def _finish_kept(self, job: Job, judge: Judge) -> bool:
        """False if the agent is asked for again, if no work was kept, or if it cannot tell."""
        if not (attempts := self.history.get((job.case.task.id, job.epoch))):
            return False
        last = attempts[-1]
        if (
            self.plan.request.covers(last)
            or not self._loaded.benchmark.has_kept_work(last.folder)
            or last.header.task_digest != case_digest(job.case, self.folder)
        ):
            return False
        with self._placed(job) as (_, sandboxes), working_on(last.folder):
            benchmark, models = self._loaded.benchmark, self._loaded.models
            return finish_kept(benchmark, models, job.case, last, sandboxes, judge)

    def _run_to_an_end(
        self, job: Job, began: Callable[["Run", Attempt], None], work: ExitStack
    ) -> None:
        """One attempt, and another each time that the back end loses the machine under it."""
        while True:
            with self._placed(job) as (terms, sandboxes):
                attempt = self._begin(job, work)
                began(self, attempt)
                attempts = self.history[job.case.task.id, job.epoch]
                recorded = self._recorded(job, attempts)
                # Saved before scoring, so that a kill from here on costs no second run.
                attempt.save(run_trial(self._setup, job.case, terms, sandboxes, attempt, recorded))
            if (
                # An engine that shuts down signals its sandboxes, which reads as a stop.
                attempt.result.status not in (Status.SANDBOX_ERROR, Status.STOPPED)
                or not any(map(self._was_lost, sandboxes.values()))
                or is_capped(attempts, self._loaded.settings.max_attempts)
            ):
                return

    def _recorded(self, job: Job, attempts: Sequence[Attempt]) -> RecordedReplies:
        recorded = job.replies.for_trial(attempts, volatile := self._loaded.harness.volatile)
        if not self.manifest.fork:
            return recorded
        past = job.replies.past(self.folder.path, self.manifest.fork)
        return PlayedFirst(past, recorded, attempts[-1].folder, volatile, self._warn_once)

    @contextmanager
    def _placed(self, job: Job) -> Iterator[tuple[Terms, dict[str, Sandbox]]]:
        """Before the attempt begins, so that a halt during the wait leaves no trace."""
        loaded, environment, halting = self._loaded, self._setup.environment, self._control.halting
        terms = loaded.benchmark.terms(job.case, self._setup.usual_terms(job.case.task), halting)
        specs = {}
        for name, spec in terms.sandboxes.items():
            harness = environment.volumes if environment and name == AGENT else {}
            volumes = {**harness, **spec.volumes}
            specs[name] = replace(spec, volumes=volumes, labels=self._labels(job))
        with loaded.backend.place_together(specs, halting) as sandboxes:
            if not self._control.may_spend():  # The cap may have been reached during the wait.
                raise NoRoom
            yield terms, sandboxes

    def _labels(self, job: Job) -> dict[str, str]:
        named = {"run": self.folder.path.resolve(), "task": job.case.task.id, "epoch": job.epoch}
        return {f"sealrun.{name}": printable(str(value), 1000) for name, value in named.items()}

    def _begin(self, job: Job, work: ExitStack) -> Attempt:
        id = job.case.task.id
        earlier = self.history.get((id, job.epoch), [])
        digest = case_digest(job.case, self.folder)
        header = next_header(id, job.epoch, digest, earlier, self.plan.request)
        attempt = begin_attempt(self.folder.task_folder(id), header, work)
        with self._lock:
            self.history[id, job.epoch] = [*earlier, attempt]
        return attempt

    def _was_lost(self, sandbox: Sandbox) -> bool:
        try:
            return sandbox.recover(self._control.halting)
        except SandboxError as error:
            self._control.halt(str(error))
            return False
