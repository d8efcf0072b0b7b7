"""agent/: a run's copy of the user's agent, prompt, skills and image. It may be a stranger's."""

import hashlib
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field

from sealrun.core.aliases import Json
from sealrun.core.errors import UserError
from sealrun.core.text import digest, printable
from sealrun.store.files import write_json

log = logging.getLogger(__name__)

AGENT_FOLDER = "agent"
INDEX_FILE = "kept.json"
MAX_BYTES = 64 << 20
MAX_FILES = 5000
MAX_READ_BYTES = 8 * MAX_BYTES  # With what was left out, of all the folders that an agent names.


def _inside(name: str) -> str:
    if "\0" in name or {"", ".", ".."} & set(name.split("/")):
        raise ValueError("not a path inside the folder")
    return name


Name = Annotated[str, AfterValidator(_inside)]


class KeptFile(BaseModel):
    sha256: str
    size: int = Field(ge=0)
    origin: str | None = None  # Where it was read.
    left_out: str | None = None  # Why the run has no copy.


class KeptEntry(BaseModel):
    options: Json
    pip: list[str]
    npm: list[str]


class KeptClass(BaseModel):
    file: Name
    name: str  # Empty: the file's only one.
    options: Json


class KeptImage(BaseModel):
    parent: str | None
    as_written: dict[str, str]
    notes: str


class Index(BaseModel):
    entry: KeptEntry | None = None
    python: KeptClass | None = None
    image: KeptImage | None = None
    skills: dict[str, str] = {}  # Their descriptions.
    has_hidden_keys: bool = False  # In the fields above.
    files: dict[Name, KeptFile] = {}  # By path in the folder.

    @property
    def digest(self) -> str:
        """Of all that the agent is, wherever its files lay."""
        files = [(name, file.sha256) for name, file in self.files.items()]
        return digest([self.model_dump(exclude={"files"}), files])


@dataclass(frozen=True)
class KeptAgent:
    index: Index
    contents: Mapping[str, bytes]  # Also of the files that are left out, where they are at hand.

    @property
    def missing(self) -> list[str]:
        return [name for name in self.index.files if name not in self.contents]

    def part(self, folder: str) -> dict[str, bytes]:
        named = ((name.partition("/"), content) for name, content in self.contents.items())
        return {inner: content for (first, _, inner), content in named if first == folder}

    @classmethod
    def read(cls, run: Path) -> Self | None:
        """A file that was left out is taken from where it was, if that is still the same."""
        path = run / AGENT_FOLDER / INDEX_FILE
        if not path.is_file():
            return None
        try:
            with path.open("rb") as text:
                index = Index.model_validate_json(text.read(MAX_BYTES))
        except ValueError:
            raise _damaged(path) from None
        if sum(file.size for file in index.files.values()) > MAX_READ_BYTES:
            raise _damaged(path)
        contents = {}
        for name, file in index.files.items():
            place = file.origin if file.left_out else path.parent / name
            if (content := content_at(place, file)) is not None:
                contents[name] = content
            elif not file.left_out:
                raise _damaged(path.parent / name)
        return cls(index, contents)

    def write(self, run: Path) -> None:
        """Once: a resume has the same agent. The index comes last, and makes the copy count."""
        folder = run / AGENT_FOLDER
        if (folder / INDEX_FILE).exists():
            return
        shutil.rmtree(folder, ignore_errors=True)  # What a kill has left.
        folder.mkdir()
        reasons = {name: file.left_out for name, file in self.index.files.items() if file.left_out}
        write_files(folder, {n: c for n, c in self.contents.items() if n not in reasons})
        write_json(folder / INDEX_FILE, self.index.model_dump(exclude_defaults=True))
        for reason in dict.fromkeys(reasons.values()):
            first, *more = (name for name in reasons if reasons[name] == reason)
            what = f"{first} and {len(more):,} more" if more else first
            log.warning("%s", printable(f"The run keeps no copy of {what}: {reason}."))


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def content_at(path: Path | str | None, file: KeptFile) -> bytes | None:
    """Only if it is that very file. So a path or a link gets nobody a file that they lack."""
    with suppress(OSError):
        if path and os.path.isfile(path) and os.path.getsize(path) == file.size:
            with open(path, "rb") as opened:
                content = opened.read(file.size)
            return content if hashlib.sha256(content).hexdigest() == file.sha256 else None
    return None


def _damaged(path: Path) -> UserError:
    return UserError(
        f"{printable(str(path))} is damaged, missing or edited. Restore it from a copy, or remove "
        f"the run's {AGENT_FOLDER} folder to use the agent in its original place."
    )
