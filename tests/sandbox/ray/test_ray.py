import json
import sys
from pathlib import Path

import pytest

import sealrun
from support import runs
from support.cluster import run_without_network
from support.engines import OwnEngine, needs_root, relayed_engine


@pytest.mark.docker
@pytest.mark.full
@needs_root
def test_a_node_dies_and_every_task_still_ends_as_it_does_locally(base_image, tmp_path):
    runs.release(tmp_path / "release", [f"input-of-task_{n}" for n in range(1, 5)] + ["no", None])
    script = Path(__file__).with_name("two_nodes.py")
    with OwnEngine() as second:  # It starts with no image.
        run_without_network(script, tmp_path, base_image.tag, second.url)
    facts = json.loads((tmp_path / "facts.json").read_text())
    assert facts["exit_code"] == 0 and "Traceback" not in facts["stderr"], facts["stderr"]
    assert "Lost the Ray node" in facts["stderr"]
    assert (facts["on_second_engine"], facts["most_at_once_before_kill"]) == (1, 2)

    def outcomes(name):
        lines = runs.read_rows(tmp_path / name / "results.jsonl")
        return [(line["task_id"], line["status"], line["score"], line["usage"]) for line in lines]

    assert outcomes("ray") == outcomes("local")
    assert [score for _, _, score, _ in outcomes("ray")] == [1, 1, 1, 1, 0, None]
    assert len(list(tmp_path.glob("ray/tasks/*/run_2"))) == 1
    assert facts["billed"] <= 6 * 3 + 1  # At most the call that was in flight.


@pytest.mark.docker
@needs_root
def test_ray_conforms_and_leaves_no_sandbox_to_the_runners_engine(engine, tmp_path_factory):
    asked = []
    address = tmp_path_factory.mktemp("s") / "s"
    with relayed_engine(engine, address, lambda data: asked.append(data) or data) as url:
        done = run_without_network(Path(__file__).with_name("one_node.py"), url)
    assert " passed" in done.stdout and " skipped" not in done.stdout
    assert any(b"/images/" in data for data in asked)
    # A task is built on the runner's engine, beside an idle sandbox that is its only network.
    sealed_builds = sum(b"networkmode=container" in data for data in asked)
    assert sum(b"/containers/create" in data for data in asked) == sealed_builds


def test_a_missing_extra_names_its_install_command(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(sealrun.UserError, match=r"pip install '\.\[ray\]'"):
        sealrun.run(runs.settings(model, runs.doubling_tasks(tmp_path, 1)), executor="ray")
