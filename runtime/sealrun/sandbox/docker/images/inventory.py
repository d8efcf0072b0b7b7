"""Sealrun's own images and volumes on an engine, and their removal."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from docker.errors import APIError, NotFound

from sealrun.sandbox.docker.engine import Engine
from sealrun.sandbox.docker.images.volumes import SOURCE_LABEL, volume_name
from sealrun.sandbox.docker.running import reaper
from sealrun.sandbox.images.inventory import Stored, own_among
from sealrun.sandbox.images.recipes import Image


def stored(engine: Engine, with_sizes: bool) -> Iterator[Stored]:
    api = engine.api
    containers = api.containers(all=True)
    used = {container["ImageID"] for container in containers}
    used |= {mount.get("Name") for each in containers for mount in each.get("Mounts") or ()}
    measured = api.df()["Volumes"] or () if with_sizes else ()  # The engine walks every volume.
    sizes = {each["Name"]: max(each["UsageData"]["Size"], 0) for each in measured}
    for each in _with_volumes(engine, list(_images(engine))):
        is_used = not used.isdisjoint([each.id, *each.volumes])
        volume_bytes = sum(sizes.get(volume, 0) for volume in each.volumes)
        yield replace(each, is_used=is_used, volume_bytes=volume_bytes)


def _images(engine: Engine) -> Iterator[Stored]:
    for image in engine.api.images():
        names = [*(image["RepoTags"] or ()), *(image["RepoDigests"] or ())]
        for each in own_among(image["Id"], list(dict.fromkeys(names))):
            yield replace(each, image_bytes=image["Size"])
    for image in reaper.left_snapshots(engine):
        id = image["Id"]
        yield Stored(id, id, "snapshot", [id], is_for_tasks=True, image_bytes=image["Size"])


def _with_volumes(engine: Engine, images: list[Stored]) -> list[Stored]:
    """A volume whose image is gone stands alone."""
    volumes = defaultdict(list)
    for volume in engine.api.volumes({"label": SOURCE_LABEL})["Volumes"] or ():
        tag, short_id = volume["Labels"][SOURCE_LABEL], volume["Name"].rpartition("-")[2]
        if volume["Name"] == volume_name(Image(tag, short_id)):
            volumes[tag, short_id].append(volume["Name"])
    keys = [(each.tag, each.id.removeprefix("sha256:")[:16]) for each in images]
    found = [
        replace(each, volumes=volumes.pop(k, ())) for each, k in zip(images, keys, strict=True)
    ]
    for (tag, short_id), names in volumes.items():
        found += (replace(e, references=(), volumes=names) for e in own_among(short_id, [tag]))
    return found


def remove(engine: Engine, image: Stored) -> bool:
    """Never by force, so the engine refuses what a new container needs."""
    steps: list[tuple[Callable[[str], object], str]]
    steps = [(engine.api.remove_volume, volume) for volume in image.volumes]
    for step, name in steps + [(engine.api.remove_image, name) for name in image.references]:
        try:
            step(name)
        except NotFound:
            continue
        except APIError:
            return False
    return True
