"""Tokens and money, in one form for every provider."""

from collections.abc import Iterable
from operator import itemgetter

from pydantic import BaseModel


class Usage(BaseModel, frozen=True):
    """What one call, or any sum of calls, consumed."""

    calls: int = 0
    input_tokens: int = 0  # Includes the next two.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # Includes reasoning.
    reasoning_tokens: int = 0
    known_cost: float = 0.0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """US dollars, or None when any call's price is unknown."""
        return None if self.unpriced_calls else round(self.known_cost, 10)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{k: round(v + vars(other)[k], 12) for k, v in vars(self).items()})

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{k: max(0, round(v - vars(other)[k], 12)) for k, v in vars(self).items()})


NO_USAGE = Usage()


def total_usage(usages: Iterable[Usage]) -> Usage:
    rows = [vars(usage) for usage in usages if usage is not NO_USAGE]
    names = vars(NO_USAGE)
    return Usage(**{name: round(sum(map(itemgetter(name), rows)), 12) for name in names})
