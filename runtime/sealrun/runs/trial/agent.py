"""Runs the harness for one step, on the host or in its sandbox, and says how the agent ended."""

from dataclasses import replace
from functools import partial

from sealrun.benchmarks.base import AGENT, AgentStep, Episode, Task, Terms, TrialContext
from sealrun.core.control import in_background
from sealrun.core.statuses import Status, TrialEnded
from sealrun.gateway.fork.gateway import ForkedGateway
from sealrun.gateway.gateway import ATTACHED, Gateway
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.server import serve
from sealrun.runs.trial.crashes import death_of_harness, last_words
from sealrun.runs.trial.last_call import with_true_cause
from sealrun.runs.trial.servers import Servers
from sealrun.runs.trial.setup import TrialSetup
from sealrun.runs.trial.task_side import TrialTask
from sealrun.runs.trial.told import what_it_is_told
from sealrun.sandbox.backend import GATEWAY_URL
from sealrun.sandbox.guest.frames import LOG_HEAD
from sealrun.sandbox.session.connections import Serve
from sealrun.sandbox.session.session import Ended, Program
from sealrun.store.files import write_atomically
from sealrun.store.played import PlayedFirst
from sealrun.store.record import RecordedReplies
from sealrun_agents.base import Assignment, ContainerHarness, HostHarness
from sealrun_agents.custom import CustomHarness
from sealrun_agents.program import PRINTED

WITH_NETWORK = """\
You work on your own, in a Linux container. Through the proxy that its environment names, it \
reaches only: {reach}.
/workspace is read-only; you can write to /tmp, /output and your home folder."""
NO_NETWORK_IN_NOTES = " There is no network, so nothing can be installed."
IF_IT_PRINTS = "If what the agent printed is its answer, put `answer: stdout` in its agent.yaml"
MAX_PRINTED_BYTES = LOG_HEAD  # Of more, the middle may be lost.


class Agent:
    def __init__(
        self,
        setup: TrialSetup,
        terms: Terms,
        context: TrialContext,
        episode: Episode,
        meter: Meter,
        recorded: RecordedReplies,
    ) -> None:
        self._setup = setup
        self._loaded = loaded = setup.loaded
        self._terms = terms
        self._context = context
        self._episode = episode
        self._meter = meter
        self._answer = context.folder / "output" / loaded.benchmark.answer_file
        task = TrialTask(loaded.benchmark, episode, meter)
        if setup.fork and isinstance(recorded, PlayedFirst):
            legs, pictures = setup.fork.legs, episode.prompt_images
            self._gateway: Gateway = ForkedGateway(meter, legs, task, pictures, recorded)
        else:
            self._gateway = Gateway(meter, context.model, task, episode.prompt_images)
        self._servers = Servers(
            episode.mcp_servers, loaded.extras, terms.network, context, meter.end
        )

    def usual_assignment(self, task: Task) -> Assignment:
        loaded, environment = self._loaded, self._setup.environment
        limits, network = self._terms.limits, self._terms.network
        surroundings, notes = None, environment.notes if environment else ""
        if not network.is_sealed:
            surroundings = WITH_NETWORK.format(reach=network.describe())
            notes = notes.replace(NO_NETWORK_IN_NOTES, "")
        return Assignment(
            surroundings=surroundings,
            system_prompt=loaded.extras.system_prompt,
            prompt=task.prompt,
            answer_kind=loaded.benchmark.answer_kind,
            answer_path=f"/output/{self._answer.name}",
            environment_notes=notes,
            gateway_url=GATEWAY_URL,
            max_actions=limits.max_actions,
            max_wasted_turns=environment.max_wasted_turns if environment else None,
            tool_output_chars=limits.tool_output_chars,
            task_tools=self._episode.tools,
            **what_it_is_told(loaded.harness, self._gateway.model, limits, self._setup.fork),
        )

    def run(self, assignment: Assignment) -> TrialEnded:
        harness, context, meter = self._loaded.harness, self._context, self._meter
        if self._episode.prompt_images:
            assignment = replace(assignment, prompt=f"{assignment.prompt}\n{ATTACHED}")
        limits = self._terms.limits
        for note in self._loaded.extras.unheeded(harness, limits, assignment.needs_shell):
            context.events.note(note)
        if isinstance(harness, HostHarness):
            own = self._on_host(harness, assignment)
        else:
            assert isinstance(harness, ContainerHarness)
            own = self._in_sandbox(harness, assignment)
        if own is None and context.interruption.is_set:
            own = TrialEnded(Status.STOPPED, "the run was interrupted")
        own = own or self._servers.silence()
        own = own or TrialEnded(Status.TIME_LIMIT, f"used all {context.clock.limit:g} s")
        # What the gateway or a task tool decided comes first: the harness only reacted to it.
        ending = meter.end(own)
        if ending.status is Status.SUBMITTED and ending is not own:
            self.save_answer(self._episode.answer())
        return with_true_cause(ending, context.clock, meter, self._answer)

    def save_answer(self, answer: bytes) -> None:
        self._answer.parent.mkdir(exist_ok=True)
        write_atomically(self._answer, answer)

    def _on_host(self, harness: HostHarness, assignment: Assignment) -> TrialEnded | None:
        """None when it was stopped from outside, as for `_in_sandbox`."""
        clock, over = self._context.clock, self._context.stop.child()
        clock.start()
        solving = in_background(lambda: harness.solve(assignment, self._gateway))
        solving.add_done_callback(lambda _: over.set())
        clock.run_out(over)
        clock.stop()
        if not solving.done():
            return None
        if isinstance(error := solving.exception(), TrialEnded):
            self._meter.end(error)
            return None
        if error:
            return self._death(f"{harness.name} failed: {error!r}")
        if answer := solving.result():
            self.save_answer(answer)
        return self._loaded.benchmark.handed_in(self._answer)

    def _in_sandbox(self, harness: ContainerHarness, assignment: Assignment) -> TrialEnded | None:
        context, environment = self._context, self._setup.environment
        if environment and environment.image and not environment.notes:
            context.events.note("the agent was told nothing of what the image holds")
        spec = context.sandboxes[AGENT].spec
        ended = self._episode.run(context, self._setup.adapt(self._step(harness, assignment), spec))
        self._keep_logs(ended)
        if ended.exit_code is None:
            return None
        if ended.out_of_memory:
            reason = f"passed the limit of {spec.resources.memory_bytes >> 20} MiB"
            return TrialEnded(Status.OUT_OF_MEMORY, reason)
        match harness.ending(ended.exit_code, bytes(ended.stdout)):
            case "finished":
                return self._handed_in(harness, assignment, bytes(ended.stdout))
            case "gave_up":
                reason = "the agent stopped without handing in an answer"
                return TrialEnded(Status.NO_ANSWER, reason)
            case "stuck":
                reason = f"{assignment.max_wasted_turns} replies in a row achieved nothing"
                return TrialEnded(Status.NO_ANSWER, reason)
            case "turn_limit":
                return TrialEnded(Status.TURN_LIMIT, "used all its actions")
        return self._death(last_words(harness.label, ended))

    def _handed_in(
        self, harness: ContainerHarness, assignment: Assignment, printed: bytes
    ) -> TrialEnded:
        could_be_answer = assignment.answer_kind in PRINTED and printed.strip()
        if could_be_answer and harness.prints_answer and not self._answer.is_dir():
            if len(printed) > MAX_PRINTED_BYTES:
                reason = f"the printed answer is over {MAX_PRINTED_BYTES >> 20} MiB"
                return TrialEnded(Status.INVALID_ANSWER, reason)
            self.save_answer(printed)
        ending = self._loaded.benchmark.handed_in(self._answer)
        could_say_so = isinstance(harness, CustomHarness) and not harness.prints_answer
        if could_be_answer and could_say_so and ending.status is Status.NO_ANSWER:
            return TrialEnded(ending.status, f"{ending.reason}. {IF_IT_PRINTS}")
        return ending

    def _step(self, harness: ContainerHarness, assignment: Assignment) -> AgentStep:
        context, network = self._context, self._terms.network
        launch = self._servers.launch(harness, assignment)
        program = Program(
            launch.command, launch.environment, launch.files, awaited=self._answer.name
        )
        answer: Serve = partial(serve, self._gateway)
        if not network.is_sealed:
            from sealrun.network.guest import with_proxy  # Slow to import.
            from sealrun.network.proxy import Proxy

            program = with_proxy(program, network)
            answer = partial(Proxy(network, context.events).serve, gateway=answer)
        watched = partial(self._gateway.serve_with, self._servers.listening(answer))
        return AgentStep(program, watched, context.clock, context.stop)

    def _death(self, reason: str) -> TrialEnded:
        return death_of_harness(reason, self._gateway.fault, self._context.folder)

    def _keep_logs(self, ended: Ended) -> None:
        for name, log in (("stdout.log", ended.stdout), ("stderr.log", ended.stderr)):
            if log:
                with (self._context.folder / name).open("ab") as file:  # After any earlier step's.
                    file.write(log)
        if ended.not_collected:
            self._context.events.add("not_collected", files=ended.not_collected)
