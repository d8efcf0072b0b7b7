"""Runs each sandbox on the node where Ray has found it CPU and memory.

The trial itself stays with the runner. So the key and the references never reach a node, budgets
and back-off are exact, and a node that dies takes no paid reply with it.
"""

import logging
import os
import tempfile
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.backend import Backend, NoRoom, Sandbox, Spec
from sealrun.sandbox.ray.tunnel import Relay, Tunnel

log = logging.getLogger(__name__)

NODE_PATIENCE = 60.0  # Ray takes up to half a minute to notice that a node has died.


class Node(ABC):
    def __init__(self, node_id: str, relay: type[Relay]) -> None:
        self.id = node_id
        self.tunnel = Tunnel(node_id, relay)

    @abstractmethod
    def receive(self, spec: Spec, was_lost: Callable[[], bool]) -> Sandbox:
        """Copies what the node lacks, and gives the sandbox there."""

    def is_lost(self, patience: float = NODE_PATIENCE) -> bool:
        try:
            ray.get(self.tunnel.relay.close.remote(-1), timeout=patience)
        except RayError:
            return True
        return False

    def close(self) -> None:
        self.tunnel.close()


class RayBackend(Backend):
    """Joins a local back end, which builds the images. They are copied to the nodes in need."""

    def __init__(self, address: str | None) -> None:
        super().__init__()
        self._owns_ray = not ray.is_initialized()
        if self._owns_ray:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            try:
                ray.init(address or "auto", logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError, RayError) as error:
                raise UserError(
                    f"Cannot join a Ray cluster at {address or 'this machine'}: {error} "
                    "Start one with `ray start --head`, or correct --ray-address."
                ) from None
        self._sockets = tempfile.TemporaryDirectory(prefix="sealrun-")
        self._nodes_lock = threading.Lock()
        self._standbys = count()
        self._nodes: dict[str, Node] = {}
        self._losses: dict[str, int] = defaultdict(int)
        self._opened: list[Node] = []

    @abstractmethod
    def open_node(self, node_id: str, scratch: Path) -> Node:
        """`scratch` is an unused path that only this user can reach."""

    @contextmanager
    def place(self, spec: Spec, stop: Stop = NEVER) -> Iterator[Sandbox]:
        with self.place_together({"": spec}, stop) as placed:
            yield placed[""]

    @contextmanager
    def place_together(
        self, specs: Mapping[str, Spec], stop: Stop = NEVER
    ) -> Iterator[dict[str, Sandbox]]:
        """As one demand, so that no trial holds some of its room while it waits for the rest."""
        if not specs:
            yield {}
            return
        while True:
            with self._reserve(specs.values(), stop) as node:
                was_lost = partial(self._forget_if_lost, node)
                try:
                    placed = {name: node.receive(spec, was_lost) for name, spec in specs.items()}
                except (RayError, OSError, UserError) as error:
                    if not self._forget_if_lost(node):
                        raise UserError(str(error)) from None
                    stop.wait(1)  # Ray may offer the dead node a few more times.
                    continue
                yield placed
                return

    def close(self) -> None:
        for node in self._opened:
            with suppress(RayError):
                node.close()
        self._sockets.cleanup()
        super().close()
        if self._owns_ray:
            ray.shutdown()

    @contextmanager
    def _reserve(self, specs: Collection[Spec], stop: Stop) -> Iterator[Node]:
        is_standby = all(spec.is_standby for spec in specs)
        if is_standby and (workers := _workers()):
            yield self._node(workers[next(self._standbys) % len(workers)]["NodeID"])
            return
        group = placement_group([_demand(specs)])
        try:
            while True:
                if stop.is_set:
                    raise NoRoom
                if group.wait(1) and (
                    found := placement_group_table(group)["bundles_to_node_id"][0]
                ):
                    break
            if is_standby:  # It has only made an autoscaling cluster start a worker.
                remove_placement_group(group)
            yield self._node(found)
        finally:
            if ray.is_initialized():
                remove_placement_group(group)

    def _node(self, node_id: str) -> Node:
        with self._nodes_lock:
            if node_id not in self._nodes:
                path = Path(self._sockets.name, str(len(self._opened)))
                self._opened.append(self.open_node(node_id, path))
                self._nodes[node_id] = self._opened[-1]
            return self._nodes[node_id]

    def _forget_if_lost(self, node: Node) -> bool:
        if not node.is_lost():
            return False
        with self._nodes_lock:
            if self._nodes.get(node.id) is node:
                del self._nodes[node.id]
                self._losses[node.id] += 1
            losses = self._losses[node.id]
        if losses == 1:
            log.warning("Lost the Ray node %.8s; its trials move on.", node.id)
        if losses > NODE_PATIENCE:  # Ray still offers it, so it is up and its relay cannot start.
            raise UserError(
                f"Sealrun does not start on the Ray node {node.id[:8]}. Install the same "
                "versions of Python, Sealrun and Ray on every node."
            )
        return True


def _workers() -> list[Json]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _demand(specs: Collection[Spec]) -> dict[str, float]:
    """The sum of their limits, cut to what the largest node has, as they are on one machine."""
    cpus = sum(spec.resources.cpus for spec in specs)
    memory = sum(spec.resources.memory_bytes for spec in specs)
    sizes = [(node["Resources"]["CPU"], node["Resources"].get("memory", 0)) for node in _workers()]
    # An autoscaling cluster may have no worker yet.
    most_cpus, most_memory = max(sizes, default=(cpus, memory))
    return {"CPU": min(cpus, most_cpus), "memory": min(memory, int(most_memory))}
