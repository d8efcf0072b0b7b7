"""Containers on Ray's nodes. A node's relay carries its engine's API to the runner."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError

from sealrun.core.errors import UserError
from sealrun.core.stop import Stop
from sealrun.sandbox.backend import Sandbox, Spec
from sealrun.sandbox.docker.backend import DockerBackend
from sealrun.sandbox.docker.engine import Engine, connect, connect_to
from sealrun.sandbox.docker.images.copying import copy_image, copy_volume
from sealrun.sandbox.docker.images.library import DockerImages
from sealrun.sandbox.docker.images.volumes import SOURCE_LABEL, volume_name
from sealrun.sandbox.docker.running import reaper
from sealrun.sandbox.docker.running.container import DockerSandbox
from sealrun.sandbox.images.recipes import Image
from sealrun.sandbox.ray.backend import Node, RayBackend
from sealrun.sandbox.ray.tunnel import CHUNK_BYTES, Relay, Tunnel
from sealrun.sandbox.session.stream import SandboxError

CLOSING_PATIENCE = 10.0  # The containers of a slower node still end once their streams close.


class EngineRelay(Relay):
    _url = ""

    async def find_engine(self) -> str | None:
        """Returns the problem, if there is one."""
        try:
            engine = connect()
        except UserError as error:
            return str(error)
        self._url = engine.url
        if not engine.is_local and not engine.api.base_url.startswith("http://"):
            return "Its engine must be on a unix socket or plain TCP. Change DOCKER_HOST there."
        return None

    async def owner_labels(self) -> dict[str, str]:
        return await asyncio.to_thread(lambda: reaper.owner_labels(connect()))

    async def open(self) -> int:
        address = urlsplit(self._url)
        if "unix" in address.scheme:
            path = "/" + (address.netloc + address.path).lstrip("/")
            ends = await asyncio.open_unix_connection(path, limit=CHUNK_BYTES)
        else:
            ends = await asyncio.open_connection(address.hostname, address.port, limit=CHUNK_BYTES)
        return self._number(ends)


class _NodeSandbox(DockerSandbox):
    def __init__(
        self, engine: Engine, spec: Spec, tunnel: Tunnel, was_lost: Callable[[], bool]
    ) -> None:
        super().__init__(engine, spec)
        self._tunnel = tunnel
        self._was_lost = was_lost

    def recover(self, stop: Stop) -> bool:
        return self._was_lost() or super().recover(stop)

    def _volume_owner(self) -> dict[str, str]:
        """The relay, which dies with the runner. The runner's own reaper cannot reach a node."""
        try:
            return dict(ray.get(self._tunnel.relay.owner_labels.remote()))
        except RayError:
            raise SandboxError("the Ray node does not answer") from None


class _DockerNode(Node):
    def __init__(self, node_id: str, socket_path: Path, source: DockerBackend) -> None:
        super().__init__(node_id, EngineRelay)
        self._url = self.tunnel.listen(socket_path)
        self._source = source
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._images: dict[Image, Image] = {}
        self._volumes: set[str] = set()

    def receive(self, spec: Spec, was_lost: Callable[[], bool]) -> Sandbox:
        source = self._source.engine
        with self._lock:
            if self._engine is None:
                if problem := ray.get(self.tunnel.relay.find_engine.remote()):
                    raise UserError(f"The Ray node {self.id[:8]} cannot run containers. {problem}")
                self._engine = replace(connect_to(self._url), is_local=False)
            for folder, volume in spec.volumes.items():
                if volume not in self._volumes:
                    copy_volume(source, self._engine, volume, folder)
                    self._volumes.add(volume)
            if spec.image not in self._images:
                self._images[spec.image] = copy_image(source, self._engine, spec.image.tag)
        placed = replace(spec, image=self._images[spec.image])
        return _NodeSandbox(self._engine, placed, self.tunnel, was_lost)

    def close(self) -> None:
        if self._engine and not self.is_lost(CLOSING_PATIENCE):
            reaper.remove_own(self._engine)
        super().close()


class _ImagesForNodes(DockerImages):
    def make_volume(self, image: Image, folder: str) -> str:
        """Left empty here. Each node fills its own from the image that the label names."""
        self._engine().api.create_volume(volume_name(image), labels={SOURCE_LABEL: image.tag})
        return volume_name(image)


class RayDockerBackend(RayBackend, DockerBackend):
    @property
    def images(self) -> DockerImages:
        return _ImagesForNodes(lambda: self.engine)

    def open_node(self, node_id: str, scratch: Path) -> Node:
        return _DockerNode(node_id, scratch, self)
