"""The back-end contract, on one Docker engine."""

import threading
from contextlib import AbstractContextManager, nullcontext

from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.backend import Backend, Sandbox, Spec
from sealrun.sandbox.docker.engine import Engine, connect
from sealrun.sandbox.docker.images.library import DockerImages
from sealrun.sandbox.docker.running import reaper
from sealrun.sandbox.docker.running.container import DockerSandbox
from sealrun.sandbox.folders import sweep_scratch
from sealrun.sandbox.images.library import Images


class DockerBackend(Backend):
    def __init__(self, engine: Engine | None = None) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        sweep_scratch()

    @property
    def engine(self) -> Engine:
        with self._lock:
            self._engine = self._engine or connect()
            return self._engine

    @property
    def images(self) -> Images:
        return DockerImages(lambda: self.engine)

    @property
    def version(self) -> str:
        return self.engine.version

    def describe(self) -> str:
        engine = self.engine
        size = f"{engine.cpus} CPUs, {engine.memory_bytes / (1 << 30):.0f} GiB"
        return f"{engine.version} at {engine.url}, {size}"

    def place(self, spec: Spec, stop: Stop = NEVER) -> AbstractContextManager[Sandbox]:
        return nullcontext(DockerSandbox(self.engine, spec))

    def close(self) -> None:
        if self._engine:
            reaper.remove_own(self._engine)
