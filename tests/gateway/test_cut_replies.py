from support.model import Raw, say


def test_a_late_side_call_does_not_hide_that_the_last_reply_was_cut(model, trial):
    cut = Raw(200, {"choices": [{"message": {"content": "And so"}, "finish_reason": "length"}]})
    gateway = trial()

    def last_cut_after(reply, *tools):
        model.script = lambda request: reply
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        gateway.complete({"messages": [{"role": "user", "content": "Go"}], "tools": offered})
        return gateway.meter.last_cut

    assert last_cut_after(cut, "bash", "edit") == "And so"
    assert last_cut_after(say("A title"), "name_it") == "And so"
    assert last_cut_after(say("Done"), "bash", "edit") is None
    assert last_cut_after(cut) == "And so"
    assert last_cut_after(say("Done"), "bash", "edit") is None
