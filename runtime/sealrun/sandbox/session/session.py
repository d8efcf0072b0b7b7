"""The conversation with one supervisor: start programs, serve them, and move files."""

import json
import math
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from sealrun.core.clock import READING_INTERVAL, Clock, awake_time
from sealrun.core.control import in_background
from sealrun.core.stop import Stop
from sealrun.sandbox.guest import frames
from sealrun.sandbox.guest.witness import STOP_SIGNALS
from sealrun.sandbox.session import bootstrap
from sealrun.sandbox.session.connections import Serve, Switchboard
from sealrun.sandbox.session.exchange import Exchange
from sealrun.sandbox.session.files import Collector, as_frames
from sealrun.sandbox.session.link import SILENCE_LIMIT, Link, parse
from sealrun.sandbox.session.load import Load
from sealrun.sandbox.session.stream import HostFault, SandboxError, Signalled, Stream
from sealrun.sandbox.session.timing import Timer

# A job's processes are signalled one by one. So long may process 1's turn come after a failure,
# and after a death by such a signal.
FAILURE_GRACE, SIGNAL_GRACE = 0.3, 3.0
MAX_LOG_BYTES = frames.LOG_HEAD + frames.LOG_TAIL + 100

_SURVEY = TypeAdapter(tuple[int, int])
_EXIT = TypeAdapter(tuple[int | None, bool])
_NOTES = TypeAdapter(list[str])
_BY_STOP_SIGNAL = {code for number in STOP_SIGNALS for code in (-number, 128 + number)}
_TO_PEERS = (frames.DIAL, frames.DATA, frames.READ, frames.SHUT, frames.CLOSE)
_NO_MEMORY = "the host ran out of memory, and killed a process. Lower --concurrency, or free some"
_NO_DISK = "the host's disk for sandboxes was full. Make room in TMPDIR, or in the engine's folder"


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)  # By path, under /tmp or /home/agent.
    directory: str = "/output"
    awaited: str | None = None  # This file of /output is collected before any limit is reached.
    # USER[:GROUP], in a writable sandbox. It then has only `environment`, and that user's HOME.
    user: str | None = None
    is_judge: bool = False  # Its load is sampled often, since a short spell can turn a verdict.


@dataclass
class Ended:
    exit_code: int | None = None  # None when the host stopped it; negative for a signal.
    met_memory_limit: bool = False  # The sandbox's own, at which some process was killed.
    stdout: bytearray = field(default_factory=bytearray)  # Head and tail, when over 5 MiB.
    stderr: bytearray = field(default_factory=bytearray)
    not_collected: list[str] = field(default_factory=list)
    load: Load = field(default_factory=Load)

    @property
    def out_of_memory(self) -> bool:
        return self.met_memory_limit and self.exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL)


class Session:
    """For one thread. The sandbox is served only during a call here, or inside `attended`."""

    def __init__(self, stream: Stream, clock: Clock, stop: Stop, cpus: float) -> None:
        self.has_passed_disk = False  # A limit of `limit_disk`, which ended every process.
        # An attended sandbox of the same trial. What its processes take is not the host's doing.
        self.sibling: Session | None = None
        self.on_exit: Callable[[int], None] = lambda number: None  # In the thread that serves it.
        self._stream = stream
        self._link = Link(stream)
        self._timer = Timer(self._link, cpus)
        self._clock = clock
        self._stop = stop
        self._switchboard = Switchboard(stream, None)
        self._to_peers: Callable[[int, int, bytes], None] | None = None
        self._programs: list[Ended] = []
        self._running: set[int] = set()
        self._judges: set[int] = set()

    def greet(self) -> tuple[int, int]:
        """Starts the supervisor. Returns the count and size of the input files that it sees."""
        self._stream.send(bootstrap.supervisor())
        while not (frame := self._link.receive()):
            pass
        if frame[0] != frames.READY:
            raise SandboxError("the container did not begin with a greeting")
        self._stream.invite_a_socket()
        return parse(_SURVEY, frame[2])

    def run(
        self,
        program: Program,
        serve: Serve | None,
        output: Path | None,
        output_bytes: int,
    ) -> Ended:
        """The session's last program. Every process ends with it, and /output is collected."""
        self.serve_with(serve)
        try:
            number = self._start(program, output_bytes if output else 0)
            ended = self._wait(number, self._clock, self._stop)
        finally:
            self.serve_with(None)
        ended.not_collected = self._collect(output, output_bytes)
        is_missing = output and program.awaited and not (output / program.awaited).exists()
        if ended.exit_code or (is_missing and ended.exit_code == 0):
            self.rule_out_a_stop(ended)
        return ended

    def rule_out_a_stop(self, failed: Ended) -> None:
        """Raises Signalled if the program failed only by being the first to get a job's signal."""
        grace = SIGNAL_GRACE if failed.exit_code in _BY_STOP_SIGNAL else FAILURE_GRACE
        until = awake_time() + grace
        with self._stop.calling(self._stream.wake):
            while (left := until - awake_time()) > 0 and not self._stop.is_set:
                self._attend(left)

    def serve_with(self, serve: Serve | None) -> None:
        """Hangs up on every connection, and hands later ones to `serve`. None refuses them."""
        self._switchboard.hang_up()
        self._switchboard = Switchboard(self._stream, serve)

    def start(self, program: Program) -> int:
        """Starts it beside any others, and returns its number."""
        return self._start(program, None)

    def is_running(self, number: int) -> bool:
        return number in self._running

    def wait(self, number: int, clock: Clock, stop: Stop | None = None) -> Ended:
        """Until it exits or is stopped. What it put in the background lives on either way.

        The clock is given back the time that a busy host takes from it.
        """
        ended = self._wait(number, clock, stop or self._stop)
        if ended.exit_code in _BY_STOP_SIGNAL:
            self.rule_out_a_stop(ended)
        return ended

    def _wait(self, number: int, clock: Clock, stop: Stop) -> Ended:
        ended, stopped_at = self._programs[number], None
        self._timer.sibling = self.sibling._timer if self.sibling else None
        is_judge = number in self._judges
        timing = self._timer.time(clock, ended.load, is_first=not number, is_judge=is_judge)
        clock.start()
        try:
            with stop.calling(self._stream.wake), clock.calling(self._stream.wake):
                while number in self._running:
                    patience = next(timing) if stopped_at is None else math.inf
                    if stopped_at is None and (not patience or stop.is_set):
                        stopped_at = awake_time()
                        self._link.send(frames.STOP, channel=number)
                    elif stopped_at is not None and awake_time() - stopped_at > SILENCE_LIMIT:
                        raise SandboxError("the container did not stop when told to")
                    self._attend(patience)
        finally:
            clock.stop()
        return ended

    def call(self, program: Program, seconds: float) -> Ended:
        return self.wait(self.start(replace(program, is_judge=True)), Clock(seconds))

    def put(self, source: Path, path: str, skip: Callable[[Path], bool] | None = None) -> None:
        """Copies a file or folder in, readable by all, with its links and its programs' modes."""
        for frame in as_frames(source, path, skip):
            self._stream.send(frame)
            while not self._stream.has_room():
                self._attend(READING_INTERVAL)

    def fetch(self, path: str, folder: Path, max_bytes: int) -> list[str]:
        """Copies a file, or a folder's regular files, into `folder`. Returns notes on the rest."""
        self._link.send(frames.FETCH, json.dumps([path, max_bytes]).encode())
        return self._collect(folder, max_bytes)

    def limit_disk(self, size: int) -> None:
        """Checks a writable sandbox against its last limit, and lets it write `size` bytes more."""
        self._link.send(frames.DISK, b"%d" % size)
        self._collect(None, 0)

    @contextmanager
    def attended(self) -> Iterator[None]:
        """Keeps the sandbox alive and served while this thread works on something else."""
        done = Stop()

        def attend() -> None:
            while not done.is_set:
                self._attend()

        attending = in_background(attend)
        try:
            yield
        finally:
            done.set()
            self._stream.wake()
            failure = attending.exception()
        if failure:
            raise failure

    @contextmanager
    def joined(self, exchange: Exchange, member: int, count: int, hosts: str) -> Iterator[None]:
        """Before any program starts, since it takes away the supervisor's SET_UP_CAPABILITIES."""
        self._link.send(frames.JOIN, json.dumps([member, count, hosts]).encode())
        if problems := self._collect(None, 0):
            raise SandboxError(
                f"the sandbox could not be joined to its peers ({problems[0][:200]}). The kernel "
                "needs the modules nft_nat, nft_chain_nat and tcp_diag: load them with modprobe"
            )
        line = exchange.add(member, self._stream)
        self._to_peers = partial(exchange.handle, line)
        try:
            yield
        finally:
            self._to_peers = None
            exchange.remove(line)

    def _start(self, program: Program, output_bytes: int | None) -> int:
        """With `output_bytes`, it is the last."""
        files = dict(program.files)
        if program.command[:-1] == frames.THIS_PYTHON:
            files.update(bootstrap.bytecode_of(program.files))
        for path, content in files.items():
            self._link.send(frames.FILE, path.encode())
            self._link.send(frames.FILE_DATA, content)
        request = {
            "command": list(program.command),
            "environment": dict(program.environment),
            "directory": program.directory,
            "user": program.user,
            "awaited": program.awaited,
            "is_last": output_bytes is not None,
            "output_bytes": output_bytes,
        }
        number = len(self._programs)
        self._programs.append(Ended())
        self._running.add(number)
        if program.is_judge:
            self._judges.add(number)
        self._link.send(frames.START, json.dumps(request).encode(), number)
        return number

    def _attend(self, patience: float = math.inf) -> None:
        if frame := self._link.receive(patience):
            self._handle(*frame)

    def _handle(self, kind: int, channel: int, payload: bytes) -> None:
        if kind == frames.EXIT and channel in self._running:
            ended = self._programs[channel]
            ended.exit_code, ended.met_memory_limit = parse(_EXIT, payload)
            self._running.remove(channel)
            self.on_exit(channel)
        elif kind == frames.LOAD:
            self._timer.hear(payload)
        elif kind == frames.HARMED:
            if channel == frames.BY_SIGNAL:
                raise Signalled
            if channel == frames.BY_MEMORY or not self.has_passed_disk:
                raise HostFault(_NO_MEMORY if channel == frames.BY_MEMORY else _NO_DISK)
        elif kind == frames.DISK:
            self.has_passed_disk = True
        elif kind == frames.LOG and (number := (channel - 1) // 2) in self._running:
            log = self._programs[number].stdout if channel % 2 else self._programs[number].stderr
            log += payload[: MAX_LOG_BYTES - len(log)]
        elif self._to_peers and (
            kind == frames.PORTS or (kind in _TO_PEERS and channel >= frames.TO_PEER)
        ):
            self._to_peers(kind, channel, payload)
        elif kind in (frames.OPEN, frames.DATA, frames.CLOSE, frames.READ, frames.HAND):
            self._switchboard.handle(kind, channel, payload)
        else:
            raise SandboxError(f"the container sent a frame of kind {kind} out of turn")

    def _collect(self, folder: Path | None, max_bytes: int) -> list[str]:
        collector = Collector(folder, max_bytes)
        while True:
            if not (frame := self._link.receive()):
                continue
            if frame[0] == frames.DONE:
                return [*parse(_NOTES, frame[2]), *collector.clashes]
            is_file = frame[0] in (frames.FILE, frames.FILE_DATA)
            (collector.take if is_file else self._handle)(*frame)
