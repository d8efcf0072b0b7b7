"""One trial: joins a task, a harness, a sandbox and the gateway, and says why it stopped."""

import base64
import json
import threading
import time
from concurrent.futures import wait
from dataclasses import asdict, dataclass, field
from typing import Any

from sealrun.benchmarks.base import Benchmark, Case
from sealrun.clock import Clock
from sealrun.control import Control, in_background
from sealrun.episode import Episode, TrialContext
from sealrun.gateway.meter import FindProvider, Meter
from sealrun.gateway.protocols import Backbone
from sealrun.gateway.record import RecordedReplies
from sealrun.gateway.server import Gateway
from sealrun.sandbox.container import GATEWAY_URL, Outcome, Program, Resources, Sandbox
from sealrun.sandbox.engine import Engine
from sealrun.sandbox.images import Image
from sealrun.sandbox.stream import SandboxError
from sealrun.settings import RunSettings
from sealrun.statuses import Status, TrialEnded
from sealrun.store.attempt import Attempt, Result, unscored_result
from sealrun.store.files import flush_to_disk, write_atomically
from sealrun.text import printable
from sealrun_agents.base import Assignment, ContainerHarness, Harness, HostHarness

Json = dict[str, Any]

IN_FLIGHT_PATIENCE = 1.5


@dataclass(frozen=True)
class Workplace:
    """Where a container harness works."""

    engine: Engine
    image: Image
    notes: str
    volumes: dict[str, str] = field(default_factory=dict)  # The harness's packages, by path.


@dataclass(frozen=True)
class TrialSetup:
    """What all the trials of a run have in common."""

    settings: RunSettings
    benchmark: Benchmark[Any]
    harness: Harness
    workplace: Workplace | None
    find_provider: FindProvider | None
    control: Control


def run_trial(
    setup: TrialSetup, case: Case[Any], attempt: Attempt, recorded: RecordedReplies
) -> Result:
    """Runs the agent. An answer comes back as `scoring_error` until it has been scored."""
    return _Trial(setup, case, attempt, recorded).run()


class _Trial:
    def __init__(
        self, setup: TrialSetup, case: Case[Any], attempt: Attempt, recorded: RecordedReplies
    ) -> None:
        self.setup = setup
        self.case = case
        self.attempt = attempt
        self.limits = setup.settings.limits
        self.clock = Clock(self.limits.timeout)
        self.meter = Meter(
            attempt.folder,
            self.limits,
            self.clock,
            setup.control,
            setup.find_provider,
            recorded,
            setup.harness.volatile,
        )
        self.answer_path = attempt.folder / "output" / setup.benchmark.answer_file
        self.episode: Episode | None = None
        self.episode_lock = threading.Lock()
        self.environment: Json = {"endpoint": setup.settings.model.base_url}
        self.gateway = Gateway(
            complete=lambda request: self.meter.complete(request, setup.settings.model),
            answer=Backbone(self.meter, setup.settings.model).answer,
            list_tools=lambda: self.episode.tools if self.episode else (),
            call_tool=self.call_tool,
            format_problem=setup.benchmark.format_problem,
            end=self.meter.end,
        )

    def run(self) -> Result:
        started = time.monotonic()
        self.meter.events.add("started", prompt=self.case.task.prompt)
        try:
            ending = self.run_episode()
        except TrialEnded as early:
            ending = early
        except SandboxError as error:
            ending = TrialEnded(Status.SANDBOX_ERROR, str(error))
        finally:
            self.meter.close(IN_FLIGHT_PATIENCE)
        self.meter.events.add("ended", status=ending.status, reason=ending.reason)
        left = f"output/{self.answer_path.name}" if self.answer_path.is_file() else None
        submitted = ending.status is Status.SUBMITTED
        return unscored_result(
            self.attempt.header,
            self.attempt.folder,
            Status.SCORING_ERROR if submitted else ending.status,
            reason="not scored yet" if submitted else printable(ending.reason, 2000),
            answer=left if submitted else None,
            draft=None if submitted else left,
            episode=self.episode.report() if self.episode else {},
            malformed_tool_calls=self.meter.malformed_tool_calls,
            seconds=round(self.clock.used(), 3),
            wall_seconds=round(time.monotonic() - started, 3),
            environment=self.environment,
        )

    def run_episode(self) -> TrialEnded:
        harness = self.setup.harness
        context = TrialContext(
            self.attempt.folder,
            self.clock,
            self.setup.settings.model,
            self.meter.complete,
            self.should_stop,
        )
        with self.setup.benchmark.episode(self.case, context) as self.episode:
            if isinstance(harness, HostHarness):
                own_ending = self.run_on_host(harness)
            else:
                assert isinstance(harness, ContainerHarness)
                own_ending = self.run_in_container(harness)
            if own_ending is None and self.setup.control.interrupted:
                own_ending = TrialEnded(Status.STOPPED, "the run was interrupted")
            timed_out = TrialEnded(Status.TIME_LIMIT, f"used all {self.clock.limit:g} s")
            # What the gateway or a task tool decided comes first: the harness only reacted to it.
            ending = self.meter.end(own_ending or timed_out)
            if self.episode and ending.status is Status.SUBMITTED and ending is not own_ending:
                self.save_answer(self.episode.answer())
            return ending

    def should_stop(self) -> bool:
        return self.meter.ended is not None or self.setup.control.interrupted

    def run_on_host(self, harness: HostHarness) -> TrialEnded | None:
        """None when it was stopped from outside, as for `run_in_container`."""
        self.clock.start()
        solving = in_background(lambda: harness.solve(self.assignment(""), self.gateway))
        while not solving.done() and not self.should_stop() and self.clock.remaining() > 0:
            wait([solving], 0.05)
        self.clock.stop()
        if not solving.done():
            return None
        if isinstance(error := solving.exception(), TrialEnded):
            self.meter.end(error)
            return None
        if error:
            return TrialEnded(Status.HARNESS_ERROR, f"{harness.name} failed: {error!r}")
        if answer := solving.result():
            self.save_answer(answer)
        return self.judge_answer()

    def run_in_container(self, harness: ContainerHarness) -> TrialEnded | None:
        place, limits = self.setup.workplace, self.limits
        assert place
        resources = Resources(
            limits.memory, limits.cpus, limits.pids, output_bytes=limits.output_size
        )
        sandbox = Sandbox(
            place.engine, place.image.id, resources, self.case.task.inputs, place.volumes
        )
        self.environment |= {"image": place.image.id, **asdict(sandbox.resources)}
        if place.volumes:
            self.environment["volumes"] = place.volumes
        launch = harness.launch(self.assignment(place.notes))
        outcome = sandbox.run(
            Program(
                launch.command, launch.environment, launch.files, awaited=self.answer_path.name
            ),
            self.clock,
            output=self.answer_path.parent,
            serve=self.gateway.serve,
            should_stop=self.should_stop,
        )
        self.keep_logs(outcome)
        if outcome.exit_code is None:
            return None
        if outcome.out_of_memory:
            reason = f"passed the limit of {sandbox.resources.memory_bytes >> 20} MiB"
            return TrialEnded(Status.OUT_OF_MEMORY, reason)
        ending = harness.ending(outcome.exit_code, bytes(outcome.stdout))
        if ending == "finished":
            return self.judge_answer()
        if ending == "gave_up":
            return TrialEnded(Status.NO_ANSWER, "the agent stopped without handing in an answer")
        if ending == "turn_limit":
            return TrialEnded(Status.TURN_LIMIT, "used all its actions")
        last_words = (outcome.stderr or outcome.stdout)[-500:].decode(errors="replace").strip()
        reason = f"{harness.name} failed with exit code {outcome.exit_code}. {last_words}"
        return TrialEnded(Status.HARNESS_ERROR, reason.strip())

    def assignment(self, environment_notes: str) -> Assignment:
        model = self.setup.settings.model
        return Assignment(
            prompt=self.case.task.prompt,
            answer_kind=self.setup.benchmark.answer_kind,
            answer_path=f"/output/{self.answer_path.name}",
            environment_notes=environment_notes,
            gateway_url=GATEWAY_URL,
            command_timeout=self.limits.command_timeout,
            max_actions=self.limits.max_actions,
            tool_output_chars=self.limits.tool_output_chars,
            context_window=model.context_window,
            max_output_tokens=model.max_output_tokens,
            task_tools=self.episode.tools if self.episode else (),
        )

    def call_tool(self, name: str, arguments: Json) -> Json:
        if not self.episode or name not in {tool["name"] for tool in self.episode.tools}:
            return {"text": f"Error: this task has no tool {json.dumps(name[:100])}.", "images": []}
        with self.episode_lock:
            if self.meter.ended:
                raise self.meter.ended
            try:
                reply = self.episode.call(name, arguments)
            except TrialEnded as ending:
                raise self.meter.end(ending) from None
            except Exception as error:
                failed = TrialEnded(Status.SANDBOX_ERROR, f"the task tool {name} failed: {error}")
                raise self.meter.end(failed) from None
        images = [f"data:image/png;base64,{base64.b64encode(i).decode()}" for i in reply.images]
        return {"text": reply.text, "images": images}

    def keep_logs(self, outcome: Outcome) -> None:
        for name, log in (("stdout.log", outcome.stdout), ("stderr.log", outcome.stderr)):
            if log:
                (self.attempt.folder / name).write_bytes(log)
        if outcome.not_collected:
            self.meter.events.add("not_collected", files=outcome.not_collected)

    def save_answer(self, answer: bytes) -> None:
        self.answer_path.parent.mkdir(exist_ok=True)
        write_atomically(self.answer_path, answer)

    def judge_answer(self) -> TrialEnded:
        if self.setup.benchmark.answer_kind == "none":
            return TrialEnded(Status.NO_ANSWER, "the agent stopped before the task was done")
        output = self.answer_path.parent
        names = sorted(path.name for path in output.iterdir()) if output.is_dir() else []
        if self.answer_path.name not in names or not self.answer_path.is_file():
            others = f", only {', '.join(names[:10])}" if names else ""
            return TrialEnded(Status.NO_ANSWER, f"there is no {self.answer_path.name}{others}")
        if problem := self.setup.benchmark.format_problem(self.answer_path.read_bytes()):
            return TrialEnded(Status.INVALID_ANSWER, problem)
        flush_to_disk(self.answer_path)
        return TrialEnded(Status.SUBMITTED, "")
