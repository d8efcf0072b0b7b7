"""The sandbox contract, for a machine that runs bubblewrap: this one, or a Ray node."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

from sealrun.core.clock import Clock
from sealrun.core.stop import Stop
from sealrun.sandbox.backend import ALONE, Change, Membership, Sandbox, Seeds, Spec
from sealrun.sandbox.inputs import survey_inputs
from sealrun.sandbox.session.session import Session
from sealrun.sandbox.session.stream import SandboxError, Stream


class Started(Protocol):
    membership: Membership

    def stream(self) -> Stream: ...

    def changes(self) -> dict[str, Change]: ...

    def close(self) -> None: ...


S = TypeVar("S", bound=Started)


class Machine(Protocol[S]):
    def start(self, spec: Spec, copy_of: S | None, membership: Membership) -> S: ...

    def shared_folder(self, seeds: Seeds) -> AbstractContextManager[str]: ...


class BubblewrapSandbox(Sandbox, Generic[S]):
    def __init__(
        self,
        spec: Spec,
        notes: Sequence[str],
        machine: Machine[S],
        was_lost: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(spec, notes)
        self._machine = machine
        self._was_lost = was_lost
        self._started: WeakKeyDictionary[Session, S] = WeakKeyDictionary()

    def open(
        self, clock: Clock, stop: Stop, membership: Membership = ALONE
    ) -> AbstractContextManager[Session]:
        return self._open(clock, stop, None, membership)

    def open_snapshot(self, session: Session, stop: Stop) -> AbstractContextManager[Session]:
        first = self._started[session]
        return self._open(Clock(0), stop, first, first.membership.of_snapshot)

    def shared_folder(self, seeds: Seeds) -> AbstractContextManager[str]:
        return self._machine.shared_folder(seeds)

    def started_for(self, session: Session) -> S:
        return self._started[session]

    def changes(self, session: Session) -> dict[str, Change]:
        return self._started[session].changes()

    def recover(self, stop: Stop) -> bool:
        return self._was_lost()

    @contextmanager
    def _open(
        self, clock: Clock, stop: Stop, copy_of: S | None, membership: Membership
    ) -> Iterator[Session]:
        expected = survey_inputs(self.spec.inputs)
        with (
            closing(self._machine.start(self.spec, copy_of, membership)) as started,
            closing(started.stream()) as stream,
        ):
            session = Session(stream, clock, stop, self.spec.resources.cpus)
            self._started[session] = started
            if session.greet() != expected and self.spec.inputs:
                raise SandboxError(
                    f"the sandbox cannot read all of {self.spec.inputs}: "
                    "make its files this account's own, or readable by all"
                )
            yield session
