"""Finds the container engine, the way the docker command does."""

import os
import resource
import socket
import uuid
from dataclasses import dataclass, field
from typing import Any

import docker
from docker.constants import DEFAULT_UNIX_SOCKET
from docker.context import ContextAPI
from docker.errors import DockerException
from docker.types import Ulimit
from docker.utils import kwargs_from_env
from docker.utils.config import load_general_config

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError

DEFAULT_URL = DEFAULT_UNIX_SOCKET.removeprefix("http+")
_POOL_SIZE = 256  # 128 trials, each with an attached stream and one call in flight.
_PROBE_SECONDS = 15
_CALL_SECONDS = 300
_PODMAN_ULIMITS = {
    "nofile": (resource.RLIMIT_NOFILE, 1 << 20),
    "nproc": (resource.RLIMIT_NPROC, 1 << 15),  # Podman may have lowered its own to this.
}


class NoEngine(UserError):
    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}. {fix}")
        self.problem = problem


class EngineNotRunning(NoEngine):
    """Nothing answers on the default socket, which `make setup` can put right."""


@dataclass(frozen=True)
class Engine:
    api: docker.APIClient
    url: str
    version: str
    is_local: bool
    cpus: int
    memory_bytes: int
    is_podman: bool = False
    dropped_limits: tuple[str, ...] = ()  # It accepts these, and sets none of them.
    can_skip_networking: bool = False
    client_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def ulimits(self) -> list[Ulimit]:
        """Podman's own defaults can be more than the machine allows, and then nothing starts."""
        limits = {"core": 0}
        for name, (kind, wanted) in _PODMAN_ULIMITS.items() if self.is_podman else ():
            allowed = resource.getrlimit(kind)[1]
            limits[name] = wanted if allowed == resource.RLIM_INFINITY else min(allowed, wanted)
        return [Ulimit(name=name, soft=limit, hard=limit) for name, limit in limits.items()]


def connect() -> Engine:
    """Connects to DOCKER_HOST, else to the current Docker context, else to the default socket."""
    if url := os.environ.get("DOCKER_HOST"):
        try:
            return _open(url, kwargs_from_env().get("tls"))
        except (DockerException, OSError) as error:
            raise NoEngine(
                f"No container engine answers at DOCKER_HOST={url} ({_root_cause(error)})",
                "Start that engine, or correct or unset DOCKER_HOST.",
            ) from error

    context_note = ""
    name = os.environ.get("DOCKER_CONTEXT") or load_general_config().get("currentContext")
    if name and name != "default":
        try:
            return _open_context(name)
        except (DockerException, OSError) as error:
            context_note = f" or in the Docker context {name!r} ({_root_cause(error)})"

    try:
        return _open(DEFAULT_URL, None)
    except (DockerException, OSError) as error:
        raise EngineNotRunning(
            f"No container engine answers at {DEFAULT_URL}{context_note}",
            "Start Docker, or set DOCKER_HOST. On Debian and Ubuntu, `make setup` installs "
            "and starts an engine.",
        ) from error


def connect_to(url: str) -> Engine:
    try:
        return _open(url, None)
    except (DockerException, OSError) as error:
        raise UserError(f"No container engine answers at {url} ({_root_cause(error)}).") from error


def _open_context(name: str) -> Engine:
    try:
        context = ContextAPI.get_context(name)
    except Exception as error:  # The SDK reports a damaged context as a bare Exception.
        raise DockerException("its files cannot be read") from error
    if context is None or context.Host is None:
        raise DockerException("there is no such context")
    return _open(context.Host, context.TLSConfig)


def _open(url: str, tls: Any) -> Engine:
    try:
        api = docker.APIClient(
            base_url=url,
            tls=tls or False,
            version="auto",
            timeout=_PROBE_SECONDS,
            max_pool_size=_POOL_SIZE,
            use_ssh_client=True,
        )
        info = api.info()
    except (DockerException, OSError) as error:
        if isinstance(_root_cause(error), PermissionError):
            raise NoEngine(
                f"Permission denied on the container engine at {url}",
                "Run `sudo usermod -aG docker $USER`, then log out and in again.",
            ) from error
        raise
    api.timeout = _CALL_SECONDS
    return Engine(
        api=api,
        url=url,
        version=info["ServerVersion"],
        is_local=url.startswith(("unix://", "http+unix://")),
        cpus=info["NCPU"],
        memory_bytes=info["MemTotal"],
        is_podman="BuildahVersion" in info,
        dropped_limits=_dropped_limits(info),
        can_skip_networking=_can_skip_networking(info),
    )


def _can_skip_networking(info: Json) -> bool:
    """runc raises loopback by itself, and a hosts file of ours must be usable in a container."""
    guards = {option.split(",")[0] for option in info.get("SecurityOptions") or ()}
    return (
        "BuildahVersion" not in info
        and info.get("DefaultRuntime") == "runc"
        and info.get("Name") == socket.gethostname()
        and not guards & {"name=selinux", "name=userns"}
    )


def _dropped_limits(info: Json) -> tuple[str, ...]:
    flags = {"memory": "MemoryLimit", "process": "PidsLimit", "CPU": "CpuCfsQuota"}
    if "BuildahVersion" not in info:
        return tuple(limit for limit, flag in flags.items() if info.get(flag) is False)
    # Podman's flags describe the kernel, not what it may do there.
    is_rootless = info.get("Rootless") or "name=rootless" in (info.get("SecurityOptions") or ())
    return tuple(flags) if is_rootless and info.get("CgroupVersion") != "2" else ()


def _root_cause(error: BaseException) -> BaseException:
    """The system error that the SDK wrapped, if there is one."""
    cause: BaseException | None = error
    while cause and not getattr(cause, "errno", None):
        cause = cause.__cause__ or cause.__context__
    return cause or error
