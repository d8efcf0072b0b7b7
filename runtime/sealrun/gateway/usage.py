"""Tokens and money, in one form for every provider."""

import math
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from sealrun.settings import Prices


class Usage(BaseModel):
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
        return total_usage([self, other])

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{k: max(0, round(v - vars(other)[k], 12)) for k, v in vars(self).items()})


def total_usage(usages: Iterable[Usage]) -> Usage:
    rows = [vars(usage) for usage in usages]
    return Usage(**{name: round(sum(row[name] for row in rows), 12) for name in Usage.model_fields})


def read_usage(reported: object, prices: Prices | None) -> Usage:
    """Reads a `usage` object of Chat Completions, Responses or Anthropic Messages."""

    def count(*paths: str) -> int:
        return int(max(_number(reported, path) or 0 for path in paths))

    cached = count(
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
    )
    written = count("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    # Anthropic alone leaves cached tokens out of its input count.
    anthropic_cache = count("cache_read_input_tokens") + count("cache_creation_input_tokens")
    inputs = count("prompt_tokens") or count("input_tokens") + anthropic_cache
    # Some providers leave reasoning out of the output count, but not out of the total.
    outputs = max(count("completion_tokens", "output_tokens"), count("total_tokens") - inputs)
    cost = _number(reported, "cost")
    if cost is None and prices and inputs + outputs:
        cost = (
            max(0, inputs - cached - written) * prices.input
            + cached * (prices.input if prices.cached_input is None else prices.cached_input)
            + written * (prices.input if prices.cache_write is None else prices.cache_write)
            + outputs * prices.output
        ) / 1e6
    return Usage(
        calls=1,
        input_tokens=inputs,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=outputs,
        reasoning_tokens=count(
            "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens"
        ),
        known_cost=cost or 0.0,
        unpriced_calls=int(cost is None),
    )


def _number(value: Any, path: str) -> float | None:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) in (int, float) and 0 <= value < math.inf else None
