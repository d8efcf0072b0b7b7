"""Works through the jobs of one or more runs under one concurrency limit."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from sealrun.control import Control, in_background
from sealrun.errors import UserError
from sealrun.gateway.provider import Provider
from sealrun.runner import Job, Run
from sealrun.scripted import scripted_server
from sealrun.settings import OPENAI_URL, SCRIPTED_MODEL, ModelSettings, RetrySettings
from sealrun.statuses import TrialEnded
from sealrun.store.attempt import Attempt
from sealrun.store.files import disk_problem
from sealrun.store.summaries import RunSummary

INTERRUPT_PATIENCE = 2.0


@dataclass(frozen=True)
class Report:
    """How a command left its runs."""

    folder: Path
    runs: list[RunSummary]
    stop_reason: str | None = None  # Why it stopped early, if it did.
    needs_fixing: bool = False
    interrupted: bool = False
    replays: list[dict[str, object]] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        if self.interrupted or self.needs_fixing:
            return 130 if self.interrupted else 2
        reproduced = all(replay["reproduced"] for replay in self.replays)
        return 0 if reproduced and all(run.is_complete for run in self.runs) else 1


class Watcher:
    """Told of a batch's progress. This one ignores it."""

    def started(self, folder: Path, jobs: int) -> None:
        pass

    def finished(self, attempt: Attempt) -> None:
        pass

    def stopped(self) -> None:
        pass


class Providers(ExitStack):
    """One client for each model, shared by every run that uses it."""

    def __init__(self, retry: RetrySettings) -> None:
        super().__init__()
        self._retry = retry
        self._lock = threading.Lock()
        self._by_model: dict[str, Provider] = {}

    def find(self, model: ModelSettings) -> Provider:
        key = model.model_dump_json()
        with self._lock:
            if key not in self._by_model:
                if model.name == SCRIPTED_MODEL and model.base_url == OPENAI_URL:
                    bundled = self.enter_context(scripted_server())
                    model = model.model_copy(update={"base_url": bundled, "api_key_env": None})
                self._by_model[key] = Provider(model, self._retry)
            return self._by_model[key]


def interleaved(plans: Sequence[Sequence[Job]]) -> list[Job]:
    """Takes turns among the runs, so that a provider's bad hour hits them all alike."""
    jobs = [job for turn in zip_longest(*plans) for job in turn if job]
    return sorted(jobs, key=lambda job: not job.only_score)  # Free work goes before any halt.


def work_through(
    folder: Path,
    runs: Sequence[Run],
    jobs: Sequence[Job],
    control: Control,
    watcher: Watcher,
    concurrency: int,
) -> Report:
    for run in runs:
        run.folder.write_manifest(run.manifest)
    watcher.started(folder, len(jobs))
    try:
        _run_workers(jobs, concurrency, control, watcher.finished)
    finally:
        watcher.stopped()
    summaries = [run.summary() for run in runs]
    try:
        for run, summary in zip(runs, summaries, strict=True):
            run.write_summary(summary)
    except OSError as error:
        control.halt(str(disk_problem(error)), needs_fixing=True)
    return Report(folder, summaries, control.halt_reason, control.needs_fixing, control.interrupted)


def _run_workers(
    jobs: Sequence[Job], concurrency: int, control: Control, finished: Callable[[Attempt], None]
) -> None:
    waiting = deque(jobs)

    def work() -> None:
        while not control.interrupted:
            try:
                job = waiting.popleft()
            except IndexError:
                return
            try:
                if job.only_score or control.may_spend():
                    finished(job.run.execute(job))
            except TrialEnded:  # The batch halted while this job waited for room.
                continue
            except OSError as error:
                control.halt(str(disk_problem(error)))
            except UserError as error:
                control.halt(str(error), needs_fixing=True)
            except Exception:
                control.halt("An internal error stopped the run.")
                raise

    workers = []
    try:
        for _ in range(min(concurrency, len(jobs))):
            workers.append(in_background(work))
        while wait(workers, 0.2).not_done:
            pass
    except KeyboardInterrupt:
        control.interrupt()
        wait(workers, INTERRUPT_PATIENCE)
        return
    for worker in workers:
        worker.result()
