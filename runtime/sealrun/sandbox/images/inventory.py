"""Which of a back end's images are Sealrun's own. No other is ever listed or removed."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sealrun.sandbox.images.debian import BOOTSTRAPPED_IMAGE
from sealrun.sandbox.images.recipes import PULLED, TASK_IMAGES

_BUILT = re.compile(r"sealrun-[a-z0-9._-]+:[0-9a-f]{16}")
_PODMANS_PREFIX = re.compile(r"^(localhost/|docker\.io/library/)")
PART = "--"  # Between a harness's name and that of a further image of its own.


@dataclass(frozen=True)
class Stored:
    tag: str
    id: str
    name: str  # Of an image or a harness, or else task, pulled or snapshot.
    references: Sequence[str]  # What the back end must remove.
    is_for_tasks: bool = False
    volumes: Sequence[str] = ()
    is_used: bool = False
    image_bytes: int = 0  # With the layers that it shares.
    volume_bytes: int = 0


def pull_mark(name: str) -> str:
    """A second tag. It is the same for a name as it was asked for, and as an engine lists it."""
    last, _, digest = name.rpartition("/")[2].partition("@")
    repository, _, tag = last.partition(":")
    plain = f"{repository}:{digest or tag or 'latest'}"
    return f"{PULLED}:{hashlib.sha256(plain.encode()).hexdigest()[:16]}"


def own_among(id: str, names: Sequence[str]) -> Iterator[Stored]:
    """`names` are all that one image has."""
    tags = {name: _PODMANS_PREFIX.sub("", name) for name in names}
    for name, tag in tags.items():
        repository = tag.partition(":")[0]
        if repository == PULLED:
            by_id = tag == f"{PULLED}:{id.removeprefix('sha256:')}"  # As bubblewrap's once were.
            marked = [n for n in names if n != name and (by_id or pull_mark(n) == tag)]
            marked = marked if len(marked) == 1 else []  # Else one of them is the user's.
            yield Stored([*marked, tag][0], id, "pulled", [*marked, name], is_for_tasks=True)
        elif repository == TASK_IMAGES:
            yield Stored(tag, id, "task", [name], is_for_tasks=True)
        elif _BUILT.fullmatch(tag) or tag == BOOTSTRAPPED_IMAGE:
            yield Stored(tag, id, repository.removeprefix("sealrun-").partition(PART)[0], [name])
