"""Runs each trial's container on the node where Ray has found it CPU and memory.

The trial itself stays with the runner. So the key and the references never reach a node, budgets
and back-off are exact, and a node that dies takes no paid reply with it.
"""

import logging
import os
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group

from sealrun.cluster.copying import copy_workplace
from sealrun.cluster.tunnel import Tunnel
from sealrun.control import Control
from sealrun.errors import UserError
from sealrun.executor import Executor
from sealrun.sandbox.engine import Engine, connect_to
from sealrun.settings import Limits
from sealrun.statuses import Status, TrialEnded
from sealrun.trial import TrialSetup, Workplace

NODE_PATIENCE = 60.0  # Ray takes up to half a minute to notice that a node has died.


class _Node:
    def __init__(self, node_id: str, socket_path: Path) -> None:
        self.id = node_id
        self.tunnel = Tunnel(node_id, socket_path)
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._workplaces: dict[int, Workplace] = {}

    def workplace(self, setup: TrialSetup) -> Workplace:
        """The run's workplace on this node. The first call copies the images that it lacks."""
        assert setup.workplace
        with self._lock:
            if self._engine is None:
                if problem := ray.get(self.tunnel.relay.find_engine.remote()):
                    raise UserError(f"The Ray node {self.id[:8]} cannot run containers. {problem}")
                self._engine = replace(connect_to(self.tunnel.url), is_local=False)
            if id(setup) not in self._workplaces:
                self._workplaces[id(setup)] = copy_workplace(setup.workplace, self._engine)
            return self._workplaces[id(setup)]

    def is_lost(self) -> bool:
        try:
            ray.get(self.tunnel.relay.close.remote(-1), timeout=NODE_PATIENCE)
        except RayError:
            return True
        return False


class RayExecutor(Executor):
    def __init__(self, address: str | None) -> None:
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
        self._lock = threading.Lock()
        self._nodes: dict[str, _Node] = {}
        self._losses: dict[str, int] = defaultdict(int)
        self._opened: list[_Node] = []

    @contextmanager
    def place(self, setup: TrialSetup) -> Iterator[TrialSetup]:
        if setup.workplace is None:
            yield setup
            return
        while True:
            with self._reserve(setup) as node:
                try:
                    workplace = node.workplace(setup)
                except (RayError, OSError, UserError) as error:
                    if not self._forget_if_lost(node):
                        raise UserError(str(error)) from None
                    time.sleep(1)  # Ray may offer the dead node a few more times.
                    continue
                yield replace(setup, workplace=workplace)
                return

    def recover(self, placed: TrialSetup, control: Control) -> bool:
        url = placed.workplace.engine.url if placed.workplace else None
        node = next((node for node in self._opened if node.tunnel.url == url), None)
        return bool(node and self._forget_if_lost(node)) or super().recover(placed, control)

    def close(self) -> None:
        for node in self._opened:
            with suppress(RayError):
                node.tunnel.close()
        self._sockets.cleanup()
        if self._owns_ray:
            ray.shutdown()

    @contextmanager
    def _reserve(self, setup: TrialSetup) -> Iterator[_Node]:
        group = placement_group([_demand(setup.settings.limits)])
        try:
            while True:
                if not setup.control.may_spend():
                    raise TrialEnded(Status.STOPPED, "the run stopped before there was room")
                if group.wait(1) and (
                    found := placement_group_table(group)["bundles_to_node_id"][0]
                ):
                    break
            with self._lock:
                if found not in self._nodes:
                    path = Path(self._sockets.name, str(len(self._opened)))
                    self._opened.append(_Node(found, path))
                    self._nodes[found] = self._opened[-1]
                node = self._nodes[found]
            yield node
        finally:
            if ray.is_initialized():
                remove_placement_group(group)

    def _forget_if_lost(self, node: _Node) -> bool:
        if not node.is_lost():
            return False
        with self._lock:
            if self._nodes.get(node.id) is node:
                del self._nodes[node.id]
                self._losses[node.id] += 1
            losses = self._losses[node.id]
        if losses == 1:
            print(f"Lost the Ray node {node.id[:8]}; its trials move on.", file=sys.stderr)
        if losses > NODE_PATIENCE:  # Ray still offers it, so it is up and its relay cannot start.
            raise UserError(
                f"Sealrun does not start on the Ray node {node.id[:8]}. Install the same "
                "versions of Python, Sealrun and Ray on every node."
            )
        return True


def _demand(limits: Limits) -> dict[str, float]:
    """A trial's limits, cut to what the largest node has, as they are on one machine."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    largest = max(nodes, key=lambda has: (has.get("CPU", 0), has.get("memory", 0)))
    if not largest.get("CPU"):  # An autoscaling cluster may have no worker yet.
        return {"CPU": limits.cpus, "memory": limits.memory}
    return {
        "CPU": min(limits.cpus, largest["CPU"]),
        "memory": min(limits.memory, int(largest["memory"])),
    }
