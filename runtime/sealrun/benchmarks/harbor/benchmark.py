"""Task folders as a benchmark."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from sealrun.benchmarks.base import AGENT, Benchmark, Case, Episode, Finished, Terms, TrialContext
from sealrun.benchmarks.harbor.episode import TaskEpisode
from sealrun.benchmarks.harbor.images import (
    Failure,
    TaskImages,
    agents_source,
    sidecars_sources,
    verifiers_source,
)
from sealrun.benchmarks.harbor.metric import METRIC_FILE, own_metrics
from sealrun.benchmarks.harbor.sandbox.service import as_service, service_spec
from sealrun.benchmarks.harbor.sandbox.setup import SeparateVerifier, TaskSetup
from sealrun.benchmarks.harbor.sandbox.task_sandbox import task_error
from sealrun.benchmarks.harbor.steps.episode import SteppedEpisode
from sealrun.benchmarks.harbor.tasks.choices import (
    Choices,
    verifiers_environment,
    with_defaults,
)
from sealrun.benchmarks.harbor.tasks.departures import label_parts, needs_other_users, shortfalls
from sealrun.benchmarks.harbor.tasks.lessons import Lessons
from sealrun.benchmarks.harbor.tasks.task_set import TaskSet, read_set
from sealrun.benchmarks.harbor.verification import kept
from sealrun.benchmarks.harbor.verification.rehearsals import as_agent_finds_it
from sealrun.benchmarks.harbor.verification.verdict import Verification
from sealrun.core.control import in_background
from sealrun.core.errors import UserError
from sealrun.core.scores import EpisodeResult, Protocol, Verdict
from sealrun.core.settings.schema import RunSettings
from sealrun.core.statuses import Cause, Status, TrialEnded
from sealrun.core.stop import NEVER, Stop
from sealrun.core.text import printable
from sealrun.network.guest import read_host_settings
from sealrun.sandbox.backend import TOOLS_FOLDER, Need, Spec, Unsupported
from sealrun.sandbox.folders import scratch_folder
from sealrun.sandbox.images.recipes import Image
from sealrun.sandbox.payloads import own_tools
from sealrun.store.evidence import BUILD_LOG
from sealrun_agents.base import ContainerHarness, Harness
from sealrun_data import catalog
from sealrun_data.harbor.folder import SAMPLES, TaskFolder
from sealrun_data.harbor.names import set_label
from sealrun_data.harbor.services import MAIN

log = logging.getLogger(__name__)


class Harbor(Benchmark[TaskFolder]):
    """Each task has an image, limits and a network of its own, and is verified in its trial."""

    name = "harbor"
    answer_kind = "state"
    has_task_images = True
    # `overridden` is ours to fill in, since a stored run no longer shows which were given.
    option_names = ("env", "verify", "overridden")

    def _settle_arguments(self) -> None:
        data, split = self.data, self.split
        if (split or "sample").lower() != "sample" or (split and data):
            raise UserError("Task folders have no splits. Give --data FOLDER, or --split sample.")
        self.split = None if data else "sample"
        self.data = data and _folder_named(data)
        settings, harness = self.opened_for.settings, self.opened_for.harness
        self.choices = Choices.made_in(self.options, settings, harness.name if harness else "")
        if settings:
            self.options["overridden"] = ",".join(self.choices.overridden)
        self._at_once = settings.concurrency if settings else 1
        self._needs_loader = isinstance(harness, ContainerHarness) and bool(harness.payload)
        self._lessons: dict[str, Lessons] = {}  # By task.

    def settled(self, settings: RunSettings, harness: Harness) -> RunSettings:
        if not isinstance(harness, ContainerHarness):
            raise UserError(f"{harness.name} has no shell, which task folders need. Use react.")
        if settings.image or harness.image:
            raise UserError("Each task folder names its own image. Use --replace-image FROM=TO.")
        return with_defaults(settings)

    @cached_property
    def found(self) -> TaskSet:
        return read_set(self.data or SAMPLES, self.choices)

    def load(self) -> list[Case[TaskFolder]]:
        found = self.found
        if not found.tasks:
            raise UserError(" ".join(["No task here can be run.", *found.refusals, *found.faults]))
        for line in (*found.refusals, *found.faults):
            log.warning("%s", line)
        return found.cases

    def protocol(self) -> Protocol:
        if self.data:
            name, caveats = f"Task folders ({printable(set_label(self.data))})", []
        else:
            name = "Sample task folders"
            caveats = ["SAMPLE DATA: these tasks show that the machinery works, and rate no agent."]
        label = "; ".join([name, *label_parts(self.found, self.choices)])
        return Protocol(label, "mean reward", (*caveats, *self.found.refusals))

    def prepare_trials(self, cases: Sequence[Case[TaskFolder]]) -> None:
        self.sandboxes.require(Need.WRITABLE_ROOT)
        tasks = [stage for case in cases for stage in _task(case).stages]
        sources = (
            source
            for task in tasks
            for source in (
                agents_source(task),
                verifiers_source(task),
                *sidecars_sources(task).values(),
            )
            if source
        )
        tools = in_background(lambda: self._tools)
        self._images.begin(sources, self._at_once)
        policies = (self.choices.agents_network, self.choices.verifiers_network)
        if any(of(task.config).mode != "none" for task in tasks for of in policies):
            read_host_settings()
        tools.result()

    def close(self) -> None:
        if "_images" in vars(self):
            self._images.close()

    def terms(self, case: Case[TaskFolder], usual: Terms, stop: Stop) -> Terms:
        """With no sandbox if an image could not be had. `episode` then says why."""
        config, sandboxes = _task(case).stages[0].config, {}
        image, *verifiers = self._images_of(_task(case), stop)
        sidecars = self._sidecars_images(_task(case), stop)
        others = [*verifiers, *sidecars.values()]
        if isinstance(image, Image) and all(isinstance(each, Image) for each in others):
            resources = self.choices.resources(config, config.environment)
            spec = Spec(image, resources, volumes=self._tools, is_writable=True)
            sandboxes = {
                _room_of(name): service_spec(spec, each, _task(case).compose, name)
                for name, each in {MAIN: image, **sidecars}.items()
                if isinstance(each, Image)
            }
        return Terms(self.choices.limits_of(config), self.choices.agents_network(config), sandboxes)

    @contextmanager
    def episode(self, case: Case[TaskFolder], context: TrialContext) -> Iterator[Episode]:
        setup = self._setup_of(case, context)
        if self.choices.harness == "oracle" and not setup.task.has_solution:
            reason = "the task has no solution/solve.sh"
            raise TrialEnded(Status.TASK_ERROR, reason, Cause.NO_SOLUTION)
        with as_agent_finds_it(setup, self._needs_loader) as sandbox:
            if setup.task.steps:
                with scratch_folder() as scratch:
                    yield SteppedEpisode(setup, sandbox, self._needs_loader, scratch)
            else:
                yield TaskEpisode(setup, sandbox)

    def handed_in(self, answer: Path) -> TrialEnded:
        return TrialEnded(Status.SUBMITTED, "")

    def format_problem(self, answer: bytes) -> str | None:
        return None

    def has_kept_work(self, folder: Path) -> bool:
        """The oracle costs nothing to run again, and its solution may have been mended."""
        return self.choices.harness != "oracle" and kept.is_in(folder)

    def finish_kept(self, case: Case[TaskFolder], context: TrialContext) -> Finished | None:
        setup = self._setup_of(case, context)
        with as_agent_finds_it(setup) as sandbox:
            findings = kept.restore(sandbox, context.folder)
            verification = Verification(setup, sandbox, context.folder)
            verdict = verification.verdict(findings.model_copy(update={"processes": []}))
        kept.discard(context.folder)
        if (findings.processes or findings.is_partly_kept) and verdict.score < 1:
            return None  # What could not be kept may be all that was missing.
        return Finished(TrialEnded(findings.status, findings.reason), verdict=verdict)

    def score(self, reference: TaskFolder, answer: bytes) -> Verdict:
        raise UserError(f"{self.name} judges a sandbox, not an answer. Use `runtime run`.")

    def episode_metrics(self, trials: Sequence[EpisodeResult]) -> dict[str, float]:
        """Outside a run there may be no engine, and the stored figures stand."""
        if not (self.opened_for.backend and self.data and (self.data / METRIC_FILE).is_file()):
            return {}
        return own_metrics(self.data / METRIC_FILE, trials, self.sandboxes, self._images)

    def _setup_of(self, case: Case[TaskFolder], context: TrialContext) -> TaskSetup:
        task, backend = _task(case), self.sandboxes
        image, *verifiers = images = self._images_of(task, NEVER)
        for failure in (*images, *self._sidecars_images(task, NEVER).values()):
            if isinstance(failure, Failure):
                (context.folder / BUILD_LOG).write_text(failure.log, "utf-8", "replace")
                raise task_error(failure.reason)
        if built := self._images.take_log(task.id):
            (context.folder / BUILD_LOG).write_text(built, "utf-8", "replace")
        assert isinstance(image, Image)
        room = context.sandboxes[AGENT]
        described = as_service(backend.images.config(image), task.compose, MAIN)
        if Need.OTHER_USERS in backend.lacks and any(
            needs_other_users(stage, described) for stage in task.stages
        ):
            raise task_error(str(Unsupported(Need.OTHER_USERS)))
        separate = tuple(map(self._separate_verifier, task.stages, verifiers))
        for stage in task.stages:
            for note in shortfalls(stage, self.choices, room.spec.resources):
                context.events.note(note)
        return TaskSetup(
            task,
            self.choices,
            backend,
            room,
            described,
            separate[0],
            context.events,
            context.interruption,
            self._lessons.setdefault(task.id, Lessons()),
            context.serve,
            verifiers=separate,
            sidecar_rooms={n: context.sandboxes[_room_of(n)] for n in task.compose.sidecars},
        )

    def _separate_verifier(
        self, task: TaskFolder, image: Image | Failure
    ) -> SeparateVerifier | None:
        if not (task.config.verifier.is_separate and isinstance(image, Image)):
            return None
        resources = self.choices.resources(task.config, verifiers_environment(task.config))
        spec = Spec(image, resources, None, self._tools, is_standby=True, is_writable=True)
        has_tests = bool(verifiers_source(task))
        return SeparateVerifier(spec, self.sandboxes.images.config(image), has_tests)

    @cached_property
    def _images(self) -> TaskImages:
        return TaskImages(
            self.sandboxes, self.choices.replacements, self.choices.network.users_hosts
        )

    @cached_property
    def _tools(self) -> dict[str, str]:
        return {TOOLS_FOLDER: own_tools(self.sandboxes)}

    def _images_of(self, task: TaskFolder, stop: Stop) -> list[Image | Failure]:
        """The agent's, and then the verifier's of each step."""
        own = agents_source(task)
        sources = [own, *(verifiers_source(stage) or own for stage in task.stages)]
        return [self._images.get(source, stop) for source in sources]

    def _sidecars_images(self, task: TaskFolder, stop: Stop) -> dict[str, Image | Failure]:
        return {name: self._images.get(each, stop) for name, each in sidecars_sources(task).items()}


def _room_of(service: str) -> str:
    """A sidecar may well be called `agent`."""
    return AGENT if service == MAIN else f"sidecar {service}"


def _task(case: Case[TaskFolder]) -> TaskFolder:
    assert case.reference
    return case.reference


def _folder_named(data: Path) -> Path:
    """--data may also name a set that `runtime data download` has fetched."""
    downloaded = catalog.default_folder() / Harbor.name / data
    return downloaded if not data.exists() and downloaded.is_dir() else data
