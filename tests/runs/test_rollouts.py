"""`sealrun.Rollouts`, as a trainer uses it."""

import asyncio
import csv
import gc
import json
import logging
import os
import pickle
import random
import resource
import signal
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed, wait
from itertools import count
from pathlib import Path

import pytest

import sealrun
from sealrun import Rollouts, UserError
from sealrun.gateway.provider.provider import Provider
from sealrun.store.attempt import Attempt
from support import runs
from support.cluster import run_without_network
from support.engines import needs_root
from support.model import Raw, ScriptedModel, bash, error, keeps_writing, say, steps
from support.task_folders import write_task
from support.token_server import TokenServer

LONG = 120  # Only a hang takes this long.
PRICED = {"prices": {"input": 10_000, "output": 0}}  # A dollar a call.


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "pool"


@pytest.fixture
def settings(model, tmp_path):
    model.script, data = runs.doubles_directly, runs.doubling_tasks(tmp_path, 3)

    def make(model=model, **more):
        return runs.settings(model, data, **{"harness": "direct"} | more)

    return make


def results(futures):
    return [future.result(LONG) for future in futures]


def rewards(futures):
    return [rollout.reward for rollout in results(futures)]


def labels(rollout):
    lines = runs.read_rows(rollout.folder / "calls.jsonl")
    return [line.get("weights") for line in lines if line["kind"] == "reply"]


def sandboxes(engine, folder):
    return engine.api.containers(all=True, filters={"label": f"sealrun.run={folder}"})


def stalling_on_t0(model, gate):
    def script(request):
        reply = runs.doubles_directly(request)
        return reply if runs.number_asked(request) else gate.hold(reply)

    model.script = script


@pytest.fixture
def gate():
    yield (gate := runs.Gate())
    gate.open()


@pytest.mark.docker
def test_a_rollout_from_a_sandbox_has_its_reward_messages_and_exact_tokens(settings, folder):
    with TokenServer(runs.doubles_with_tools) as server:
        own = settings(server, harness="react", model_settings={"token_ids": True})
        with Rollouts(own, folder) as pool:
            pool.update(weights=7)
            (rollout,) = results(pool.submit("t2"))
    assert isinstance(rollout, sealrun.Rollout) and pickle.loads(pickle.dumps(rollout)) == rollout
    assert (rollout.task_id, rollout.status, rollout.reward) == ("t2", "submitted", 1)
    assert [m["role"] for m in rollout.messages][-3:] == ["assistant", "tool", "assistant"]
    (sequence,), (prompt, sampled) = rollout.sequences, server.served[-1]
    assert (sequence["token_ids"], sequence["weights"]) == (prompt + sampled, ["7"])
    turns = [(each["prompt_token_ids"], each["completion_token_ids"]) for each in rollout.turns]
    assert turns == list(map(tuple, server.served))
    row = json.loads(runs.runtime("export", folder, "--format", "tokens").stdout)
    assert (row["reward"], row["sequences"]) == (1, rollout.sequences)


def test_a_wrong_answer_earns_0_and_a_providers_fault_has_no_reward(model, settings, folder):
    replies = {0: say("0"), 1: say("9"), 2: error(500)}
    model.script = lambda request: replies[runs.number_asked(request)]
    with Rollouts(settings(), folder) as pool:
        done = results([future for id in pool.task_ids for future in pool.submit(id)])
    outcomes = [(each.status, each.reward) for each in done]
    assert outcomes == [("submitted", 1), ("submitted", 0), ("provider_error", None)]
    assert len(model.requests) == 2 + runs.QUICK_RETRIES["max_tries"]
    assert done[1].messages[-1]["content"] == "9" and done[1].sequences == []
    assert done[1].left_out == {}


def test_a_rollout_says_which_replies_it_left_out(settings, folder):
    with TokenServer(lambda request: say("0")) as server:
        server.spoil = lambda reply: reply["choices"][0]["token_ids"].pop()
        with Rollouts(settings(server, model_settings={"token_ids": True}), folder) as pool:
            (rollout,) = results(pool.submit("t0"))
    assert (rollout.reward, rollout.sequences, rollout.left_out) == (1, [], {"inexact": 1})


def test_the_pool_stays_warm_between_steps(model, settings, folder, tmp_path):
    with Rollouts(settings(concurrency=1), folder) as pool:
        (tmp_path / "doubling.jsonl").unlink()
        for step in range(3):
            pool.update(weights=f"step-{step}")
            assert rewards(pool.submit("t1", n=2)) == [1, 1]
    assert len(model.peers) == 1


def test_futures_work_with_concurrent_futures_and_asyncio(model, settings, folder, gate):
    async def train(pool):
        one, wrapped = await pool.submit("t1")[0], await asyncio.wrap_future(pool.submit("t1")[0])
        group = await asyncio.gather(*pool.submit("t2", n=4))
        group += [await each for each in asyncio.as_completed(pool.submit("t2", n=2))]
        (slow,), (quick,) = pool.submit("t0"), pool.submit("t1")
        ended = await asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED)
        assert ended == ({quick}, {slow})
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow, 0.01)
        assert slow.cancelled()
        return [each.reward for each in (one, wrapped, *group)]

    stalling_on_t0(model, gate)
    with Rollouts(settings(), folder) as pool:
        futures = pool.submit("t1", n=4)
        assert isinstance(futures, list) and wait(futures, LONG).done == set(futures)
        assert sorted(f.result().epoch for f in as_completed(futures, LONG)) == [1, 2, 3, 4]
        assert asyncio.run(train(pool), debug=True) == [1] * 8


@pytest.mark.parametrize("fixed", [{}, {"seed": 5}, {"extra_body": {"seed": 5}}])
@pytest.mark.parametrize("keep", [None, 0])
def test_a_task_gets_fresh_replies_also_in_a_reopened_folder(model, settings, folder, fixed, keep):
    numbers = count()
    model.script = lambda request: say(str(request.get("seed") or next(numbers)))

    def sampled(path):
        with Rollouts(settings(model_settings=fixed), path, keep=keep) as pool:
            done = results(pool.submit("t1", n=2)) + results(pool.submit("t1"))
        return {each.epoch: each.messages[-1]["content"] for each in done}

    first, again = sampled(folder), sampled(folder)
    assert [*first, *again] == [1, 2, 3, 4, 5, 6] and len(set((first | again).values())) == 6
    assert (sampled(folder.with_name("other")) == first) == bool(fixed)


@pytest.mark.docker
def test_each_turn_has_a_seed_of_its_own(model, settings, folder):
    model.script = runs.doubles_with_tools
    with Rollouts(settings(harness="react", model_settings={"seed": 0}), folder) as pool:
        assert rewards(pool.submit("t1")) == [1]
    assert len({request["seed"] for request in model.requests}) == 3


def test_a_cancelled_straggler_frees_its_place_and_its_call(model, settings, folder):
    hung_up = threading.Event()

    def endless():
        try:
            yield from keeps_writing().body
        except GeneratorExit:
            hung_up.set()

    stream = {"Content-Type": "text/event-stream"}
    model.script = lambda r: say("2") if runs.number_asked(r) else Raw(200, endless(), stream)
    with Rollouts(settings(concurrency=1), folder) as pool:
        running, queued = pool.submit("t0", n=2)
        runs.wait_for(lambda: model.requests)
        assert (running.running(), queued.running()) == (True, False)
        assert queued.cancel() and running.cancel() and running.cancel()
        assert wait([running, queued], 0).done == {running, queued}
        with pytest.raises(CancelledError):
            running.result()
        (after,) = pool.submit("t1")
        assert after.result(LONG).reward == 1 and not after.cancel()
        assert hung_up.wait(30)
    stored = [(line["status"], line["score"]) for line in sealrun.status(folder)[0].results]
    assert stored == [("stopped", None), ("submitted", 1)] and len(model.requests) == 2


@pytest.mark.docker
def test_cancelling_or_leaving_removes_the_sandboxes(model, settings, folder, engine):
    model.script = steps(bash("sleep 600"))
    with pytest.raises(ZeroDivisionError), Rollouts(settings(harness="react"), folder) as pool:
        futures = pool.submit("t1", n=2)
        runs.wait_for(lambda: len(model.requests) == 2)
        futures[0].cancel()
        runs.wait_for(lambda: len(sandboxes(engine, folder)) == 1)
        assert futures[1].running()
        raise ZeroDivisionError
    assert sandboxes(engine, folder) == [] and futures[1].cancelled()
    (summary,) = sealrun.status(folder)
    assert [(line["status"], line["score"]) for line in summary.results] == [("stopped", None)] * 2
    assert not summary.is_live


@pytest.mark.docker
def test_ctrl_c_reaches_the_trainer_and_leaves_no_sandbox(model, settings, folder, engine):
    def script(request):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return bash("sleep 600")

    model.script = script
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        own = settings(harness="react", concurrency=1)
        with pytest.raises(KeyboardInterrupt), Rollouts(own, folder) as pool:
            results(futures := pool.submit("t1", n=3))
    finally:
        signal.signal(signal.SIGINT, before)
    assert sandboxes(engine, folder) == [] and all(future.cancelled() for future in futures)


@pytest.mark.docker
def test_a_task_folder_is_verified_and_cancelling_its_tests_earns_no_0(tmp_path, folder, engine):
    write_task(tmp_path / "set/quick")
    write_task(tmp_path / "set/slow", tests="echo 0 > /logs/verifier/reward.txt; sleep 600")
    own = sealrun.RunSettings(benchmark="harbor", data=tmp_path / "set", harness="oracle")
    with Rollouts(own, folder) as pool:
        (slow,), quick = pool.submit("slow"), pool.submit("quick")
        events = folder / "tasks/slow/run_1/events.jsonl"
        assert rewards(quick) == [1]
        runs.wait_for(lambda: events.exists() and "agent_ended" in events.read_text())
        assert slow.cancel()
    assert sandboxes(engine, folder) == []
    assert [line["score"] for line in sealrun.status(folder)[0].results] == [1, None]


def test_each_call_goes_to_the_latest_endpoint_under_the_latest_label(model, settings, folder):
    (folder.parent / "twice.py").write_text(TWICE)
    own = settings(harness=str(folder.parent / "twice.py"), model_settings={"weights": "first"})
    with ScriptedModel(runs.doubles_directly) as other, Rollouts(own, folder) as pool:
        assert labels(*results(pool.submit("t1"))) == ["first", "first"]

        def moves_on(request):
            pool.update(base_url=other.url, weights="second", model="scripted-adapter")
            return say("wait")

        model.script = moves_on
        (straggler,), (later,) = results(pool.submit("t1")), results(pool.submit("t1"))
    assert (labels(straggler), labels(later)) == (["first", "second"], ["second", "second"])
    assert (straggler.reward, later.reward, len(model.requests)) == (1, 1, 3)
    assert [request["model"] for request in other.requests] == ["scripted-adapter"] * 3
    assert json.loads((later.folder / "run.json").read_text())["environment"] == {
        "endpoint": other.url
    }


TWICE = """
from sealrun import HostHarness

class Twice(HostHarness):
    name, version = "twice", "1"

    def solve(self, assignment, services):
        asked = {"messages": [{"role": "user", "content": assignment.prompt}]}
        services.complete(asked)
        return services.complete(asked)["choices"][0]["message"]["content"].encode()
"""


def test_no_more_run_at_once_than_the_concurrency(model, settings, folder, gate):
    stalling_on_t0(model, gate)
    with Rollouts(settings(concurrency=2), folder) as pool:
        futures = pool.submit("t0", n=5)
        runs.wait_for(lambda: len(model.requests) == 2)
        assert [future.running() for future in futures] == [True] * 2 + [False] * 3
        gate.open()
        assert rewards(futures) == [1] * 5


def test_a_wrong_key_reaches_every_future_until_an_update(model, settings, folder, gate):
    model.script = lambda r: error(401, "bad key") if runs.number_asked(r) else gate.hold(say("0"))
    with Rollouts(settings(concurrency=2), folder) as pool:
        (paid_for,) = pool.submit("t0")
        runs.wait_for(lambda: gate.held)
        for future in [*pool.submit("t1", n=20), *pool.submit("t2")]:
            with pytest.raises(UserError, match="bad key"):
                future.result(LONG)
        assert "bad key" in str(pool.submit("t1")[0].exception(0)) and len(model.requests) == 2
        gate.open()
        assert paid_for.result(LONG).reward == 1
        model.script = runs.doubles_directly
        pool.update()
        assert rewards(pool.submit("t1")) == [1]


def test_a_server_with_no_ids_or_no_costs_fails_the_futures(model, settings, tmp_path):
    with Rollouts(settings(model_settings={"token_ids": True}), tmp_path / "ids") as pool:
        assert all("token ids" in str(f.exception(LONG)) for f in pool.submit("t1", n=6))
    model.usage = None
    with Rollouts(settings(model_settings=PRICED, max_run_cost=5), tmp_path / "cost") as pool:
        assert "cannot be kept" in str(pool.submit("t1")[0].exception(LONG))


def test_the_cap_holds_across_updates_reopening_and_removal(model, settings, folder):
    def paid_for(cap, **options):
        own = settings(model_settings=PRICED, max_run_cost=cap)
        with Rollouts(own, folder, **options) as pool:
            ended = wait(pool.submit("t1", n=8), LONG).done
            pool.update(weights="next")
            ended |= wait(pool.submit("t2"), LONG).done
        failures = [str(future.exception()) for future in ended if future.exception()]
        assert len(ended) == 9 and all(f"of its ${cap} cap" in each for each in failures)
        return 9 - len(failures)

    assert [paid_for(3), paid_for(3, keep=1), paid_for(5, keep=1), paid_for(5)] == [3, 0, 2, 0]
    assert len(model.requests) == 5


def test_a_fault_of_ours_reaches_its_future(settings, folder, monkeypatch):
    with Rollouts(settings(), folder) as pool:
        monkeypatch.setattr("sealrun.runs.execute.run_trial", lambda *_: 1 / 0)
        assert isinstance(pool.submit("t1")[0].exception(LONG), ZeroDivisionError)


def test_keep_bounds_the_disk_and_nothing_piles_up_in_memory(settings, folder):
    def held():
        gc.collect()
        kinds = Attempt, Provider, sealrun.Rollout
        return [sum(type(each) is kind for each in gc.get_objects()) for kind in kinds]

    before = held()
    with Rollouts(settings(concurrency=2), folder, keep=3) as pool:
        for step in range(15):
            pool.update(model=f"scripted-{step}")
            assert all(each.messages for each in results(pool.submit("t1", n=2)))
        assert all(now <= then + 2 for now, then in zip(held(), before, strict=True))
    assert len(list(folder.rglob("run.json"))) == 3 and not (folder / "results.jsonl").exists()
    assert [line["epoch"] for line in sealrun.status(folder)[0].results][1:] == [29, 30]


def test_the_folder_opens_everywhere_and_claims_no_score(model, settings, folder, tmp_path):
    ordinary = sealrun.run(settings(), tmp_path / "ordinary").folder
    with Rollouts(settings(model_settings={"seed": 1}, epochs=5, fail_under=1), folder) as pool:
        results(pool.submit("t1", n=3))
        model.script = lambda request: say("wrong")
        results(pool.submit("t2"))
        assert sealrun.status(folder)[0].is_live
    (summary,) = sealrun.status(folder)
    assert (summary.score, summary.score_range, summary.metrics["other_metrics"]) == (
        None,
        None,
        {},
    )
    shown = runs.runtime("status", folder).stdout
    assert "mean reward of 0.75" in shown and "%" not in shown and "--resume" not in shown
    rows = csv.DictReader(runs.runtime("export", folder, "--format", "csv").stdout.splitlines())
    assert [row["task_id"] + row["epoch"] for row in rows] == ["t11", "t12", "t13", "t21"]
    assert len(runs.runtime("export", folder, "--format", "sft").stdout.splitlines()) == 3

    page = sealrun.write_report([folder, ordinary], tmp_path / "report")
    text = (page.parent / "report_files/data.js").read_text()
    ours, theirs = json.loads(json.loads(text[text.index(",") + 1 : text.rindex(")")]))["boards"]
    assert [(s["rank"], s["score"]) for s in ours["systems"] + theirs["systems"]] == [
        *((None, None), (1, 1))
    ]
    (board,) = sealrun.compare_runs(tmp_path).leaderboards
    assert len(board.systems) == 1
    for misuse in (
        lambda: sealrun.compare_runs([ordinary, folder]),
        lambda: sealrun.run(settings(baseline=folder), tmp_path / "rival"),
        lambda: sealrun.run(sealrun.load_settings(folder), folder, resume=True),
    ):
        with pytest.raises(UserError, match="a trainer's rollouts"):
            misuse()
    with pytest.raises(UserError, match="holds a run"):
        Rollouts(settings(), ordinary)
    for again in (sealrun.replay(folder, tmp_path / "replay"), sealrun.score(folder)):
        (run,) = again.runs
        assert (again.exit_code, run.score, run.metrics["score_of_scored"]) == (0, None, 0.75)


def test_it_leaves_the_trainers_process_alone_and_works_from_any_thread(
    model, settings, folder, monkeypatch, tmp_path
):
    def state():
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        logs = [(log.level, log.handlers[:]) for log in map(logging.getLogger, ("", "sealrun"))]
        limit, hooks = resource.getrlimit(resource.RLIMIT_NOFILE), (sys.excepthook, gc.isenabled())
        return handlers, logs, limit, hooks, random.getstate(), dict(os.environ)

    def train():
        with Rollouts(settings(), "pool") as pool, ThreadPoolExecutor(3) as threads:
            os.chdir("/")
            groups = list(threads.map(lambda _: results(pool.submit("t1", n=2)), range(3)))
            return sorted(each.epoch for group in groups for each in group if each.reward)

    tries = count()
    model.script = lambda request: say("2") if next(tries) else error(503)
    monkeypatch.chdir(tmp_path)
    before = state()
    with Rollouts(settings(), tmp_path / "main") as pool:
        assert rewards(pool.submit("t1")) == [1] and state() == before
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(train).result(LONG) == [1, 2, 3, 4, 5, 6]
    assert len(sealrun.status(folder)[0].results) == 6


def test_it_takes_an_experiment(model, settings, folder):
    second = settings(tasks=["t1"], model_settings={"name": "scripted-other"})
    with Rollouts([settings(limit=2), second], folder) as pool:
        assert pool.task_ids == ["t0", "t1"] and rewards(pool.submit("t0")) == [1]
        with pytest.raises(UserError, match=f"Give `run` one of: .*{pool.runs[1]}"):
            pool.submit("t1")
        pool.update(weights="own", run=pool.runs[1])
        done = results([future for run in pool.runs for future in pool.submit("t1", run=run)])
    assert list(map(labels, done)) == [[None], ["own"]]
    assert [len(run.results) for run in sealrun.status(folder)] == [2, 1]


def test_bad_input_is_refused_by_name(settings, folder):
    with Rollouts(settings(limit=2), folder) as pool:
        for problem, misuse in {
            "no task 't2'.*such as t": lambda: pool.submit("t2"),
            "`n` must be": lambda: pool.submit("t1", n=0),
            "not '4'": lambda: pool.submit("t1", n="4"),
            "no run 'x'": lambda: pool.submit("t1", run="x"),
            "write a URL": lambda: pool.update(base_url="localhost:8000"),
            "Another runner": lambda: Rollouts(settings(), folder),
            "`keep` must be": lambda: Rollouts(settings(), folder, keep=-1),
            "Give a RunSettings": lambda: Rollouts("config.yaml", folder),
        }.items():
            with pytest.raises(UserError, match=problem):
                misuse()
        assert rewards(pool.submit("t1")) == [1]
    pool.close()
    with pytest.raises(UserError, match="closed"):
        pool.submit("t1")
    with pytest.raises(UserError, match="other settings"):
        Rollouts(settings(model_settings={"temperature": 0.5}), folder)
    with Rollouts(settings(limit=1), folder) as pool:
        assert pool.task_ids == ["t0"]


@pytest.mark.docker
@pytest.mark.full
@needs_root
def test_rollouts_run_on_ray(tmp_path):
    run_without_network(Path(__file__).with_name("rollouts_on_ray.py"), tmp_path)
