"""The bubblewrap back end, for an account with no privilege and no engine."""

import json
import os
import sys
from pathlib import Path

import pytest

from sealrun.sandbox.backend import MIB, Resources, Spec
from sealrun.sandbox.bubblewrap.store.folder import Store
from sealrun.sandbox.choice import open_backend
from sealrun.sandbox.session.session import Program
from support import accounts, runs
from support.engines import needs_root

pytestmark = pytest.mark.docker  # The images come from the engine.

ON_BUBBLEWRAP = accounts.only("bubblewrap", sandbox="bubblewrap")


def succeeded(done):
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def images(backend):
    def take(archive):
        succeeded(accounts.unprivileged(runs.RUNTIME, "images", "import", archive))

    with accounts.alone_with("bubblewrap"):
        accounts.carry_images(backend, Store(accounts.kept_folder("images")).find, take)


def test_it_conforms(images):
    suite = accounts.suite("sandbox/test_conformance.py")
    done = succeeded(accounts.unprivileged(*suite, **ON_BUBBLEWRAP))
    assert ", 1 skipped" in done.stdout and "cannot give users other than root" in done.stdout


def test_its_walls_and_its_builder_hold(images):
    succeeded(accounts.unprivileged(*accounts.suite("sandbox/bubblewrap/as_the_account.py")))


@needs_root
def test_for_root_limits_come_from_cgroups_and_the_hosts_devices_stay_as_they_are(
    backend, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEALRUN_IMAGE_DIR", str(tmp_path))
    with (archive := tmp_path / "base.tar").open("wb") as file:
        backend.images.export([backend.images.ours("base")], file)
    (ours := open_backend(sandbox="bubblewrap")).images.load(archive)
    spec = Spec(ours.images.ours("base"), Resources(128 * MIB, cpus=0.5, pids=32))
    with ours.place(spec) as sandbox:
        assert not sandbox.notes
    script = (
        "chmod --reference=/dev/null /dev/null; chmod --reference=/proc/stat /proc/stat; "
        "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us pids.max pids/pids.max; "
        "exec python3 -c 'b\"x\" * (1 << 30)'"
    )
    ended = ours.run(spec, Program(["bash", "-c", script]), 120)
    assert ended.stderr.count(b"Read-only file system") == 2
    assert ended.out_of_memory and {"50000", "33"} <= set(ended.stdout.decode().split())


def test_with_no_engine_a_run_uses_it_says_so_and_records_what_is_not_enforced(
    images, base_image, tmp_path
):
    def runtime(*arguments):
        return succeeded(accounts.unprivileged(runs.RUNTIME, *arguments, folder=tmp_path))

    flags = ["dataspace", "--model=scripted", "--limit=2", "--cpus=0.5"]
    for shard in (1, 2):
        done = runtime(
            "run", *flags, f"--image={base_image.tag}", f"--shard={shard}/2", f"--run-dir={shard}"
        )
    assert "so sandboxes use bubblewrap" in done.stderr
    assert done.stderr.count("Warning: the CPU limit is not enforced") == 1
    assert "the CPU limit is not enforced" in runtime("merge", "1", "2", "--run-dir=all").stdout
    assert json.loads((tmp_path / "all/metrics.json").read_text())["score"] == 1
    assert "process limit, memory limit" in runtime("doctor").stdout
    assert "use bubblewrap" not in runtime("replay", "1", "--sandbox=Bubblewrap").stderr


@needs_root
@pytest.mark.full
def test_it_conforms_on_ray_where_the_node_starts_with_no_image(images, tmp_path):
    script = Path(__file__).with_name("on_ray.py")
    done = accounts.unprivileged(
        *(sys.executable, script, tmp_path, "not browser"),
        folder=tmp_path,
        before=["bwrap", "--dev-bind", "/", "/", "--unshare-net"],  # Ray probes for its address.
        PYTHONPATH=str(accounts.PROJECT / "tests"),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_TMPDIR=accounts.account().pw_dir,
    )
    succeeded(done)
    assert " passed" in done.stdout and os.listdir(tmp_path / "node" / "images")


@pytest.mark.parametrize("kind", ["user", "net"])
def test_where_namespaces_are_disabled_it_refuses_and_names_the_setting(kind):
    # The setting is that of a user namespace of the test's own, not the machine's.
    script = f'echo 0 >/proc/sys/user/max_{kind}_namespaces && exec "$@"'
    command = ["unshare", "--map-root-user", "sh", "-c", script, "sh", runs.RUNTIME]
    done = accounts.unprivileged(*command, "images", "build", "base", "--sandbox=bubblewrap")
    assert done.returncode == 2 and f"user.max_{kind}_namespaces = 0" in done.stderr
