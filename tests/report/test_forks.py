"""Forks in the report, in real Chromium, and off every leaderboard."""

import shutil

import pytest

import sealrun
from report.browser import browse
from report.scripted_runs import HOSTILE
from sealrun import write_report
from support.model import bash, steps, submit
from support.runs import doubling_tasks, runtime, settings

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def forks(lasting_model, tmp_path_factory):
    """A folder with a run that failed, an unchanged fork, and one that a message cures."""
    root = tmp_path_factory.mktemp("forks")
    lasting_model.script = steps(
        bash("echo shared-$(head -c 12 /dev/urandom | base32)"),
        bash("echo second"),
        lambda request: submit("0" if "Think" in str(request["messages"]) else "99"),
    )
    sealrun.run(settings(lasting_model, doubling_tasks(root, 1)), root / "runs/first")
    for name, say in {"control": None, "cure": f"Think. {HOSTILE}"}.items():
        sealrun.fork(root / "runs/first", "t0", root / "runs" / name, turn=2, say=say)
    return root / "runs"


def test_a_fork_stands_beside_its_source_from_where_they_part(engine, forks, tmp_path):
    def visit(page, expect):
        expect(page.get_by_role("region", name="Leaderboard")).to_have_count(0)
        rows = page.get_by_role("region", name="Forks").locator("tbody tr")
        expect(rows.nth(0)).to_contain_text("2nothing0 of 1")
        expect(rows.nth(1)).to_contain_text("the message “Think.")
        page.get_by_role("link", name="#1 right").click()
        left, right = page.locator(".trial").nth(0), page.locator(".trial").nth(1)
        expect(left).to_contain_text("expected 0, got 99")
        for side in (left, right):
            expect(side.locator(".turn-head strong")).to_have_text(["Turn 3"])
        expect(right.locator(".turn")).to_contain_text("Think.")
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        expect(page.get_by_text("other than in the source before turn 2.")).to_be_visible()
        page.get_by_text("The shared past: 2 turns").click()
        expect(page.get_by_text("played from the source")).to_have_count(2)
        expect(page.locator("dd code").first).to_contain_text("shared-")
        page.get_by_label("Beside").select_option(index=1)
        expect(page.locator(".trial .pill")).to_have_text(["right", "wrong"])
        page.get_by_role("link", name="Runs").click()
        expect(page.locator(".command").first).to_contain_text("runtime fork first t0 --turn=2")

    browse(engine, write_report([forks / "control", forks / "cure"], tmp_path), visit)


def test_a_fork_whose_source_has_moved_still_shows_its_turns(forks, tmp_path):
    copy = shutil.copytree(forks / "cure", tmp_path / "cure")
    manifest = copy / "experiment.json"
    manifest.write_text(manifest.read_text().replace(str(forks), str(tmp_path / "gone")))
    files = write_report(copy).parent / "report_files"
    (source,) = files.glob("trials/*/source.js")
    assert "echo second" in source.read_text() and "expected 0" not in source.read_text()
    assert not [file for file in files.rglob("*.js") if str(tmp_path) in file.read_text()]


def test_a_fork_stays_off_leaderboards(forks, tmp_path):
    first, cure = forks / "first", forks / "cure"
    (board,) = sealrun.compare_runs(forks).leaderboards
    assert [system.score for system in board.systems] == [0]
    lines = runtime("status", forks).stdout.splitlines()[1:]
    marked = {line.rpartition("/")[2]: "%*" in line and "(*fork)" in line for line in lines}
    assert marked == {"first": False, "control": True, "cure": True}
    for command in (
        ["compare", first, cure],
        ["compare", cure, "--baseline", first],
        ["compare", first, "--baseline", cure],
        ["run", "--failed-in", first, "--baseline", cure],
        ["export", cure, "--format", "submission"],
        ["export", cure, "--format", "harbor"],
        ["run", "--resume", "--run-dir", cure, "--baseline", first],
    ):
        assert "stays off leaderboards" in runtime(*command, expect=2, cwd=tmp_path).stderr
    assert "cannot be merged" in runtime("merge", cure, expect=2, cwd=tmp_path).stderr
    assert "forked after turn 2" in runtime("export", cure, "--format", "csv").stdout
