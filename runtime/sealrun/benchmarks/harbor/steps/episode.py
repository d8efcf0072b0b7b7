"""One trial of a task with steps: an episode for each, in one sandbox, and their joint verdict."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import fsum, inf
from pathlib import Path

from sealrun.benchmarks.base import AgentStep, Episode, Finished, Terms, TrialContext
from sealrun.benchmarks.harbor.episode import TaskEpisode
from sealrun.benchmarks.harbor.sandbox.residue import Residue
from sealrun.benchmarks.harbor.sandbox.setup import TaskSetup
from sealrun.benchmarks.harbor.sandbox.task_sandbox import ChoreFailed, TaskSandbox, task_error
from sealrun.benchmarks.harbor.steps.handover import hand_over, witness_of_set_up
from sealrun.benchmarks.harbor.verification.entering import enter
from sealrun.benchmarks.harbor.verification.verdict import HISTORY_FILE
from sealrun.benchmarks.harbor.verification.verifier import Outcome
from sealrun.core.aliases import Json
from sealrun.core.scores import Verdict
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.text import printable
from sealrun.sandbox.session.session import Ended
from sealrun.store.evidence import CHANGED_FILES, FAILED_TESTS, MAX_NAMES
from sealrun.store.record import read_calls
from sealrun.store.steps import STEP_RESULTS, STEP_STARTED, STEPS_FOLDER, StepResult
from sealrun_agents.base import Assignment

Rewards = Mapping[str, float]


def joint_rewards(strategy: str, steps: Sequence[Rewards]) -> dict[str, float]:
    """As Harbor: a missing key counts as 0, and `final` is the last step that ran."""
    counted = steps[-1:] if strategy == "final" else steps
    names = dict.fromkeys(name for rewards in counted for name in rewards) or ["reward"]
    return {name: fsum(each.get(name, 0) for each in counted) / len(counted) for name in names}


def falls_short(rewards: Rewards, least: float | Rewards | None) -> bool:
    wanted = {"reward": least} if isinstance(least, int | float) else least or {}
    return any(rewards.get(name, -inf) < value for name, value in wanted.items())


class SteppedEpisode(Episode):
    def __init__(
        self, whole: TaskSetup, sandbox: TaskSandbox, needs_loader: bool, scratch: Path
    ) -> None:
        self._scratch = scratch
        self._task = whole.task
        self._sandbox = sandbox
        self._needs_loader = needs_loader
        self._results: list[StepResult] = []
        self._verdicts: list[Verdict] = []
        self._begin(whole.at(0), 0)
        try:
            self._episode = self._entered()
        except TrialEnded as failure:
            raise self._in_this_step(failure) from None

    def brief(self, context: TrialContext, usual: Assignment) -> Assignment:
        return self._episode.brief(context, replace(usual, prompt=self._setup.task.instruction))

    def run(self, context: TrialContext, step: AgentStep) -> Ended:
        self._results[-1].started = time.time()
        earlier = self._sandbox.ours
        ended = self._episode.run(context, step)
        self._sandbox.ours = {**earlier, **self._sandbox.ours}
        return ended

    def next_terms(self, last: Terms) -> Terms:
        choices, config = self._setup.choices, self._setup.task.config
        return replace(
            last, limits=choices.limits_of(config), network=choices.agents_network(config)
        )

    def finish(self, context: TrialContext, ending: TrialEnded) -> Finished:
        self._results[-1].agent_ended = time.time()
        try:
            return self._finish(context, ending)
        except TrialEnded as failure:
            raise self._in_this_step(failure) from None

    def report(self) -> Json:
        return {STEP_RESULTS: [result.model_dump(mode="json") for result in self._results]}

    def _finish(self, context: TrialContext, ending: TrialEnded) -> Finished:
        setup, sandbox, result = self._setup, self._sandbox, self._results[-1]
        assert setup.task.step
        folder = context.folder / STEPS_FOLDER / result.name
        folder.mkdir(parents=True)
        finished = self._episode.finish(replace(context, folder=folder), ending)
        if not finished.verdict:
            raise finished.ending
        if not setup.number and (folder / HISTORY_FILE).exists():
            (folder / HISTORY_FILE).rename(context.folder / HISTORY_FILE)
        self._record(finished.ending, finished.verdict)
        if not setup.residue or falls_short(result.rewards or {}, setup.task.step.min_reward):
            return self._joint()
        if sandbox.session.has_passed_disk:
            return self._forfeited()
        self._begin(setup.at(setup.number + 1), len(read_calls(context.folder, salvage=True)))
        return self._go_on(setup, setup.residue, finished.ending)

    def _go_on(self, last: TaskSetup, residue: Residue, ending: TrialEnded) -> Finished:
        try:
            hand_over(last, self._sandbox, residue)
            problem, is_clear = self._problem_in_entering(), True
        except ChoreFailed as error:
            problem, is_clear = str(error), False
        if problem and not (witness := witness_of_set_up(self._setup, self._sandbox)):
            raise task_error(problem)
        if problem and is_clear:  # The failure may have been a passing one.
            problem = self._problem_in_entering()
        if not problem:
            return Finished(ending, has_next_step=True)
        blame = f"it could not be set up, though it can after {witness}: {problem}"
        self._record(TrialEnded(Status.NO_ANSWER, blame), Verdict(0.0, blame))
        return self._forfeited()

    def _problem_in_entering(self) -> str | None:
        try:
            self._episode = self._entered()
        except TrialEnded as failure:
            if failure.status is not Status.TASK_ERROR:
                raise
            return failure.reason
        return None

    def _begin(self, setup: TaskSetup, first_call: int) -> None:
        task, name = setup.task, setup.task.own_path.name
        self._results.append(StepResult(name=name))
        setup.events.add(STEP_STARTED, step=name, prompt=task.instruction, first_call=first_call)
        is_last = len(self._results) == len(self._task.steps)
        residue = (
            None if is_last else Residue(task, self._sandbox, self._scratch, setup.room.spec.shared)
        )
        self._setup = replace(setup, residue=residue)

    def _entered(self) -> TaskEpisode:
        enter(self._setup, self._sandbox, self._needs_loader)
        episode = TaskEpisode(self._setup, self._sandbox)
        self.mcp_servers = episode.mcp_servers
        return episode

    def _record(self, ending: TrialEnded, verdict: Verdict) -> None:
        result = self._results[-1]
        result.status, result.reason = ending.status, printable(ending.reason, 2000)
        result.score, result.explanation = verdict.score, verdict.explanation
        result.rewards = verdict.details.get("rewards", {})
        result.verified, result.ended = verdict.details.get("verified"), time.time()
        self._verdicts.append(verdict)

    def _in_this_step(self, failure: TrialEnded) -> TrialEnded:
        result = self._results[-1]
        result.status, result.reason = failure.status, printable(failure.reason, 2000)
        return TrialEnded(failure.status, f"step {result.name}: {failure.reason}", failure.cause)

    def _forfeited(self) -> Finished:
        """Else an agent could keep a good mean by making the harder steps impossible."""
        self._setup.events.note("The steps that an agent had made impossible counted as 0")
        return self._joint(len(self._task.steps) - len(self._results))

    def _joint(self, forfeited: int = 0) -> Finished:
        results, strategy = self._results, self._task.config.multi_step_reward_strategy
        rewards = joint_rewards(strategy, [r.rewards or {} for r in results] + [{}] * forfeited)
        told = [f"Step {result.name}: {result.explanation}." for result in results]
        if unreached := [step.own_path.name for step in self._task.steps[len(results) :]]:
            why = "and counted as 0" if forfeited else "since that is under its min_reward"
            told.append(f"Not run, {why}: {', '.join(unreached)}.")
        flags = {flag for each in self._verdicts for flag in each.details.get("tampering", ())}
        named = {
            key: list({n: None for v in self._verdicts for n in v.details.get(key, ())})[:MAX_NAMES]
            for key in (FAILED_TESTS, CHANGED_FILES)
        }
        verdict = Verdict(
            min(max(Outcome(rewards).score, 0.0), 1.0),
            printable(" ".join(told), 4000),
            other_scores={name: value for name, value in rewards.items() if name != "reward"},
            details={"rewards": rewards, "strategy": strategy, "tampering": sorted(flags), **named},
        )
        first = next((r for r in results if r.status is not Status.SUBMITTED), None)
        if first:
            return Finished(
                TrialEnded(first.status, f"step {first.name}: {first.reason}"), None, verdict
            )
        return Finished(TrialEnded(Status.SUBMITTED, ""), verdict=verdict)
