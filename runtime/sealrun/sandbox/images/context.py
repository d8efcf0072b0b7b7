"""The files that a build may copy, as a tar file."""

import gzip
import io
import posixpath
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from sealrun.sandbox.images.build_settings import pack
from sealrun.sandbox.images.recipes import ImageError

ADDED_DOCKERFILE = ".sealrun.Dockerfile"  # Beside a task's own, which its steps may copy.
_IGNORE_FILE = ".dockerignore"


class _Rule(NamedTuple):
    matches: Callable[[str], bool]
    keeps: bool


@contextmanager
def packed(files: Path | Mapping[str, bytes], dockerfile: str = "") -> Iterator[IO[bytes]]:
    """Of a folder, what .dockerignore leaves. An engine needs the `dockerfile` in it too."""
    if not isinstance(files, Path):
        added = {"Dockerfile": dockerfile.encode()} if dockerfile else {}
        yield io.BytesIO(gzip.decompress(pack({**files, **added})))
        return
    with tempfile.TemporaryFile() as archive:
        try:
            _write(files, dockerfile, archive)
        except (OSError, ValueError) as error:
            raise ImageError(f"its files cannot be read ({error})") from None
        archive.seek(0)
        yield archive


def _write(folder: Path, dockerfile: str, archive: IO[bytes]) -> None:
    ignored = _ignored(folder)
    # An engine hides its Dockerfile from COPY only if the ignore file names it.
    hidden = "\n".join([*(ignored or [_IGNORE_FILE]), ADDED_DOCKERFILE])
    added = {_IGNORE_FILE: hidden, ADDED_DOCKERFILE: dockerfile} if dockerfile else {}
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in sorted(set(_kept(folder, "", list(map(_rule, ignored)), -1)) - added.keys()):
            tar.add(folder / name, name, recursive=False)
        for name, text in added.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content := text.encode())
            tar.addfile(entry, io.BytesIO(content))


def _ignored(folder: Path) -> list[str]:
    file = folder / _IGNORE_FILE
    if not file.resolve().is_relative_to(folder.resolve()):  # Its lines reach the build.
        raise ImageError(f"{_IGNORE_FILE} is a link out of its folder. Replace it with a copy")
    lines = file.read_text("utf-8-sig").splitlines() if file.is_file() else []
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def _rule(line: str) -> _Rule:
    """Unlike git's, each pattern starts at the folder, and a slash at its end says nothing."""
    from pathspec import GitIgnoreSpec

    path = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
    patterns = [f"/{path}"] if path.strip(".") else []
    return _Rule(GitIgnoreSpec.from_lines(patterns).match_file, line.startswith("!"))


def _kept(folder: Path, prefix: str, rules: Sequence[_Rule], inherited: int) -> Iterator[str]:
    """The last rule that matches a path, or a folder above it, decides."""
    for path in folder.iterdir():
        name = prefix + path.name
        later = range(len(rules) - 1, inherited, -1)
        last = next((at for at in later if rules[at].matches(name)), inherited)
        if is_kept := last < 0 or rules[last].keeps:
            yield name
        may_hold_kept = is_kept or any(rule.keeps for rule in rules[last:])
        if may_hold_kept and path.is_dir() and not path.is_symlink():
            yield from _kept(path, f"{name}/", rules, last)
