"""What every try at a provider goes through: it waits until it may be sent, and is billed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sealrun.core.control import Control
from sealrun.core.statuses import Status, TrialEnded
from sealrun.core.stop import Stop
from sealrun.core.usage import Usage
from sealrun.gateway.apis.usage import read_usage
from sealrun.gateway.meter.budgets import Estimate
from sealrun.gateway.meter.roles import AGENT, Role
from sealrun.gateway.provider.provider import JITTER, Provider
from sealrun.store.record import CallWriter

DOUBTFUL_TRIES = 3


@dataclass(frozen=True)
class Sender:
    """For the tries of one call."""

    role: Role
    provider: Provider
    control: Control
    estimate: Estimate
    writer: CallWriter
    number: int  # Of the call, in the record.
    closing: Stop  # Set when the trial no longer waits for calls in flight.

    def record(self, kind: str, **fields: object) -> None:
        self.writer.add(kind, self.number, **fields)

    def require_open(self) -> None:
        if not self.control.may_spend():
            raise TrialEnded(Status.STOPPED, str(self.control.halt_reason))
        self.role.require_going()

    @contextmanager
    def permission(self) -> Iterator[None]:
        """Waits out a back-off, and the calls in flight that could reach the run's cap."""
        with self.role.clock.paused():
            dollars = self._reserve()
        try:
            yield
        finally:
            self.control.release(dollars)

    def _reserve(self) -> float:
        provider, control, stop = self.provider, self.control, self.role.no_more_tries
        while True:
            self.require_open()
            if wait := provider.seconds_until_calm():
                # Jittered, so that the waiting trials do not all come back at once.
                stop.wait(wait * JITTER.uniform(1, 1.1))
                continue
            dollars = control.reserve(lambda: self.estimate.claim(provider).dollars, stop)
            if dollars is not None:
                if not provider.seconds_until_calm():  # One may have begun during the wait.
                    return dollars
                control.release(dollars)

    def bill(self, reported: object) -> Usage:
        provider, limits, control = self.provider, self.role.budget.limits, self.control
        usage = read_usage(reported, provider.model.prices)
        provider.dearest_call = max(provider.dearest_call or 0.0, usage.known_cost)
        control.add_cost(usage.known_cost)
        is_agent = self.role.name == AGENT  # Another's calls are bounded by their number too.
        needs_cost = (is_agent and limits.max_cost) or control.max_cost
        needs_tokens = is_agent and limits.max_tokens
        if (needs_cost and usage.cost is None) or (needs_tokens and not usage.tokens):
            control.halt(
                f"A reply from {provider.model.name} came with no usage or cost, so the budget "
                "cannot be kept. Resume with --input-price and --output-price. If it reports no "
                "tokens, try `drop_fields: [stream]`, or start a new run without the budget.",
                needs_fixing=True,
            )
        return usage
