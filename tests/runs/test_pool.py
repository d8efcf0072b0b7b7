"""The pool and its feeder, with a stand-in for the run whose trials they do."""

import sys
import threading
from types import SimpleNamespace

import pytest

from sealrun.core.control import Control
from sealrun.core.errors import UserError
from sealrun.runs.plan import Job
from sealrun.runs.pool import Pool
from sealrun.runs.watcher import Watcher
from sealrun.runs.work import NO_THREADS, Feeder, JobSource


def run_of(count, trial):
    jobs = [Job(None, epoch) for epoch in range(count)]
    return SimpleNamespace(plan=SimpleNamespace(jobs=jobs), execute=lambda job, _: trial(job.epoch))


def feed(source, size, control):
    Feeder(source, Pool(size, None), control, Watcher()).work()


def test_a_pool_outlives_a_failure_and_skips_what_was_cancelled():
    gate, pool = threading.Event(), Pool(1, None)
    run = run_of(4, lambda epoch: gate.wait() and 6 // epoch)
    failed, cancelled, done = (pool.submit(run, job) for job in run.plan.jobs[:3])
    assert cancelled.cancel()
    gate.set()
    assert done.result() == 3 and isinstance(failed.exception(), ZeroDivisionError)
    assert pool.submit(run, run.plan.jobs[3]).result() == 2
    pool.close(10)


def test_a_source_can_end_the_work_on_what_it_has_seen():
    class UntilFive(JobSource):
        def see(self, run, attempt):
            if attempt == 5:
                self._left.clear()

    begun, control = [], Control()
    feed(UntilFive([run_of(100, lambda epoch: begun.append(epoch) or epoch)]), 1, control)
    assert begun == [0, 1, 2, 3, 4, 5] and control.halt_reason is None


@pytest.mark.parametrize(
    ("error", "reason"),
    [(UserError("Fix it."), "Fix it."), (RuntimeError("can't start new thread"), NO_THREADS)],
)
def test_a_fault_halts_the_run_before_another_job_begins(error, reason):
    begun, control = [], Control()

    def trial(epoch):
        begun.append(epoch)
        raise error

    feed(JobSource([run_of(100, trial)]), 1, control)
    assert (begun, control.halt_reason, control.needs_fixing) == ([0], reason, True)


def test_an_internal_error_is_raised_after_the_jobs_under_way():
    ended, control = [], Control()

    def trial(epoch):
        if epoch == 2:
            raise KeyError
        control.halting.wait()
        ended.append(epoch)

    with pytest.raises(KeyError):
        feed(JobSource([run_of(100, trial)]), 3, control)
    assert sorted(ended) == [0, 1] and not control.interrupted


def test_a_large_pool_slows_thread_switches_only_while_it_is_open():
    usual, pool = sys.getswitchinterval(), Pool(300, None)
    seen = [pool.call(sys.getswitchinterval).result() for _ in range(301)]
    pool.close(10)
    assert (seen[0], seen[-1]) == pytest.approx((usual, 0.05), rel=0.01)
    assert sys.getswitchinterval() == pytest.approx(usual, rel=0.01)


def test_pools_that_overlap_leave_the_usual_interval_in_any_order():
    usual, pools = sys.getswitchinterval(), [Pool(100, None), Pool(100, None)]
    for pool in pools * 100:
        pool.call(int).result()
    seen = []
    for pool in pools:
        seen.append(sys.getswitchinterval())
        pool.close(10)
    assert [*seen, sys.getswitchinterval()] == pytest.approx([0.04, 0.02, usual], rel=0.01)
