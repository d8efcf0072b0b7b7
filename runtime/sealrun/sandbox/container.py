"""Runs one program in a fresh, sealed container."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from docker.errors import DockerException
from docker.types import LogConfig, Mount, Ulimit
from requests import RequestException

from sealrun.clock import Clock
from sealrun.sandbox import reaper
from sealrun.sandbox.engine import Engine
from sealrun.sandbox.inputs import pack_inputs, survey_inputs
from sealrun.sandbox.session import BOOTSTRAP, Outcome, Program, Session
from sealrun.sandbox.stream import Connection, SandboxError, Stream
from sealrun.sandbox.supervisor import PORT, THIS_PYTHON

__all__ = ["GATEWAY_URL", "Outcome", "Program", "Resources", "Sandbox", "SandboxError"]

GATEWAY_URL = f"http://127.0.0.1:{PORT}"
MIB = 1 << 20


@dataclass(frozen=True)
class Resources:
    memory_bytes: int = 1024 * MIB
    cpus: float = 1.0
    pids: int = 256
    tmp_bytes: int = 2048 * MIB
    output_bytes: int = 256 * MIB

    def fitted_to(self, engine: Engine) -> "Resources":
        memory = min(self.memory_bytes, engine.memory_bytes * 4 // 5)
        # Files in tmpfs count as memory, so full folders must still leave room to run.
        tmp, output = min(self.tmp_bytes, memory // 4), min(self.output_bytes, memory // 4)
        return Resources(memory, min(self.cpus, engine.cpus), self.pids, tmp, output)


class _MountUnusable(Exception):
    pass


class Sandbox:
    """How to make containers for a task. Each `run` uses a new one."""

    def __init__(
        self,
        engine: Engine,
        image: str,
        resources: Resources,
        inputs: Path | None = None,
        volumes: Mapping[str, str] | None = None,  # By path. They are mounted read-only.
    ) -> None:
        self.engine = engine
        self.image = image
        self.resources = resources.fitted_to(engine)
        self.inputs = inputs
        self.volumes = volumes or {}

    def run(
        self,
        program: Program,
        clock: Clock,
        *,
        output: Path | None = None,
        serve: Callable[[Connection], None] | None = None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Runs until the program exits, the clock runs out or `should_stop` says so.

        The regular files of /output are then written into `output`. `serve` gets each
        connection made to GATEWAY_URL. Raises SandboxError if the container or engine fails.
        """
        expected = survey_inputs(self.inputs)

        def run_once(mount: bool) -> Outcome:
            with self._container(mount) as stream:
                session = Session(stream, clock, should_stop)
                seen = session.greet()
                if self.inputs and seen != expected:
                    raise _MountUnusable if mount else SandboxError("the inputs did not arrive")
                return session.run(program, serve, output, self.resources.output_bytes)

        try:
            return run_once(mount=bool(self.inputs) and self.engine.is_local)
        except _MountUnusable:  # An engine in a VM, or files that only their owner may read.
            return run_once(mount=False)

    @contextmanager
    def _container(self, mount: bool) -> Iterator[Stream]:
        api = self.engine.api
        container = stream = None
        try:
            try:
                container = self._create(mount)
                if self.inputs and not mount:
                    with tempfile.TemporaryFile() as archive:
                        pack_inputs(self.inputs, archive)
                        api.put_archive(container, "/workspace", archive)
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                stream = Stream(api.attach_socket(container, streams))
                api.start(container)
            except (DockerException, RequestException) as error:
                if mount:
                    raise _MountUnusable from None
                reason = getattr(error, "explanation", None) or error
                raise SandboxError(f"the engine could not start a container: {reason}") from None
            yield stream
        except BaseException:
            if container:
                reaper.remove(self.engine, container)
            raise
        finally:
            if stream:
                stream.close()

    def _create(self, mount: bool) -> str:
        api, limits = self.engine.api, self.resources
        mounts = [
            Mount(path, name, "volume", read_only=True, no_copy=True)
            for path, name in self.volumes.items()
        ]
        if self.inputs and mount:
            mounts.append(Mount("/workspace", str(self.inputs.resolve()), "bind", read_only=True))
        elif self.inputs:
            mounts.append(Mount("/workspace", None, "volume"))  # Removed with the container.
        sizes = {
            "/tmp": limits.tmp_bytes,
            "/home/agent": limits.tmp_bytes // 2,
            "/output": limits.output_bytes,
        }
        host_config = api.create_host_config(
            auto_remove=True,
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            mem_limit=limits.memory_bytes,
            memswap_limit=limits.memory_bytes,
            nano_cpus=int(limits.cpus * 1e9),
            pids_limit=limits.pids,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),  # Else the engine writes the stream to its disk.
            mounts=mounts,
            tmpfs={
                path: f"rw,exec,nosuid,nodev,uid=1000,gid=1000,size={size},nr_inodes=200000"
                for path, size in sizes.items()
            },
        )
        created = api.create_container(
            self.image,
            entrypoint=[*THIS_PYTHON, BOOTSTRAP],
            user="1000:1000",
            hostname="sandbox",
            environment={"HOME": "/home/agent"},
            stdin_open=True,
            labels=reaper.owner_labels(self.engine),
            host_config=host_config,
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,  # Proxy settings can hold a password.
        )
        return str(created["Id"])
