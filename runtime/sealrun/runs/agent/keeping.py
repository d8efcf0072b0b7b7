"""Makes a run's copy of what the user brought, and makes the agent again from such a copy."""

import atexit
import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from sealrun.core import plugins
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import RunSettings
from sealrun.core.settings.side_models import SideModels
from sealrun.runs.agent.extras import Extras
from sealrun.runs.agent.own_harness import settle_harness
from sealrun.runs.agent.own_image import NAME, OwnImage
from sealrun.sandbox.images.recipes import Recipe
from sealrun.store.kept_agent import (
    MAX_BYTES,
    MAX_FILES,
    Index,
    KeptAgent,
    KeptClass,
    KeptEntry,
    KeptFile,
    KeptImage,
    write_files,
)
from sealrun_agents.base import Harness, Payload
from sealrun_agents.custom import Brought, CustomHarness
from sealrun_agents.folders import Origin

PROMPT_FILE = "system_prompt.md"
CODE = "code"


def keep(
    settings: RunSettings,
    harness: Harness,
    extras: Extras,
    image: OwnImage | None,
    origins: Mapping[bytes, Origin],
) -> KeptAgent | None:
    """From what was read for the run, so that it is what ran. None if the user brought nothing."""
    index, parts = Index(skills=dict(extras.descriptions)), {"skills": extras.skill_files}
    given = dict(settings.harness_options)
    code: dict[str, Origin] = {}
    if isinstance(harness, CustomHarness):
        files, pip, npm = harness.brought
        options = json.loads(json.dumps(harness.options, default=str))
        index.entry = KeptEntry(options=options, pip=list(pip.packages), npm=list(npm.packages))
        parts |= {"files": files, "pip": pip.sources, "npm": npm.sources}
    elif source := given.pop("file", None):
        path, name = plugins.split_source(str(source))
        code, file = _files_of_class(path, settings.data)
        index.python = KeptClass(file=file, name=name, options=given)
    if image:
        recipe = image.recipe
        as_written = dict(recipe.as_written)
        index.image = KeptImage(parent=recipe.parent, as_written=as_written, notes=image.notes)
        parts["image"] = recipe.files
    contents = {f"{part}/{n}": c for part, files in parts.items() for n, c in files.items()}
    contents |= {PROMPT_FILE: extras.system_prompt.encode()} if extras.system_prompt else {}
    found = {
        name: origins.get(content) if content else None for name, content in contents.items()
    } | code
    contents |= {name: origin.path.read_bytes() for name, origin in code.items()}
    if not (contents or index.entry):
        return None
    return KeptAgent(_without_secrets(index, contents, found, settings, extras), contents)


def _files_of_class(path: Path, data: Path | None) -> tuple[dict[str, Origin], str]:
    """By their names in the copy, and the name of the class's own file."""
    paths = [
        Path(os.path.normpath(each))
        for each in plugins.files_of(path)
        if each == path or not (data and each.resolve().is_relative_to(data.resolve()))
    ]
    top = Path(os.path.commonpath([each.parent for each in paths]))
    named = {f"{CODE}/{each.relative_to(top).as_posix()}": Origin(each, top) for each in paths}
    own = paths[0].relative_to(top).as_posix()
    return named | {f"{CODE}/{own}": Origin(path, None)}, own


def _without_secrets(
    index: Index,
    contents: Mapping[str, bytes],
    origins: Mapping[str, Origin | None],
    settings: RunSettings,
    extras: Extras,
) -> Index:
    from sealrun.runs.agent.keys import KnownKeys, is_data, is_key_file  # Slow to import.

    models = SideModels.chosen_in(settings)
    variables = [m.api_key_env for m in (models.agent, models.judge, models.task_model) if m]
    variables += (name for server in extras.mcp_servers for name in server.secret_variables)
    folders = {Path(), *(origin.path.parent for origin in origins.values() if origin)}
    if file := settings.harness_options.get("file"):
        folders.add(Path(str(file)).parent)
    keys = KnownKeys(variables, folders)

    hidden = Index.model_validate(keys.hidden_in(index.model_dump()))
    hidden.has_hidden_keys = hidden != index
    files, size, count = {}, 0, 0
    for name, content in sorted(contents.items(), key=lambda item: len(item[1])):
        origin, left_out = origins[name], None
        real = origin.path.resolve() if origin else Path(name)
        if origin and origin.is_linked_in:
            left_out = "it is a link to a hidden file, or out of its folder"
        elif is_key_file(name) or is_key_file(real.name):
            left_out = "its name is that of a key file"
        elif size + len(content) > MAX_BYTES or count == MAX_FILES:
            left_out = f"a run keeps {MAX_BYTES >> 20} MiB and {MAX_FILES:,} files"
        elif keys.first_in(content, in_data=is_data(name)):
            left_out = "it holds a key"
        else:
            size, count = size + len(content), count + 1
        files[name] = KeptFile(
            sha256=hashlib.sha256(content).hexdigest(),
            size=len(content),
            origin=str(origin.path.absolute()) if origin else None,
            left_out=left_out,
        )
    hidden.files = {name: files[name] for name in contents}  # An image's tag follows their order.
    return hidden


def kept_harness(kept: KeptAgent, settings: RunSettings) -> Harness:
    """A class is run here, so the caller must trust it."""
    if entry := kept.index.entry:
        pip = Payload("pip", entry.pip, sources=kept.part("pip"))
        npm = Payload("npm", entry.npm, sources=kept.part("npm"), with_node=True)
        brought = Brought(kept.part("files"), pip, npm)
        try:
            return CustomHarness(settings.harness, entry.options, brought)
        except ValueError as error:
            raise UserError(str(error)) from None
    if not (python := kept.index.python):
        return settle_harness(settings.harness, settings.harness_options)[0]
    # Not from the run's folder, where files that the index does not list could be imported.
    folder = Path(mkdtemp(prefix="sealrun-agent-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_files(folder, kept.part(CODE))
    source = f"{folder / python.file}:{python.name}"
    return settle_harness(settings.harness, python.options | {"file": source})[0]


def kept_extras(kept: KeptAgent, settings: RunSettings, harness: Harness) -> Extras:
    prompt = kept.contents.get(PROMPT_FILE, b"").decode(errors="replace") or None
    servers = Extras.servers_of(settings, harness)
    return Extras(prompt, kept.part("skills"), kept.index.skills, servers)


def kept_image(kept: KeptAgent) -> OwnImage | None:
    if not (image := kept.index.image):
        return None
    if "Dockerfile" not in (files := kept.part("image")):
        raise UserError(
            "The run did not keep its Dockerfile. Put the image's folder back as it was."
        )
    return OwnImage(Recipe(NAME, image.parent, files, image.as_written), image.notes)
