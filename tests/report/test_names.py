"""What a system is called, and pass@k and pass^k beside its score."""

import csv
import io
import json
import shutil
from itertools import combinations
from statistics import fmean

import pytest

import sealrun
from report.scripted_runs import HOSTILE, data_of, doubler, edit_result, run_doubler
from sealrun import compare_runs, write_report
from sealrun.report.compare import formats
from sealrun.store.metrics import Try, score_figures
from sealrun_eval.passes import pass_rates
from support.runs import doubling_tasks, runtime


def names(*runs):
    return [system.name for system in compare_runs(runs).leaderboards[0].systems]


def test_a_name_is_shown_everywhere_and_changes_on_a_resume(model, tmp_path):
    data, name = doubling_tasks(tmp_path, 2), f"={HOSTILE}"
    run = run_doubler(model, data, tmp_path / "run", "a", doubler(), name="first")
    before = json.loads((run / "experiment.json").read_text())["fingerprint"]
    done = runtime("run", "--resume", "--run-dir", run, "--name", name)
    assert f"gsm8k / {name} (direct / scripted-a)" in done.stdout and "to do: 0." in done.stderr
    assert json.loads((run / "experiment.json").read_text())["fingerprint"] == before
    unnamed = sealrun.load_settings(run, name=None)
    assert sealrun.run(unnamed, run, resume=True).runs[0].metrics["name"] == name
    assert names(run) == [name]
    assert "<img" not in formats.markdown(compare_runs(run)).replace("\\<", "")
    rows = csv.DictReader(io.StringIO(runtime("export", run, "--format", "csv").stdout))
    assert {row["system"] for row in rows} == {f"'{name}"}
    assert sealrun.load_settings(run, model="other")[0].name is None
    sealrun.run(sealrun.load_settings(run, name=""), run, resume=True)
    assert names(run) == ["direct / scripted-a"]


def test_each_system_of_an_experiment_takes_a_name(tmp_path):
    def given(*source, **changes):
        return [settings.name for settings in sealrun.load_settings(*source, **changes)]

    two = {"benchmark": "gsm8k", "model": ["a", "b"]}
    assert given(**two, name=["x", " y\n"]) == ["x", "y"]
    assert given(**two, name=["x"]) == ["x", "x"]
    with pytest.raises(sealrun.UserError, match="order: react / a, react / b"):
        given(**two, name=["x", "y", "z"])
    (file := tmp_path / "e.yaml").write_text(
        "benchmarks: [gsm8k, mbpp]\nharnesses: [{name: react, label: 1.10}, direct]\n"
        "models: [{name: a, label: big}]"
    )
    assert given(file) == ["1.10 / big", "big"] * 2
    assert given(file, name=["x", "y"]) == ["x", "y"] * 2
    assert given(file, model="b") == ["1.10", None] * 2


@pytest.mark.parametrize(
    ("first", "second", "brackets"),
    [
        ({"harness.version": "1", "harness.prompts": "0" * 16}, {"harness.version": "2"}, None),
        ({"harness.version": "0019f4d8"}, {"harness.version": "12345678"}, ["old", "new"]),
        ({"harness.prompts": "0019f4d801329f79"}, {}, ["old", "new"]),
        ({"system_prompt": "0019f4d801329f79"}, {"system_prompt": "ab" * 8}, ["old", "new"]),
        ({"skills": "ab" * 8}, {}, ["old", "new"]),
        ({"image": "sha256:" + "ab" * 32}, {}, ["old", "new"]),
    ],
)
def test_no_system_goes_by_a_digest(rivals, tmp_path, first, second, brackets):
    runs = [shutil.copytree(rivals[0], tmp_path / side / "run") for side in ("old", "new")]
    for run, identity in zip(runs, (first, second), strict=True):
        manifest = json.loads((run / "experiment.json").read_text())
        manifest["identity"] |= identity
        (run / "experiment.json").write_text(json.dumps(manifest))
    expected = brackets or ["version=1", "version=2"]
    assert names(*runs) == [f"direct / scripted-good ({label})" for label in expected]


def test_like_names_are_told_apart(model, tmp_path):
    data = doubling_tasks(tmp_path, 1)
    runs = [run_doubler(model, data, tmp_path / m, m, doubler(), name="mine") for m in "ab"]
    assert names(*runs) == ["mine (scripted-a)", "mine (scripted-b)"]


def test_pass_rates_are_the_means_over_every_draw():
    tasks = [[1, 0, 1, 0.9, 1, 0], [0.5] * 6, [1] * 6, [0, 0, 0, 0, 0, 1]]
    assert pass_rates(tasks) == pytest.approx(
        {
            f"pass{sign}{k}": fmean(
                rule(score == 1 for score in draw) for t in tasks for draw in combinations(t, k)
            )
            for sign, rule in (("@", any), ("^", all))
            for k in range(1, 7)
        }
    )
    assert pass_rates([[1], [0, 1]]) == {}
    figures = score_figures({"a": [Try(1), Try(1)], "b": [Try(1), Try(None)]}, lambda scores: {})
    assert figures["other_metrics_so_far"]["pass^2"] == 1


def test_a_stored_run_with_epochs_shows_pass_rates(model, tmp_path):
    data = doubling_tasks(tmp_path, 2)
    run = run_doubler(model, data, tmp_path / "run", "a", doubler(), epochs=2)
    (run / "metrics.json").unlink()
    edit_result(run, "t0", score=0.5)
    rates = {"pass@1": 0.75, "pass@2": 1, "pass^1": 0.75, "pass^2": 0.5}
    assert sealrun.status(run)[0].metrics["other_metrics"] == rates
    assert data_of(write_report([run]))["boards"][0]["systems"][0]["other_metrics"] == rates
    comparison = compare_runs(run)
    assert "| 100.0% | 50.0% |" in formats.markdown(comparison)
    assert "pass^2" in formats.terminal(comparison)
    assert next(csv.DictReader(io.StringIO(formats.spreadsheet(comparison))))["pass^2"] == "0.5"
    edit_result(run, "t0", score=None, verdict=None, status="provider_error")
    assert "100.0%*" in formats.terminal(comparison := compare_runs(run))
    assert "pass^2_so_far" in formats.spreadsheet(comparison)
