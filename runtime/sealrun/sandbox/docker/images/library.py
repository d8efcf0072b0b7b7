"""The images of one Docker engine."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from docker.errors import APIError, DockerException, ImageNotFound, NullResource

from sealrun.core.aliases import Json
from sealrun.core.clock import Clock
from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.backend import Spec
from sealrun.sandbox.docker.engine import Engine
from sealrun.sandbox.docker.images import debian, inventory, jobs
from sealrun.sandbox.docker.images.volumes import fill_volume, volume_name
from sealrun.sandbox.docker.running.container import DockerSandbox
from sealrun.sandbox.images.build_log import BuildLog
from sealrun.sandbox.images.inventory import Stored, pull_mark
from sealrun.sandbox.images.library import Build, Images
from sealrun.sandbox.images.recipes import Image, ImageError


class DockerImages(Images):
    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def _find(self, name: str) -> Image | None:
        try:
            return self._get(name)
        except ImageNotFound:
            return None

    def _pull(self, name: str, log: IO[str], stop: Stop) -> Image:
        account = BuildLog(log)
        try:
            jobs.pull(self._engine(), name, account, stop)
        except ImageError as error:
            account.add(f"{error}\n")
            raise
        repository, _, tag = pull_mark(name).partition(":")
        self._engine().api.tag(name, repository, tag)
        return self._get(name)

    def _stored(self, with_sizes: bool) -> list[Stored]:
        return list(inventory.stored(self._engine(), with_sizes))

    def _remove(self, images: Sequence[Stored]) -> list[Stored]:
        return [image for image in images if inventory.remove(self._engine(), image)]

    def make_volume(self, image: Image, folder: str) -> str:
        fill_volume(self._engine(), image, folder, volume := volume_name(image))
        return volume

    def export(self, images: Sequence[Image], file: IO[bytes]) -> None:
        api = self._engine().api
        names = {"names": [image.tag for image in images]}
        url = f"{api.base_url}/v{api.api_version}/images/get"
        with api.get(url, params=names, stream=True) as response:
            if not response.ok:
                raise UserError(f"The engine could not export the images: {response.text[:300]}")
            file.writelines(response.iter_content(1 << 20))

    def load(self, archive: Path) -> list[str]:
        with archive.open("rb") as file:
            try:
                events = list(self._engine().api.load_image(file))
            except APIError as error:
                events = [{"error": error.explanation}]
        if errors := [event["error"] for event in events if "error" in event]:
            raise UserError(f"Cannot import {archive}: {errors[0]}. Export it again.")
        said = "\n".join(event.get("stream", "") for event in events)
        return re.findall(r"Loaded image(?: ID)?: (\S+)", said)

    def _run(self, build: Build) -> Image:
        engine = self._engine()
        if network := build.network:
            # Not `place`, which may choose another machine.
            idle = DockerSandbox(engine, Spec(self.ours("base")))
            with idle.open(Clock(0), NEVER) as session, network.served_in(session):
                jobs.build_beside(engine, build, idle.container_of(session), network.settings())
        else:
            jobs.build_on_host(engine, build)
        return self._get(build.tag)

    def _oci_config(self, name: str) -> Json:
        try:
            return self._engine().api.inspect_image(name).get("Config") or {}
        except (APIError, NullResource):
            return {}

    def _debian(self) -> str:
        try:
            return debian.ensure_debian(self._engine())
        except (DockerException, OSError) as error:
            raise UserError(
                f"Getting Debian's image failed: {jobs.explained(error)}. "
                "Check that the engine is running and has disk space, then try again."
            ) from None

    def _lock_file(self, name: str) -> Path:
        return Path(tempfile.gettempdir(), f"sealrun-{os.getuid()}-image-{name}.lock")

    def _get(self, name: str) -> Image:
        return Image(name, self._engine().api.inspect_image(name)["Id"])
