"""Names and builds the images: one per folder of images/, tagged by a hash of its content."""

import fcntl
import hashlib
import io
import os
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from docker.errors import DockerException

from sealrun.assets import asset_folder
from sealrun.errors import UserError
from sealrun.sandbox import build_settings, debian
from sealrun.sandbox.engine import Engine

_LOG_TAIL_LINES = 30


@dataclass(frozen=True)
class Image:
    tag: str
    id: str


@dataclass(frozen=True)
class Recipe:
    name: str
    parent: str | None  # One of our images. None: Debian.
    files: dict[str, bytes]

    @property
    def tag(self) -> str:
        parent = image_tag(self.parent) if self.parent else debian.STANDARD_IMAGE
        digest = hashlib.sha256(parent.encode())
        for path, content in self.files.items():
            digest.update(f"\0{path}\0{len(content)}\0".encode() + content)
        return f"sealrun-{self.name}:{digest.hexdigest()[:16]}"


def image_names() -> list[str]:
    return sorted(path.parent.name for path in asset_folder("images").glob("*/Dockerfile"))


def image_tag(name: str) -> str:
    return _recipe(name).tag


def image_manifest(name: str) -> str:
    """Tells the agent what the image holds. An image without a manifest has its parent's."""
    path = _folder(name) / "manifest.txt"
    if not path.is_file() and (parent := _parent(name)):
        return image_manifest(parent)
    return path.read_text(encoding="utf-8").strip()


def find_image(engine: Engine, name: str) -> Image | None:
    return _find(engine, image_tag(name))


def ensure_image(engine: Engine, name: str) -> Image:
    """Returns the image, building it and its parents first if they are missing."""
    return ensure_built(engine, _recipe(name))


def ensure_built(engine: Engine, recipe: Recipe) -> Image:
    name, tag = recipe.name, recipe.tag
    if image := _find(engine, tag):
        return image
    try:
        with _build_lock(name):
            return _find(engine, tag) or _build(engine, recipe)
    except (DockerException, OSError) as error:
        # Only the explanation of an API error: its URL carries the build's settings.
        reason = getattr(error, "explanation", None) or re.sub(r"\?\S+", "", str(error))
        raise UserError(
            f"Building the {name} image failed: {reason}. "
            "Check that the engine is running and has disk space, then try again."
        ) from None


def _find(engine: Engine, tag: str) -> Image | None:
    found = engine.api.images(tag)
    return Image(tag, found[0]["Id"]) if found else None


def _recipe(name: str) -> Recipe:
    return Recipe(name, _parent(name), _files(name))


def _folder(name: str) -> Path:
    if name not in image_names():
        raise UserError(f"There is no image {name!r}. Choose from: {', '.join(image_names())}.")
    return asset_folder("images") / name


def _parent(name: str) -> str | None:
    """`ARG BASE=workbench` names a parent; plain `ARG BASE` means the base image."""
    dockerfile = (_folder(name) / "Dockerfile").read_text(encoding="utf-8-sig")
    if name == "base":
        return None
    named = re.search(r"^ARG BASE=(\S+)", dockerfile, re.MULTILINE)
    return named[1] if named else "base"


def _files(name: str) -> dict[str, bytes]:
    folder = _folder(name)
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        path.as_posix(): (folder / path).read_bytes()
        for path in paths
        if not any(part == "__pycache__" or part.startswith(".") for part in path.parts)
    }


@contextmanager
def _build_lock(name: str) -> Iterator[None]:
    path = Path(tempfile.gettempdir(), f"sealrun-{os.getuid()}-image-{name}.lock")
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another build of the {name} image", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _build(engine: Engine, recipe: Recipe) -> Image:
    name, parent = recipe.name, recipe.parent
    base = ensure_image(engine, parent).tag if parent else debian.ensure_debian(engine)
    tag, started = recipe.tag, time.monotonic()
    print(f"Building {tag}", file=sys.stderr)
    events = engine.api.build(
        fileobj=io.BytesIO(build_settings.pack(recipe.files)),
        custom_context=True,
        encoding="gzip",
        tag=tag,
        buildargs={"BASE": base} | build_settings.build_arguments(),
        network_mode="host",  # Reaches a proxy on loopback, and needs no bridge.
        rm=True,
        forcerm=True,
        decode=True,
    )
    log: deque[str] = deque(maxlen=_LOG_TAIL_LINES)
    for event in events:
        text = event.get("stream") or event.get("error", "")
        if text.startswith("Step "):
            print(f"  {' '.join(text.split())[:96]}", file=sys.stderr)
        log.extend(line for line in re.sub(r"\x1b\[\d*m", "", text).splitlines() if line.strip())
    image = _find(engine, tag)
    if image is None:
        tail = build_settings.hide_credentials("\n".join(log))
        raise UserError(
            f"Building the {name} image failed. The log ends:\n{tail}\n"
            "If a download failed, check the host's proxy, pip index and CA settings, "
            f"then run `runtime images build {name}`."
        )
    print(f"Built {tag} in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return image
