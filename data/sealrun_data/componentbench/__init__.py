"""ComponentBench's release format: tasks, human references and metadata."""

from sealrun_data.componentbench.release import SAMPLE, Release
from sealrun_data.componentbench.spec import HumanReference, TaskSpec

__all__ = ["SAMPLE", "HumanReference", "Release", "TaskSpec"]
