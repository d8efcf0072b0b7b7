"""The folder of images. Each part appears whole or not at all, so runners can share it.

layers/DIGEST/       a layer, unpacked once
images/ID/           config.json, and root/, whose files are hard links to those of the layers
tags/NAME            an image's id
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, Field

from sealrun.sandbox import folders
from sealrun.sandbox.backend import HOSTS
from sealrun.sandbox.bubblewrap.store import layers
from sealrun.sandbox.images.dockerfile import ARCHITECTURE
from sealrun.sandbox.images.recipes import Image

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]

_MOUNT_POINTS = ("proc", "sys", "dev")
_PROVIDED = {  # What an engine would put there.
    "etc/hosts": HOSTS,
    "etc/hostname": "sandbox\n",
    "etc/resolv.conf": "",
    "etc/apt/apt.conf.d/00one-user": 'APT::Sandbox::User "root";\n',  # No other user exists.
}


class Defaults(BaseModel):
    """What an image sets for the programs in it."""

    model_config = ConfigDict(extra="allow")

    Env: list[str] | None = None
    Entrypoint: list[str] | None = None
    Cmd: list[str] | None = None
    Healthcheck: dict[str, object] | None = None
    User: str | None = None
    WorkingDir: str | None = None


class _Layers(BaseModel):
    type: str = "layers"
    diff_ids: list[Digest] = []


class Config(BaseModel):
    """An OCI image's configuration."""

    architecture: str = ARCHITECTURE
    os: str = "linux"
    config: Defaults = Defaults()
    rootfs: _Layers = _Layers()

    @property
    def environment(self) -> dict[str, str]:
        pairs = (entry.partition("=") for entry in self.config.Env or ())
        path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        return {"PATH": path} | {name: value for name, _, value in pairs if name}


@dataclass(frozen=True)
class Unpacked:
    root: Path
    config: Config


def default_folder() -> Path:
    if chosen := os.environ.get("SEALRUN_IMAGE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sealrun", "images")


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = (folder or default_folder()).resolve()

    def find(self, name: str) -> Image | None:
        """By tag, or by id."""
        id = name
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", name):
            tag = self._tag_file(name)
            id = tag.read_text() if tag.is_file() else "none"
        return Image(name, id) if self._image_folder(id).is_dir() else None

    def tagged(self) -> list[Image]:
        tags = sorted(self.folder.glob("tags/*"))
        return [Image(unquote(tag.name), tag.read_text()) for tag in tags]

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """Of each image's layers, in bytes."""

        @cache
        def measured(digest: str) -> int:
            walk = os.walk(self.layer(digest))
            return sum(os.lstat(f"{at}/{name}").st_size for at, _, files in walk for name in files)

        stacks = {id: self.open(Image(id, id)).config.rootfs.diff_ids for id in ids}
        return {id: sum(map(measured, digests)) for id, digests in stacks.items()}

    def remove(self, images: Sequence[Image]) -> None:
        """Their names, and then what no other name needs. No sandbox may be using them."""
        for image in images:
            self._tag_file(image.tag).unlink(missing_ok=True)
        kept = self.tagged()
        needed = {digest for image in kept for digest in self.open(image).config.rootfs.diff_ids}
        for image in {image.id: image for image in images}.values():
            if image.id not in {other.id for other in kept}:
                digests = set(self.open(image).config.rootfs.diff_ids) - needed
                for folder in (self._image_folder(image.id), *map(self.layer, digests)):
                    with self.scratch() as scratch, suppress(FileNotFoundError):
                        folder.rename(scratch / "old")

    def open(self, image: Image) -> Unpacked:
        folder = self._image_folder(image.id)
        config = Config.model_validate_json((folder / "config.json").read_bytes())
        return Unpacked(folder / "root", config)

    def layer(self, digest: str) -> Path:
        return self.folder / "layers" / digest.removeprefix("sha256:")

    def add_image(self, raw_config: bytes) -> str:
        """Its layers must be here. Returns its id, which is the one that Docker gives it."""
        id = f"sha256:{hashlib.sha256(raw_config).hexdigest()}"
        if not self._image_folder(id).is_dir():
            with self.making(self._image_folder(id)) as folder:
                (folder / "config.json").write_bytes(raw_config)
                self.assemble(Config.model_validate_json(raw_config), folder / "root")
        return id

    def assemble(self, config: Config, root: Path) -> None:
        root.mkdir()
        for digest in config.rootfs.diff_ids:
            layers.stack(self.layer(digest), root)
        _furnish(root)

    def add_built(self, parent: Config, layer: Path) -> str:
        """Adds the image that is `layer`, a scratch folder, over the layers that `parent` lists."""
        digest = f"sha256:{os.urandom(32).hex()}"  # Only a name: an export hashes it properly.
        self._part("layers")
        layer.rename(self.layer(digest))
        config = parent.model_dump(exclude_none=True)
        config["rootfs"]["diff_ids"].append(digest)
        return self.add_image(json.dumps(config).encode())

    def tag(self, name: str, id: str) -> Image:
        self._part("tags")
        with self.scratch() as folder:
            (folder / "tag").write_text(id)
            (folder / "tag").replace(self._tag_file(name))
        return Image(name, id)

    @contextmanager
    def making(self, final: Path) -> Iterator[Path]:
        with self.scratch() as scratch:
            (folder := scratch / "new").mkdir()
            yield folder
            self._part(final.parent.name)
            try:
                folder.rename(final)
            except OSError:
                if not final.is_dir():  # Else another runner made it meanwhile.
                    raise

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self._part("unfinished")))
        try:
            yield folder
        finally:
            folders.remove(folder)

    def lock_file(self, name: str) -> Path:
        return self._part("locks") / quote(name, safe="")

    def _part(self, name: str) -> Path:
        """Closed to other accounts, since an image has folders that anyone may write to."""
        (self.folder / name).mkdir(0o700, parents=True, exist_ok=True)
        return self.folder / name

    def _image_folder(self, id: str) -> Path:
        return self.folder / "images" / id.removeprefix("sha256:")

    def _tag_file(self, name: str) -> Path:
        """Docker, Podman and skopeo each spell one name in their own way."""
        name = re.sub(r"^(localhost/|docker\.io/(library/)?)", "", name)
        name += "" if ":" in name.rpartition("/")[2] else ":latest"
        return self.folder / "tags" / quote(name, safe="")


def _furnish(root: Path) -> None:
    for name in _MOUNT_POINTS:
        layers.inside(root, name).mkdir(parents=True, exist_ok=True)
    for name, text in _PROVIDED.items():
        parent, _, last = name.rpartition("/")
        path = layers.inside(root, parent) / last
        if parent == "etc" or path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            folders.remove(path)  # It may be a link, and its file is shared with a layer.
            path.write_text(text)
