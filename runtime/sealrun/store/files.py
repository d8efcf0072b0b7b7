"""Writes that survive a kill or a power cut, and reads that tolerate what those leave."""

import json
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from sealrun.core import quick_json

TEMPORARY_FILES = ".*.tmp"


def write_atomically(path: Path, content: str | bytes | Iterator[bytes]) -> None:
    temporary = path.with_name(f".{path.name}.{threading.get_native_id()}.tmp")
    try:
        with temporary.open("wb") as file:
            content = content.encode() if isinstance(content, str) else content
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        error.filename = str(path)  # A failed write names no file, and a failed open the wrong one.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, quick_json.dumps(value, indent=2) + b"\n")


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


class LineFile:
    """A JSON lines file, held open: a line that was paid for never waits for a free descriptor.

    The descriptor is bare, since a file object doubles the system calls of every model call.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self.close = weakref.finalize(self, os.close, self._file)
        self.close.atexit = False  # An abandoned thread may still be writing.

    def append(self, encoded: bytes) -> None:
        line, written = encoded + b"\n", 0
        try:
            while written < len(line):
                written += os.write(self._file, line[written:])
        except OSError as error:  # Half a line would spoil the next one.
            error.filename = str(self._path)
            os.ftruncate(self._file, os.fstat(self._file).st_size - written)
            raise

    def sync(self) -> None:
        os.fsync(self._file)


def append_line(path: Path, value: object, *, durable: bool = False) -> None:
    with closing(LineFile(path)) as file:
        file.append(json.dumps(value).encode())
        if durable:
            file.sync()


def read_bytes(path: str) -> bytes:
    """For many small files, where a file object would double the cost."""
    file, pieces = os.open(path, os.O_RDONLY), []
    try:
        while piece := os.read(file, 1 << 16):
            pieces.append(piece)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(file)
    return b"".join(pieces)


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The whole lines of a JSON lines file, which need not exist. A torn line is passed over."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in file:
            try:
                value = json.loads(line)
            except ValueError:
                continue
            if isinstance(value, dict):
                yield value
