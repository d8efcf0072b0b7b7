"""A back end's images. Ours, the user's and a task's are built by one path, on every back end."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.stop import NEVER, Stop
from sealrun.sandbox.images import build_settings
from sealrun.sandbox.images.build_log import BuildLog, ShownLog
from sealrun.sandbox.images.build_network import NO_NETWORK, BuildNetwork
from sealrun.sandbox.images.holds import HOLDS, hold, unheld
from sealrun.sandbox.images.inventory import Stored
from sealrun.sandbox.images.recipes import Image, ImageConfig, ImageError, Recipe, recipe_of
from sealrun_data.locks import take_lock

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Build:
    tag: str
    dockerfile: str  # By the time of `_run`, in the terms that every builder knows.
    files: Path | Mapping[str, bytes]
    arguments: Mapping[str, str]
    network: BuildNetwork | None  # None: the host's own, which no task's build may have.
    log: BuildLog
    stop: Stop = NEVER


class Images(ABC):
    def ours(self, name: str) -> Image:
        """One of images/."""
        return self.build(recipe_of(name))

    def build(self, recipe: Recipe) -> Image:
        """Ours or the user's, and its parents, unless they are there. Raises UserError."""
        if image := self.find(recipe.tag):
            return image
        with self._alone(recipe.name):
            if image := self.find(recipe.tag):
                return image
            base = self.ours(recipe.parent).tag if recipe.parent else self._debian()
            self.find(base)  # Which holds it.
            with ShownLog.of(recipe) as shown:
                arguments = {"BASE": base} | build_settings.build_arguments()
                text = recipe.files["Dockerfile"].decode("utf-8-sig")
                return self._build(Build(recipe.tag, text, recipe.files, arguments, None, shown))

    def build_task(
        self,
        tag: str,
        context: Path,
        dockerfile: str,
        log: IO[str],
        stop: Stop,
        network: BuildNetwork = NO_NETWORK,
    ) -> Image:
        """A stranger's Dockerfile, given as text. Raises ImageError if it fails or is stopped.

        It reaches only what `network` serves, and gets none of the host's settings.
        """
        return self._build(Build(tag, dockerfile, context, {}, network, BuildLog(log), stop))

    def config(self, image: Image) -> ImageConfig:
        return ImageConfig.from_oci(self._oci_config(image.id))

    def find(self, name: str) -> Image | None:
        """No other process can remove what this one has found, built or pulled."""
        image = self._find(name)
        return self.find(name) if image and self._hold(image) else image

    def pull(self, name: str, log: IO[str], stop: Stop) -> Image:
        """Raises ImageError if it fails or is stopped."""
        self._hold(image := self._pull(name, log, stop))
        return image

    def inventory(self) -> list[Stored]:
        """Sealrun's own, with their sizes."""
        with self._kept_from_runs(self._stored(with_sizes=True)) as images:
            return images

    def prune(self, *, dry_run: bool = False) -> list[str]:
        """Removes what `build_task` and `pull` brought and nothing is using, and names it."""
        for_tasks = [each for each in self._stored(with_sizes=False) if each.is_for_tasks]
        with self._kept_from_runs(for_tasks) as images:
            unused = [each for each in images if not each.is_used]
            return [each.tag for each in (unused if dry_run else self._remove(unused))]

    def remove(self, names: Sequence[str], *, dry_run: bool = False) -> list[str]:
        """By tag, or every version by name. Nothing goes unless each is ours, and unused."""
        own = self._stored(with_sizes=False)
        if unknown := [n for n in names if not any(_is_called(each, n) for each in own)]:
            raise UserError(
                f"Sealrun has no image or harness {unknown[0]!r} here, and removes only its own. "
                "`runtime images list` shows their names and tags."
            )
        named = [each for each in own if any(_is_called(each, name) for name in names)]
        with self._kept_from_runs(named) as images:
            if used := [each.tag for each in images if each.is_used]:
                raise UserError(
                    f"Nothing was removed, as a run or a container is using {', '.join(used)}. "
                    "Wait for it, or stop it."
                )
            gone = images if dry_run else self._remove(images)
        if left := [each.tag for each in images if each not in gone]:
            raise UserError(f"The engine still needs {', '.join(left)}. Try again later.")
        return [each.tag for each in gone]

    @abstractmethod
    def _find(self, name: str) -> Image | None: ...

    @abstractmethod
    def _pull(self, name: str, log: IO[str], stop: Stop) -> Image:
        """Also gives it its `pull_mark`."""

    @abstractmethod
    def _stored(self, with_sizes: bool) -> list[Stored]:
        """What `own_among` picks. One is used if a container has it."""

    @abstractmethod
    def _remove(self, images: Sequence[Stored]) -> list[Stored]:
        """With their volumes. Returns those that went."""

    @abstractmethod
    def make_volume(self, image: Image, folder: str) -> str:
        """Copies a folder of the image to where any sandbox can mount it, and names that place."""

    @abstractmethod
    def export(self, images: Sequence[Image], file: IO[bytes]) -> None:
        """Writes a tar file that any back end can load."""

    @abstractmethod
    def load(self, archive: Path) -> list[str]:
        """From an OCI or `docker save` archive. Returns their names."""

    @abstractmethod
    def _run(self, build: Build) -> Image:
        """Runs the steps and tags the result. Raises ImageError, with the cause alone."""

    @abstractmethod
    def _oci_config(self, name: str) -> Json:
        """Empty if there is no such image. A build will then say what is wrong with the name."""

    @abstractmethod
    def _debian(self) -> str:
        """Gets the image that `base` starts from, and returns its tag."""

    @abstractmethod
    def _lock_file(self, name: str) -> Path:
        """Shared by the runners that share these images."""

    def _build(self, build: Build) -> Image:
        from sealrun.sandbox.images.classic_builder import for_classic_builder

        downloader = self.ours("base").tag if build.network else None
        plain = for_classic_builder(build.dockerfile, self._oci_config, build.arguments, downloader)
        build.log.name_steps(plain.origins)
        try:
            image = self._run(replace(build, dockerfile=plain.text))
        except ImageError as error:
            raise build.log.failure(str(error)) from None
        self._hold(image)
        return image

    def _hold(self, image: Image) -> bool:
        with suppress(OSError):  # A read-only store has no place for locks.
            return hold(self._lock_file(HOLDS), image.id)
        return False

    @contextmanager
    def _kept_from_runs(self, images: Sequence[Stored]) -> Iterator[list[Stored]]:
        """In order, with those that another process holds marked as used."""
        with unheld(self._lock_file(HOLDS), {each.id for each in images}) as free:
            marked = (replace(e, is_used=e.is_used or e.id not in free) for e in images)
            yield sorted(marked, key=lambda each: (each.is_for_tasks, each.name, each.tag))

    @contextmanager
    def _alone(self, name: str) -> Iterator[None]:
        with self._lock_file(name).open("a") as lock:
            if not take_lock(lock):
                log.info("Waiting for another build of the %s image", name)
                take_lock(lock, wait=True)
            yield


def _is_called(image: Stored, name: str) -> bool:
    return name == image.tag or name.lower() == image.name
