"""Listing and removing: only what is Sealrun's, and never what a run needs."""

import json
import subprocess
import sys
import uuid
import zipfile
from contextlib import contextmanager

import pytest

import sealrun
from sealrun.sandbox.bubblewrap.store.folder import Config, Store
from sealrun.sandbox.images.inventory import own_among, pull_mark
from support.runs import runtime, settings
from support.task_folders import rewarding, write_task

ID, HASH = f"sha256:{'1' * 64}", "0123456789abcdef"
LOOK_UP = """
import sys
from sealrun.sandbox.choice import open_backend
print(open_backend(sandbox=sys.argv[1]).images.find(sys.argv[2]).tag, flush=True)
sys.stdin.read()
"""
COMMAND = """
import os, sys
def main():
    told = f"{sys.executable} {sys.flags.isolated}"
    if os.path.isdir("/app"):
        open("/app/python", "w").write(told)
    elif told == "/usr/bin/python3 0":
        open(sys.argv[1], "w").write("252")
"""


@contextmanager
def between_trials(sandbox, tag):
    """A runner that has found its image, and has no sandbox just now."""
    command = [sys.executable, "-c", LOOK_UP, sandbox, tag]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
        assert runner.stdout.readline().decode().strip() == tag
        yield
        runner.kill()


@pytest.mark.parametrize(
    ("names", "removed"),
    [
        (["sealrun-app:latest", f"me/sealrun-base:{HASH}", f"my-sealrun-task:{HASH}"], []),
        ([f"localhost/sealrun-codex:{HASH}", "codex:1"], [f"localhost/sealrun-codex:{HASH}"]),
        (["docker.io/library/go:1", "go:mine", pull_mark("go:1")], ["docker.io/library/go:1", 2]),
        (["go:1", "registry.test/go:1", pull_mark("go:1")], [2]),
        (["a/b@sha256:12", pull_mark("a/b:3@sha256:12")], ["a/b@sha256:12", 1]),
        (["go:1", f"sealrun-pulled:{'1' * 64}"], ["go:1", 1]),
    ],
)
def test_a_name_of_the_users_is_never_taken_for_ours(names, removed):
    expected = [names[each] if isinstance(each, int) else each for each in removed]
    assert [name for each in own_among(ID, names) for name in each.references] == expected


@pytest.mark.slow
def test_list_prune_and_remove_in_a_store(tmp_path, monkeypatch):
    monkeypatch.setenv("SEALRUN_IMAGE_DIR", str(tmp_path))
    store = Store()

    def add(size, *tags, parent=None):
        with store.scratch() as scratch:
            (layer := scratch / "layer").mkdir()
            (layer / f"file-{size}").write_bytes(bytes(size))
            id = store.add_built(store.open(parent).config if parent else Config(), layer)
        for tag in tags:
            store.tag(tag, id)
        return store.find(tags[0])

    def images(*arguments, expect=0):
        done = runtime("images", *arguments, "--sandbox", "bubblewrap", expect=expect)
        return done.stderr if expect else done.stdout

    base = add(1000, f"sealrun-base:{HASH}")
    busy = add(1, "sealrun-task:busy", parent=base)
    add(2, "sealrun-task:idle", parent=base)
    add(3, "go:1", pull_mark("go:1"), "go:mine")
    add(4, f"sealrun-pi:{HASH}", f"sealrun-pi--commands:{HASH}", parent=base)
    with between_trials("bubblewrap", busy.tag):
        listed = {each.pop("tag"): each for each in json.loads(images("list", "--json"))}
        assert "go:mine" not in listed and listed[base.tag]["other_version"]
        assert (listed[busy.tag]["image_bytes"], listed[busy.tag]["in_use"]) == (1001, True)
        assert "Nothing was removed" in images("remove", "pi", busy.tag, expect=2)
        assert "only its own" in images("remove", "pi", "go:mine", expect=2)
        planned = images("prune", "--dry-run")
        assert len(store.tagged()) == 8
        assert planned == images("prune") == "go:1\nsealrun-task:idle\n"
    assert len(images("remove", "PI", "base").split()) == 3
    assert [image.tag for image in store.tagged()] == ["go:mine", busy.tag]
    assert (store.open(busy).root / "file-1000").exists()
    assert len(list(tmp_path.glob("layers/*"))) == 3


@pytest.mark.docker
def test_a_harness_is_installed_once_for_every_benchmark_and_can_be_removed(
    model, backend, tmp_path
):
    name = f"once-{uuid.uuid4().hex[:8]}"
    with zipfile.ZipFile(wheel := tmp_path / "ferry-1-py3-none-any.whl", "w") as archive:
        archive.writestr("ferry.py", f"{COMMAND}# {name}")
        for file, text in {
            "METADATA": "Metadata-Version: 2.1\nName: ferry\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "entry_points.txt": "[console_scripts]\nferry = ferry:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"ferry-1.dist-info/{file}", text)
    entry = {"command": "ferry {answer_path}", "pip": str(wheel)}
    agent = {"harness": name, "harness_options": entry, "limit": 1, "sandbox": "docker"}
    check = rewarding("grep -qx '/opt/sealrun/bin/python3 1' /app/python")
    task = write_task(tmp_path / "task", tests=check)
    api = backend.engine.api

    def own():
        return sorted(tag for each in api.images(f"sealrun-{name}*") for tag in each["RepoTags"])

    try:
        for benchmark, data in (("gsm8k", None), ("harbor", task)):
            report = sealrun.run(settings(model, data, benchmark, **agent), tmp_path / benchmark)
            assert report.runs[0].score == 1, report.runs[0].results
        commands, installed = tags = own()
        assert "pip-install --target" in str(api.history(installed))
        assert "pip-install --target" not in str(api.history(commands))
        with between_trials("docker", installed), pytest.raises(sealrun.UserError, match="using"):
            backend.images.remove([name])
        api.remove_image(commands)  # By hand, which leaves its volume behind.
        assert backend.images.remove([name], dry_run=True) == tags
    finally:
        removed = backend.images.remove([name])
    assert removed == tags and not own() and not api.volumes({"name": name})["Volumes"]
