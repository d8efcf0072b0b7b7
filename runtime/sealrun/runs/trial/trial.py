"""One trial: joins a task, a harness, its sandboxes and the gateway, and says why it stopped."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sealrun.benchmarks.base import Case, Episode, Finished, Terms, TrialContext
from sealrun.core.clock import Clock
from sealrun.core.control import Control
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.stop import Stop
from sealrun.gateway.access import TaskModels
from sealrun.gateway.meter.meter import Meter
from sealrun.runs.trial.agent import Agent
from sealrun.runs.trial.result import result_of
from sealrun.runs.trial.setup import TrialSetup
from sealrun.sandbox.backend import Sandbox
from sealrun.sandbox.session.stream import SandboxError, Signalled
from sealrun.store.attempt import Attempt, Result
from sealrun.store.record import RecordedReplies

IN_FLIGHT_PATIENCE = 1.5
STOP_PATIENCE = 1.0
_AS_IF_KILLED = (
    *(Status.CRASHED, Status.NO_ANSWER, Status.INVALID_ANSWER),
    *(Status.SANDBOX_ERROR, Status.HARNESS_ERROR, Status.TASK_ERROR),
)


def run_trial(
    setup: TrialSetup,
    case: Case[Any],
    terms: Terms,
    sandboxes: Mapping[str, Sandbox],
    attempt: Attempt,
    recorded: RecordedReplies,
) -> Result:
    """An answer comes back as AWAITING_SCORE."""
    started, loaded, control = time.monotonic(), setup.loaded, setup.control
    clock = Clock(terms.limits.timeout)
    meter = Meter(
        attempt.folder,
        terms.limits,
        clock,
        control,
        setup.find_provider,
        recorded,
        loaded.harness.volatile,
        loaded.harness.survives_overflow,
        setup.steer,
    )
    task_models = TaskModels(meter, loaded.models)
    context = TrialContext(
        attempt.folder,
        clock,
        setup.tasks_model,
        meter.complete,
        meter.events,
        stop=Stop(meter.ending, control.interruption),
        interruption=control.interruption,
        halt=partial(control.halt, needs_fixing=True),
        sandboxes=sandboxes,
        serve=task_models.serve,
    )
    meter.events.add("started", prompt=case.task.prompt)
    for note in (note for sandbox in sandboxes.values() for note in sandbox.notes):
        meter.events.note(note)
    episode = Episode()
    try:
        with loaded.benchmark.episode(case, context) as own:
            episode = own or episode
            while True:
                agent = Agent(setup, terms, context, episode, meter, recorded)
                ending = agent.run(episode.brief(context, agent.usual_assignment(case.task)))
                finished = episode.finish(context, ending)
                task_models.require_no_failure()
                if finished.answer is not None:
                    agent.save_answer(finished.answer)
                if not finished.has_next_step:
                    break
                meter.begin_step()
                if own_terms := episode.next_terms(terms):
                    terms = own_terms
                    clock.renew(terms.limits.timeout)
                context = replace(context, stop=Stop(meter.ending, control.interruption))
    except TrialEnded as early:
        finished = Finished(early)
    except Signalled as stop:
        finished = Finished(TrialEnded(Status.STOPPED, str(stop)))
    except SandboxError as error:
        finished = Finished(TrialEnded(Status.SANDBOX_ERROR, str(error)))
    finally:
        meter.close(IN_FLIGHT_PATIENCE)
    if _was_part_of_a_stop(finished, control):
        finished = Finished(TrialEnded(Status.STOPPED, "the run was interrupted"))
    for note in () if finished.ending.status.is_retried else recorded.notes:
        meter.events.note(note)
    meter.events.add("ended", status=finished.ending.status, reason=finished.ending.reason)
    seconds = time.monotonic() - started
    return result_of(loaded, case, attempt, context, meter, finished, episode.report(), seconds)


def _was_part_of_a_stop(finished: Finished, control: Control) -> bool:
    """The signal that interrupts the runner may have reached the trial's processes first."""
    status, verdict = finished.ending.status, finished.verdict
    if status is Status.SANDBOX_ERROR:
        control.interruption.wait(STOP_PATIENCE)
    is_failure = verdict.score < 1 if verdict else status in _AS_IF_KILLED
    return is_failure and control.interrupted
