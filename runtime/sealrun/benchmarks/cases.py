"""The cases of a data set of any size. A run pays only for those that it asks for."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, overload

from sealrun.benchmarks.base import Case, Reference, Task
from sealrun_data.errors import DataError
from sealrun_data.reading import Place
from sealrun_data.spool import BATCH, Spool

# The id, prompt and reference's digest; the inputs, reference and tags; and the row's place.
Parts = tuple[str, str, str, Path | None, Any, dict[str, str], tuple[Any, ...]]


class Cases(Sequence[Case[Reference]]):
    """Each is made from its parts when it is first asked for."""

    def __init__(self, every: Iterable[Parts]) -> None:
        self.indices: dict[str, int] = {}
        self.parts = Spool[Parts]()
        self._made: dict[int, Case[Reference]] = {}
        self.digest = _digest(self._taken(every))

    def _taken(self, every: Iterable[Parts]) -> Iterator[tuple[str, str, str]]:
        for index, parts in enumerate(every):
            if (first := self.indices.setdefault(parts[0], index)) != index:
                here, there = Place(*parts[-1]), Place(*self.parts[first][-1])
                raise DataError(f"{here}: the id {parts[0]!r} is also at {there}.")
            self.parts.append(parts)
            yield parts[:3]

    @overload
    def __getitem__(self, index: int) -> Case[Reference]: ...

    @overload
    def __getitem__(self, index: slice) -> list[Case[Reference]]: ...

    def __getitem__(self, index: int | slice) -> Case[Reference] | list[Case[Reference]]:
        if not isinstance(at := range(len(self))[index], int):
            return [self[each] for each in at]
        if at not in self._made:
            id, prompt, digest, inputs, reference, tags, _ = self.parts[at]
            self._made.setdefault(at, Case(Task(id, prompt, inputs), reference, digest, tags))
        return self._made[at]

    def __len__(self) -> int:
        return len(self.indices)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cases | list) and [*self] == [*other]


class _ById(Mapping[str, Case[Any]]):
    def __init__(self, cases: Cases[Any]) -> None:
        self.cases = cases

    def __getitem__(self, id: str) -> Case[Any]:
        return self.cases[self.cases.indices[id]]

    def __contains__(self, id: object) -> bool:
        return id in self.cases.indices

    def __iter__(self) -> Iterator[str]:
        return iter(self.cases.indices)

    def __len__(self) -> int:
        return len(self.cases)


def by_id(cases: Iterable[Case[Any]]) -> Mapping[str, Case[Any]]:
    return _ById(cases) if isinstance(cases, Cases) else {case.task.id: case for case in cases}


def data_digest(cases: Mapping[str, Case[Any]]) -> str:
    if isinstance(cases, _ById):
        return cases.cases.digest
    return _digest((id, case.task.prompt, case.reference_digest) for id, case in cases.items())


def _digest(described: Iterator[tuple[str, str, str | None]]) -> str:
    """The `digest` of the list of every id, prompt and reference's digest, taken in pieces."""
    whole, comma = hashlib.sha256(b"["), b""
    while piece := [*islice(described, BATCH)]:
        whole.update(comma + json.dumps(piece, check_circular=False)[1:-1].encode())
        comma = b", "
    whole.update(b"]")
    return whole.hexdigest()
