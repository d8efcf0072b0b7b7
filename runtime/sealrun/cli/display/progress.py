"""A run's progress on stderr: a bar on a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from datetime import timedelta
from pathlib import Path

from sealrun.cli.display.results import note, stderr
from sealrun.cli.display.terminal import signs_of_life
from sealrun.core.control import in_background
from sealrun.core.rounding import percent
from sealrun.core.text import dollars, printable
from sealrun.runs.execute import Run
from sealrun.runs.watcher import Watcher
from sealrun.store.attempt import Attempt
from sealrun.store.folder import TrialKey
from sealrun.store.metrics import range_text

LOG_INTERVAL = 10.0
DRAW_INTERVAL = 0.25


class _Bill:
    """What one run has paid, and is heading for at the mean price of its finished trials."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.may_stop_early = run.plan.loaded.settings.until_decided
        self._to_run = {(j.case.task.id, j.epoch) for j in run.plan.jobs if not j.only_score}
        self._counted: dict[TrialKey, tuple[float, float, int, int]] = {}
        self.paid = self._of_finished = 0.0
        self._finished = self._unpriced = 0
        for trial in run.history:
            self._count(trial)

    def see(self, attempt: Attempt) -> None:
        if attempt.folder.parents[2] == self._run.folder.path:
            self._to_run.discard(trial := (attempt.header.task_id, attempt.header.epoch))
            self._count(trial)

    def projected(self) -> float | None:
        if self._unpriced or (self._to_run and not self._finished):
            return None
        return self.paid + self._of_finished / max(1, self._finished) * len(self._to_run)

    def _count(self, trial: TrialKey) -> None:
        results = [attempt.result for attempt in self._run.history[trial]]
        last, is_final = results[-1], results[-1].status.is_final
        used = (last.usage, last.task_model_usage, last.judge_usage) if is_final else ()
        before = self._counted.get(trial, (0, 0, 0, 0))
        now = self._counted[trial] = (
            sum(result.paid.known_cost for result in results),
            sum(usage.known_cost for usage in used),
            is_final,
            sum(usage.unpriced_calls for usage in used),
        )
        self.paid += now[0] - before[0]
        self._of_finished += now[1] - before[1]
        self._finished += now[2] - before[2]
        self._unpriced += now[3] - before[3]


class _Bar:
    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TextColumn
        from rich.table import Column

        self._progress = Progress(
            BarColumn(10),
            # It wraps, since a range that is cut short reads as another figure.
            TextColumn("{task.description}", markup=False, table_column=Column()),
            console=stderr,
            transient=True,
            auto_refresh=False,
        )
        self._task = self._progress.add_task("")
        self._has_news, self._is_over = threading.Event(), threading.Event()
        self._drawing: Future[None] | None = None

    def start(self, total: int, line: str) -> None:
        self._progress.update(self._task, total=total, description=line)
        self._is_over.clear()
        self._progress.start()
        self._drawing = in_background(self._draw)

    def show(self, done: int, line: str) -> None:
        self._progress.update(self._task, completed=done, description=line)
        self._has_news.set()

    def stop(self) -> None:
        if self._drawing:
            self._is_over.set()
            self._has_news.set()
            wait([self._drawing], 1)
        self._progress.stop()

    def _draw(self) -> None:
        """Only when the line has changed, so that a run that waits costs nothing."""
        while self._has_news.wait() and not self._is_over.is_set():
            self._has_news.clear()
            self._progress.refresh()
            if self._is_over.wait(DRAW_INTERVAL):
                return


class ProgressBar(Watcher):
    def __init__(self) -> None:
        self._bar = _Bar() if stderr.is_terminal else None
        self._lock = threading.Lock()
        self._total = self._done = self._failed = self._tokens = 0
        self._in_score = self._scored = 0  # Of whole runs, with what a resume keeps.
        self._points = self._started = self._logged = 0.0
        self._line = ""
        self._running: list[Attempt] = []
        self._bills: list[_Bill] = []

    def planned(self, runs: Sequence[Run]) -> None:
        if not any(run.plan.jobs for run in runs):
            return
        self._bills = [_Bill(run) for run in runs]
        for run in runs:
            to_do = {(job.case.task.id, job.epoch) for job in run.plan.jobs}
            with_reference = {task.id for task in run.manifest.tasks if task.has_reference}
            for trial in (trial for trial in run.manifest.trials() if trial[0] in with_reference):
                self._in_score += 1
                if trial not in to_do and run.history.get(trial):
                    self._add(run.history[trial][-1].result.score)

    def started(self, folder: Path, jobs: int) -> None:
        note(f"Run folder: {folder}. Trials to do: {jobs}.")
        self._total = jobs
        self._started = self._logged = time.monotonic()
        self._line = f"0/{jobs}"
        if self._bar:
            self._bar.start(jobs, self._line)
        signs_of_life.describe = self._describe

    def began(self, run: Run, attempt: Attempt) -> None:
        with self._lock:
            self._running.append(attempt)

    def finished(self, attempt: Attempt) -> None:
        result = attempt.result
        with self._lock:
            self._running = [other for other in self._running if not other.saved]
            self._done += 1
            self._add(result.score)
            self._failed += not result.status.is_final
            self._tokens += result.usage.tokens
            for bill in self._bills:
                bill.see(attempt)
            now = time.monotonic()
            left = (now - self._started) / self._done * (self._total - self._done)
            self._line = line = (
                f"{self._done}/{self._total}  score {self._score()}  unscored {self._failed}  "
                f"tokens {self._tokens:,}  {self._cost()}time left {timedelta(seconds=round(left))}"
            )
            if self._bar:
                self._bar.show(self._done, line)
            elif now - self._logged > LOG_INTERVAL or self._done == self._total:
                self._logged = now
                note(line)

    def stopped(self) -> None:
        if self._bar:
            self._bar.stop()

    def _add(self, score: float | None) -> None:
        self._scored += score is not None
        self._points += score or 0

    def _score(self) -> str:
        so_far = percent(self._points / self._scored) if self._scored else "-"
        if (unscored := self._in_score - self._scored) <= 0:
            return so_far
        ends = [(self._points + more) / self._in_score for more in (0, unscored)]
        return f"{so_far} so far, {range_text(ends)} in the end"

    def _cost(self) -> str:
        """Of whole runs, with what earlier launches paid."""
        if not (paid := sum(bill.paid for bill in self._bills)):
            return ""
        totals = [bill.projected() for bill in self._bills]
        total = "unknown" if None in totals else dollars(sum(filter(None, totals)))
        whole = " if undecided" if self._bills[0].may_stop_early else ""
        return f"paid {dollars(paid)}  projected total {total}{whole}  "

    def _describe(self) -> str:
        with self._lock:
            ids = [a.header.task_id for a in self._running if not a.saved]
        return self._line + (f"  running {printable(', '.join(ids), 80)}" if ids else "")
