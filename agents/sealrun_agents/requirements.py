"""Turns what a user would give pip or npm into a payload that installs away from the host."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sealrun_agents.base import SOURCES_FOLDER, Payload
from sealrun_agents.folders import MAX_BYTES, read_file, read_folder

MAX_NESTING = 10
_WITH_A_PATH = re.compile(r"-[rcef]|--(requirement|constraint|editable|find-links)\b")
_FILE_ENDINGS = (".whl", ".tar.gz", ".tgz", ".zip")


def pip_payload(items: Sequence[str], folder: Path) -> Payload:
    """Each item is a line of a requirements file, or the name of one. Raises ValueError."""
    sources: dict[str, bytes] = {}
    return Payload("pip", list(_pip_lines(items, folder, sources, 0)), sources=sources)


def npm_payload(items: Sequence[str], folder: Path) -> Payload:
    sources: dict[str, bytes] = {}
    packages = []
    for item in items:
        if Path(item).name == "package.json":
            try:
                needed = json.loads(_read(folder / item)).get("dependencies", {})
                packages += [f"{name}@{version}" for name, version in needed.items()]
            except (json.JSONDecodeError, AttributeError, RecursionError):
                raise ValueError(f"{folder / item} is not a valid package.json.") from None
        else:
            packages.append(_copied(folder, item, sources, "npm") if _is_path(item) else item)
    return Payload("npm", packages, sources=sources, with_node=True)


def _pip_lines(
    items: Sequence[str], folder: Path, sources: dict[str, bytes], depth: int
) -> Iterator[str]:
    for item in items:
        line = re.sub(r"(^|\s)#.*", "", item).strip()
        option = found[0] if (found := _WITH_A_PATH.match(line)) else ""
        rest = line.removeprefix(option).lstrip(" =")
        place, bracket, extras = rest.partition("[")
        if "://" in rest or rest.startswith("-"):
            yield rest if option in ("-e", "--editable") else line
        elif option in ("-r", "--requirement") or (not option and rest.endswith((".txt", ".in"))):
            if depth == MAX_NESTING:
                raise ValueError(f"{folder / rest} includes itself, or is nested too deeply.")
            path = folder / Path(rest).expanduser()
            content = _read(path)
            text = content.decode(json.detect_encoding(content), "replace")
            lines = re.sub(r"\\\r?\n", " ", text).splitlines()
            yield from _pip_lines(lines, path.parent, sources, depth + 1)
        elif option in ("-c", "--constraint", "-f", "--find-links"):
            yield f"{option} {_copied(folder, rest, sources)}"
        elif line and (_is_path(place) or _is_project(folder / place)):
            yield _copied(folder, place, sources) + bracket + extras
        elif line:
            yield line


def _is_path(text: str) -> bool:
    is_url = "://" in text
    return not is_url and (text.startswith((".", "/", "~")) or text.endswith(_FILE_ENDINGS))


def _is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py"))


def _copied(folder: Path, name: str, sources: dict[str, bytes], installer: str = "pip") -> str:
    """Its path in the build."""
    path = folder / Path(name).expanduser()
    place = str(len(sources))
    if path.is_dir():
        sources |= {f"{place}/{inner}": content for inner, content in read_folder(path).items()}
    else:
        sources[place := f"{place}/{path.name}"] = _read(path)  # A wheel's name is part of it.
    return f"{SOURCES_FOLDER}/{installer}/{place}"


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES >> 20} MiB. Name it by an index or a URL.")
    return read_file(path, path.parent)
