"""Why a trial stopped. What it scored is a separate field."""

from enum import StrEnum


class Status(StrEnum):
    SUBMITTED = "submitted"

    NO_ANSWER = "no_answer"
    INVALID_ANSWER = "invalid_answer"
    TIME_LIMIT = "time_limit"
    TURN_LIMIT = "turn_limit"
    TOKEN_LIMIT = "token_limit"
    COST_LIMIT = "cost_limit"
    CONTEXT_LIMIT = "context_limit"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_LIMIT = "disk_limit"
    OUTPUT_LIMIT = "output_limit"
    REFUSED = "refused"
    CRASHED = "crashed"

    PROVIDER_ERROR = "provider_error"
    SANDBOX_ERROR = "sandbox_error"
    HARNESS_ERROR = "harness_error"
    TASK_ERROR = "task_error"
    STOPPED = "stopped"

    SCORING_ERROR = "scoring_error"

    @property
    def is_retried(self) -> bool:
        """Not the agent's fault: unscored, and run again on resume."""
        return self in _RETRIED

    @property
    def has_answer(self) -> bool:
        return self in (Status.SUBMITTED, Status.SCORING_ERROR)

    @property
    def is_final(self) -> bool:
        """Kept on resume. Every final status but `submitted` scores 0."""
        return not self.is_retried and self is not Status.SCORING_ERROR


# An answer is saved before it is scored. If the runner dies in between, scoring is what failed, and
# a resume treats it so. Hence the one stored value.
AWAITING_SCORE = Status.SCORING_ERROR

_RETRIED = (
    Status.PROVIDER_ERROR,
    Status.SANDBOX_ERROR,
    Status.HARNESS_ERROR,
    Status.TASK_ERROR,
    Status.STOPPED,
)


class Cause(StrEnum):
    """What lay behind a status, where a later command acts on it. The reason is only for people."""

    OUTPUT_LIMIT_TOO_HIGH = "output_limit_too_high"  # For the provider. A resume may change it.
    NO_SOLUTION = "no_solution"  # For `oracle` to run.
    NOT_SCORED_YET = "not_scored_yet"  # No scorer has failed on it.


class TrialEnded(Exception):
    """Raised wherever it is decided that a trial goes no further."""

    def __init__(self, status: Status, reason: str, cause: Cause | None = None) -> None:
        super().__init__(status, reason, cause)
        self.status = status
        self.reason = reason
        self.cause = cause
