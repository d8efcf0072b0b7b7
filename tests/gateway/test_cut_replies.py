import pytest

from sealrun.core.statuses import Status, TrialEnded
from sealrun.runs.trial.last_call import with_true_cause
from support.model import Raw, say

WORKING = "Let me think. The factor could be 0"
TOOLS = ("bash", "edit")


def cut(text):
    return Raw(200, {"choices": [{"message": {"content": text}, "finish_reason": "length"}]})


@pytest.mark.parametrize(
    ("replies", "answer", "status"),
    [
        ([(cut(WORKING), TOOLS), (say("A title"), ["name_it"])], None, "output_limit"),
        ([(cut(WORKING), TOOLS), (say("Done"), TOOLS)], None, "no_answer"),
        ([(cut("A ti"), ()), (say("Done"), TOOLS)], None, "no_answer"),
        ([(cut(WORKING), ()), (say("A title"), ())], f"{WORKING}\n", "output_limit"),
        ([(cut(WORKING), ()), (cut("A ti"), ())], WORKING, "output_limit"),
        ([(cut(WORKING), ()), (say(WORKING), ())], WORKING, "submitted"),
        ([(cut(WORKING), ())], "7", "submitted"),
    ],
)
def test_a_side_call_neither_hides_a_cut_reply_nor_passes_for_one(
    model, trial, tmp_path, replies, answer, status
):
    gateway, left = trial(), iter(replies)
    model.script = lambda request: next(left)[0]
    for _, tools in replies:
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        gateway.complete({"messages": [{"role": "user", "content": "Go"}], "tools": offered})
    if answer:
        (tmp_path / "answer").write_text(answer)
    ending = TrialEnded(Status.SUBMITTED if answer else Status.NO_ANSWER, "")
    ended = with_true_cause(ending, gateway.clock, gateway.meter, tmp_path / "answer")
    assert ended.status == status
