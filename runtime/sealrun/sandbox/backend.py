"""The back-end contract: get an image, place a sandbox, run a program in it, recover.

Every back end passes tests/sandbox/test_conformance.py.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Literal

from sealrun.core.clock import Clock
from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.guest.frames import PORT, THIS_PYTHON
from sealrun.sandbox.images.library import Images
from sealrun.sandbox.images.recipes import Image
from sealrun.sandbox.session.connections import Serve
from sealrun.sandbox.session.session import Ended, Program, Session

log = logging.getLogger(__name__)

GATEWAY_URL = f"http://127.0.0.1:{PORT}"
HOSTS = "127.0.0.1 localhost sandbox\n::1 localhost\n"
MIB = 1 << 20
TOOLS_FOLDER = "/opt/sealrun"  # Where a spec may mount `own_tools`.
OWN_PYTHON = f"{TOOLS_FOLDER}/bin/python3"
# What root has in a writable sandbox: enough for apt, su and sshd. Never SYS_PTRACE.
ROOT_CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"),
    *("NET_BIND_SERVICE", "SYS_CHROOT", "AUDIT_WRITE"),
)
# What a supervisor with peers has too, until it has joined them. No program starts before that.
SET_UP_CAPABILITIES = ("NET_ADMIN", "SETPCAP")

_said: dict[str, object] = {}

Change = Literal["added", "changed", "removed"]


class Need(StrEnum):
    """What a task may need, and a back end may lack."""

    WRITABLE_ROOT = "root on a writable disk"  # `Spec.is_writable`
    OTHER_USERS = "users other than root"  # `Program.user`, there
    SNAPSHOTS = "snapshots"  # `Sandbox.open_snapshot`
    CHANGES = "a list of changed paths"  # `Sandbox.changes`
    BUILDS = "builds of a task's Dockerfile"  # `Images.build_task`


class Unsupported(UserError):
    def __init__(self, need: Need) -> None:
        super().__init__(f"This kind of sandbox cannot give {need}. Use --sandbox docker.")


def not_enforced(limit: str, reason: str) -> str:
    return f"the {limit} limit is not enforced: {reason}"


def say_once(text: str) -> None:
    if _said.setdefault(text, first := object()) is first:  # In one step, for threads.
        log.warning("%s", text)


@dataclass(frozen=True)
class Resources:
    memory_bytes: int = 1024 * MIB
    cpus: float = 1.0
    pids: int = 256
    tmp_bytes: int = 2048 * MIB
    output_bytes: int = 256 * MIB

    @property
    def folder_sizes(self) -> dict[str, int]:
        """The folders in memory that a read-only sandbox can write to."""
        home = self.tmp_bytes // 2
        return {"/tmp": self.tmp_bytes, "/home/agent": home, "/output": self.output_bytes}

    def fitted_to(self, cpus: int, memory_bytes: int) -> "Resources":
        """Cut to what a machine of that size can give."""
        memory = min(self.memory_bytes, memory_bytes * 4 // 5)
        # Files in tmpfs count as memory, so full folders must still leave room to run.
        return replace(
            self,
            memory_bytes=memory,
            cpus=min(self.cpus, cpus),
            tmp_bytes=min(self.tmp_bytes, memory // 4),
            output_bytes=min(self.output_bytes, memory // 4),
        )


@dataclass(frozen=True)
class Shared:
    """A folder that every peer which names the same volume sees."""

    volume: str
    is_read_only: bool = False
    is_for_snapshot: bool = False  # The sandbox itself does not mount it.


@dataclass(frozen=True)
class Membership:
    """What one session has as one of `Peers`."""

    shared: Mapping[str, Shared] = field(default_factory=dict)  # Of `Sandbox.shared_folder`s.
    hosts: str = ""  # Lines of /etc/hosts, if it will join peers.

    @property
    def mounts(self) -> dict[str, Shared]:
        return {path: each for path, each in self.shared.items() if not each.is_for_snapshot}

    @property
    def capabilities(self) -> tuple[str, ...]:
        return ROOT_CAPABILITIES + (SET_UP_CAPABILITIES if self.hosts else ())

    @property
    def of_snapshot(self) -> "Membership":
        """It is in a network that has been joined already."""
        shared = {path: replace(each, is_for_snapshot=False) for path, each in self.shared.items()}
        return Membership(shared)


ALONE = Membership()
Seeds = Sequence[tuple[Image, str]]  # Where a shared folder will be mounted, in which image.


@dataclass(frozen=True)
class Spec:
    """What a sandbox holds, and how much it may use."""

    image: Image
    resources: Resources = Resources()
    inputs: Path | None = None  # Shown read-only at /workspace.
    volumes: Mapping[str, str] = field(default_factory=dict)  # By path. Mounted read-only.
    # It serves trials and idles between them. Holding room for it could leave them none.
    is_standby: bool = False
    # The image as it is, on a disk that can be written and is then thrown away: no scratch folders
    # and no inputs. The supervisor is root with ROOT_CAPABILITIES, and each program names its user.
    is_writable: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)  # For people, where it can show them.
    # The image's Python up to its `-c`, where what THIS_PYTHON runs needs other flags.
    interpreter: Sequence[str] = ()
    # These two hold in a writable sandbox that is opened through `Peers`.
    names: Sequence[str] = ()  # What its peers call it.
    shared: Mapping[str, Shared] = field(default_factory=dict)  # By path.

    @property
    def python(self) -> list[str]:
        """Runs the supervisor's BOOTSTRAP: ours if it is mounted, else the image's."""
        if self.interpreter:
            return list(self.interpreter)
        return [OWN_PYTHON, *THIS_PYTHON[1:]] if TOOLS_FOLDER in self.volumes else THIS_PYTHON


class Sandbox(ABC):
    """Room on one machine for one spec. Each session in it starts from the image, afresh."""

    def __init__(self, spec: Spec, notes: Sequence[str] = ()) -> None:
        self.spec = spec  # With its resources cut to the machine's.
        self.notes = notes  # What of the spec is not enforced here. Its trial records them.
        for note in notes:
            say_once(f"Warning: {note}.")

    @abstractmethod
    def open(
        self, clock: Clock, stop: Stop, membership: Membership = ALONE
    ) -> AbstractContextManager[Session]:
        """Starts the supervisor as process 1 and greets it. Nothing is left when the block ends."""

    def shared_folder(self, seeds: Seeds) -> AbstractContextManager[str]:
        """Names a new folder on this machine. It begins with the first seed that holds anything."""
        raise Unsupported(Need.WRITABLE_ROOT)

    @abstractmethod
    def recover(self, stop: Stop) -> bool:
        """Called after a SandboxError, and waits while the machine is away.

        True if the machine was lost, so that the work should be placed again at once. Raises
        SandboxError if there is nowhere left to run.
        """

    def open_snapshot(self, session: Session, stop: Stop) -> AbstractContextManager[Session]:
        """A second sandbox on a copy of a writable one's disk. They share only the network.

        With it come the first one's peers and shared folders. The first still carries all
        connections, so keep it `attended` meanwhile.
        """
        raise Unsupported(Need.SNAPSHOTS)

    def changes(self, session: Session) -> dict[str, Change]:
        """How a writable sandbox's disk differs from its image. Folders may be listed too."""
        raise Unsupported(Need.CHANGES)

    def run(
        self,
        program: Program,
        clock: Clock,
        *,
        output: Path | None = None,
        serve: Serve | None = None,
        stop: Stop = NEVER,
    ) -> Ended:
        """Runs until the program exits, the clock runs out or `stop` is set.

        The regular files of /output are then written into `output`. `serve` gets each
        connection made to GATEWAY_URL. Raises SandboxError if the sandbox or its machine fails.
        """
        with self.open(clock, stop) as session:
            return session.run(program, serve, output, self.spec.resources.output_bytes)


class Backend(ABC):
    """Connects on first use. Problems with the set-up are raised as UserError."""

    @property
    @abstractmethod
    def images(self) -> Images: ...

    @abstractmethod
    def place(self, spec: Spec, stop: Stop = NEVER) -> AbstractContextManager[Sandbox]:
        """Waits for room and holds it. Raises NoRoom if `stop` is set first."""

    @contextmanager
    def place_together(
        self, specs: Mapping[str, Spec], stop: Stop = NEVER
    ) -> Iterator[dict[str, Sandbox]]:
        """On one machine, all or none. A back end whose `place` can wait must override this."""
        with ExitStack() as held:
            yield {name: held.enter_context(self.place(spec, stop)) for name, spec in specs.items()}

    @property
    @abstractmethod
    def version(self) -> str:
        """Recorded with each run."""

    @abstractmethod
    def describe(self) -> str:
        """One line for `runtime doctor`."""

    @property
    def lacks(self) -> Collection[Need]:
        return ()

    def close(self) -> None:  # noqa: B027
        """Lets go of what it holds, and returns once its sandboxes are gone."""

    def require(self, *needs: Need) -> None:
        for need in needs:
            if need in self.lacks:
                raise Unsupported(need)

    def run(self, spec: Spec, program: Program, seconds: float) -> Ended:
        """For a short program whose logs are all that is wanted."""
        with self.place(spec) as sandbox:
            return sandbox.run(program, Clock(seconds))


class NoRoom(Exception):
    """The wait for room was given up."""
