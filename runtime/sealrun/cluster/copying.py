"""Gives a node's engine the very images that the runner's engine has."""

import sys
from dataclasses import replace

from docker.errors import ImageNotFound

from sealrun.errors import UserError
from sealrun.sandbox.engine import Engine
from sealrun.sandbox.images import Image
from sealrun.sandbox.payloads import fill_volume
from sealrun.trial import Workplace


def copy_workplace(workplace: Workplace, target: Engine) -> Workplace:
    source = workplace.engine
    for volume in workplace.volumes.values():
        tag = source.api.inspect_volume(volume)["Labels"]["sealrun.payload"]
        fill_volume(target, _copy_image(source, target, tag), volume)
    return replace(workplace, engine=target, image=_copy_image(source, target, workplace.image.tag))


def _copy_image(source: Engine, target: Engine, tag: str) -> Image:
    # Layers, not ids: engines with different image stores give one image different ids.
    layers = source.api.inspect_image(tag)["RootFS"]
    if not (found := _find(target, tag, layers)):
        print(f"Copying {tag} to a node", file=sys.stderr)
        events = list(target.api.load_image(source.api.get_image(tag)))
        if not (found := _find(target, tag, layers)):
            raise UserError(f"A node could not load {tag}: {events[-1:]}. Check its disk space.")
    return found


def _find(engine: Engine, tag: str, layers: object) -> Image | None:
    try:
        details = engine.api.inspect_image(tag)
    except ImageNotFound:
        return None
    return Image(tag, details["Id"]) if details["RootFS"] == layers else None
