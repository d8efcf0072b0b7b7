"""Sealrun's public API: the names in `__all__`. Every module below this one is internal."""

from importlib import import_module

TYPE_CHECKING = False  # Importing typing would delay the command's handling of Ctrl-C.
if TYPE_CHECKING:
    from sealrun.api import evaluate, fork, load_settings, merge, replay, run, score, status
    from sealrun.benchmarks.base import Benchmark, Case, Episode, Task, ToolReply, TrialContext
    from sealrun.benchmarks.snippets import CodeRun
    from sealrun.benchmarks.text.qa import read_answer
    from sealrun.core.errors import UserError
    from sealrun.core.scores import EpisodeResult, Protocol, Verdict
    from sealrun.core.settings.schema import Limits, ModelSettings, Prices, RunSettings
    from sealrun.core.statuses import Status, TrialEnded
    from sealrun.report.compare.comparison import compare_runs
    from sealrun.report.compare.figures import Comparison
    from sealrun.report.viewer.site import write_report
    from sealrun.runs.report import Report
    from sealrun.runs.rollouts.future import Rollout
    from sealrun.runs.rollouts.rollouts import Rollouts
    from sealrun.store.summaries import RunSummary
    from sealrun_agents.base import (
        Assignment,
        ContainerHarness,
        HostHarness,
        Launch,
        Payload,
        Services,
    )
    from sealrun_agents.program import briefed_launch
    from sealrun_data.errors import DataError

__all__ = [
    "Assignment",
    "Benchmark",
    "Case",
    "CodeRun",
    "Comparison",
    "ContainerHarness",
    "DataError",
    "Episode",
    "EpisodeResult",
    "HostHarness",
    "Launch",
    "Limits",
    "ModelSettings",
    "Payload",
    "Prices",
    "Protocol",
    "Report",
    "Rollout",
    "Rollouts",
    "RunSettings",
    "RunSummary",
    "Services",
    "Status",
    "Task",
    "ToolReply",
    "TrialContext",
    "TrialEnded",
    "UserError",
    "Verdict",
    "briefed_launch",
    "compare_runs",
    "evaluate",
    "fork",
    "load_settings",
    "merge",
    "read_answer",
    "replay",
    "run",
    "score",
    "status",
    "write_report",
]

# Searched in this order, on first use, so that `runtime --help` imports none of them.
_HOMES = (
    "sealrun_data.errors",
    "sealrun.core.scores",  # Before the harness contract, which imports another Protocol.
    "sealrun_agents.base",
    "sealrun_agents.program",
    "sealrun.benchmarks.base",
    "sealrun.benchmarks.text.qa",
    "sealrun.core.settings.schema",
    "sealrun.api",
    "sealrun.report.compare.comparison",
    "sealrun.report.viewer.site",
    "sealrun.runs.rollouts.rollouts",
)


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(home), name):
            return getattr(module, name)
    raise AttributeError(f"module 'sealrun' has no attribute '{name}'")
