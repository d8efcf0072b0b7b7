"""Training data. A test plays the harness, through a real gateway, to a scripted server."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

import sealrun
from sealrun.core.clock import Clock
from sealrun.core.control import Control
from sealrun.core.settings.schema import RetrySettings
from sealrun.gateway.gateway import Gateway
from sealrun.gateway.meter.meter import Meter
from sealrun.gateway.provider.provider import Providers
from sealrun.report.training import Training
from sealrun.store.record import RecordedReplies, read_calls
from sealrun.store.steps import STEP_STARTED, first_calls
from support import runs
from support.model import KEY, call, calls, error, say
from support.runs import runtime
from support.token_server import TokenServer, logprob_of

TASK = [{"role": "system", "content": "Work."}, {"role": "user", "content": "Find the cat."}]
PICTURE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]


def user(content):
    return {"role": "user", "content": content}


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", KEY)
    with TokenServer() as server:
        yield server


class Harness:
    def __init__(self, model, folder, providers, recorded=()):
        self.model, self.folder, self._numbers = model, folder, count()
        limits, replies = sealrun.Limits(max_turns=0), RecordedReplies(recorded)
        self.meter = Meter(folder, limits, Clock(600), Control(), providers.find, replies)

    def ask(self, history, reply=None, tools=("look", "spawn"), role="agent", **fields):
        """Returns the history with the reply, and with a result for each of its calls."""
        number = next(self._numbers)
        self.model.script = lambda request: reply or calls(call("look", at=number))
        settings = sealrun.ModelSettings(**self.model.settings, token_ids=True, weights="w1")
        offered = [{"type": "function", "function": {"name": name}} for name in tools]
        request = {"messages": history, "tools": offered, **fields}
        answer = Gateway(self.meter, settings, None, role=role).answer("chat", request)
        said = answer["choices"][0]["message"]
        ids = (made["id"] for made in said.get("tool_calls", ()))
        results = ({"role": "tool", "tool_call_id": id, "content": f"saw {number}"} for id in ids)
        return [*history, said, *results]

    def training(self, answer=""):
        return Training(read_calls(self.folder), first_calls(self.folder), answer)

    def outcome(self):
        """The calls of each sequence, and each conversation's roles, its own turns in capitals.

        Checks that each sequence is what the server saw, and is masked where it did not sample.
        """
        training, sequences = self.training(), []
        for sequence in training.sequences:
            ids = sum(self.model.served[sequence["calls"][-1]], [])  # noqa: RUF017
            mask = [0] * len(ids)
            for prompt, sampled in map(self.model.served.__getitem__, sequence["calls"]):
                assert ids[: len(prompt + sampled)] == prompt + sampled
                mask[len(prompt) : len(prompt + sampled)] = [1] * len(sampled)
            assert (sequence["token_ids"], sequence["loss_mask"]) == (ids, mask)
            pairs = zip(ids, mask, strict=True)
            assert sequence["logprobs"] == [logprob_of(id) if own else 0 for id, own in pairs]
            sequences.append("sub " * (sequence["conversation"] != "main") + str(sequence["calls"]))
        roles = (
            "sub " * (each["conversation"] != "main")
            + "".join("A" if m.get("weight") else m["role"][0] for m in each["messages"])
            for each in training.conversations
        )
        return ", ".join(sequences), ", ".join(roles), dict(training.left_out(of_tokens=True))


@pytest.fixture
def agent(model, tmp_path):
    with Providers(RetrySettings(**runs.QUICK_RETRIES), None) as providers:
        harness = Harness(model, tmp_path, providers)
        yield harness
        harness.meter.close(0)


def test_turns_are_joined_and_other_roles_are_left_out(agent):
    history = agent.ask(TASK)
    agent.ask(history, say("Yes."), role="task model")
    agent.ask(agent.ask(history), say("Done."))
    agent.ask(history, say("Right."), role="judge")
    assert agent.outcome() == ("[0, 2, 3]", "suAtAtA", {})
    assert agent.training().sequences[0]["weights"] == ["w1"]


@pytest.mark.parametrize("way", ["reasoning", "clock", "pruning", "trimming"])
def test_a_broken_prefix_begins_a_sequence_but_no_conversation(way, agent):
    agent.model.drops_reasoning, history = way == "reasoning", TASK
    for n in range(3):
        reply = calls(call("look", at=n), reasoning_content=f"Hm {n}.", content="I look. ")
        history = agent.ask(history, reply)
        if way == "clock":
            history[0] = {"role": "system", "content": f"It is {n} o'clock."}
        if way == "pruning":
            history[-3] = history[-3] | {"content": "[pruned]"} if n else history[-3]
        if way == "trimming":
            history[-2] = history[-2] | {"content": "I look."}
    assert agent.outcome() == (
        "[0, 1], [2]" if way == "pruning" else "[0], [1], [2]",
        "suAtAtA",
        {},
    )
    messages = agent.training().messages
    assert [m["content"] for m in messages[3::2]] == ["saw 0", "saw 1"]
    assert [m["reasoning_content"] for m in messages[2::2]] == ["Hm 0.", "Hm 1.", "Hm 2."]


@pytest.mark.parametrize(
    ("thrown", "kept"),
    [
        (None, None),
        (calls(call("look", at="x")), calls(call("look", at="x"))),
        (say("I will"), calls(call("look", at="x"), content="I will look.")),
        (say(""), None),
    ],
)
@pytest.mark.parametrize("nudge", [[], [user("Call a tool.")]])
def test_a_reply_that_was_asked_for_again_is_masked(thrown, kept, nudge, agent):
    history = agent.ask(TASK)
    agent.ask(history, thrown)
    agent.ask(agent.ask(history + nudge, kept), say("Done."))
    assert agent.outcome() == ("[0, 2, 3]", f"suAt{'u' * len(nudge)}AtA", {"retried": 1})


def test_of_several_samples_the_one_that_was_taken_is_trained(agent):
    _, best, _ = (agent.ask(TASK) for _ in range(3))
    agent.ask(best, say("Perhaps."))
    agent.ask(best, say("Done."))
    assert agent.outcome() == ("[1, 4]", "suAtA", {"retried": 3})


def test_a_branch_trains_what_it_shares_only_once(agent):
    shared = agent.ask(TASK)
    agent.ask(agent.ask([*shared, user("Go left.")]), say("Left."))
    agent.ask(agent.ask([*shared, user("Go right.")]), say("Right."))
    assert agent.outcome() == ("[0, 1, 2], [3, 4]", "suAtuAtA, suatuAtA", {})


def test_side_calls_are_left_out_and_subagents_labelled(agent):
    title = [{"role": "system", "content": "Write a title."}, TASK[1]]
    agent.ask(title, say("Cats"), tools=())
    agent.ask(TASK, tool_choice={"type": "function", "function": {"name": "look"}})
    history = agent.ask(TASK)
    agent.ask(agent.ask([TASK[0], user("An errand.")]), say("Ran."))
    done = agent.ask(history, say("Done."))
    agent.ask([TASK[0], user("A late errand.")], say("Ran."), tools=["look"])
    agent.ask([*done, user("Now a title.")], say("Cats"), tools=())
    sequences, conversations = "[2, 5], sub [3, 4], sub [6]", "suAtA, sub suAtA, sub suA"
    assert agent.outcome() == (sequences, conversations, {"side call": 3})


@pytest.mark.parametrize("tools", [(), ("look", "spawn")])
def test_a_compaction_begins_a_new_root(tools, agent):
    history = agent.ask(agent.ask(TASK))
    agent.ask([*history, user("Sum up.")], say("So far so good."), tools)
    agent.ask(agent.ask([TASK[0], user("Earlier: so far so good.")]), say("Done."))
    assert agent.outcome() == ("[0, 1], [3, 4]", "suAtA, suAtA", {"side call": 1})
    assert agent.training().messages[-1]["content"] == "Done."


def test_each_step_has_a_main_conversation(agent):
    agent.meter.events.add(STEP_STARTED, first_call=0)
    agent.ask([*agent.ask(TASK), user("Go on.")], say("Done."))
    agent.meter.events.add(STEP_STARTED, first_call=2)
    agent.ask([TASK[0], user("Feed it.")], say("Fed."), tools=["feed"])
    assert agent.outcome() == ("[0, 1], [2]", "suAtuA, suA", {})


def test_an_answer_asked_for_without_tools_is_the_agents(agent):
    agent.ask([*agent.ask(TASK), user("Answer now.")], say("Here."), tool_choice="none")
    assert agent.outcome() == ("[0, 1]", "suAtuA", {})


def test_an_agent_without_tools(agent):
    agent.ask([{"role": "system", "content": "Write a title."}, TASK[1]], say("Cats"), ())
    history = agent.ask(TASK, say("ls"), ())
    agent.ask([*history, user("cat.png")], say("Found."), ())
    assert agent.outcome() == ("[1, 2]", "suAuA", {"side call": 1})


def test_an_agent_that_quotes_its_replies_as_a_user(agent):
    agent.ask(TASK, say("Plan A"), ())
    agent.ask([*TASK, user("You said Plan A.")], say("Plan B"), ())
    agent.ask([user("Choose from: Plan A, Plan B")], say("B"), ())
    assert agent.outcome() == ("[0], [1], [2]", "suA, suuA, uA", {})


def test_nothing_is_trained_on_a_picture_that_is_not_there(agent):
    agent.ask(agent.ask([*agent.ask(TASK), user(PICTURE)]), say("A cat."))
    assert agent.outcome() == ("[0]", "suA", {"pictures": 2})


def test_an_inexact_reply_is_only_context_and_a_cut_one_is_flagged(agent):
    history = agent.ask(TASK)
    agent.model.spoil = lambda reply: reply["choices"][0]["token_ids"].pop()
    history = agent.ask(history)
    agent.model.spoil = lambda reply: reply["choices"][0].update(finish_reason="length")
    agent.ask(history, say("It is"))
    assert agent.outcome() == ("[0, 2]", "suAtAtA", {"inexact": 1})
    training = agent.training()
    assert training.sequences[0]["cut"] and training.conversations[0]["cut"]


def test_messages_have_objects_for_arguments_and_the_ids_of_their_results(agent):
    history = agent.ask(TASK, calls(call("look", at=["a", None]), call("spawn", n=[10**20])))
    history[2]["tool_calls"][0]["id"] = history[3]["tool_call_id"] = "renamed"
    agent.ask(history, say("Done."))
    training = agent.training()
    made = training.messages[2]["tool_calls"]
    assert [each["function"]["arguments"] for each in made] == [
        {"at": ["a", None]},
        {"n": [str(10**20)]},
    ]
    assert [each["id"] for each in made] == [m["tool_call_id"] for m in training.messages[3:5]]
    assert [tool["function"]["name"] for tool in training.tools] == ["look", "spawn"]
    assert read_calls(agent.folder)[1].request["messages"] == history


def export(*arguments, **more):
    done = runtime("export", *arguments, **more)
    return [json.loads(line) for line in done.stdout.split("\n") if line], done.stderr


def test_the_command_takes_scored_trials_of_several_runs(model, tmp_path):
    def script(request):
        number = runs.number_asked(request)
        return error(400) if number in failing else say(f"\ud83d {2 * number + (number == 1)}")

    model.script, failing, data = script, {2, 3}, runs.doubling_tasks(tmp_path, 4)
    one, two, plain = (tmp_path / name for name in ("one", "two", "plain"))

    def run(folder, resume=False, token_ids=True, **more):
        more |= {"harness": "direct", "concurrency": 1}
        settings = runs.settings(model, data, model_settings={"token_ids": token_ids}, **more)
        sealrun.run(settings, folder, resume=resume)

    run(one)
    failing = {3}
    run(one, resume=True)
    run(two, limit=1, epochs=2)
    run(plain, token_ids=False, tasks=["t1"])

    runtime("replay", two, "--run-dir", tmp_path / "again")
    rows, said = export(one, two, one, tmp_path / "again", "--format", "tokens")
    trials = [(row["task_id"], row["epoch"], row["reward"]) for row in rows]
    assert trials == [("t0", 1, 1), ("t1", 1, 0), ("t2", 1, 1), ("t0", 1, 1), ("t0", 2, 1)]
    ids = [sequence["token_ids"] for row in rows for sequence in row["sequences"]]
    assert ids == [prompt + sampled for prompt, sampled in model.served[:5]]
    assert "5 trials gave 5 sequences" in said and "began 0 times" in said
    assert "Trials left out: 1 unscored; 2 copied" in said

    rows, said = export(one, plain, "--format", "sft")
    assert [row["messages"][-1]["content"] for row in rows] == ["\ufffd 0", "\ufffd 4"]
    assert "2 under --min-score" in said and "1 unscored" in said
    file = tmp_path / "out" / "sft.jsonl"
    done = runtime("export", one, "--format", "sft", "--min-score", 0, "--output", file)
    assert done.stdout == f"{file}\n" and len(runs.read_rows(file)) == 3

    for arguments, problem in [
        ((plain, "--format", "sft"), "Lower --min-score"),
        ((one, plain, "--format", "tokens"), "Make a new run with --token-ids"),
        ((one, "--format", "csv", "--min-score", 1), "is for --format tokens and sft"),
    ]:
        assert problem in runtime("export", *arguments, "--output", file, expect=2).stderr
    assert len(runs.read_rows(file)) == 3 and [*file.parent.iterdir()] == [file]


def test_released_runs_export_as_conversations(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "promises/c8bfaf1", tmp_path / "runs")
    names = ("claude-code", "harbor", "judged")
    rows, _ = export(*(tmp_path / "runs" / name for name in names), "--format", "sft")
    roles = ["".join(message["role"][0] for message in row["messages"]) for row in rows]
    assert roles == ["suuata", "suata", "ua", "ua"]
    assert "command" in rows[0]["messages"][3]["tool_calls"][0]["function"]["arguments"]
    assert "Bash" in [tool["function"]["name"] for tool in json.loads(rows[0]["tools"])]


def test_parallel_questions_are_no_retries(agent):
    history = agent.ask(TASK)
    for place in ("box", "bed"):
        agent.ask([*history, user(f"Is it in the {place}?")], say("No."))
    agent.ask([*history, user("Try the shed.")], say("Done."))
    assert agent.outcome() == ("[0, 1], [2], [3]", "suAtuA, suatuA, suatuA", {})


def test_questions_after_one_example_are_no_retries(agent):
    example = [*TASK, {"role": "assistant", "content": "Here."}]
    for number in "123":
        agent.ask([*example, user(f"Find cat {number}.")], say("There."), ())
    assert agent.outcome() == ("[0], [1], [2]", "suauA, suauA, suauA", {})


def test_samples_that_are_handed_on_are_all_the_agents(agent):
    for text in ("Left", "Right", "Up"):
        agent.ask(TASK, say(text), ())
    agent.ask([user("Choose from: Left, Right, Upstairs, Up")], say("Left"), ())
    assert agent.outcome() == ("[0], [1], [2], [3]", "suA, suA, suA, uA", {})


def test_of_a_vote_the_reply_that_was_handed_in_is_trained(agent):
    for text in ("It is 4.", "It is 42."):
        agent.ask(TASK, say(text), ())
    training = agent.training(answer="4\n")
    assert [sequence["calls"] for sequence in training.sequences] == [[0]]
    assert training.messages[-1]["content"] == "It is 4."


def test_each_branch_goes_on_from_its_own_sample(agent):
    left, right = (agent.ask(TASK, say(text), ()) for text in ("Left", "Right"))
    for history in (left, left, right):
        turn = history[-1]["content"]
        agent.ask([*history, user(f"Why {len(agent.model.served)}?")], say(f"{turn}!"), ())
    talks = agent.training().conversations
    said = sorted([m["content"] for m in each["messages"][2::2]] for each in talks)
    assert said == [["Left", "Left!"], ["Left", "Left!"], ["Right", "Right!"]]


def test_helpers_without_tools_are_subagents(agent):
    def helper(name):
        return [{"role": "system", "content": name}, TASK[1]]

    agent.ask(helper("Title."), say("the cat"), ())
    agent.ask(helper("Plan."), say("Look twice."), ())
    history = agent.ask([*TASK, user("The plan: Look twice.")])
    agent.ask([*agent.ask(helper("Doubt."), say("Hm."), ()), user("And?")], say("Fine."), ())
    agent.ask(history, say("Done."))
    agent.ask(helper("Report."), say("In the shed."), ())
    sequences, conversations = "[2, 5], sub [1], sub [3, 4]", "suuAtA, sub suA, sub suAuA"
    assert agent.outcome() == (sequences, conversations, {"side call": 2})
    training = agent.training(answer="In the shed.\n")
    assert training.sequences[-1]["calls"] == [6]


def test_a_tool_call_that_the_harness_made_up_is_not_the_models(agent):
    history = agent.ask(TASK, say("Hm."))
    made = {"id": "x", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    history[-1] |= {"tool_calls": [made]}
    agent.ask([*history, {"role": "tool", "tool_call_id": "x", "content": "A cat."}], say("Done."))
    assert agent.outcome()[1] == "suA, suatA"
