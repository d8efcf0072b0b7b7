"""Lists that a harness sends again on every call, and work on them that costs what is new.

Each function here gives what it would for a plain list. For a `Series` it takes up what it made of
the list before, as far as the two begin alike. So no item or result may be changed in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any, Generic, Self, TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")
AnyFold = TypeVar("AnyFold", bound="Fold[Any]")
# By the function at work: what else it was given, the items, and what it made of them.
Memory = dict[object, tuple[tuple[object, ...], list[Any], Any]]


class Series(list[Item]):
    def __init__(self, items: Iterable[Item] = (), memory: Memory | None = None) -> None:
        super().__init__(items)
        self.memory: Memory = {} if memory is None else memory


def like(source: object, items: Iterable[Item]) -> list[Item]:
    """A list that was made from `source`, and so repeats when that does."""
    return Series(items, source.memory) if isinstance(source, Series) else list(items)


def each(make: Callable[..., Made], items: Sequence[Any], *context: object) -> list[Made]:
    """`make(item, *context)` for every item. It must depend on nothing else."""
    same, before = _recall(make, items, context)
    made = before[:same] if same else []
    made += [make(item, *context) for item in items[same:]]
    _keep(make, items, context, made)
    return like(items, made)


class Fold(ABC, Generic[Item]):
    """What is built from a list, one item after another."""

    @abstractmethod
    def add(self, item: Item) -> None: ...

    def copy(self) -> Self:
        """Each attribute that has a `copy`, such as a list, gets one."""
        twin = object.__new__(type(self))
        twin.__dict__ = {n: v.copy() if hasattr(v, "copy") else v for n, v in vars(self).items()}
        return twin


def folded(start: Callable[..., AnyFold], items: Sequence[Any], *context: object) -> AnyFold:
    """`start(*context)`, with every item added.

    It is kept as it was at the end, and just before the latest edit, since the next edit is mostly
    no further back. To keep it after every item would take the square of the memory.
    """
    same, before = _recall(start, items, context)
    at_edit, at_end = before if same else (None, None)
    if at_end and at_end[0] == same:
        fold: AnyFold = at_end[1]
    else:
        done, fold = at_edit if at_edit and at_edit[0] <= same else (0, start(*context))
        at_edit = same, (fold := _with(fold, items[done:same]))
    fold = _with(fold, items[same:])
    _keep(start, items, context, (at_edit, (len(items), fold)))
    return fold


def _with(fold: AnyFold, items: Sequence[Any]) -> AnyFold:
    fold = fold.copy() if items else fold
    for item in items:
        fold.add(item)
    return fold


def _recall(work: object, items: Sequence[Any], context: tuple[object, ...]) -> tuple[int, Any]:
    """How many items are as they were last time, and what was made then."""
    last = items.memory.get(work) if isinstance(items, Series) else None
    if not last or last[0] != context:
        return 0, None
    _, before, made = last
    if not any(map(is_not, before, items)):
        return min(len(before), len(items)), made
    suspects = compress(count(), map(is_not, before, items))
    changed = (at for at in suspects if not is_same(before[at], items[at]))
    return next(changed, min(len(before), len(items))), made


def is_same(one: Any, other: Any) -> bool:
    """As JSON text. `==` would take 1 for true or 1.0, and keys in any order."""
    if one is other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return [*one] == [*other] and all(map(is_same, one.values(), other.values()))
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return type(one) is type(other) and bool(one == other)


def _keep(work: object, items: Sequence[Any], context: tuple[object, ...], made: object) -> None:
    if isinstance(items, Series):  # In one step, since calls run side by side.
        items.memory[work] = context, list(items), made
