"""A running sandbox of one task: its users, variables and folders, and the chores done in it."""

import json
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from sealrun.benchmarks.harbor import guest
from sealrun.benchmarks.harbor.sandbox.chores import program_calling
from sealrun.benchmarks.harbor.sandbox.keys import Keys
from sealrun.benchmarks.harbor.sandbox.models import Models
from sealrun.core.clock import Clock
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.stop import Stop
from sealrun.core.text import printable
from sealrun.network.guest import keeping_under_sudo, with_proxy
from sealrun.network.policy import Policy
from sealrun.network.proxy import Proxy
from sealrun.network.registries import host_mirrors
from sealrun.sandbox.backend import MIB, TOOLS_FOLDER
from sealrun.sandbox.guest.frames import THIS_PYTHON
from sealrun.sandbox.images import build_settings
from sealrun.sandbox.images.recipes import ImageConfig
from sealrun.sandbox.session.connections import Serve
from sealrun.sandbox.session.session import Ended, Program, Session
from sealrun.sandbox.session.stream import SandboxError
from sealrun.store.events import EventLog
from sealrun_data.harbor.config import Environment, Healthcheck

CHORE_SECONDS = 600
ENTRYPOINT_PATIENCE = 10
HEAD_START = 2  # Of an ENTRYPOINT's services. Harbor's own set-up gives them about that.
MAX_ARCHIVE_BYTES = 4 << 30
DEFAULT_STORAGE_MB = 10240
_USUAL = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOSTNAME": "sandbox",
}


class ChoreFailed(SandboxError):
    """The sandbox runs, but its disk is not in a state to do that."""


class TooLarge(ChoreFailed):
    """For an archive."""


def task_error(reason: str) -> TrialEnded:
    return TrialEnded(Status.TASK_ERROR, reason)


def last_lines(ended: Ended) -> str:
    return (ended.stdout + ended.stderr)[-300:].decode(errors="replace").strip()


@dataclass
class TaskSandbox:
    session: Session
    image: ImageConfig
    environment: Environment
    variables: Mapping[str, str]  # The task's, filled in.
    events: EventLog
    interruption: Stop
    keys: Keys
    models: Models
    began: float = 0.0  # By the sandbox's clock.
    lent: list[str] = field(default_factory=list)  # Links to our tools, where the image has none.
    own_names: Sequence[str] = ()  # Those in /etc/hosts once the ENTRYPOINT has run.
    ready: float = 0.0  # Changes from then on are the agent's.
    stock: Mapping[str, str | None] = field(default_factory=dict)  # The hooks at that time.
    repositories: Sequence[str] = ()
    ours: Mapping[str, str] = field(default_factory=dict)  # Digests of the harness's files.
    services: object = None  # For `services_of`, where it is `main` or tests that.
    command: Sequence[str] = ()  # From a Compose file, for the ENTRYPOINT.
    is_snapshot: bool = False

    @property
    def directory(self) -> str:
        return self.environment.workdir or self.image.directory

    @property
    def storage_mb(self) -> float:
        return self.environment.storage_mb or DEFAULT_STORAGE_MB

    @property
    def past_storage(self) -> str:
        return f"wrote more than the task's {self.storage_mb:g} MiB of disk space"

    def renew_storage(self, more: int = 0) -> bool:
        """Whether the allowance so far was passed. What is written next has a new one."""
        self.session.limit_disk(int(min(self.storage_mb * MIB, 1 << 60)) + more)
        return self.session.has_passed_disk

    def placed(self, program: Program, user: str | None) -> Program:
        """In the task's folder, with the image's and the task's variables."""
        variables = {**_USUAL, **self.image.environment, **self.variables, **program.environment}
        user = user or self.image.user
        return replace(program, environment=variables, directory=self.directory, user=user)

    def shell(
        self,
        command: str,
        seconds: float,
        network: Policy,
        user: str | None = None,
        variables: Mapping[str, str] | None = None,
        own_names: Sequence[str] = (),
    ) -> Ended:
        program = _online(
            Program(["/bin/bash", "-c", command], variables or {}),
            network,
            own_names or self.own_names,
        )
        return self.without_keys(self._call(self.placed(program, user), seconds))

    def program(self, command: Sequence[str], network: Policy, user: str | None = None) -> Program:
        return self.placed(_online(Program(command), network, self.own_names), user)

    def run(
        self, command: Sequence[str], seconds: float, network: Policy, user: str | None = None
    ) -> Ended:
        """With no shell, which a sidecar's image may lack."""
        return self.without_keys(self._call(self.program(command, network, user), seconds))

    def chore(
        self,
        function: Callable[..., object],
        *arguments: object,
        listed: object = None,
        seconds: float = CHORE_SECONDS,
    ) -> Any:
        """Calls a function of one of the guest modules there."""
        program = Program(
            [*THIS_PYTHON, program_calling(function, arguments)],
            {**_USUAL, **self.image.environment, **self.variables},
            {} if listed is None else {guest.files.LISTING: json.dumps(listed).encode()},
            directory="/",
            user="0:0",
        )
        ended = self._call(program, seconds)
        try:
            return json.loads(ended.stdout)
        except (ValueError, RecursionError):
            said = last_lines(self.without_keys(ended))
            raise ChoreFailed(f"{function.__name__} failed: {said}") from None

    def serve(self, network: Policy) -> None:
        serve: Serve = self.models.serve
        if not network.is_sealed:
            serve = partial(Proxy(network, self.events).serve, gateway=serve)
        self.session.serve_with(serve)

    def start(self, network: Policy, upload: Path | None, needs_loader: bool = False) -> None:
        """In Harbor's order: the ENTRYPOINT, the files of a prebuilt task, the healthcheck."""
        try:
            found = self.chore(guest.files.prepare, self.directory, TOOLS_FOLDER, needs_loader)
        except ChoreFailed as error:
            raise task_error(str(error)) from None
        self.began, self.lent = found["began"], found["lent"]
        if "/bin/bash" in self.lent:
            self.events.note("The task's image has no bash, so it was lent ours")
        self.renew_storage()
        self.serve(network)
        if self.image.entrypoint or self.command:
            self._run_entrypoint(network)
        if upload and upload.is_dir():
            self.session.put(upload.resolve(), self.directory)
        if self.environment.healthcheck:
            self.await_health(self.environment.healthcheck, network)

    def use_host_mirror(self, network: Policy) -> None:
        steps = [] if network.is_sealed else [keeping_under_sudo(network)]
        if network.mode != "none" and (sources := host_mirrors().debian_sources):
            listing = f"printf '%s\\n' {shlex.join(sources)} >/etc/apt/sources.list.d/host.list"
            steps.append(build_settings.if_mirror_is_new(sources, listing))
        if steps:
            self.shell("\n".join(steps), 60, Policy(), "0:0")

    def pack(self, paths: Mapping[str, Sequence[str]], folder: Path, whole: bool = True) -> Path:
        """An archive on the host. Each path has the patterns that are left out below it."""
        with self._room_for_archive():
            self.chore(guest.files.pack, whole, listed=list(paths.items()))
            problems = self.session.fetch(guest.files.ARCHIVE, folder, MAX_ARCHIVE_BYTES)
            self.chore(guest.files.discard_archive)
        if problems:
            raise TooLarge(f"the files are over {MAX_ARCHIVE_BYTES >> 30} GiB: {problems[0]}")
        return folder / Path(guest.files.ARCHIVE).name

    def unpack(self, archive: Path, removed: Sequence[str] = ()) -> None:
        with self._room_for_archive():
            self.session.put(archive, guest.files.ARCHIVE)
            self.chore(guest.files.unpack, listed=removed)

    def fetch(self, path: str, folder: Path, max_bytes: int) -> list[str]:
        """As the session's, but no key reaches `folder`."""
        if not self.keys:
            return self.session.fetch(path, folder, max_bytes)
        with tempfile.TemporaryDirectory(prefix="sealrun-") as scratch:
            left_out = self.session.fetch(path, Path(scratch), max_bytes)
            for file in filter(Path.is_file, list(Path(scratch).rglob("*"))):
                self.keys.hide_in(file)
                target = folder / self.keys.hidden(bytes(file.relative_to(scratch))).decode()
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, target)
        return [self.keys.hidden(note.encode(errors="replace")).decode() for note in left_out]

    def without_keys(self, ended: Ended) -> Ended:
        logs = (bytearray(self.keys.hidden(bytes(log))) for log in (ended.stdout, ended.stderr))
        return replace(ended, stdout=next(logs), stderr=next(logs)) if self.keys else ended

    @contextmanager
    def paused(self) -> Iterator[bool]:
        """Once any service that was just started is up. Yields whether there are processes."""
        running, has_processes = self.chore(guest.processes.settle_and_pause)
        failure = None
        try:
            yield has_processes
        except ChoreFailed as error:  # After any other, the sandbox is not used again.
            failure = error
        if running:
            self.chore(guest.processes.resume, listed=running)
        if failure:
            raise failure

    def undo(self, paths: Sequence[str], originals: Path) -> None:
        with self._room_for_archive():
            self.session.put(originals, guest.files.ARCHIVE)
            self.chore(guest.hooks.undo, listed=paths)

    def has_work_beyond_snapshot(self) -> bool:
        return bool(self.chore(guest.files.beyond_snapshot, self.began, self.image.unsaved))

    def take_stock(self, script: str) -> None:
        found = self.chore(guest.hooks.take_stock, self.directory, listed=script)
        self.stock, self.repositories, self.ready = (
            found[name] for name in ("hooks", "repositories", "ready")
        )

    @contextmanager
    def _room_for_archive(self) -> Iterator[None]:
        """It and what is unpacked from it are ours, not the agent's."""
        self.renew_storage(2 * MAX_ARCHIVE_BYTES)
        yield
        self.renew_storage()

    def _call(self, program: Program, seconds: float) -> Ended:
        ended = self.session.call(program, seconds)
        if self.interruption.is_set:
            raise TrialEnded(Status.STOPPED, "the run was interrupted")
        return ended

    def _run_entrypoint(self, network: Policy) -> None:
        program = self.program(
            [*self.image.entrypoint, *(self.command or guest.files.IDLE)], network
        )
        number = self.session.start(replace(program, directory=self.image.directory))
        head_start = HEAD_START / 8 if self.environment.healthcheck else HEAD_START
        self.own_names = self.chore(
            guest.processes.await_entrypoint, ENTRYPOINT_PATIENCE, head_start
        )
        if self.session.is_running(number):
            return
        if (ended := self.without_keys(self.session.wait(number, Clock(0)))).exit_code:
            raise task_error(f"the ENTRYPOINT exited with {ended.exit_code}: {last_lines(ended)}")

    def await_health(self, check: Healthcheck, network: Policy, user: str | None = None) -> None:
        grace_ends, failures = time.monotonic() + check.start_period_sec, 0
        while (ended := self.shell(check.command, check.timeout_sec, network, user)).exit_code != 0:
            is_starting = time.monotonic() < grace_ends
            failures += not is_starting
            if not is_starting and failures >= check.retries:
                said = printable(last_lines(ended))
                raise task_error(f"the healthcheck failed {failures} times. {said}".strip())
            pause = check.start_interval_sec if is_starting else check.interval_sec
            with self.session.attended():
                self.interruption.wait(pause)


def _online(program: Program, network: Policy, own_names: Sequence[str] = ()) -> Program:
    return program if network.is_sealed else with_proxy(program, network, own_names)
