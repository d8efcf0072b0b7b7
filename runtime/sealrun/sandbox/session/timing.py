"""Times a program, and gives its clock back what a busy host takes from it."""

import math
from collections.abc import Generator, Iterator

from pydantic import FiniteFloat, NonNegativeInt, TypeAdapter

from sealrun.core.clock import READING_INTERVAL, Clock, awake_time
from sealrun.sandbox.guest import frames
from sealrun.sandbox.session.link import HEARTBEAT_INTERVAL, SILENCE_LIMIT, Link, parse
from sealrun.sandbox.session.load import Load
from sealrun.sandbox.session.stream import HostFault, SandboxError

LOAD_INTERVAL = 0.2  # At its shortest.
SLOWEST_HOST = 20  # Past this many times its limit by the wall clock, a program cannot be timed.

_USE = TypeAdapter(tuple[NonNegativeInt, FiniteFloat])


class Timer:
    """Of one sandbox. It works a step at a time, since its thread must serve the sandbox too."""

    def __init__(self, link: Link, cpus: float) -> None:
        self.sibling: Timer | None = None
        self._link = link
        self._cpus = cpus
        self._processors_wanted, self._processor_seconds = 0, 0.0
        self._asked = self._answered = 0

    def hear(self, payload: bytes) -> None:
        """A LOAD frame."""
        self._processors_wanted, self._processor_seconds = parse(_USE, payload)
        self._answered += 1

    def time(self, clock: Clock, load: Load, *, is_first: bool, is_judge: bool) -> Iterator[float]:
        """Samples the program's load. Yields how long to wait at most, and 0 once time is up."""
        if not 0 < clock.limit < math.inf:
            while True:
                yield clock.patience()
        interval = max(LOAD_INTERVAL, 0 if is_judge else min(clock.limit / 50, 5))
        sampled, had = awake_time(), 0.0
        if not is_first:  # Earlier programs have had processor time.
            had = yield from self._ask_load()
        while True:
            while (patience := min(sampled + interval - awake_time(), clock.patience())) > 0:
                yield patience
            has, now = (yield from self._ask_load()), awake_time()
            load.add(now - sampled, min(self._processors_wanted, self._cpus), max(0, has - had))
            sampled, had, clock.given_back = now, has, load.lost
            if load.lost > SLOWEST_HOST * clock.limit:
                raise HostFault("the host was too busy to time a program. Lower --concurrency")
            yield min(interval, clock.patience())

    def _ask_load(self) -> Generator[float, None, float]:
        """Returns the processor seconds of this sandbox and its sibling."""
        timers = [self, *filter(None, [self.sibling])]
        for timer in timers:
            timer._asked += 1
            timer._link.send(frames.LOAD)
        asked = awake_time()
        while self._is_load_due or (
            timers[-1]._is_load_due and awake_time() - asked < HEARTBEAT_INTERVAL
        ):
            if awake_time() - asked > SILENCE_LIMIT:
                raise SandboxError(f"the container gave no answer for {SILENCE_LIMIT:g} s")
            yield READING_INTERVAL  # A sibling's answer wakes only its own thread.
        return sum(timer._processor_seconds for timer in timers)

    @property
    def _is_load_due(self) -> bool:
        return self._answered < self._asked
