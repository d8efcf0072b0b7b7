"""Works through one or more runs: feeds their jobs to a pool, halts on a fault, and sums up."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from queue import Empty, SimpleQueue

from sealrun.core.control import Control
from sealrun.core.errors import UserError, system_problem
from sealrun.runs.agent.trust import remember
from sealrun.runs.execute import Run
from sealrun.runs.open_files import trials_that_fit
from sealrun.runs.plan import Job
from sealrun.runs.pool import Pool
from sealrun.runs.report import Report
from sealrun.runs.watcher import Watcher
from sealrun.sandbox.backend import NoRoom
from sealrun.store.attempt import Attempt
from sealrun.store.summaries import RunSummary

INTERRUPT_PATIENCE = 2.0
SIGNAL_INTERVAL = 0.2  # Python sees a signal that another thread got only when the main one wakes.
NO_THREADS = "The system allows no more threads. Raise `ulimit -u`, or lower --concurrency."


class JobSource:
    """Takes turns among the runs' plans, so that a provider's bad hour hits them all alike."""

    def __init__(self, runs: Sequence[Run]) -> None:
        turns = zip_longest(*([(run, job) for job in run.plan.jobs] for run in runs))
        jobs = [pair for turn in turns for pair in turn if pair]
        self.count = len(jobs)
        # Free work goes before any halt.
        self._left = deque(sorted(jobs, key=lambda pair: not pair[1].only_score))

    def draw(self) -> tuple[Run, Job] | None:
        """Asked only when there is room. The work ends on a None with no job under way."""
        return self._left.popleft() if self._left else None

    def see(self, run: Run, attempt: Attempt) -> None:
        """Each result, before the next draw. A fixed plan has no use for it."""


def work_through(
    folder: Path,
    runs: Sequence[Run],
    control: Control,
    watcher: Watcher,
    make_source: type[JobSource] = JobSource,
) -> Report:
    source = make_source(runs)
    for run in runs:
        begin_in_folder(run)
    size = trials_that_fit(min(runs[0].plan.loaded.settings.concurrency, source.count))
    try:
        watcher.planned(runs)
        watcher.started(folder, source.count)
        Feeder(source, Pool(size, watcher.began), control, watcher).work()
    except KeyboardInterrupt:
        control.interrupt()
    finally:  # Whatever stopped the work, what was paid for is summed up.
        try:
            summaries = _sum_up(runs, control)
        except KeyboardInterrupt:
            control.interrupt()
            summaries = _sum_up(runs, control)
        watcher.stopped()
    ending = control.halt_reason, control.needs_fixing, control.interrupted
    if not any(run.manifest.race for run in runs):
        return Report(folder, summaries, *ending)
    from sealrun.report.compare.decisions import read_decisions

    return Report(folder, summaries, *ending, decisions=read_decisions(folder))


def begin_in_folder(run: Run) -> None:
    run.folder.write_manifest(run.manifest)
    if kept := run.plan.loaded.kept:
        kept.write(run.folder.path)
        remember(kept.index)
    is_finished = not (run.plan.jobs or run.manifest.rollouts)
    run.folder.remove_leftovers(run.history, is_finished=is_finished)


def _sum_up(runs: Sequence[Run], control: Control) -> list[RunSummary]:
    summaries = [run.summary() for run in runs]
    try:
        for run, summary in zip(runs, summaries, strict=True):
            run.write_summary(summary)
    except OSError as error:
        control.halt(str(system_problem(error)), needs_fixing=True)
    return summaries


class Feeder:
    """Keeps the pool full and no fuller, so that the source knows all it can at each draw."""

    def __init__(self, source: JobSource, pool: Pool, control: Control, watcher: Watcher) -> None:
        self._source = source
        self._pool = pool
        self._control = control
        self._watcher = watcher
        self._under_way = 0
        self._done: SimpleQueue[tuple[Run, Future[Attempt]]] = SimpleQueue()
        self._bugs: list[BaseException] = []

    def work(self) -> None:
        """An internal error is raised only once the other jobs, which are paid for, have ended."""
        try:
            self._fill()
            while self._under_way:
                with suppress(Empty):
                    self._settle(*self._done.get(timeout=SIGNAL_INTERVAL))
                    self._fill()
        except KeyboardInterrupt:
            self._control.interrupt()
        finally:
            self._pool.close(INTERRUPT_PATIENCE)
        while not self._done.empty():
            self._settle(*self._done.get())
        if self._bugs and not self._control.interrupted:
            raise self._bugs[0]

    def _fill(self) -> None:
        while self._under_way < self._pool.size and not self._control.interrupted:
            if not (drawn := self._source.draw()):
                return
            if drawn[1].only_score or self._control.may_spend():
                with halting_on_failure(self._control, self._bugs):
                    self._submit(*drawn)

    def _submit(self, run: Run, job: Job) -> None:
        self._pool.submit(run, job).add_done_callback(lambda done: self._done.put((run, done)))
        self._under_way += 1

    def _settle(self, run: Run, done: Future[Attempt]) -> None:
        self._under_way -= 1
        with halting_on_failure(self._control, self._bugs):
            self._source.see(run, done.result())
            self._watcher.finished(done.result())


@contextmanager
def halting_on_failure(control: Control, bugs: list[BaseException]) -> Iterator[None]:
    try:
        yield
    except NoRoom:  # The run halted while this job waited for room.
        pass
    except OSError as error:
        control.halt(str(system_problem(error)))
    except UserError as error:
        control.halt(str(error), needs_fixing=True)
    except (Exception, SystemExit) as error:
        if "can't start new thread" in str(error):  # Python gives it no class or number.
            control.halt(NO_THREADS, needs_fixing=True)
        else:
            control.halt("An internal error stopped the run.")
            bugs.append(error)
