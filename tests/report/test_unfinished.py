"""While trials are unscored or to do, nothing shows one bare figure."""

import csv
import io
import json
import shutil

import pytest

import sealrun
from report.browser import browse
from report.scripted_runs import doubler, edit_result, run_doubler
from sealrun import benchmarks, compare_runs, write_report
from sealrun.core.scores import Verdict
from sealrun.report.compare import formats
from sealrun.store.metrics import Try, headline, score_figures
from support.runs import doubling_tasks, runtime, settings

RANGE = "50.0% to 75.0%"


@pytest.fixture(scope="module")
def outage(lasting_model, tmp_path_factory):
    """t0 and t2 are right, t1 is wrong, and the provider failed on t3."""
    folder, script = tmp_path_factory.mktemp("outage"), doubler(wrong=[1], failing=[3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(benchmarks._BUILT_IN, "moded", "report.scripted_runs:Moded")
        more = {"benchmark": "moded", "options": {"mode": "som"}}
        return run_doubler(lasting_model, None, folder, "a", script, **more)


def test_every_table_gives_the_score_so_far_and_the_range(outage, tmp_path):
    metrics = json.loads((outage / "metrics.json").read_text())
    assert (metrics["score"], metrics["score_range"]) == (0.5, [0.5, 0.75])
    by_parity = {name: cell["score_range"] for name, cell in metrics["breakdown"]["parity"].items()}
    assert by_parity == {"even": None, "odd": [0, 0.5]}
    assert sealrun.status(outage)[0].score_range == (0.5, 0.75)
    comparison = compare_runs(outage)
    texts = [form(comparison) for form in (formats.terminal, formats.markdown, formats.latex)]
    texts.append(runtime("status", outage).stdout)
    texts.append(runtime("export", outage, "--format", "harbor", "--output", tmp_path).stderr)
    for text in (text.replace("\\%", "%") for text in texts):
        assert "66.7% so far" in text and "50.0%" not in text.replace(RANGE, "") and RANGE in text
    [row] = csv.DictReader(io.StringIO(formats.spreadsheet(comparison)))
    assert (row["range_low"], row["range_high"]) == ("0.5", "0.75")


@pytest.mark.parametrize(("least", "status"), [(0.5, 0), (0.6, 1), (0.75, 1), (0.8, 3)])
def test_fail_under_judges_only_what_is_certain(outage, least, status):
    runtime("status", outage, "--fail-under", least, expect=status)


def test_progress_counts_what_a_resume_keeps(model, tmp_path):
    script = doubler(wrong=[0], failing=[2, 3])
    run = run_doubler(model, doubling_tasks(tmp_path, 4), tmp_path / "run", "a", script)
    model.script = doubler(failing=[3])
    done = runtime("run", "--resume", "--run-dir", run, expect=1)
    assert f"2/2  score 66.7% so far, {RANGE} in the end" in done.stderr
    assert f"66.7% so far; the whole must end at {RANGE}" in done.stdout
    model.script = doubler()
    done = runtime("run", "--resume", "--run-dir", run)
    assert "1/1  score 75.0%  " in done.stderr and "so far" not in done.stdout


def test_a_score_never_mixes_two_scorers(outage, tmp_path):
    run = shutil.copytree(outage, tmp_path / "run")
    edit_result(run, "t0", scorer_version="0")
    [summary] = sealrun.status(run)
    assert (summary.score_range, summary.metrics["counts"]["left"]) == ((0.25, 0.75), 2)
    rows = csv.DictReader(io.StringIO(runtime("export", run, "--format", "csv").stdout))
    assert [row["score"] for row in rows] == ["", "0.0", "1.0", ""]


def test_a_score_never_mixes_cut_replies_with_a_higher_limit(model, tmp_path):
    def resume(limit):
        data, limited = doubling_tasks(tmp_path, 1), {"max_output_tokens": limit}
        both = [settings(model, data, "gsm8k", limited, harness="direct")] * 2
        return sealrun.run(both, tmp_path / "run", resume=True)

    model.script = doubler()
    resume(100)
    assert resume(200).exit_code == 0
    edit_result(tmp_path / "run", status="output_limit", score=0, cut_replies=1)
    with pytest.raises(sealrun.UserError, match="max_output_tokens: 200 -> 300"):
        resume(300)


def figures(**tries):
    return score_figures(tries, lambda scores: {"tasks": len(scores)})


def giving(**others):
    return Try(1, Verdict(1, other_scores=others))


def test_a_further_score_is_averaged_over_the_tasks_that_give_it():
    some = figures(a=[giving(style=1, speed=0.5)], b=[giving(speed=1)], c=[giving(speed=0)])
    assert some["other_metrics"] == {"style": 1, "speed": 0.5, "tasks": 3}
    assert figures(a=[giving(style=1), Try(0)], b=[giving()] * 2)["other_metrics"]["style"] == 0.5


def test_giving_no_answer_does_not_raise_a_score_that_all_tasks_give():
    unusable = Try(0, Verdict(0, format_failure=True))
    found = figures(a=[giving(f1=1)], b=[Try(0)], c=[unusable], d=[Try(None)])
    assert found["other_metrics"] == {"f1": 1 / 4, "tasks": 4}
    assert found["other_metrics_so_far"] == {"f1": 1 / 3, "tasks": 3}


def test_with_nothing_scored():
    found = figures(a=[Try(None)])
    assert headline(found) == "nothing scored so far; the whole must end at 0.0% to 100.0%"


@pytest.mark.docker
def test_the_page(engine, outage, tmp_path):
    run = shutil.copytree(outage, tmp_path / "run")
    edit_result(run, "t0", verdict={"score": 1, "other_scores": {"style": 0.5}})

    def visit(page, expect):
        expect(page.get_by_role("region", name="Leaderboard")).to_contain_text(
            "50.0% to 75.0%66.7%"
        )
        odd = page.locator(".group", has_text="odd")
        expect(odd).to_contain_text("0.0% so far, 0.0% to 50.0% in the end")
        expect(page.locator(".group", has_text="even")).not_to_contain_text("so far")
        expect(page.get_by_role("row", name="style")).to_contain_text("0.5 so far")

    browse(engine, write_report(run), visit)
