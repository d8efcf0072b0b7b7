"""What all the trials of a run have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from sealrun.benchmarks.base import AGENT, AgentStep, Task, Terms
from sealrun.core.control import Control
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.meter.meter import FindProvider, Steer
from sealrun.network.policy import Policy
from sealrun.runs.load import Loaded
from sealrun.runs.trial.environment import Environment
from sealrun.sandbox.backend import Resources, Spec
from sealrun.store.forks import Fork


@dataclass(frozen=True)
class TrialSetup:
    loaded: Loaded
    environment: Environment | None  # None for a harness on the host.
    find_provider: FindProvider | None  # None in a replay.
    control: Control
    # How `runtime shell` gets in beside the agent.
    adapt: Callable[[AgentStep, Spec], AgentStep] = lambda step, spec: step
    steer: Steer | None = None  # How a pool of rollouts follows its trainer's weights.
    fork: Fork | None = None

    @property
    def tasks_model(self) -> ModelSettings:
        return self.fork.tasks_model if self.fork else self.loaded.settings.model

    def usual_terms(self, task: Task) -> Terms:
        settings = self.loaded.settings
        limits, image = settings.limits, self.environment and self.environment.image
        size = Resources(limits.memory, limits.cpus, limits.pids, output_bytes=limits.output_size)
        sandboxes = {AGENT: Spec(image, size, task.inputs)} if image else {}
        return Terms(limits, Policy.chosen_in(settings), sandboxes)
