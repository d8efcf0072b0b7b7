import threading

import pytest

from sealrun.core import clock as clocks
from sealrun.core.clock import READING_INTERVAL, Clock
from sealrun.core.stop import Stop


@pytest.fixture
def now(monkeypatch):
    time = [0.0]
    monkeypatch.setattr(clocks, "awake_time", lambda: time[0])
    return time


def test_a_watcher_sleeps_until_the_time_could_first_be_up(now):
    (clock := Clock(100)).start()
    now[0] = 10
    with clock.paused():
        now[0] = 1000
        assert clock.patience() == 90
    failing = clock.begin_wait()
    now[0] += 500
    clock.end_wait(failing, counts=False)
    assert clock.patience() == 90
    silent = clock.begin_wait()
    now[0] += 60
    assert (clock.remaining(), clock.patience()) == (90, 30)
    now[0] += 60
    assert clock.patience() == READING_INTERVAL
    clock.hear(silent)
    assert clock.patience() == 0


@pytest.mark.parametrize("by_charge", [True, False])
def test_a_charge_or_a_stop_wakes_a_watcher(monkeypatch, by_charge):
    clock, stop, asleep, readings = Clock(3600), Stop(), threading.Event(), []

    def patience():
        readings.append(Clock.patience(clock))
        asleep.set()
        return readings[-1]

    monkeypatch.setattr(clock, "patience", patience)
    (watcher := threading.Thread(target=clock.run_out, args=(stop,), daemon=True)).start()
    assert asleep.wait(60)
    clock.charge(3600) if by_charge else stop.set()
    watcher.join(60)
    assert not watcher.is_alive() and readings == ([3600, 0] if by_charge else [3600])
