"""The images of one store, with no daemon."""

import logging
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from sealrun.core.aliases import Json
from sealrun.core.clock import Clock
from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.backend import Spec
from sealrun.sandbox.bubblewrap.running.host import SandboxHost, volume_name
from sealrun.sandbox.bubblewrap.running.sandbox import BubblewrapSandbox
from sealrun.sandbox.bubblewrap.store import archives, layers
from sealrun.sandbox.bubblewrap.store.folder import Config, Store
from sealrun.sandbox.images import build_settings, debian
from sealrun.sandbox.images.context import packed
from sealrun.sandbox.images.dockerfile import ARCHITECTURE
from sealrun.sandbox.images.inventory import Stored, own_among, pull_mark
from sealrun.sandbox.images.library import Build, Images
from sealrun.sandbox.images.recipes import DEBIAN_IMAGE, Image, ImageError, Recipe

log = logging.getLogger(__name__)

_BY_IMPORT = "bring it from another machine with `runtime images export` and `import`"


class BubblewrapImages(Images):
    def __init__(self, store: Store, host: Callable[[], SandboxHost]) -> None:
        self._store = store
        self._host = host

    def build(self, recipe: Recipe) -> Image:
        self._host()  # A machine that can make no sandbox says so before any work.
        return super().build(recipe)

    def _find(self, name: str) -> Image | None:
        return self._store.find(name)

    def _pull(self, name: str, log: IO[str], stop: Stop) -> Image:
        image = self._fetch(name, log.write, stop)
        self._store.tag(pull_mark(name), image.id)
        return image

    def _stored(self, with_sizes: bool) -> list[Stored]:
        names = defaultdict(list)
        for image in self._store.tagged():
            names[image.id].append(image.tag)
        own = [each for id, tags in names.items() for each in own_among(id, tags)]
        sizes = self._store.sizes({each.id for each in own} if with_sizes else ())
        return [replace(each, image_bytes=sizes.get(each.id, 0)) for each in own]

    def _remove(self, images: Sequence[Stored]) -> list[Stored]:
        self._store.remove([Image(name, each.id) for each in images for name in each.references])
        return list(images)

    def make_volume(self, image: Image, folder: str) -> str:
        return volume_name(image, folder)

    def export(self, images: Sequence[Image], file: IO[bytes]) -> None:
        archives.export_archive(self._store, images, file)

    def load(self, archive: Path) -> list[str]:
        return [image.tag for image in archives.import_archive(self._store, archive)]

    def _run(self, build: Build) -> Image:
        if not (network := build.network):
            return self._run_steps(build, build.arguments, ())
        if not ((host := self._host()).has_overlays and shutil.which("nsenter")):
            raise ImageError("a task's build on bubblewrap needs overlays and `nsenter`")
        # Writable, since a read-only sandbox lets nothing that joins it make a sandbox of its own.
        spec, _ = host.fit(Spec(self.ours("base"), is_writable=True))
        idle = BubblewrapSandbox(spec, (), host)
        with idle.open(Clock(0), NEVER) as session, network.served_in(session):
            arguments = {"FTP_PROXY": network.settings(), "TARGETARCH": ARCHITECTURE}
            return self._run_steps(build, arguments, idle.started_for(session).joining())

    def _run_steps(
        self, build: Build, arguments: Mapping[str, str], through: Sequence[str]
    ) -> Image:
        from sealrun.sandbox.bubblewrap.images.builder import Builder

        say, stop = build.log.add, build.stop

        def find(name: str) -> Image:
            return self.find(name) or self._fetch(name, say, stop)

        builder = Builder(self._store, self._host().launcher, find, say, stop, through)
        with self._store.scratch() as folder, packed(build.files) as files:
            layers.unpack(files, folder)
            return self._store.tag(build.tag, builder.build(build.dockerfile, folder, arguments))

    def _oci_config(self, name: str) -> Json:
        if not (image := self.find(name)):
            return {}
        config = self._store.open(image).config
        variables = [f"{name}={value}" for name, value in config.environment.items()]
        # With the PATH that an engine would add. Nothing is mounted at a VOLUME here.
        return config.config.model_dump() | {"Env": variables, "Volumes": None}

    def _debian(self) -> str:
        store = self._store
        if image := store.find(debian.BOOTSTRAPPED_IMAGE) or store.find(DEBIAN_IMAGE):
            return image.tag
        with suppress(ImageError):
            return self._fetch(DEBIAN_IMAGE, lambda text: log.info("%s", text.strip()), NEVER).tag
        if not shutil.which("mmdebstrap"):
            raise UserError(
                f"There is no {DEBIAN_IMAGE} image in {store.folder}, and it could not be "
                f"pulled. Install skopeo or mmdebstrap, or {_BY_IMPORT}."
            )
        with (
            debian.bootstrapped(ARCHITECTURE, _BY_IMPORT) as tarball,
            tarball.open("rb") as file,
            store.scratch() as layer,
        ):
            layers.unpack(file, layer)
            return store.tag(debian.BOOTSTRAPPED_IMAGE, store.add_built(Config(), layer)).tag

    def _lock_file(self, name: str) -> Path:
        return self._store.lock_file(name)

    def _fetch(self, name: str, say: Callable[[str], object], stop: Stop) -> Image:
        if not shutil.which("skopeo"):
            raise ImageError(f"there is no image {name}. Install skopeo, or {_BY_IMPORT}")
        with self._store.scratch() as folder, (folder / "log").open("w+") as said:
            command = ["skopeo", "--insecure-policy", "copy", f"docker://{name}"]
            command += [f"docker-archive:{(archive := folder / 'image.tar')}"]
            environment = os.environ | build_settings.proxy_variables()
            process = subprocess.Popen(command, stdout=said, stderr=said, env=environment)
            with process, stop.calling(process.kill):
                process.wait()
            said.seek(0)
            say(text := build_settings.hide_credentials(said.read()))
            if process.returncode:
                raise ImageError(text.strip()[-300:] or "it was stopped")
            return self._store.tag(name, archives.import_archive(self._store, archive)[0].id)
