"""`runtime shell`: a real trial, held at one turn, with a shell beside its agent.

It runs into a temporary folder, with no provider, and is interrupted when the shell ends.
"""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sealrun.benchmarks.base import AgentStep
from sealrun.core.aliases import Json
from sealrun.core.clock import Clock
from sealrun.core.control import Control, in_background
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings
from sealrun.core.stop import Stop
from sealrun.gateway.meter.meter import AGENT
from sealrun.runs.execute import Run, prepare
from sealrun.runs.load import load
from sealrun.runs.plan import Plan, plan_run, with_versions_of
from sealrun.runs.replies import Replies
from sealrun.runs.resume.identity import case_digest, identity_changes
from sealrun.runs.stored.loading import load_stored
from sealrun.runs.stored.one_trial import read_trial
from sealrun.runs.watcher import Watcher
from sealrun.sandbox.backend import Backend, Spec
from sealrun.sandbox.session.stream import SandboxError
from sealrun.sandbox.terminal import Terminal, with_terminal
from sealrun.store.attempt import Attempt
from sealrun.store.folder import RunFolder
from sealrun.store.forks import Fork
from sealrun.store.played import Past, up_to
from sealrun.store.record import Call, RecordedReplies, read_calls
from sealrun_agents.base import ContainerHarness

log = logging.getLogger(__name__)

CLOSING_PATIENCE = 10.0


class _UpToATurn(RecordedReplies, Replies):
    """Serves these calls' replies, and holds the agent at the next call.

    Unlike a replay, it goes on past a request that differs: a timestamp in a tool's output should
    not keep anyone from the turns after it.
    """

    def __init__(self, calls: Sequence[Call], attempt: Path) -> None:
        super().__init__()
        self.is_held = Stop()
        self.is_over = threading.Event()
        self.first_difference: int | None = None
        self._past = Past.played_in(attempt, calls)
        self._left = [c for c in calls if c.ending and c.number not in self._past.legs]
        self._turns = {c.number: n for n, c in enumerate(_turns_in(calls), 1)}
        self._lock = threading.Lock()

    @property
    def turns_left(self) -> int:
        return sum(call.role == AGENT for call in self._left)

    def for_trial(self, attempts: Sequence[Attempt], volatile: Sequence[str]) -> RecordedReplies:
        return self

    def past(self, run: Path, fork: Fork) -> Past:
        return self._past

    def take(self, key: str) -> Json | None:
        with self._lock:
            if self._left:
                call = next((call for call in self._left if call.key == key), self._left[0])
                self._left.remove(call)
                if call.key != key and not self.first_difference:
                    self.first_difference = self._turns.get(call.number)
                return call.ending
        self.is_held.set()
        self.is_over.wait()
        return None


@contextmanager
def shell_in_task(settings: RunSettings, backend: Backend) -> Iterator[Terminal]:
    """The sandbox as the harness would get it. The harness is not started."""
    loaded = load(settings, backend)
    if not isinstance(loaded.harness, ContainerHarness):
        loaded = load(
            settings.model_copy(update={"harness": "react", "harness_options": {}}), backend
        )
    plan = plan_run(loaded)
    if (count := len(plan.manifest.tasks)) > 1:
        raise UserError(f"That names {count} tasks, and a shell needs one.")
    with _held_trial(plan, None, Watcher()) as terminal:
        yield terminal


@contextmanager
def shell_in_run(
    path: Path,
    trial: tuple[str, int],
    turn: int | None,
    changes: Json,
    backend: Backend,
    watcher: Watcher,
    trust_code: bool = False,
) -> Iterator[Terminal]:
    """The sandbox once the agent has acted on its reply of that turn. Default: its last."""
    id, folder = trial[0], RunFolder(path)
    stored, _, attempt = read_trial(path, trial)
    calls = up_to(turn, read_calls(attempt.folder))
    changes = changes | {"tasks": (id,), "limit": None, "shard": None}
    loaded = load_stored(folder, stored.settings.model_copy(update=changes), backend, trust_code)
    if not isinstance(loaded.harness, ContainerHarness):
        raise UserError(
            f"The {loaded.harness.name} harness has no sandbox to stand in. For the task's own, "
            f"use `runtime shell {stored.settings.benchmark}/{id}`."
        )
    plan = with_versions_of(plan_run(loaded), stored)
    plan.manifest.fork = stored.fork
    changed = identity_changes(stored.identity, plan.manifest.identity)
    if case_digest(loaded.cases[id], None) != attempt.header.task_digest:
        changed.append("the task itself")
    if changed:
        log.warning("Changed since the run: %s.", "; ".join(changed))
    with _held_trial(plan, _UpToATurn(calls, attempt.folder), watcher) as terminal:
        yield terminal


def _turns_in(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.role == AGENT]


@contextmanager
def _held_trial(plan: Plan, played: _UpToATurn | None, watcher: Watcher) -> Iterator[Terminal]:
    """With nothing to play, the agent is not started."""
    control, terminal, replies = Control(), Terminal(), played or _UpToATurn((), Path())

    def add_terminal(step: AgentStep, spec: Spec) -> AgentStep:
        """The agent's limits would end the shell too, so only the interrupt stops this step."""
        return AgentStep(
            with_terminal(step.program, spec.python, start_it=played is not None),
            partial(terminal.serve, others=step.serve),
            Clock(math.inf),
            control.interruption,
        )

    with ExitStack() as stack:
        stack.callback(plan.loaded.benchmark.close)
        prepared = prepare(replace(plan, jobs=plan.jobs[:1]), None, control)
        prepared = replace(prepared, setup=replace(prepared.setup, adapt=add_terminal))
        folder = stack.enter_context(
            TemporaryDirectory(prefix="sealrun-shell-", ignore_cleanup_errors=True)
        )
        run = Run(prepared, RunFolder(Path(folder)))
        trial = in_background(
            lambda: run.execute(replace(plan.jobs[0], replies=replies), watcher.began)
        )
        stack.callback(wait, [trial], CLOSING_PATIENCE)
        stack.callback(replies.is_over.set)
        stack.callback(control.interrupt)
        try:
            ready = Stop(terminal.agent_has_exited, replies.is_held)
            if ready.wait_for(trial) and not ready.is_set:
                raise UserError(f"No shell could be opened: {trial.result().result.reason}")
        finally:
            watcher.stopped()
        terminal.is_connected.wait(CLOSING_PATIENCE)  # It is served on another thread than calls.
        if replies.first_difference:
            log.warning(
                "Before turn %d the agent saw something other than in the run, so its files may "
                "differ too. The recorded replies were used all the same.",
                replies.first_difference,
            )
        if replies.turns_left:
            log.warning("The agent exited early. Turns not replayed: %d.", replies.turns_left)
        try:
            yield terminal
        except SandboxError as error:
            raise UserError(f"{str(error).capitalize()}.") from None
