"""Removes containers and shared volumes whose runner is gone.

A running container ends itself when its stream closes. One that was created and not yet started
cannot, so each runner leaves a small process waiting on a pipe to sweep up after a `kill -9`.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from sealrun.core.aliases import Json

if TYPE_CHECKING:
    from sealrun.sandbox.docker.engine import Engine

HOST_LABEL = "sealrun.host"
PID_LABEL = "sealrun.pid"
CLIENT_LABEL = "sealrun.client"  # One process may hold several back ends.

_lock = threading.Lock()
_watched: set[str] = set()
_swept: set[str] = set()


def owner_labels(engine: "Engine") -> dict[str, str]:
    """Labels for a new container. The first call for an engine sweeps it and starts the watch."""
    with _lock:
        if (own_engine := os.environ.get("DOCKER_HOST", "")) not in _watched:
            _watched.add(own_engine)
            _watch(engine)
        if engine.url not in _swept:
            _swept.add(engine.url)
            sweep(engine)
    return {HOST_LABEL: _this_host(), PID_LABEL: str(os.getpid()), CLIENT_LABEL: engine.client_id}


def sweep(engine: "Engine", pid: int | None = None) -> bool:
    """Removes what one runner left, or this host's dead ones. True if nothing was found."""

    def is_left(entry: Json) -> bool:
        owner = int(entry["Labels"][PID_LABEL])
        return owner == pid if pid else not _is_alive(owner)

    ours: Json = {"label": f"{HOST_LABEL}={_this_host()}"}
    try:
        containers = list(filter(is_left, engine.api.containers(all=True, filters=ours)))
        volumes = list(filter(is_left, engine.api.volumes(ours)["Volumes"] or []))
    except OSError:  # The SDK's errors are OSErrors too.
        return False
    for container in containers:
        remove(engine, container["Id"])
    for volume in volumes:
        remove_volume(engine, volume["Name"])
    return not containers and not volumes


def remove(engine: "Engine", container: str) -> None:
    with suppress(OSError):  # Already going, or the engine is down and the next sweep gets it.
        engine.api.remove_container(container, force=True, v=True)


def remove_own(engine: "Engine") -> None:
    """The containers that were made through this client. Waits until they are gone."""
    with suppress(OSError):
        own = engine.api.containers(
            all=True, filters={"label": f"{CLIENT_LABEL}={engine.client_id}"}
        )
        for entry in own:
            remove(engine, entry["Id"])
        _await_removal(engine, [entry["Id"] for entry in own])


def remove_image(engine: "Engine", image: str, containers: list[str]) -> None:
    """A snapshot, once the containers that were started from it have removed themselves."""
    _await_removal(engine, containers)
    with suppress(OSError):
        engine.api.remove_image(image, force=True, noprune=True)


def remove_volume(engine: "Engine", name: str) -> None:
    """Likewise, a shared folder."""
    with suppress(OSError):
        users = engine.api.containers(all=True, filters={"volume": name})
        _await_removal(engine, [entry["Id"] for entry in users])
        engine.api.remove_volume(name)


def _await_removal(engine: "Engine", containers: list[str]) -> None:
    for container in containers:
        with suppress(OSError):
            engine.api.wait(container, timeout=60, condition="removed")


def left_snapshots(engine: "Engine") -> list[Json]:
    """Those of this host's dead runners. One that somebody has tagged is theirs."""
    ours = engine.api.images(filters={"label": f"{HOST_LABEL}={_this_host()}"})
    unnamed = [image for image in ours if not {*(image["RepoTags"] or ())} - {"<none>:<none>"}]
    return [image for image in unnamed if not _is_alive(int(image["Labels"][PID_LABEL]))]


def sweep_snapshots(engine: "Engine") -> None:
    with suppress(OSError):
        for image in left_snapshots(engine):
            remove_image(engine, image["Id"], [])


@cache
def _this_host() -> str:
    """Where process ids mean what they mean here; an engine can serve several hosts."""
    with suppress(OSError):
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _watch(engine: "Engine") -> None:
    watcher = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    @atexit.register
    def dismiss() -> None:
        idle = threading.active_count() == 1  # Else a container may be in the making.
        if idle and sweep(engine, os.getpid()):
            watcher.kill()
            watcher.wait()


def _sweep_after(pid: int) -> None:
    sys.stdin.buffer.read()
    from sealrun.sandbox.docker.engine import connect

    engine = connect()
    for pause in (0, 1, 2, 3):  # A create request can finish after its sender has died.
        time.sleep(pause)
        sweep(engine, pid)
    sweep_snapshots(engine)


if __name__ == "__main__":
    _sweep_after(int(sys.argv[1]))
