"""Where trials' containers run. This one uses the engine of this machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from sealrun.control import Control
from sealrun.errors import UserError
from sealrun.trial import TrialSetup
from sealrun.workplace import await_engine

EXECUTORS = ("local", "ray")


class Executor:
    @contextmanager
    def place(self, setup: TrialSetup) -> Iterator[TrialSetup]:
        """Holds room for one trial, and yields the setup whose workplace is that room."""
        yield setup

    def recover(self, placed: TrialSetup, control: Control) -> bool:
        """Called after a sandbox error. True if the trial should be tried again right away."""
        if placed.workplace:
            await_engine(placed.workplace.engine, control)
        return False

    def close(self) -> None:
        pass


def open_executor(name: str, ray_address: str | None) -> Executor:
    if name.lower() not in EXECUTORS:
        raise UserError(f"There is no executor '{name}'. Choose from: {', '.join(EXECUTORS)}.")
    if name.lower() == "local":
        if ray_address:
            raise UserError("--ray-address needs --executor ray.")
        return Executor()
    try:
        from sealrun.cluster.ray_executor import RayExecutor
    except ModuleNotFoundError as error:
        if error.name != "ray":
            raise
        raise UserError(
            "--executor ray needs the ray extra. In a clone, run `pip install '.[ray]'`; "
            "otherwise `pip install ray`."
        ) from None
    return RayExecutor(ray_address)
