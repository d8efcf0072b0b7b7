"""bubblewrap on Ray's nodes. A node's relay starts each sandbox, and carries its stream."""

import asyncio
import logging
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import ray
from ray.exceptions import RayError, RayTaskError

from sealrun.core.errors import UserError
from sealrun.sandbox.backend import Change, Membership, Sandbox, Seeds, Spec
from sealrun.sandbox.bubblewrap.backend import BubblewrapBackend
from sealrun.sandbox.bubblewrap.images.library import BubblewrapImages
from sealrun.sandbox.bubblewrap.running.host import Running, SandboxHost, volume_name, volume_parts
from sealrun.sandbox.bubblewrap.running.sandbox import BubblewrapSandbox
from sealrun.sandbox.bubblewrap.store import archives, layers
from sealrun.sandbox.bubblewrap.store.folder import Store
from sealrun.sandbox.images.recipes import Image
from sealrun.sandbox.inputs import pack_inputs
from sealrun.sandbox.ray.backend import Node, RayBackend
from sealrun.sandbox.ray.tunnel import CHUNK_BYTES, Relay
from sealrun.sandbox.session.stream import SandboxError, Stream

log = logging.getLogger(__name__)


class BubblewrapRelay(Relay):
    """Slow work goes to threads, which last as long as the actor, and so as any sandbox."""

    def __init__(self) -> None:
        super().__init__()
        self._store = Store()
        self._images = BubblewrapImages(self._store, lambda: self._machine)
        self._uploads: dict[str, IO[bytes]] = {}
        self._running: dict[int, Running] = {}
        self._folders: dict[str, ExitStack] = {}

    @cached_property
    def _machine(self) -> SandboxHost:
        return SandboxHost(self._store)

    async def upload(self, name: str, data: bytes) -> None:
        if name not in self._uploads:
            self._uploads[name] = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
        self._uploads[name].write(data)

    async def find(self, id: str) -> Image | None:
        """The runner's image of that id. A copy has an id of its own."""
        return self._images.find(id) or self._store.find(f"sealrun-copy-of-{id}")

    async def adopt(self, id: str, upload: str) -> Image:
        with self._uploads.pop(upload) as file:
            found = await asyncio.to_thread(archives.import_archive, self._store, Path(file.name))
        return self._store.tag(f"sealrun-copy-of-{id}", found[0].id)

    async def fit(self, spec: Spec) -> tuple[Spec, list[str]]:
        return self._machine.fit(spec)

    async def start(
        self, spec: Spec, inputs: str | None, copy_of: int | None, membership: Membership
    ) -> int:
        first = None if copy_of is None else self._running[copy_of]
        running = await asyncio.to_thread(self._start, spec, inputs, first, membership)
        ends = await asyncio.open_unix_connection(sock=running.socket.dup(), limit=CHUNK_BYTES)
        self._running[number := self._number(ends)] = running
        return number

    async def last_words(self, number: int) -> str:
        return self._running[number].last_words()

    async def changes(self, number: int) -> dict[str, Change]:
        return await asyncio.to_thread(self._running[number].changes)

    async def end(self, number: int) -> None:
        await asyncio.to_thread(self._running.pop(number).close)

    async def make_folder(self, seeds: Seeds) -> str:
        held = ExitStack()
        name = await asyncio.to_thread(held.enter_context, self._machine.shared_folder(seeds))
        self._folders[name] = held
        return name

    async def remove_folder(self, name: str) -> None:
        await asyncio.to_thread(self._folders.pop(name).close)

    def _start(
        self, spec: Spec, inputs: str | None, first: Running | None, membership: Membership
    ) -> Running:
        if inputs is None:
            return self._machine.start(spec, first, membership)
        folder = tempfile.TemporaryDirectory(prefix="sealrun-inputs-")
        with self._uploads.pop(inputs) as file:
            file.seek(0)
            layers.unpack(file, Path(folder.name))
        running = self._machine.start(replace(spec, inputs=Path(folder.name)), first, membership)
        running.held.enter_context(folder)
        return running


class _BubblewrapNode(Node):
    def __init__(self, node_id: str, source: Store) -> None:
        super().__init__(node_id, BubblewrapRelay)
        self._source = source
        self._lock = threading.Lock()
        self._images: dict[str, Image] = {}

    def receive(self, spec: Spec, was_lost: Callable[[], bool]) -> Sandbox:
        try:
            fitted, notes = self.ask("fit", spec)
            parts = {path: volume_parts(name) for path, name in spec.volumes.items()}
            volumes = {path: volume_name(self._copy(i), at) for path, (i, at) in parts.items()}
            placed = replace(fitted, image=self._copy(spec.image), volumes=volumes)
        except SandboxError as error:
            raise UserError(f"The Ray node {self.id[:8]} cannot run sandboxes. {error}") from None
        return BubblewrapSandbox(placed, notes, self, was_lost)

    def start(self, spec: Spec, copy_of: "_Remote | None", membership: Membership) -> "_Remote":
        return _Remote(self, spec, copy_of, membership)

    @contextmanager
    def shared_folder(self, seeds: Seeds) -> Iterator[str]:
        name = self.ask("make_folder", seeds)
        try:
            yield name
        finally:
            with suppress(SandboxError):
                self.ask("remove_folder", name)

    def ask(self, method: str, *arguments: object) -> Any:
        try:
            return ray.get(getattr(self.tunnel.relay, method).remote(*arguments))
        except RayTaskError as error:
            raise SandboxError(str(error.cause)) from None
        except RayError:
            raise SandboxError("the Ray node does not answer") from None

    def upload(self, write: Callable[[IO[bytes]], None]) -> str:
        name = uuid.uuid4().hex
        with tempfile.TemporaryFile() as file:
            write(file)
            file.seek(0)
            while data := file.read(8 * CHUNK_BYTES):
                self.ask("upload", name, data)
        return name

    def _copy(self, image: Image) -> Image:
        with self._lock:
            if not (found := self._images.get(image.id) or self.ask("find", image.id)):
                log.info("Copying %s to a node", image.tag)
                unnamed = [Image(image.id, image.id)]
                upload = self.upload(partial(archives.export_archive, self._source, unnamed))
                found = self.ask("adopt", image.id, upload)
            self._images[image.id] = found
            return Image(image.tag, found.id)


class _Remote:
    """A sandbox that is running on a node."""

    def __init__(
        self, node: _BubblewrapNode, spec: Spec, copy_of: "_Remote | None", membership: Membership
    ) -> None:
        self._node, self.membership = node, membership
        inputs = node.upload(partial(pack_inputs, spec.inputs)) if spec.inputs else None
        first = copy_of._number if copy_of else None
        self._number: int = node.ask("start", spec, inputs, first, membership)
        self._socket = node.tunnel.connect(self._number)

    def stream(self) -> Stream:
        return Stream(self._socket, lambda: str(self._node.ask("last_words", self._number)))

    def changes(self) -> dict[str, Change]:
        return dict(self._node.ask("changes", self._number))

    def close(self) -> None:
        with suppress(SandboxError):
            self._node.ask("end", self._number)


class RayBubblewrapBackend(RayBackend, BubblewrapBackend):
    def open_node(self, node_id: str, scratch: Path) -> Node:
        return _BubblewrapNode(node_id, self.store)
