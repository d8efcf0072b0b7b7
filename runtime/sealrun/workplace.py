"""Gets the engine and the task image ready for a run, and waits out an engine restart."""

import time

from docker.errors import ImageNotFound

from sealrun.control import Control
from sealrun.errors import UserError
from sealrun.sandbox.engine import Engine, connect
from sealrun.sandbox.images import Image, ensure_image, image_manifest
from sealrun.sandbox.payloads import install_payload
from sealrun.trial import Workplace
from sealrun_agents.base import PAYLOAD_FOLDER, ContainerHarness

ENGINE_PATIENCE = 60.0


def open_workplace(harness: ContainerHarness, image_name: str, own_image: str | None) -> Workplace:
    engine = connect()
    if own_image is None:
        image, notes = ensure_image(engine, image_name), image_manifest(image_name)
    else:
        image, notes = _own_image(engine, own_image), ""
    if harness.payload is None:
        return Workplace(engine, image, notes)
    volume = install_payload(engine, harness.name, harness.payload, image)
    return Workplace(engine, image, notes, {PAYLOAD_FOLDER: volume})


def _own_image(engine: Engine, name: str) -> Image:
    try:
        return Image(name, engine.api.inspect_image(name)["Id"])
    except ImageNotFound:
        raise UserError(f"The engine has no image '{name}'. Pull or build it first.") from None


def await_engine(engine: Engine, control: Control) -> None:
    """Holds a worker while the engine is away, so that it does not fail every waiting task."""
    deadline = time.monotonic() + ENGINE_PATIENCE
    while control.halt_reason is None:
        time.sleep(0.5)  # An engine that is shutting down still answers at first.
        try:
            engine.api.ping()
            return
        except OSError:
            if time.monotonic() > deadline:
                control.halt("The container engine has stopped. Start it, then resume.")
