"""Installs a harness's packages into a volume, which any task image can then mount."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from sealrun.core.errors import UserError
from sealrun.sandbox.backend import OWN_PYTHON, TOOLS_FOLDER, Backend, Spec
from sealrun.sandbox.guest.frames import THIS_PYTHON
from sealrun.sandbox.images.inventory import PART
from sealrun.sandbox.images.recipes import Image, Recipe
from sealrun.sandbox.session.session import Program
from sealrun.sandbox.session.stream import SandboxError
from sealrun_agents.base import NODE, PAYLOAD_FOLDER, SOURCES_FOLDER, Payload
from sealrun_agents.pins import npm_lock

# Commands find their packages without PYTHONPATH, which the agent's own programs would inherit.
_FIND_PACKAGES = f"import sys; sys.path.insert(0, '{PAYLOAD_FOLDER}')"
_SHEBANG = "#!/usr/bin/env python3"
_CARRY_NODE = (
    f"RUN install -D /opt/node/bin/node {NODE} && patchelf --set-rpath /opt/node/lib {NODE} "
    f"&& make-portable {NODE} && {NODE} --version"
)
_OUR_PYTHON = "3.11"  # That of images/base.
# Left out: what came from a file or URL, and npm's builds for one platform, which a parent pins.
_LIST_VERSIONS = f"""
import json, pathlib
from importlib.metadata import distributions
found = {{
    "pip:" + package.name: package.version
    for package in distributions(path=[{PAYLOAD_FOLDER!r}])
    if not package.read_text("direct_url.json")
}}
lock = pathlib.Path({PAYLOAD_FOLDER!r}, "node_modules/.package-lock.json")
for path, package in (json.loads(lock.read_bytes())["packages"] if lock.exists() else {{}}).items():
    is_from_index = "/-/" in package.get("resolved", "/-/") and "name" not in package
    if path.count("node_modules/") == 1 and is_from_index and not package.get("optional"):
        found["npm:" + path.partition("/")[2]] = package["version"]
print(json.dumps(found, sort_keys=True))
"""
_TOOLS_DOCKERFILE = f"""\
ARG BASE
FROM ${{BASE}}
RUN apt-install patchelf
COPY own_tools.sh /
RUN bash /own_tools.sh {TOOLS_FOLDER}
"""


def own_tools(backend: Backend) -> str:
    """The volume for TOOLS_FOLDER: a Python and a bash that start in any image, off its PATH."""
    return backend.images.make_volume(backend.images.build(tools_recipe()), TOOLS_FOLDER)


def tools_recipe() -> Recipe:
    script = Path(__file__).with_name("own_tools.sh").read_bytes()
    files = {"Dockerfile": _TOOLS_DOCKERFILE.encode(), "own_tools.sh": script}
    return Recipe("tools", "base", files)


def install_payload(
    backend: Backend, name: str, payload: Payload, python: str = _OUR_PYTHON
) -> str:
    """Returns the volume."""
    image = backend.images.build(payload_recipe(name, payload, python))
    return backend.images.make_volume(image, PAYLOAD_FOLDER)


def payload_recipe(name: str, payload: Payload, python: str = _OUR_PYTHON) -> Recipe:
    parent = "base"
    steps: list[str] = []
    files: dict[str, bytes] = {}
    as_written: dict[str, str] = {}
    for part in payload.parts():
        context = f"{SOURCES_FOLDER}/{part.installer}"
        own = dict(part.sources)
        if part.installer == "npm":
            install = _npm_install(name, part, own)
            parent = "installer" if parent == "base" else parent
        else:
            install = _pip_install(part, python, own)
        if part.with_node:
            steps.append(_CARRY_NODE)  # After pip, which leaves out its commands if bin/ exists.
        if part.with_node or "make-portable" in part.arrange or "git+" in str(part.packages):
            parent = "node"  # Which has those two commands.
        if own:
            files |= {f"{part.installer}/{path}": content for path, content in own.items()}
            steps.append(f"COPY {part.installer} {context}")
        steps.append(f"RUN {install} && {part.arrange} && chmod -R a+rX .")
        as_written[steps[-1]] = f"{part.installer}: {', '.join(part.packages)}"
    steps = ["ARG BASE", "FROM ${BASE}", f"WORKDIR {PAYLOAD_FOLDER}", *steps]
    files = {"Dockerfile": "\n".join([*steps, ""]).encode()} | files
    return Recipe(name, parent, files, dict.fromkeys(steps, "") | as_written)


def install_as_recorded(
    backend: Backend,
    name: str,
    payload: Payload,
    task_image: Image | None,
    recorded: Mapping[str, str],
) -> tuple[dict[str, str], dict[str, str]]:
    """The volumes by folder, and the versions in them unless all are pinned.

    Recorded versions are kept to. With no image, it is for the Python of `own_tools`.
    """
    has_pip = any(part.installer == "pip" for part in payload.parts())
    python = _python_version(backend, task_image) if has_pip and task_image else _OUR_PYTHON
    if payload.installer == "pip" and payload.pins and python != _OUR_PYTHON:
        payload = replace(payload, pins=None)  # A pin may have no wheel.
    volume, versions = install_payload(backend, name, payload, python), {}
    if any(part.pins is None for part in payload.parts()):
        versions = _installed_versions(backend, volume)
    if any(recorded.get(package, version) != version for package, version in versions.items()):
        payload = _pinned_to(payload, recorded)
        volume = install_payload(backend, name, payload, python)
        versions = _installed_versions(backend, volume)
    volumes = {PAYLOAD_FOLDER: volume}
    if has_pip and not (task_image or payload.only_imported):
        volumes |= _commands_for_own_python(backend, name, payload)
    return volumes, versions


def _commands_for_own_python(backend: Backend, name: str, payload: Payload) -> dict[str, str]:
    """A copy of pip's commands to mount over them, since a task's image may have no Python."""
    installed = backend.images.build(payload_recipe(name, payload))
    may_have_moved = any(part.arrange != Payload.arrange for part in payload.parts())
    folder = PAYLOAD_FOLDER if may_have_moved else f"{PAYLOAD_FOLDER}/bin"
    steps = [
        "ARG BASE",
        "FROM ${BASE}",
        f"COPY --from={installed.tag} {folder} {folder}",
        f'RUN grep -rlZxF "{_FIND_PACKAGES}" {folder} '
        f"| xargs -0r sed -i '1s|^{_SHEBANG}$|#!{OWN_PYTHON} -I|'",
    ]
    # One tag can hold other versions after a second install, so the id is part of the recipe.
    files = {"Dockerfile": "\n".join(steps).encode(), "installed": installed.id.encode()}
    recipe = Recipe(f"{name}{PART}commands", "base", files, dict.fromkeys(steps, ""))
    return {folder: backend.images.make_volume(backend.images.build(recipe), folder)}


def _installed_versions(backend: Backend, volume: str) -> dict[str, str]:
    """What a payload holds from an index, as {"pip:NAME": VERSION, "npm:NAME": VERSION}."""
    spec = Spec(backend.images.ours("base"), volumes={PAYLOAD_FOLDER: volume})
    try:
        listing = backend.run(spec, Program([*THIS_PYTHON, _LIST_VERSIONS]), 120).stdout
        return dict(json.loads(listing))
    except (SandboxError, ValueError) as error:
        raise UserError(f"Cannot list the packages of {volume} ({error}). Try again.") from None


def _pinned_to(payload: Payload, versions: Mapping[str, str]) -> Payload:
    """The payload that installs what `_installed_versions` once found."""
    prefix, joint = f"{payload.installer}:", "==" if payload.installer == "pip" else "@"
    pins = [k.removeprefix(prefix) + joint + v for k, v in versions.items() if k.startswith(prefix)]
    return replace(payload, pins=pins, then=payload.then and _pinned_to(payload.then, versions))


def _npm_install(name: str, payload: Payload, files: dict[str, bytes]) -> str:
    """Adds the files that the command reads."""
    if not payload.packages:
        return "true"
    options = "--ignore-scripts --no-audit --no-fund --prefix . --cache /tmp/npm"
    if lock := npm_lock(name, payload.packages):
        files |= lock
        copy = f"cp {SOURCES_FOLDER}/npm/package*.json ."
        return f"{copy} && with-host-settings npm ci {options} && rm -rf /tmp/npm"
    # Without --install-links, a folder would be a link to a place that only the build has.
    links = "--install-links " if payload.sources else ""
    packages = shlex.join([*payload.packages, *(payload.pins or ())])
    return f"with-host-settings npm install {options} {links}-- {packages} && rm -rf /tmp/npm"


def _pip_install(payload: Payload, version: str, files: dict[str, bytes]) -> str:
    """Adds the files that the command reads."""
    files["requirements.txt"] = "\n".join(["-c pins.txt", *payload.packages]).encode()
    files["pins.txt"] = "\n".join(payload.pins or ()).encode()
    wheels = "--prefer-binary"
    if version != _OUR_PYTHON:  # Source can be built only for the Python that runs pip.
        wheels = f"--python-version {version} --only-binary :all:"
    head = f"{_SHEBANG}\\n{_FIND_PACKAGES}"
    return (
        f"pip-install --target . {wheels} -r {SOURCES_FOLDER}/pip/requirements.txt "
        f'&& mkdir -p bin && find bin -type f -exec sed -i "1s|^#!.*python.*|{head}|" {{}} +'
    )


@cache
def _python_version(backend: Backend, image: Image) -> str:
    """A Python harness runs on the task image's Python, so that it can use that one's packages."""
    program = Program([*THIS_PYTHON, "import sys; print(sys.version_info[1])"])
    try:
        return f"3.{int(backend.run(Spec(image), program, 120).stdout)}"
    except (SandboxError, ValueError) as error:
        raise UserError(f"Cannot run python3 in {image.tag} ({error}). Add it there.") from None
