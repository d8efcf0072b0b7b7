"""Almost none never reads as none, nor almost all as all."""

import shutil

import pytest

from report.scripted_runs import data_of, edit_result
from sealrun import compare_runs, write_report
from sealrun.core.rounding import percent, points, rounded
from sealrun.report.compare import formats
from support.runs import runtime


@pytest.mark.parametrize(
    ("text", "right"),
    [
        (percent(0.9996), "99.96%"),
        (percent(0.999996), "99.9996%"),
        (percent(0.0004), "0.04%"),
        (percent(0.9994), "99.9%"),
        (percent(1 - 2**-53), "100.0%"),
        (percent(0), "0.0%"),
        (points(-0.0004), "-0.04"),
        (points(-0.9998), "-99.98"),
        (points(-1e-17), "+0.0"),
        (rounded(0.9996, ".3g"), "0.9996"),
        (rounded(0.04996, ".3f", apart_from=[0.05]), "0.04996"),
        (rounded(1234.04, ",.1f"), "1,234.0"),
        (rounded(float("nan"), ".4g"), "nan"),
    ],
)
def test_digits_are_added_only_where_they_tell(text, right):
    assert text == right


def test_a_near_miss_in_the_terminal(rivals, tmp_path):
    run = shutil.copytree(rivals[0], tmp_path / "run")
    edit_result(run, "t19", score=0.9996)
    status = runtime("status", run).stdout
    assert "0.9996" in status and "99.998% (95% interval" in status
    comparison = compare_runs(run)
    for text in (formats.terminal(comparison), formats.markdown(comparison)):
        assert text.count("99.998%") == 2 and "100.0%" not in text


def test_an_interval_without_0_beside_within_noise_is_explained(rivals, tmp_path):
    worse = shutil.copytree(rivals[0], tmp_path / "worse")
    for n in range(6):
        edit_result(worse, f"t{n}", score=0)
    assert compare_runs([rivals[0], worse]).leaderboards[0].pairs[0].better
    comparison = compare_runs(runs := [rivals[0], worse, rivals[1]])
    text = " ".join(formats.terminal(comparison).split())
    assert "6/0/14 0.094 within noise*" in text and "Holm's correction for comparing" in text
    [board] = data_of(write_report(runs, tmp_path / "report"))["boards"]
    assert [row[-1] for row in board["differences"]["rows"]].count("within noise*") == 1
    assert "Holm's correction for comparing" in board["pair_notes"][0]
    assert "noise*" not in formats.terminal(compare_runs(rivals))
