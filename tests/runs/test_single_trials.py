"""--retry-tasks and --failed-in on single trials of a run with epochs."""

import json
import shutil
from itertools import count

import pytest

import sealrun
from support import runs
from support.model import KEY, ScriptedModel, say
from support.runs import runtime


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """t0 to t2 in three epochs, of which t0 #1, t1 #2 and t2 #2 are wrong. Later all is right."""
    folder, asked = tmp_path_factory.mktemp("epochs"), count()

    def script(request):
        return say("-1") if next(asked) in (0, 4, 5) else runs.doubles_directly(request)

    with pytest.MonkeyPatch.context() as patch, ScriptedModel(script) as model:
        patch.setenv("SCRIPTED_KEY", KEY)
        data, more = runs.doubling_tasks(folder, 3), {"epochs": 3, "concurrency": 1}
        sealrun.run(runs.settings(model, data, harness="direct", **more), folder / "run")
        yield folder / "run"


def test_one_trial_is_run_again_and_the_score_says_so(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    flags = ["run", "--resume", "--run-dir", run, "--retry-tasks"]
    after = json.loads(runtime(*flags, "t1#2, t0 #3", "--json").stdout)
    retried = [(r["task_id"], r["epoch"]) for r in after["results"] if r["retried_on_request"]]
    assert (retried, after["totals"]["paid"]["calls"]) == ([("t1", 2), ("t0", 3)], 11)
    assert "Trials run again on request, latest result shown: 2." in after["caveats"]
    assert "has epochs 1 to 3" in runtime(*flags, "t1#4", expect=2).stderr
    assert "has no task 't9#1'" in runtime(*flags, "t9#1", expect=2).stderr


@pytest.mark.parametrize(
    ("suffix", "flags", "trials"),
    [
        ("#2", [], ["t1", "t2"]),
        ("", ["--tasks", "t0#1,t1#1"], ["t0"]),
        ("#1", ["--epochs", 2], ["t0", "t0"]),
        ("", ["--tasks", "t0"], ["t0"] * 3),
    ],
)
def test_only_the_named_trials_that_failed_are_chosen(stored, tmp_path, suffix, flags, trials):
    done = runtime("run", "--failed-in", f"{stored}{suffix}", *flags, "--json", cwd=tmp_path)
    new = json.loads(done.stdout)
    assert [line["task_id"] for line in new["results"]] == trials
    assert f"Covers {len(set(trials))} of the 3 tasks." in new["caveats"]


def test_an_epoch_with_no_failure_or_no_trial_is_refused(stored, tmp_path):
    for suffix, said in {"#3": "selects no task", "#4": "epochs 1 to 3", "#0": "epoch 0"}.items():
        done = runtime("run", "--failed-in", f"{stored}{suffix}", expect=2, cwd=tmp_path)
        assert said in done.stderr
