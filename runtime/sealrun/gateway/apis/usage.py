"""Reads what a provider says that a call consumed, and prices it."""

import math

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import Prices
from sealrun.core.usage import Usage

# Each count, and the dotted paths under which providers report it.
_PATHS = {
    "prompt": ("prompt_tokens",),
    "input": ("input_tokens",),
    "output": ("completion_tokens", "output_tokens"),
    "total": ("total_tokens",),
    "cached": (
        *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
        *("prompt_cache_hit_tokens", "cached_tokens"),
    ),
    "written": (
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
    ),
    "cached apart": ("cache_read_input_tokens",),
    "written apart": ("cache_creation_input_tokens",),
    "reasoning": (
        *("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens"),
        "output_tokens_details.thinking_tokens",
    ),
}
_COUNT_AT = {path: name for name, paths in _PATHS.items() for path in paths}


def read_usage(reported: object, prices: Prices | None) -> Usage:
    """Reads a `usage` object of Chat Completions, Responses or Anthropic Messages."""
    numbers = _numbers(reported) if isinstance(reported, dict) else {}
    count = dict.fromkeys(_PATHS, 0)
    for path, value in numbers.items():
        if name := _COUNT_AT.get(path):
            count[name] = max(count[name], int(value))
    # Anthropic alone leaves cached tokens out of its input count.
    inputs = count["prompt"] or count["input"] + count["cached apart"] + count["written apart"]
    cost = numbers.get("cost")
    # With the user's own key, OpenRouter's cost is only its fee. Otherwise it includes this.
    if cost is not None and isinstance(reported, dict) and reported.get("is_byok", not cost):
        cost += numbers.get("cost_details.upstream_inference_cost", 0)
    usage = Usage(
        calls=1,
        input_tokens=inputs,
        cached_tokens=max(count["cached"], count["cached apart"]),
        cache_write_tokens=max(count["written"], count["written apart"]),
        # Some providers leave reasoning out of the output count, but not out of the total.
        output_tokens=max(count["output"], count["total"] - inputs),
        reasoning_tokens=count["reasoning"],
        known_cost=cost or 0.0,
        unpriced_calls=int(cost is None),
    )
    if cost is None and prices and usage.tokens:
        cost = cost_at(prices.for_prompt(inputs), usage)
        return usage.model_copy(update={"known_cost": cost, "unpriced_calls": 0})
    return usage


def cost_at(prices: Prices, usage: Usage) -> float:
    cached, written = usage.cached_tokens, usage.cache_write_tokens
    return (
        max(0, usage.input_tokens - cached - written) * prices.input
        + cached * (prices.input if prices.cached_input is None else prices.cached_input)
        + written * (prices.input if prices.cache_write is None else prices.cache_write)
        + usage.output_tokens * prices.output
    ) / 1e6


def _numbers(reported: Json) -> dict[str, float]:
    """By dotted path, two levels deep."""
    found = dict(reported)
    for outer, details in reported.items():
        if isinstance(details, dict):
            found |= {f"{outer}.{inner}": value for inner, value in details.items()}
    return {k: v for k, v in found.items() if type(v) in (int, float) and 0 <= v < math.inf}
