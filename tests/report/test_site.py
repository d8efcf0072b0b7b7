import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sealrun
from report.scripted_runs import SECRET, data_of, doubler, edit_result, png, run_doubler, trial_of
from sealrun import compare_runs, write_report
from sealrun.report.viewer.content import MAX_TEXT_CHARACTERS, Pictures, questions, shown
from sealrun.report.viewer.transcript import turns
from sealrun.store.record import CallWriter, Request, read_calls
from support.model import KEY
from support.runs import RUNTIME, doubling_tasks, number_asked, runtime, settings, wait_for


def everything_in(page):
    files = [path for path in page.parent.rglob("*") if path.is_file()]
    return "".join(path.read_text(errors="replace") for path in files)


def test_hiding_references_also_removes_those_of_an_earlier_report(hostile_runs, tmp_path):
    copy = shutil.copytree(hostile_runs, tmp_path / "run")
    edit_result(copy, status="scoring_error", score=None, reason=f"KeyError: {SECRET}")
    assert SECRET in everything_in(write_report(copy))
    assert runtime("view", copy, "--hide-references").stdout == f"{copy}/report/index.html\n"
    published = everything_in(copy / "report" / "index.html")
    assert SECRET not in published and "click 2 done" in published


def test_holds_no_host_path_or_key(rivals, tmp_path):
    copy = shutil.copytree(rivals[0], tmp_path / "my runs" / "run")
    reason = f"cannot read '{copy}/x', /home/someone/y or unix:///home/someone/z; see /output/a/b"
    edit_result(copy, status="sandbox_error", score=None, reason=reason)
    published = everything_in(write_report([copy, rivals[1]], tmp_path / "report"))
    for private in (str(tmp_path.parent), "my runs", "a folder", "someone", KEY):
        assert private not in published
    assert "see /output/a/b" in published


def run_its_command(page):
    """As a reader would: pasted into a shell in the report's folder. Gives the new run."""
    command = data_of(page)["boards"][0]["systems"][0]["command"]
    path = {"PATH": f"{Path(RUNTIME).parent}:{os.environ['PATH']}"}
    subprocess.run(command, shell=True, check=True, cwd=page.parent, env=os.environ | path)
    [again] = (page.parent / "runs").iterdir()
    return again


def test_its_command_reproduces_the_run(model, tmp_path):
    data = doubling_tasks(tmp_path, 4).rename(tmp_path / "it's my $data.jsonl")
    more = {"limit": 3, "epochs": 2, "limits": {"max_turns": 0}}
    run = run_doubler(model, data, tmp_path / "a", "a", doubler([1]), {"top_p": 0.5}, **more)
    page = write_report(run)
    shutil.copy(data, page.parent)
    [pair] = compare_runs([run, run_its_command(page)]).leaderboards[0].pairs
    assert (pair.test.ties, pair.other_differences) == (3, {})


@pytest.mark.docker
def test_its_command_reproduces_a_harness_of_ones_own(model, tmp_path):
    own = {"command": ["/bin/sh", "-c", "echo 0 > /tmp/x && /bin/cp /tmp/x {answer_path}"]}
    data = doubling_tasks(tmp_path, 1)
    chosen = settings(model, data, harness="mine", harness_options=own)
    page = write_report(sealrun.run(chosen, tmp_path / "a").folder)
    shutil.copy(data, page.parent)
    assert sealrun.status(run_its_command(page))[0].score == 1


def test_says_which_paths_a_reproduction_needs(rivals, tmp_path):
    manifest = shutil.copytree(rivals[0], tmp_path / "run") / "experiment.json"
    stored = json.loads(manifest.read_text())
    stored["settings"]["options"] = {"rubric": "/home/someone/rubric.md", "mode": "a/b"}
    manifest.write_text(json.dumps(stored))
    [system] = data_of(write_report(manifest.parent))["boards"][0]["systems"]
    assert system["cut_paths"] == ["options.rubric"] and "rubric: rubric.md" in system["config"]


def test_every_ending_has_its_own_outcome(endings, tmp_path):
    page = write_report(endings, tmp_path)
    data = data_of(page)
    outcomes = [task["trials"][0][3] for task in data["boards"][0]["tasks"][:9]]
    assert [(outcome, data["outcomes"][outcome]) for outcome in outcomes] == [
        ("crashed", "failed"),
        ("refused", "failed"),
        ("output_limit", "failed"),
        ("task_error", "unscored"),
        ("partly right (time_limit)", "partial"),
        ("right (crashed)", "right"),
        ("turn_limit", "failed"),
        ("scoring_error", "unscored"),
        ("stopped", "unscored"),
    ]
    assert trial_of(page)["reason"] == "direct failed with exit code 1."


def test_a_long_log_is_cut_between_lines(endings, tmp_path):
    copy = shutil.copytree(endings, tmp_path / "run")
    lines = [f"line {n} of a long log" for n in range(10_000)]
    (copy / "tasks/t0/run_1/stderr.log").write_text("\n".join(lines))
    notice, *kept = trial_of(write_report(copy))["log"].splitlines()
    assert "earlier lines" in notice and kept == lines[-len(kept) :]


def test_questions_lose_each_template_and_keep_both_ends():
    prompts = {str(n): f"Template {n % 2}\nAsk {n}\nRules" for n in range(40)}
    found = questions(prompts | {"long": "Rules\nstart " + "passage " * 999 + "end?"})
    assert found["7"] == "Ask 7"
    assert found["long"].startswith("start") and found["long"].endswith("end?")
    assert questions({"alone": "All\nof it"}) == {"alone": "All of it"}


def test_a_live_run_and_an_interrupted_one(model, tmp_path):
    go_on = threading.Event()

    def stalling(request):
        go_on.wait(0 if number_asked(request) == 0 else 120)
        return doubler()(request)

    live, data = tmp_path / "live", doubling_tasks(tmp_path, 3)
    with ThreadPoolExecutor() as pool:
        pool.submit(run_doubler, model, data, live, "a", stalling, concurrency=1)
        wait_for(lambda: len(model.requests) == 2)
        pages = [write_report(shutil.copytree(live, tmp_path / "cut")), write_report(live)]
        [cut], [going] = sealrun.status(tmp_path / "cut"), sealrun.status(live)
        go_on.set()
    assert [run.metrics["totals"]["unanswered_calls"] for run in (cut, going)] == [1, 0]
    assert going.results[1]["seconds"] > 0
    for page, status in zip(pages, ["stopped", "running"], strict=True):
        [system] = data_of(page)["boards"][0]["systems"]
        assert system["statuses"] == {"submitted": 1, status: 1, "not_started": 1}
        assert "2 of 3 trials have no final outcome" in system["caveats"][0]
        assert trial_of(page, 1)["turns"][0]["problem"] == "No reply came."


def test_overwrites_nothing_but_a_report(rivals, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for output in (tmp_path, tmp_path / "index.html", tmp_path / "index.html" / "below"):
        with pytest.raises(sealrun.UserError, match=r"another --output|Give a folder"):
            write_report(rivals, output)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_copies_only_pictures_from_inside_the_attempt(hostile_runs, tmp_path):
    copy = shutil.copytree(min(hostile_runs.glob("clicks*")), tmp_path / "run")
    (outside := tmp_path / "outside.png").write_bytes(png(7))
    names = [str(outside), "../../../../outside.png", "link.png", "calls.jsonl", "\0", "1.png"]
    attempt = edit_result(copy, episode={"steps": [{"screenshot": name} for name in names]})
    (attempt / "link.png").symlink_to(outside)
    steps = trial_of(write_report(copy))["steps"]
    assert [bool(step["pictures"][0]) for step in steps] == [False] * 5 + [True]


def test_a_damaged_record_spoils_one_trial_only(rivals, tmp_path):
    copy = shutil.copytree(rivals[0], tmp_path / "run")
    (copy / "tasks/t0/run_1/calls.jsonl").write_text('{"kind": "request"}\n')
    page = write_report(copy)
    assert trial_of(page)["turns"][0]["problem"] == "calls.jsonl is damaged."
    assert trial_of(page, 1)["turns"][0]["text"] == "2"


def test_long_text_keeps_both_ends():
    text = shown("start" + "x" * 10**6 + "end")
    assert text.startswith("start") and text.endswith("end") and "left out" in text
    assert len(text) < MAX_TEXT_CHARACTERS + 100


def retold(requests, folder):
    writer = CallWriter(folder)
    for request in requests:
        writer.begin(Request(request, "agent"))
    return turns(read_calls(folder), Pictures(folder / "pictures"))


def test_side_conversations_and_rewritten_histories(tmp_path):
    def asks(*texts):
        roles = ["user", "assistant"] * 3
        return {"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]}

    requests = [
        asks("Write a title"),
        asks("task"),
        asks("task", "a", "long output"),
        asks("task", "a", "[dropped]", "b", "new"),
    ]
    told = retold(requests, tmp_path)
    assert [turn["label"] for turn in told] == ["side conversation 1", "", "", ""]
    inputs = [[message["text"] for message in turn["inputs"]] for turn in told]
    assert inputs == [["Write a title"], ["task"], ["long output"], ["new"]]
    assert [message["text"] for message in told[3]["rewritten"]] == ["[dropped]"]


def test_a_reminder_goes_on_with_its_conversation_and_a_subagent_does_not(tmp_path):
    openings = [["context", "task"], ["context", "task", "reminder"], ["context", "subtask"]]
    requests = [{"messages": [{"role": "user", "content": t} for t in texts]} for texts in openings]
    told = retold(requests, tmp_path)
    assert [turn["label"] for turn in told] == ["", "", "side conversation 1"]
