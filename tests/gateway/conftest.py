from contextlib import ExitStack
from itertools import count

import pytest

import sealrun
from sealrun.core.clock import Clock
from sealrun.core.control import Control
from sealrun.core.settings.schema import RetrySettings
from sealrun.gateway.gateway import Gateway
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.provider.provider import Providers
from sealrun.store.record import RecordedReplies, read_bill
from support import runs


@pytest.fixture
def launch(model, tmp_path):
    """Whole runs of the direct harness, which needs no container."""

    def run(tasks=1, resume=False, **more):
        data = runs.doubling_tasks(tmp_path, tasks)
        settings = runs.settings(model, data, harness="direct", **more)
        return sealrun.run(settings, tmp_path / "run", resume=resume)

    return run


@pytest.fixture
def trial(model, tmp_path):
    """One trial's gateway, as a harness meets it. The trials of a test share their providers."""
    numbers = count()

    def begin(limits=(), control=None, recorded=(), **changes):
        (folder := tmp_path / f"trial_{next(numbers)}").mkdir()
        limits = sealrun.Limits(max_turns=0, **dict(limits))
        clock, control = Clock(limits.timeout), control or Control()
        clock.start()
        meter = Meter(folder, limits, clock, control, providers.find, RecordedReplies(recorded))
        stack.callback(close, meter, folder)
        as_for_react = model.settings | {"max_output_tokens": 32768}
        gateway = Gateway(meter, sealrun.ModelSettings(**as_for_react | changes), None)
        gateway.folder, gateway.clock, gateway.control = folder, clock, control
        return gateway

    def close(meter, folder):
        meter.close(0)
        assert meter.bill() == read_bill(folder)

    with ExitStack() as stack:
        providers = stack.enter_context(Providers(RetrySettings(**runs.QUICK_RETRIES), None))
        yield begin
