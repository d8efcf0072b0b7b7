"""Makes untrusted text and pictures fit for a page."""

import base64
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from sealrun.core.text import printable

MAX_TEXT_CHARACTERS = 100_000
MAX_PICTURE_BYTES = 20 << 20
END_CHARACTERS = 240  # Of a long question.
# No SVG, which can hold scripts.
_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF....WEBP",
}


def shown(value: object) -> str:
    """Any value as text, with control characters spelled out and the middle of a long one cut."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if (extra := len(text) - MAX_TEXT_CHARACTERS) > 0:
        half = MAX_TEXT_CHARACTERS // 2
        text = f"{text[:half]}\n[{extra:,} characters left out of this report]\n{text[-half:]}"
    return printable(text.replace("\r\n", "\n"))


def questions(prompts: Mapping[str, str]) -> dict[str, str]:
    """What each task asks, without the benchmark's instructions: for the grid and its search.

    Takes one run's prompts by task id. Of a long question, both ends are kept.
    """
    lines = {id: prompt.splitlines() for id, prompt in prompts.items() if prompt}
    tasks_with = Counter(line for own in lines.values() for line in set(own))
    # Less than all, since a benchmark can have several templates.
    too_common = max(2, min(len(lines), max(10, len(lines) // 4)))
    found = {}
    for id, own in lines.items():
        text = " ".join(" ".join(line for line in own if tasks_with[line] < too_common).split())
        is_long = len(text) > 2 * END_CHARACTERS
        found[id] = f"{text[:END_CHARACTERS]} … {text[-END_CHARACTERS:]}" if is_long else text
    return found


def read_inside(folder: Path, name: object, limit: int) -> bytes | None:
    """Up to `limit` bytes of a file of the attempt. A path that leads out of it gives None."""
    try:
        if not os.path.isfile(path := os.path.join(folder, str(name))):  # First, as it is cheap.
            return None
        path = os.path.realpath(path)
        if not (path.startswith(f"{folder}/") or Path(path).is_relative_to(folder.resolve())):
            return None
        with open(path, "rb") as file:
            return file.read(limit)
    except (OSError, ValueError, RuntimeError):
        return None


class Pictures:
    """Stores each picture once. Gives its file name, or None if it is no picture."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir()

    def from_url(self, url: str) -> str | None:
        try:
            return self._store(base64.b64decode(url.partition(";base64,")[2]))
        except ValueError:
            return None

    def from_file(self, folder: Path, name: object) -> str | None:
        return self._store(read_inside(folder, name, MAX_PICTURE_BYTES + 1) or b"")

    def _store(self, content: bytes) -> str | None:
        kind = next((k for k, start in _SIGNATURES.items() if re.match(start, content, re.S)), None)
        if not kind or len(content) > MAX_PICTURE_BYTES:
            return None
        path = self._folder / f"{hashlib.sha256(content).hexdigest()[:24]}.{kind}"
        if not path.exists():
            path.write_bytes(content)
        return path.name
