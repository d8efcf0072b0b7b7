"""A removed container, a full disk and an engine restart."""

import os
import subprocess

import pytest

import sealrun
from support import runs
from support.engines import OwnEngine, needs_root
from support.model import bash, steps, submit, turn

pytestmark = pytest.mark.docker


def test_a_removed_container_stops_the_spending_at_once(model, engine, tmp_path):
    script = steps(*[bash("true")] * 8, submit("0"))

    def remove_after_first_turn(request):
        if turn(request) == 1:
            for container in runs.containers_of(engine, os.getpid()):
                engine.api.remove_container(container, force=True)
        return script(request)

    runs.wait_for(lambda: not runs.containers_of(engine, os.getpid()))
    model.script = remove_after_first_turn
    settings = runs.settings(model, runs.doubling_tasks(tmp_path, 1))
    (line,) = sealrun.run(settings, tmp_path / "run").runs[0].results
    assert (line["status"], line["score"], len(model.requests)) == ("sandbox_error", None, 2)
    assert "container died" in line["explanation"]

    model.script = script
    assert sealrun.run(settings, tmp_path / "run", resume=True).runs[0].score == 1
    assert [turn(request) for request in model.requests].count(0) == 1


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@needs_root
@pytest.mark.parametrize("full_at_turn", [0, 2])
def test_a_full_disk_stops_the_run_and_leaves_it_resumable(
    full_at_turn, model, small_disk, tmp_path
):
    def fill_during_second_task(request):
        if (runs.number_asked(request), turn(request)) == (1, full_at_turn):
            with pytest.raises(OSError, match="No space"):
                (small_disk / "ballast").write_bytes(bytes(2 << 20))
        return runs.doubles_with_tools(request) | {"content": "." * 5000 * (not full_at_turn)}

    model.script = fill_during_second_task
    folder, data = small_disk / "run", runs.doubling_tasks(tmp_path, 4)
    done = runs.runtime(
        "run",
        "gsm8k",
        "--data",
        data,
        "--run-dir",
        folder,
        "--concurrency=1",
        *model.flags,
        expect=1,
    )
    assert "No space left" in done.stderr and "--resume" in done.stderr
    assert sealrun.status(folder)[0].metrics["statuses"] == {"submitted": 1, "stopped": 1}

    (small_disk / "ballast").unlink()
    model.script = runs.doubles_with_tools
    runs.runtime("run", "--resume", "--run-dir", folder)
    assert sealrun.status(folder)[0].score == 1
    assert len(model.ledger) <= 12 + 1  # At most the reply that could not be written.


@pytest.fixture
def own_engine(engine, base_image, monkeypatch):
    with OwnEngine() as own:
        list(own.engine.api.load_image(engine.api.get_image(base_image.tag)))
        monkeypatch.setenv("DOCKER_HOST", own.url)
        yield own


@pytest.mark.full
@needs_root
def test_an_engine_restart_fails_only_the_trial_under_way(model, own_engine, tmp_path):
    gate = runs.Gate()

    def script(request):
        reply = runs.doubles_with_tools(request)
        return gate.hold(reply) if (runs.number_asked(request), turn(request)) == (1, 1) else reply

    model.script = script
    folder, data = tmp_path / "run", runs.doubling_tasks(tmp_path, 4)
    runner = runs.start_runtime(
        "run", "gsm8k", "--data", data, "--run-dir", folder, "--concurrency=1", *model.flags
    )
    runs.wait_for(lambda: gate.held)
    own_engine.stop()
    gate.open()
    own_engine.start()
    runner.communicate(timeout=180)

    statuses = [line["status"] for line in runs.read_rows(folder / "results.jsonl")]
    assert statuses == ["submitted", "stopped", "submitted", "submitted"]
    runs.runtime("run", "--resume", "--run-dir", folder)
    assert sealrun.status(folder)[0].score == 1
    runs.wait_for(lambda: not own_engine.engine.api.containers(all=True))
