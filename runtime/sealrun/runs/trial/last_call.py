"""A trial that ends without an answer may do so through its last model call."""

from pathlib import Path

from sealrun.core.clock import Clock
from sealrun.core.statuses import Status, TrialEnded
from sealrun.gateway.meter.meter import Meter

HUNG_SECONDS = 5.0
_EMPTY_HANDED = (Status.NO_ANSWER, Status.INVALID_ANSWER, Status.CRASHED)


def with_true_cause(ending: TrialEnded, clock: Clock, meter: Meter, answer: Path) -> TrialEnded:
    is_empty_handed = ending.status in _EMPTY_HANDED
    if meter.overflows and (is_empty_handed or ending.status is Status.HARNESS_ERROR):
        return meter.overflows[-1]
    if is_empty_handed and clock.longest_silence() > HUNG_SECONDS:
        reason = f"the harness gave up on a model call that hung. {ending.reason}"
        return TrialEnded(Status.PROVIDER_ERROR, reason)
    if (is_empty_handed and meter.was_last_cut) or (
        ending.status is Status.SUBMITTED and _is_mere_working(answer, meter.cut_texts)
    ):
        reason = "the reply was cut at the output limit before it stated an answer"
        return TrialEnded(Status.OUTPUT_LIMIT, reason)
    return ending


def _is_mere_working(answer: Path, cut_texts: set[bytes]) -> bool:
    """An answer that the agent had handed in by other means stands."""
    if not (cut_texts and answer.is_file()):
        return False
    from sealrun_eval.reply import states_answer

    said = answer.read_bytes().strip()  # An agent that prints a reply adds a line's end.
    return said in cut_texts and not states_answer(said.decode())
