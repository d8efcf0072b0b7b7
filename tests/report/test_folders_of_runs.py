"""`status`, `compare` and `view` on a folder as it looks after weeks of work."""

import json
import os
import shutil

import pytest

import sealrun
from report.scripted_runs import data_of, doubler, edit_result, run_doubler
from sealrun import compare_runs, write_report
from sealrun.report.listing import list_runs
from sealrun.store import finding
from sealrun.store.folder import RunFolder, locked
from support.runs import doubling_tasks, runtime, settings, write_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def runs(model, tmp_path):
    runs, data = tmp_path / "runs", doubling_tasks(tmp_path, 4)
    run_doubler(model, data, runs / "whole", "a", doubler(wrong=[0]))
    run_doubler(model, data, runs / "may/week 2/few", "b", doubler(), limit=2)
    run_doubler(model, data, runs / "may/open", "c", doubler(failing=[3]))
    row = {"id": "t1", "question": "Double 50.", "answer": "100", "cot": ""}
    run_doubler(model, write_rows(tmp_path / "other.jsonl", [row]), runs / "other", "d", doubler())
    model.script = lambda request: {"content": "1"}
    grid = [settings(model, None, name, harness="direct", limit=1) for name in ("drop", "aime")]
    sealrun.run(grid, runs / "grid")
    shutil.copytree(runs / "whole", runs / "broken")
    (runs / "broken/experiment.json").write_text("{")
    (runs / "may/loop").symlink_to(runs)
    (runs / "latest").symlink_to(runs / "whole")
    shutil.move(runs / "grid", tmp_path / "another-disk")
    (runs / "grid").symlink_to(tmp_path / "another-disk")
    return runs


def by_folder(runs):
    return {os.path.relpath(run.run_dir, runs): run for run in list_runs(runs)}


def test_status_lists_every_run_and_passes_no_part_for_a_whole(runs):
    lines = runtime("status", cwd=runs.parent).stdout.splitlines()

    def line(folder):
        [found] = [" ".join(each.split()) for each in lines if each.endswith(f" runs/{folder}")]
        return found

    assert "gsm8k direct / scripted-a 75.0% $0.0080 finished runs/whole" in line("whole")
    assert "100.0%* $0.0040 finished (*2 of 4 tasks)" in line("may/week 2/few")
    assert "75.0% to 100.0% $0.0060 unfinished, 1 of 4 trials left" in line("may/open")
    assert "damaged" in line("broken") and "experiment.json is damaged" in lines[-1]
    listed = json.loads(runtime("status", runs, "--json").stdout)["runs"]
    assert [run["benchmark"] for run in listed].count("gsm8k") == 4 and len(listed) == 7
    [unfinished] = [run for run in listed if run["state"] == "unfinished"]
    assert (unfinished["score"], unfinished["score_range"]) == (None, [0.75, 1])
    assert len(sealrun.status(runs)) == 6

    runtime("status", runs / "may", "--fail-under", "0.7")
    runtime("status", runs / "may", "--fail-under", "0.8", expect=1)
    shutil.move(runs / "broken", runs / "may")
    runtime("status", runs / "may", "--fail-under", "0.7", expect=1)


def test_a_finished_run_is_listed_from_its_summary_only_while_that_holds(runs, monkeypatch):
    whole = RunFolder(runs / "whole")
    with monkeypatch.context() as patch:
        patch.delattr(RunFolder, "read_history")
        assert list_runs(whole.path)[0].score == 0.75
    with locked(whole.path):
        assert by_folder(runs)["whole"].state == "running"
    whole.write_manifest(whole.read_manifest())  # As a resume does, which is then killed.
    edit_result(whole.path, "t1", status="stopped", score=None)
    assert by_folder(runs)["whole"].score_range == [0.5, 0.75]
    (runs / "other/metrics.json").write_text("[]")
    assert by_folder(runs)["other"].score == 1

    planted = whole.path / "tasks/t0/run_1/output/planted"
    shutil.copytree(runs / "other", planted)
    (whole.path / "experiment.json").unlink()
    with locked(runs / "starting"):
        states = {name: run.state for name, run in by_folder(runs).items()}
    assert (states["whole"], states["starting"], len(states)) == ("damaged", "not_begun", 8)


def test_compare_and_view_take_a_folder_that_mixes_benchmarks_and_data(runs, tmp_path):
    done = runtime("compare", runs, "--format", "markdown")
    assert done.stderr.count("broken is left out") == 1
    boards = {board.title: len(board.systems) for board in compare_runs(runs).leaderboards}
    assert boards == {
        "aime (sample)": 1,
        "drop (sample)": 1,
        "gsm8k (doubling.jsonl)": 3,
        "gsm8k (other.jsonl)": 1,
    }
    report = json.dumps(data_of(write_report(runs)))
    assert all(
        title in report and f"## {title}" in done.stdout.replace("\\", "") for title in boards
    )
    assert len(list_runs(runs)) == 7
    gated = runtime("compare", runs, "--baseline", runs / "whole", expect=2)
    assert "is damaged" in gated.stderr


def test_a_folder_with_no_runs_or_too_many_folders(tmp_path, monkeypatch):
    assert "no runs here" in runtime("status", cwd=tmp_path).stdout
    runtime("status", "--fail-under", "0.5", cwd=tmp_path, expect=1)
    (tmp_path / "a/b/c").mkdir(parents=True)
    monkeypatch.setattr(finding, "MAX_FOLDERS", 3)
    with pytest.raises(sealrun.UserError, match="more than 3 folders"):
        list_runs(tmp_path)
