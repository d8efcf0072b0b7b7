"""One trial of a task folder: tells the agent where it is, runs it, and has its work verified."""

import hashlib
from dataclasses import replace

from sealrun.benchmarks.base import AgentStep, Episode, Finished, TrialContext
from sealrun.benchmarks.harbor import guest
from sealrun.benchmarks.harbor.sandbox.changes import watching
from sealrun.benchmarks.harbor.sandbox.setup import TaskSetup
from sealrun.benchmarks.harbor.sandbox.task_sandbox import TaskSandbox, task_error
from sealrun.benchmarks.harbor.tasks.servers import mcp_servers
from sealrun.benchmarks.harbor.verification.verdict import Verification, with_changes
from sealrun.core.scores import Verdict
from sealrun.core.statuses import TrialEnded
from sealrun.network.guest import without_proxy
from sealrun.sandbox.backend import OWN_PYTHON
from sealrun.sandbox.guest.frames import THIS_PYTHON
from sealrun.sandbox.session.session import Ended
from sealrun.store.attempt import AGENT_ENDED
from sealrun.store.evidence import Changes
from sealrun_agents.base import Assignment

SURROUNDINGS = (
    "You work on your own in a Linux container, as {user}, starting in {directory}. {network}"
)
SKILLS = " Each folder in {folder} is a skill for this task, described by its SKILL.md."
NO_NETWORK = "It has no network."
SOME_NETWORK = "Through the proxy that its environment names, it reaches only: {reach}."


class TaskEpisode(Episode):
    def __init__(self, setup: TaskSetup, sandbox: TaskSandbox) -> None:
        self._setup = setup
        self._task = setup.task
        self._sandbox = sandbox
        self.mcp_servers = mcp_servers(setup.task, setup.choices)
        self._diff: tuple[Changes, bytes] | None = None
        self._user = setup.task.config.agent.user or sandbox.image.user
        name = self._user.partition(":")[0]
        if name != "root" and not name.isdigit() and not sandbox.chore(guest.files.has_user, name):
            raise task_error(f"the image has no user {name}")

    def brief(self, context: TrialContext, usual: Assignment) -> Assignment:
        network = self._setup.choices.agents_network(self._task.config)
        surroundings = SURROUNDINGS.format(
            user=f"the user {self._user}",
            directory=self._sandbox.directory,
            network=NO_NETWORK
            if network.is_sealed
            else SOME_NETWORK.format(reach=network.describe()),
        )
        if folder := self._task.config.environment.skills_dir:
            surroundings += SKILLS.format(folder=folder)
        return replace(usual, surroundings=surroundings, answer_path="/logs/agent/answer.txt")

    def run(self, context: TrialContext, step: AgentStep) -> Ended:
        with watching(self._setup, self._sandbox, step.program.files) as watch:
            ended = self._run(step)
            # A disk that is full could not take the program that looks at it.
            is_off = context.interruption.is_set or self._sandbox.session.has_passed_disk
            self._diff = None if is_off else watch.diff()
        return ended

    def _run(self, step: AgentStep) -> Ended:
        """The services that the harness starts live on."""
        sandbox, session, program = self._sandbox, self._sandbox.session, step.program
        variables = dict(program.environment)
        network = self._setup.choices.agents_network(self._task.config)
        if sandbox.own_names and not network.is_sealed:
            variables |= without_proxy(network, sandbox.own_names)
        if self._setup.choices.harness == "oracle":
            variables |= self._setup.put_solution(sandbox)
        else:
            variables["IS_SANDBOX"] = "1"  # Else Claude Code refuses to work as root.
        # A harness is written for our own images: their Python, and their working folder.
        ours = {"python": OWN_PYTHON, "python3": OWN_PYTHON, "/output": sandbox.directory}
        command = list(program.command)
        if command[:-1] != THIS_PYTHON:
            command = [ours.get(word, word) for word in command]
        program = replace(program, command=command, environment=variables)
        sandbox.ours = {p: hashlib.sha256(text).hexdigest() for p, text in program.files.items()}
        if sandbox.renew_storage():
            raise task_error(f"its own set-up {sandbox.past_storage}")
        session.serve_with(sandbox.keys.hidden_from_model(step.serve))
        number = session.start(sandbox.placed(program, self._user))
        ended = sandbox.without_keys(session.wait(number, step.clock, step.stop))
        sandbox.serve(network)  # For what it has left running, which loses only the model.
        if sandbox.renew_storage():  # So it was stopped, and `finish` says why.
            return replace(ended, exit_code=None)
        return ended

    def finish(self, context: TrialContext, ending: TrialEnded) -> Finished:
        context.events.add(AGENT_ENDED, status=ending.status)
        if self._diff:
            self._diff[0].save(context.folder, self._diff[1])
        if ending.status.is_retried:
            return Finished(ending)
        verification = Verification(self._setup, self._sandbox, context.folder)
        try:
            return Finished(ending, verdict=verification.after(ending))
        except TrialEnded as late:
            if late.status.is_retried:
                raise
            return Finished(late, verdict=with_changes(Verdict(0.0, late.reason), context.folder))
