"""Comparing sequences."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from typing import TypeVar

Item = TypeVar("Item")


def distinct(items: Iterable[Item]) -> list[Item]:
    """In order, and also for items that cannot be hashed."""
    listed = list(items)
    return [item for index, item in enumerate(listed) if item not in listed[:index]]


def shared_length(first: Iterable[object], second: Iterable[object]) -> int:
    """How many items at the start are equal."""
    return sum(takewhile(bool, map(eq, first, second)))
