"""Run by test_rollouts.py, beside a Ray cluster of its own."""

import os
import signal
import sys
from pathlib import Path

import ray

import sealrun
from support import runs
from support.cluster import NODE_SIZE, own_cluster
from support.model import KEY, ScriptedModel, bash

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    os.environ["SCRIPTED_KEY"] = KEY
    with own_cluster() as cluster, ScriptedModel(lambda request: bash("sleep 600")) as model:
        cluster.add_node(num_cpus=1, **NODE_SIZE)
        signal.signal(signal.SIGTERM, trainers := lambda *_: sys.exit(1))
        settings = runs.settings(model, runs.doubling_tasks(folder, 2), limits={"cpus": 1})
        on_ray = {"executor": "ray", "ray_address": cluster.address}
        with sealrun.Rollouts(settings, folder / "pool", **on_ray) as pool:
            assert signal.getsignal(signal.SIGTERM) is trainers
            stragglers = pool.submit("t0", n=2)  # The second waits for the node's one CPU.
            runs.wait_for(lambda: model.requests and not ray.available_resources().get("CPU"))
            assert len(model.requests) == 1 and all(each.cancel() for each in stragglers)
            model.script = runs.doubles_with_tools
            assert [each.result(300).reward for each in pool.submit("t1", n=2)] == [1, 1]
        assert not ray.is_initialized()
