"""From a failed run to its cause, in the terminal, exports and report. The model is scripted."""

import csv
import io
import json
import shutil
import socket
from pathlib import Path

import pytest

import sealrun
from report.browser import browse
from report.scripted_runs import HOSTILE, data_of
from report.test_serving import served
from sealrun.benchmarks.base import Benchmark, Case, Task
from support.model import bash, question, say, submit, turn
from support.runs import runtime, settings
from support.task_folders import rewarding, run_tasks, write_task

pytestmark = pytest.mark.docker

SEALED = '[environment]\nnetwork_mode = "no-network"\n'
FAILED = "test_it.Sum.test_is_SECRET_NAME"
TESTS = f"""import unittest
class Sum(unittest.TestCase):
    def test_is_SECRET_NAME(self):
        self.assertEqual(open("sum.txt").read(), "SECRET_VALUE", {HOSTILE!r})
"""


class Judged(Benchmark):
    needs_judge = True

    def load(self):
        return [Case(Task("capital", "Name it."), "SECRET_REFERENCE", "1")]

    def score(self, reference, answer):
        return self.judge("Name it.", answer, reference)


def script(request):
    if request["model"] == "judge":
        return say('{"reason": "It is not SECRET_REFERENCE.", "score": 0}')
    if "Name it" in question(request):
        return say("Lima")
    is_busy = "Edit" in question(request) and not turn(request)
    return bash(f"cat >sum.txt <<'END'\nwrong {HOSTILE}\nEND") if is_busy else submit("done")


@pytest.fixture(scope="module")
def failed(lasting_model, tmp_path_factory):
    """A folder of the runs `agent`, `oracle` and `judged`."""
    root, lasting_model.script = tmp_path_factory.mktemp("evidence"), script
    data, runs = root / "tasks", root / "runs"
    for name, instruction in (("edits", "Edit sum.txt."), ("idles", "Mend sum.txt.")):
        files = {"tests/test_it.py": TESTS, "environment/sum.txt": "old\n"}
        write_task(
            data / name,
            SEALED,
            rewarding("python3 -m unittest discover /tests"),
            "echo SECRET_SOLUTION | tee sum.txt /logs/artifacts/sum.txt >&2; exit 1",
            files=files | {"instruction.md": instruction},
        )
    write_task(data / "unbuilt", dockerfile="FROM sealrun-base\nRUN echo SECRET_BUILD; exit 7")
    sealrun.run(settings(lasting_model, data, "harbor"), runs / "agent")
    run_tasks(data / "edits", runs / "oracle")
    judged = settings(lasting_model, None, Judged, harness="direct", judge_model="judge")
    sealrun.run(judged, runs / "judged")
    return runs


def secrets_in(folder):
    text = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode()
    kinds = ("NAME", "VALUE", "SOLUTION", "BUILD", "REFERENCE")
    return {kind for kind in kinds if f"SECRET_{kind}" in text}


def test_the_terminal_and_the_rows_name_the_tests_and_the_files(failed):
    said = runtime("status", failed / "agent").stdout
    assert f"failed tests  {FAILED} (2)\n" in said
    assert f"edits: the verifier gave reward 0; failed: {FAILED}; the agent changed sum.txt" in said
    assert "the agent changed no file in /app" in said
    assert f"Diff: {failed}/agent/tasks/edits/run_1/changes.diff" in said
    rows = csv.DictReader(io.StringIO(runtime("export", failed / "agent", "--format=csv").stdout))
    named = [(row["failed_tests"], row["changed_files"]) for row in rows]
    assert named == [(FAILED, "sum.txt"), (FAILED, ""), ("", "")]


def test_a_run_of_the_release_gains_the_failed_tests(tmp_path):
    tests = Path(__file__).parents[1]
    run = shutil.copytree(tests / "promises/c8bfaf1/harbor", tmp_path / "run")
    output = run / "tasks/b/run_1/verifier/test-stdout.txt"
    shutil.copy(tests / "evaluation/runner_output/cargo.txt", output)
    rows = map(json.loads, runtime("export", run, "--format=jsonl").stdout.splitlines())
    assert [row["failed_tests"] for row in rows] == [None, ["tests::refuses", "tests::total"]]
    [board] = data_of(sealrun.write_report(run))["boards"]
    assert [name for name, _ in board["failures"]["cause"]["groups"]] == ["wrong: tests failed"]


def test_hide_references_keeps_every_secret_out_of_the_report_and_the_exports(failed, tmp_path):
    runs = sorted(failed.iterdir())
    every = {"NAME", "VALUE", "SOLUTION", "BUILD", "REFERENCE"}
    for flags, expected in (((), every), (("--hide-references",), set())):
        folder = tmp_path / str(len(flags))
        sealrun.write_report(runs, folder / "report", hide_references=bool(flags))
        assert secrets_in(folder / "report") == expected
        for kind in ("csv", "jsonl", "harbor"):
            runtime("export", *runs, "--format", kind, "--output", folder / "out" / kind, *flags)
        assert secrets_in(folder / "out") == expected
    assert any("+wrong" in path.read_text() for path in folder.glob("report/*/trials/*/*"))


def test_a_group_of_failures_leads_to_its_trials_and_their_evidence(failed, engine, tmp_path):
    def visit(page, expect, test, hostile):
        def card(title):
            return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))

        expect(card("Failures").locator("tbody th")).to_contain_text(
            [
                "task error: building the image failed",
                "wrong: no file changed",
                "wrong: tests",
                test,
            ]
        )
        page.screenshot(path="/output/overview.png", full_page=True)
        card("Failures").get_by_role("link", name="unbuilt").click()
        expect(card("Build log").locator("pre")).to_be_visible()
        expect(card("Build log")).to_contain_text("SECRET_BUILD")
        page.go_back()
        card("Failures").get_by_role("link", name="2", exact=True).click()
        expect(page.locator("th.task strong")).to_have_text(["edits", "idles"])
        page.get_by_label("Cause").select_option("wrong: tests failed")
        expect(page.locator("th.task strong")).to_have_text(["edits"])
        page.locator("a.mark").click()
        expect(card("Tests").locator("li")).to_have_text([test])
        expect(card("Tests").locator("pre")).to_contain_text("SECRET_VALUE")
        expect(page.locator(".patch .deleted")).to_have_text(["-old"])
        expect(page.locator(".patch .added")).to_have_text([f"+wrong {hostile}"])
        page.screenshot(path="/output/trial.png", full_page=True)
        page.get_by_role("link", name="Overview").click()
        page.get_by_label("Benchmark").select_option(index=1)
        page.get_by_role("link", name="Tasks", exact=True).click()
        page.locator("a.mark").click()
        expect(card("The judge's calls")).to_contain_text("It is not SECRET_REFERENCE.")
        page.get_by_text("What the model was sent").first.click()
        expect(card("The judge's calls").get_by_text('"answer": "Lima"')).to_be_visible()
        page.screenshot(path="/output/judge.png", full_page=True)

    def relay(connection):
        request = b""
        while b"\r\n\r\n" not in request and (more := connection.read(1 << 16)):
            request += more
        with socket.create_connection(("127.0.0.1", port)) as server:
            server.sendall(request.replace(b"GET /", f"GET {own}/".encode(), 1))
            while request and (part := server.recv(1 << 14)):
                connection.write(part)

    with served(failed / "agent", failed / "judged") as (port, own):
        browse(engine, None, visit, FAILED, HOSTILE, serve=relay, screenshots=tmp_path)
