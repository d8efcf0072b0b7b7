"""What a harness in a sandbox works in: the task's image, and the harness's own packages."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sealrun.core.errors import UserError
from sealrun.runs.load import Loaded
from sealrun.sandbox.backend import Spec
from sealrun.sandbox.images.recipes import Image, image_manifest, image_tag
from sealrun.sandbox.payloads import install_as_recorded
from sealrun.sandbox.session.session import Program
from sealrun.sandbox.session.stream import SandboxError
from sealrun_agents.base import ContainerHarness

TOOL_LIST_FILE = "/etc/sealrun/manifest.txt"
MAX_TOOL_LIST_BYTES = 8000
# A key of a run's versions. A run stored without it told the agent nothing of a named image, and
# must go on so, or its recorded calls would not match.
TOOL_LIST = "tool_list"
# Likewise: a run stored without this key let `react` go on, however long it achieved nothing.
WASTED_TURNS, MAX_WASTED_TURNS = "max_wasted_turns", 10


@dataclass(frozen=True)
class Environment:
    image: Image | None  # None where each task has its own.
    notes: str  # Tells the agent what the image offers.
    volumes: Mapping[str, str]
    versions: Mapping[str, str] = field(default_factory=dict)  # Of packages that were not pinned.
    max_wasted_turns: int | None = None


def prepare_environment(loaded: Loaded, recorded: Mapping[str, str]) -> Environment | None:
    """Builds what is missing, in the versions that the run has recorded. None on the host."""
    harness, backend = loaded.harness, loaded.backend
    if not isinstance(harness, ContainerHarness):
        return None
    image, notes = _image_and_notes(loaded, TOOL_LIST in recorded)
    if not harness.payload:
        guard = MAX_WASTED_TURNS if WASTED_TURNS in recorded else None
        return Environment(image, notes, {}, max_wasted_turns=guard)
    volumes, versions = install_as_recorded(backend, harness.name, harness.payload, image, recorded)
    return Environment(image, notes, volumes, versions)


def image_identity(loaded: Loaded) -> str | None:
    """What we build goes by its recipe, so that a run can move to another machine."""
    if loaded.benchmark.has_task_images or not isinstance(loaded.harness, ContainerHarness):
        return None
    if loaded.own_image:
        return loaded.own_image.recipe.tag
    named = _named_image(loaded)
    return named.id if named else image_tag(loaded.benchmark.image)


def _image_and_notes(loaded: Loaded, reads_tool_list: bool) -> tuple[Image | None, str]:
    if loaded.benchmark.has_task_images:
        return None, ""
    backend, name = loaded.backend, loaded.benchmark.image
    if own := loaded.own_image:
        return backend.images.build(own.recipe), own.notes
    if not (named := _named_image(loaded)):
        return backend.images.ours(name), image_manifest(name)
    if not reads_tool_list:
        return named, ""
    try:
        listed = backend.run(Spec(named), Program(["cat", TOOL_LIST_FILE]), 120).stdout
    except SandboxError:  # Each trial will say what is wrong with the image.
        return named, ""
    return named, listed[:MAX_TOOL_LIST_BYTES].decode(errors="replace").strip()


def _named_image(loaded: Loaded) -> Image | None:
    if not isinstance(name := loaded.settings.image or loaded.harness.image, str):
        return None
    if not (image := loaded.backend.images.find(name)):
        raise UserError(
            f"The engine has no image '{name}'. Pull or build it first, "
            "or name a folder with a Dockerfile."
        )
    return image
