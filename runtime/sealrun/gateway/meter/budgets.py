"""One role's limits on turns, tokens and money, kept while its calls run in parallel."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from sealrun.core.aliases import Json
from sealrun.core.settings.schema import Limits, Prices
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.stop import Stop
from sealrun.core.usage import Usage, total_usage
from sealrun.gateway.apis import form
from sealrun.gateway.provider.provider import Provider

# For a provider that reports costs, and whose prices we do not know.
_DEAR = Prices(input=15, output=75)
_FIRST_CALL_DOLLARS = 1.0
# Sent where a harness sets none, since a cap cannot hold against a reply of any length.
LIMIT_UNDER_A_CAP = 128_000
_SIDE_FLAGS = {
    Status.TURN_LIMIT: "--max-side-calls",
    Status.TOKEN_LIMIT: "--max-side-tokens",
    Status.COST_LIMIT: "--max-side-cost",
}


@dataclass(frozen=True, eq=False)
class Claim:
    """The most that a call in flight is expected to consume."""

    tokens: int = 0
    dollars: float = 0.0


class Estimate:
    """Of one call. Its prompt is sized once, and priced by what the run has learned since."""

    def __init__(self, body: Json) -> None:
        self._body = body

    @cached_property
    def _prompt_tokens(self) -> int:
        return form.prompt_size(self._body["messages"], self._body.get("tools", [])) // 3

    def claim(self, provider: Provider) -> Claim:
        body, prompt = self._body, self._prompt_tokens
        asked = body.get("max_completion_tokens") or body.get("max_tokens") or LIMIT_UNDER_A_CAP
        output = min(asked, provider.lessons.cap or asked)
        prices = (provider.model.prices or _DEAR).for_prompt(prompt)
        at_most = (prompt * prices.input + output * prices.output) / 1e6
        seen = _FIRST_CALL_DOLLARS if provider.dearest_call is None else provider.dearest_call
        return Claim(prompt + output, max(at_most, seen))


class Budget:
    def __init__(self, limits: Limits, status_when_spent: Status | None = None) -> None:
        """By default, a spent budget ends its role with the status of the limit."""
        self.limits = limits
        self.is_capped = bool(limits.max_cost or limits.max_tokens)
        self._status_when_spent = status_when_spent
        self._changed = threading.Condition()
        self._tokens, self._dollars = 0, 0.0
        self._lost: list[Usage] = []
        self._turns = 0
        self._claims: set[Claim] = set()

    @contextmanager
    def turn(self, claim: Callable[[], Claim], ending: Stop) -> Iterator[None]:
        """Waits while the calls in flight could reach a limit, or until the role ends.

        Limits are checked before a call, so an answer that was paid for is never thrown away.
        """
        with self._changed:
            self._turns += ending.wait_until(self._changed, self._has_room)
            self._claims.add(held := claim() if self.is_capped else Claim())
        try:
            yield
        finally:
            with self._changed:
                self._claims.remove(held)
                self._changed.notify_all()

    def add(self, usage: Usage) -> None:
        with self._changed:
            self._tokens += usage.tokens
            self._dollars = round(self._dollars + usage.known_cost, 12)

    def add_cut_try(self, usage: Usage) -> None:
        self._lost.append(usage)

    def require_room_for_a_try(self) -> None:
        """Tries that we cut count against the caps, but are no fault of the caller's."""
        if not self._lost:
            return
        lost = total_usage(self._lost)
        if not self._is_under_the_caps(self._tokens + lost.tokens, self._dollars + lost.known_cost):
            reason = "tries that timed out used up the rest of the task's budget"
            raise TrialEnded(Status.PROVIDER_ERROR, reason)

    def _has_room(self) -> bool:
        limits, tokens, dollars = self.limits, self._tokens, self._dollars
        if limits.max_turns and self._turns >= limits.max_turns:
            status, reason = Status.TURN_LIMIT, f"used all {limits.max_turns} turns"
        elif limits.max_tokens and tokens >= limits.max_tokens:
            status, reason = Status.TOKEN_LIMIT, f"used {tokens:,} tokens of {limits.max_tokens:,}"
        elif limits.max_cost and dollars >= limits.max_cost:
            status, reason = Status.COST_LIMIT, f"spent ${dollars:.4f} of ${limits.max_cost:g}"
        else:
            return self._is_under_the_caps(
                tokens + sum(claim.tokens for claim in self._claims),
                dollars + sum(claim.dollars for claim in self._claims),
            )
        if self._status_when_spent:
            raise TrialEnded(self._status_when_spent, f"{reason}. Raise {_SIDE_FLAGS[status]}")
        raise TrialEnded(status, reason)

    def _is_under_the_caps(self, tokens: int, dollars: float) -> bool:
        limits = self.limits
        return tokens < (limits.max_tokens or math.inf) and dollars < (limits.max_cost or math.inf)
