"""A pinned version of an npm harness is one program."""

import json
from dataclasses import replace

import pytest

from sealrun.core.errors import UserError
from sealrun.sandbox import payloads
from sealrun.sandbox.choice import open_backend
from sealrun_agents import pins
from sealrun_agents.registry import find_harness

NPM = [name for name in pins.PINS if find_harness(name, {}).payload.installer == "npm"]


def files_of(name, **options):
    return payloads.payload_recipe(name, find_harness(name, options).payload).files


@pytest.mark.parametrize("name", NPM)
def test_the_pinned_version_installs_from_a_lock_that_names_no_host(name):
    files = files_of(name)
    assert b"npm ci" in files["Dockerfile"], "Run scripts/lock_npm.py."
    lock = files["npm/package-lock.json"]
    assert b"://" not in lock
    for path, package in json.loads(lock)["packages"].items():
        is_elsewhere = package.get("os", ["linux"]) != ["linux"] or package.get("cpu") == ["arm64"]
        assert not path or "integrity" in package or (package["optional"] and is_elsewhere)


def test_another_version_needs_no_lock():
    (dockerfile,) = files_of("codex", version="0.1.2").values()
    assert b"npm install" in dockerfile and b"@openai/codex@0.1.2" in dockerfile


@pytest.mark.docker
@pytest.mark.full
def test_a_package_with_another_hash_is_refused(tmp_path, monkeypatch):
    lock = json.loads((pins.LOCKS / "grok-build.json").read_text())
    lock["packages"]["node_modules/@iarna/toml"]["integrity"] = f"sha512-{'A' * 86}=="
    (tmp_path / "grok-build.json").write_text(json.dumps(lock))
    monkeypatch.setattr(pins, "LOCKS", tmp_path)
    payload = replace(find_harness("grok-build", {}).payload, arrange="true")
    backend = open_backend(sandbox="docker")
    with pytest.raises(UserError, match=r"(?i)integrity"):
        payloads.install_payload(backend, "grok-build", payload)
