"""Picks the back end. Each is imported only when chosen, since their clients load slowly."""

import os
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager

from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.backend import Backend, Need, Sandbox, Spec, say_once
from sealrun.sandbox.images.library import Images

EXECUTORS = ("local", "ray")
SANDBOXES = ("docker", "bubblewrap")


class NoSandbox(UserError):
    """The error is Docker's, with why bubblewrap is no way out."""

    def __init__(self, of_docker: UserError, of_bubblewrap: UserError) -> None:
        super().__init__(f"{of_docker} Nor can bubblewrap be used. {of_bubblewrap}")
        self.of_bubblewrap = of_bubblewrap


def open_backend(
    executor: str = "local", ray_address: str | None = None, sandbox: str | None = None
) -> Backend:
    """With no `sandbox`: SEALRUN_SANDBOX, else Docker where an engine answers, else bubblewrap."""
    sandbox = (sandbox or os.environ.get("SEALRUN_SANDBOX", "")).strip().lower()
    if sandbox and sandbox not in SANDBOXES:
        raise UserError(f"There is no sandbox '{sandbox}'. Choose from: {', '.join(SANDBOXES)}.")
    if executor.lower() not in EXECUTORS:
        raise UserError(f"There is no executor '{executor}'. Choose from: {', '.join(EXECUTORS)}.")
    if executor.lower() == "ray":
        return _on_ray(ray_address, sandbox)
    if ray_address:
        raise UserError("--ray-address needs --executor ray.")
    return _local(sandbox) if sandbox else _ChosenOnFirstUse()


def _local(sandbox: str) -> Backend:
    if sandbox == "bubblewrap":
        from sealrun.sandbox.bubblewrap.backend import BubblewrapBackend

        return BubblewrapBackend()
    from sealrun.sandbox.docker.backend import DockerBackend

    return DockerBackend()


def _first_that_works() -> tuple[str, Backend]:
    from sealrun.sandbox.docker.engine import NoEngine

    docker = _local("docker")
    try:
        docker.describe()
    except NoEngine as no_engine:
        bubblewrap = _local("bubblewrap")
        try:
            bubblewrap.describe()
        except UserError as problem:
            raise NoSandbox(no_engine, problem) from None
        say_once(f"{no_engine.problem}, so sandboxes use bubblewrap.")
        return "bubblewrap", bubblewrap
    return "docker", docker


class _ChosenOnFirstUse(Backend):
    """Stands for a back end. Many runs need no sandbox, and must not look for one."""

    def __init__(self) -> None:
        self._chosen: Backend | None = None
        self._lock = threading.Lock()

    def _choose(self) -> Backend:
        with self._lock:
            self._chosen = self._chosen or _first_that_works()[1]
            return self._chosen

    @property
    def images(self) -> Images:
        return self._choose().images

    def place(self, spec: Spec, stop: Stop = NEVER) -> AbstractContextManager[Sandbox]:
        return self._choose().place(spec, stop)

    @property
    def version(self) -> str:
        return self._choose().version

    def describe(self) -> str:
        return self._choose().describe()

    @property
    def lacks(self) -> Collection[Need]:
        return self._choose().lacks

    def close(self) -> None:
        if self._chosen:
            self._chosen.close()


def _on_ray(address: str | None, sandbox: str) -> Backend:
    try:
        from sealrun.sandbox.ray.bubblewrap import RayBubblewrapBackend
        from sealrun.sandbox.ray.docker import RayDockerBackend
    except ModuleNotFoundError as error:
        if error.name != "ray":
            raise
        raise UserError(
            "--executor ray needs the ray extra. In a clone, run `pip install '.[ray]'`; "
            "otherwise `pip install ray`."
        ) from None
    is_docker = (sandbox or _first_that_works()[0]) == "docker"
    return RayDockerBackend(address) if is_docker else RayBubblewrapBackend(address)
