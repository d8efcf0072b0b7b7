"""Installs a harness's packages into an engine volume, which any task image can then mount."""

import shlex

from docker.errors import DockerException
from docker.types import Mount

from sealrun.clock import Clock
from sealrun.errors import UserError
from sealrun.sandbox.container import Program, Resources, Sandbox, SandboxError
from sealrun.sandbox.engine import Engine
from sealrun.sandbox.images import Image, Recipe, ensure_built
from sealrun.sandbox.supervisor import THIS_PYTHON
from sealrun_agents.base import PAYLOAD_FOLDER, Payload

# The lock is the engine's own kernel's, so it also holds between hosts that share the engine.
# The marker is written last, so a copy that was cut short is made again.
_FILL = f"""
exec 9</volume; flock 9
[ -e /volume/.complete ] && exit
find /volume -mindepth 1 -delete
cp -a {PAYLOAD_FOLDER}/. /volume; sync -f /volume; touch /volume/.complete
"""
# Commands find their packages without PYTHONPATH, which the agent's own programs would inherit.
_SCRIPT_HEAD = f"#!/usr/bin/env python3\\nimport sys; sys.path.insert(0, '{PAYLOAD_FOLDER}')"


def install_payload(engine: Engine, name: str, payload: Payload, task_image: Image) -> str:
    """Returns the volume, whose name holds the id of the image that it was filled from."""
    packages = shlex.join(payload.packages)
    if payload.installer == "npm":
        parent = "installer"
        install = (
            "with-host-settings npm install --ignore-scripts --no-audit --no-fund --prefix . "
            f"--cache /tmp/npm -- {packages} && rm -rf /tmp/npm"
        )
    else:
        parent = "base"
        install = (
            f"pip-install --target . --python-version {_python_version(engine, task_image)} "
            f"--only-binary :all: -- {packages} && mkdir -p bin && find bin -type f "
            f'-exec sed -i "1s|^#!.*python.*|{_SCRIPT_HEAD}|" {{}} +'
        )
    dockerfile = (
        f"ARG BASE\nFROM ${{BASE}}\nWORKDIR {PAYLOAD_FOLDER}\n"
        f"RUN {install} && {payload.arrange} && chmod -R a+rX .\n"
    )
    image = ensure_built(engine, Recipe(name, parent, {"Dockerfile": dockerfile.encode()}))
    volume = f"sealrun-{name}-{image.id.removeprefix('sha256:')[:16]}"
    fill_volume(engine, image, volume)
    return volume


def _python_version(engine: Engine, image: Image) -> str:
    """A Python harness runs on the task image's Python, so that it can use that one's packages."""
    program = Program([*THIS_PYTHON, "import sys; print(sys.version_info[1])"])
    try:
        return f"3.{int(Sandbox(engine, image.id, Resources()).run(program, Clock(120)).stdout)}"
    except (SandboxError, ValueError) as error:
        raise UserError(f"Cannot run python3 in {image.tag} ({error}). Add it there.") from None


def fill_volume(engine: Engine, image: Image, volume: str) -> None:
    api = engine.api
    try:
        mount = Mount("/volume", volume, "volume", labels={"sealrun.payload": image.tag})
        container = api.create_container(
            image.id,
            ["sh", "-ec", _FILL],
            host_config=api.create_host_config(
                network_mode="none", mounts=[mount], auto_remove=True
            ),
            use_config_proxy=False,
        )
        # Asked for before the start, since the container removes itself as soon as it ends.
        url = f"{api.base_url}/v{api.api_version}/containers/{container['Id']}/wait"
        with api.post(url, params={"condition": "removed"}, stream=True) as waiting:
            api.start(container)
            problem = (code := waiting.json().get("StatusCode")) != 0 and f"exit code {code}"
    except (DockerException, OSError) as error:
        problem = str(getattr(error, "explanation", None) or error)
    if problem:
        raise UserError(
            f"Copying {image.tag} into the volume {volume} failed ({problem}). "
            "Check that the engine is running and has disk space, then try again."
        )
