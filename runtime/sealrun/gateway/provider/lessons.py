"""What calls have shown of the requests that a provider takes."""

import uuid
from dataclasses import dataclass, field

from sealrun.gateway.apis.api import Api, Target
from sealrun.gateway.provider.easing import Step
from sealrun.gateway.provider.truncation import PromptCounts


@dataclass
class RunLessons:
    """What a run has learned of one model."""

    target: Target
    has_changed_target: bool = False
    limit_field: str | None = None
    steps: frozenset[Step] = frozenset()
    takes_images: bool = False
    inexact_in_a_row: int = 0  # Replies whose token ids could not be used.
    cap: int | None = None
    cap_is_exact: bool = False
    window: tuple[int, int] | None = None  # At least, and at most.
    tokens_per_byte: float = 0.3
    forwards: dict[Api, bool] = field(default_factory=dict)  # Once a call has shown it.
    taken_as_asked: set[str] = field(default_factory=set)  # The ids of parts, as in easing.py.


@dataclass
class TrialLessons:
    """Of one model, in one trial. Its conversation may be the cause, so no other is told."""

    cache_key: str = field(default_factory=lambda: uuid.uuid4().hex)
    is_translated: bool = False
    steps: frozenset[Step] = frozenset()
    stale_thoughts: set[str] = field(default_factory=set)
    prompt_counts: PromptCounts = field(default_factory=PromptCounts)
