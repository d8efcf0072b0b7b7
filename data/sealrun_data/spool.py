"""A long sequence that is read more than once, and is too large to be held as objects."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Generic, TypeVar

Item = TypeVar("Item")

BATCH = 128
HELD_BATCHES = 32


class Spool(Generic[Item]):
    """The first items stay in memory, and the rest go to a temporary file that has no name.

    What cannot be written there stays in memory too. Plain tuples are by far the quickest items.
    """

    def __init__(self) -> None:
        self._batches: list[list[Item] | tuple[int, int]] = []  # Or its size and offset.
        self._newest: list[Item] = []
        self._written = 0
        self._last_read: tuple[int, list[Item]] = -1, []

    def append(self, item: Item) -> None:
        self._newest.append(item)
        if len(self._newest) == BATCH:
            self._batches.append(self._put_away(self._newest))
            self._newest = []

    def __len__(self) -> int:
        return len(self._batches) * BATCH + len(self._newest)

    def __getitem__(self, index: int) -> Item:
        number, within = divmod(range(len(self))[index], BATCH)
        if (read := self._last_read)[0] != number:
            read = self._last_read = number, self._batch(number)
        return read[1][within]

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(map(self._batch, range(len(self._batches) + 1)))

    def _batch(self, number: int) -> list[Item]:
        batch = self._batches[number] if number < len(self._batches) else self._newest
        return batch if isinstance(batch, list) else pickle.loads(os.pread(self._file, *batch))

    def _put_away(self, batch: list[Item]) -> list[Item] | tuple[int, int]:
        if len(self._batches) >= HELD_BATCHES:
            with suppress(OSError, RecursionError, pickle.PicklingError, TypeError, AttributeError):
                data, offset = pickle.dumps(batch), self._written
                if os.pwrite(self._file, data, offset) == len(data):
                    self._written += len(data)
                    return len(data), offset
        return batch

    @cached_property
    def _file(self) -> int:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file.fileno()
