"""The diff of what an agent changed in its working folder.

The host keeps the files as they were, and compares. So the sandbox gains nothing that the agent
could find or alter, and no program of the image's has a part in it. A large folder is not copied:
those of the image's files that were changed are read afterwards, in a fresh sandbox.
"""

import base64
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, NamedTuple

from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from sealrun.benchmarks.harbor import guest
from sealrun.benchmarks.harbor.sandbox.patches import Patcher, Version
from sealrun.benchmarks.harbor.sandbox.setup import TaskSetup
from sealrun.benchmarks.harbor.sandbox.task_sandbox import ChoreFailed, TaskSandbox
from sealrun.core.clock import Clock
from sealrun.core.text import printable
from sealrun.sandbox.backend import MIB
from sealrun.sandbox.session.stream import SandboxError
from sealrun.store.evidence import ChangedFile, Changes

MAX_PATHS, MAX_NEW_PATHS, MAX_NEW_IN_FOLDER, MAX_LISTED = 20_000, 3000, 500, 1000
MAX_FILE_BYTES, MAX_READ_BYTES, MAX_PATCH_BYTES = MIB, 64 * MIB, MIB
BATCH_BYTES = 2 * MIB  # With one more file and as base64, it must fit in a chore's output.
SECONDS = 30

# Left out where they lie below the working folder, as they do when that is /.
_NOT_WORK = (
    *("/proc", "/sys", "/dev", "/run", "/usr", "/lib", "/lib64", "/bin", "/sbin", "/var", "/tmp"),
    *("/home/agent", "/logs", "/tests", "/solution"),
)
_BY_NAME = {
    "unseen": "a folder that is not looked into",
    "crowded": "too many files to list",
    "special": "not a regular file",
}
_CONTENTS = TypeAdapter(list[str | None])


class _Entry(NamedTuple):
    kind: str
    size: NonNegativeInt
    dated: int | None  # Its time of change, if it is older than the sandbox.
    stamp: str

    @property
    def is_readable(self) -> bool:
        return self.kind.isdigit() and self.size <= MAX_FILE_BYTES


class _Look(BaseModel):
    root: str
    entries: dict[str, _Entry]
    gone: list[int]  # By their place among the known.


class _Files:
    """Some of the files at one moment. They lie on the host's disk, since trials are many."""

    def __init__(self, store: IO[bytes]) -> None:
        self._store = store
        self._places: dict[str, tuple[int, int]] = {}

    def add(self, path: str, content: str) -> None:
        self._places[path] = self._store.seek(0, os.SEEK_END), self._store.write(content.encode())

    def get(self, path: str) -> bytes | None:
        """As `guest.changes.contents` gave it."""
        if path not in self._places:
            return None
        self._store.seek(self._places[path][0])
        return self._store.read(self._places[path][1])


class Watch:
    def __init__(
        self, setup: TaskSetup, sandbox: TaskSandbox, ours: Collection[str], store: IO[bytes]
    ) -> None:
        self._setup = setup
        self._sandbox = sandbox
        self._skipped = [*_NOT_WORK, *ours, *setup.room.spec.volumes]
        self._left_in_image: set[str] = set()
        self._before, self._after = _Files(store), _Files(store)
        self._root = sandbox.directory
        self._known: dict[str, _Entry] = {}

    def begin(self) -> None:
        with self._or_a_note():
            first = self._look(MAX_PATHS, MAX_PATHS // 4)
            self._root, entries = first.root, first.entries
            old = {p: e for p, e in entries.items() if e.dated is not None and e.is_readable}
            if sum(entry.size + 1024 for entry in old.values()) > BATCH_BYTES:
                shared = tuple(f"{path}/" for path in self._setup.room.spec.shared)
                whole = {path: os.path.normpath(os.path.join(self._root, path)) for path in old}
                self._left_in_image = {path for path in old if not whole[path].startswith(shared)}
            copied = (item for item in entries.items() if item[0] not in self._left_in_image)
            self._read(self._sandbox, sorted(copied, key=lambda item: item[1].size), self._before)
            self._known = entries

    def diff(self) -> tuple[Changes, bytes] | None:
        with self._or_a_note():
            return self._diff() if self._known else None
        return None

    @contextmanager
    def _or_a_note(self) -> Iterator[None]:
        """The agent's processes can spoil a chore or its answer. No verdict depends on these."""
        try:
            yield
        except (ChoreFailed, ValueError):
            self._sandbox.events.note("The diff of an agent's changes could not be taken")

    def _diff(self) -> tuple[Changes, bytes]:
        known, last = self._known, self._look(MAX_NEW_PATHS, MAX_NEW_IN_FOLDER)
        gone = set(last.gone)
        paths = [*(path for n, path in enumerate(known) if n in gone), *last.entries]
        pairs = [(p, _unless_folder(known, p), _unless_folder(last.entries, p)) for p in paths]
        pairs = [pair for pair in pairs if pair[1] or pair[2]]
        # Edits come first, as they say most, and the limits cut from the end.
        pairs.sort(key=lambda p: (not p[1], not p[2], p[0].count("/"), p[0]))
        self._read(self._sandbox, ((path, new) for path, _, new in pairs if new), self._after)
        self._read_in_image([(p, old) for p, old, _ in pairs if old and p in self._left_in_image])
        changes, patch, patcher = Changes(folder=printable(self._root)), bytearray(), Patcher()
        for path, old, new in pairs:
            was, now = self._before.get(path), self._after.get(path)
            if old and new and old.kind == new.kind and was is not None and was == now:
                continue
            if len(changes.files) == MAX_LISTED:
                changes.more += 1
                continue
            name = self._hidden(path.removeprefix("./"))
            if not (omitted := _why_omitted(new, now) or _why_omitted(old, was)):
                own = patcher.patch(name, self._version(old, was), self._version(new, now))
                omitted = "the diff is full" if len(patch) + len(own) > MAX_PATCH_BYTES else ""
                patch += b"" if omitted else own
            is_folder = any(each and each.kind in ("unseen", "crowded") for each in (old, new))
            changes.files.append(
                ChangedFile(
                    path=printable(name, 500).replace("\n", "\\n") + "/" * is_folder,
                    change="deleted" if not new else "changed" if path in known else "added",
                    omitted=omitted,
                )
            )
        return changes, bytes(patch)

    def _look(self, most: int, most_in_folder: int) -> _Look:
        listed = [self._known, self._skipped]
        found = self._sandbox.chore(
            guest.changes.look,
            self._root,
            self._sandbox.began,
            most,
            most_in_folder,
            listed=listed,
            seconds=SECONDS,
        )
        return _Look.model_validate(found)

    def _read_in_image(self, entries: list[tuple[str, _Entry]]) -> None:
        setup, own = self._setup, self._sandbox
        if entries:
            with (
                own.session.attended(),
                suppress(SandboxError),  # The files are then listed as not read.
                setup.room.open(Clock(0), setup.interruption) as session,
            ):
                self._read(replace(own, session=session), entries, self._before)

    def _read(
        self, sandbox: TaskSandbox, entries: Iterable[tuple[str, _Entry]], files: _Files
    ) -> None:
        batches: dict[int, list[tuple[str, int, int | None]]] = {}
        total = 0
        for path, entry in entries:
            if entry.is_readable and total + entry.size <= MAX_READ_BYTES:
                batches.setdefault(total // BATCH_BYTES, []).append((path, entry.size, entry.dated))
                total += entry.size + 64
        for batch in batches.values():
            found = sandbox.chore(guest.changes.contents, self._root, listed=batch, seconds=SECONDS)
            for (path, *_), content in zip(batch, _CONTENTS.validate_python(found), strict=True):
                if content is not None:
                    files.add(path, content)

    def _version(self, entry: _Entry | None, content: bytes | None) -> Version | None:
        text = self._sandbox.keys.hidden(base64.b64decode(content or b""))
        return Version(entry.kind, text) if entry else None

    def _hidden(self, path: str) -> str:
        return os.fsdecode(self._sandbox.keys.hidden(os.fsencode(path)))


@contextmanager
def watching(setup: TaskSetup, sandbox: TaskSandbox, ours: Collection[str]) -> Iterator[Watch]:
    """`ours` are the paths of the harness's files."""
    with tempfile.TemporaryFile(prefix="sealrun-") as store:
        watch = Watch(setup, sandbox, ours, store)
        watch.begin()
        yield watch


def _unless_folder(entries: dict[str, _Entry], path: str) -> _Entry | None:
    return entry if (entry := entries.get(path)) and entry.kind != "folder" else None


def _why_omitted(entry: _Entry | None, content: bytes | None) -> str:
    if not entry or entry.kind in _BY_NAME:
        return _BY_NAME[entry.kind] if entry else ""
    if content is None:
        return "too large" if entry.size > MAX_FILE_BYTES else "not read"
    return "binary" if content.startswith(b"#") else ""
