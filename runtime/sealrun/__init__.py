"""Sealrun's public API: the names in `__all__`. Every module below this one is internal."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sealrun.api import evaluate, load_settings, merge, replay, run, score, status
    from sealrun.batch import Report
    from sealrun.benchmarks.base import Benchmark, Case, Protocol, Task, Verdict
    from sealrun.errors import UserError
    from sealrun.report import Comparison, compare_runs, write_report
    from sealrun.settings import Limits, ModelSettings, Prices, RunSettings
    from sealrun.statuses import Status
    from sealrun.store.summaries import RunSummary
    from sealrun_data.errors import DataError

__all__ = [
    "Benchmark",
    "Case",
    "Comparison",
    "DataError",
    "Limits",
    "ModelSettings",
    "Prices",
    "Protocol",
    "Report",
    "RunSettings",
    "RunSummary",
    "Status",
    "Task",
    "UserError",
    "Verdict",
    "compare_runs",
    "evaluate",
    "load_settings",
    "merge",
    "replay",
    "run",
    "score",
    "status",
    "write_report",
]

# Searched in this order, on first use, so that `runtime --help` imports none of them.
_HOMES = (
    "sealrun_data.errors",
    "sealrun.benchmarks.base",
    "sealrun.settings",
    "sealrun.api",
    "sealrun.report",
)


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(home), name):
            return getattr(module, name)
    raise AttributeError(f"module 'sealrun' has no attribute '{name}'")
