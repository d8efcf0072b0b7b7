"""A served report in real Chromium, while its runs and its server change. One browser serves all.

Each scene is a generator on the host. It yields the runs to serve, or None to stop the server, and
goes on when its visit calls `go_on`.
"""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

import sealrun
from report.browser import asked_path, browse_each, pass_on
from report.scripted_runs import HOSTILE, Moded, doubler, edit_result, run_doubler
from sealrun import benchmarks
from sealrun.report.viewer.server import report_server
from sealrun.store.folder import locked
from support.runs import Gate, doubling_tasks, wait_for

pytestmark = pytest.mark.docker


def go_on(page):
    from urllib.request import urlopen

    urlopen(page.url.partition("index.html")[0] + "next").close()


def copies(stage, *runs):
    return [shutil.copytree(run, stage.folder / run.name) for run in runs]


class SlowToScore(Moded):
    name = "slow"
    gate = Gate()

    def score(self, reference, answer):
        return self.gate.hold(super().score(reference, answer))


def killed_and_resumed(stage):
    model, first, again = stage.model, Gate(), Gate()
    more = {"benchmark": "slow", "options": {"mode": "a"}, "limit": 3}
    with ThreadPoolExecutor() as pool, pytest.MonkeyPatch.context() as patch, ExitStack() as end:
        patch.setitem(benchmarks._BUILT_IN, "slow", f"{__name__}:SlowToScore")
        for gate in (first, again, SlowToScore.gate):
            end.callback(gate.open)
        script = lambda request: first.hold(doubler()(request))  # noqa: E731
        pool.submit(run_doubler, model, None, stage.folder / "a", "a", script, **more)
        wait_for(lambda: first.held == 3)
        cut = shutil.copytree(stage.folder / "a", stage.folder / "cut")  # As a kill leaves it.
        model.script = lambda request: again.hold(doubler()(request))
        one_at_a_time = sealrun.load_settings(cut, concurrency=1)
        resumed = pool.submit(sealrun.run, one_at_a_time, cut, resume=True)
        wait_for(lambda: again.held or (resumed.done() and resumed.result()))
        yield [cut]
        again.open()
        yield [cut]
        SlowToScore.gate.open()
        yield [cut]


def a_trial_is_queued_then_running_then_scoring(page, expect):
    import re

    expect(page.locator(".outcomes a")).to_have_text(["1 running", "2 queued"])
    page.get_by_role("link", name="1 running").click()
    page.locator("a.mark").click()
    time = page.locator(".trial .card > p").first
    expect(time).to_have_text(re.compile(r", (?!0\.0 )[\d.]+ s so far$"))
    expect(time).not_to_have_text(time.text_content())
    go_on(page)
    expect(page.locator(".pill")).to_have_text("scoring")
    expect(page.get_by_text("Why it stopped")).to_have_count(0)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".outcomes a")).to_have_text(["1 scoring", "2 queued"])
    go_on(page)
    expect(page.locator(".outcomes a")).to_have_text(["3 right"])


def restarts(stage):
    good, close, poor = copies(stage, *stage.rivals)
    yield [good, poor]
    twin = shutil.copytree(poor, stage.folder / "twin" / poor.name)
    edit_result(twin, "t17", score=1)
    yield [stage.hostile, twin, close, poor, good]
    (stage.folder / "moved").mkdir()
    yield [good, poor.rename(stage.folder / "moved" / poor.name), stage.hostile]
    yield [good, close]


def a_link_keeps_its_trial(page, expect):
    def expect_the_trial():
        expect(page.locator("main h2").first).to_have_text("Task t17")
        expect(page.locator(".trial h2").first).to_contain_text("scripted-poor")
        expect(page.locator(".pill")).to_have_text("wrong")
        expect(page.locator(".turn")).to_contain_text("reply35")

    page.get_by_role("link", name="14 wrong").click()
    grid = page.url
    page.get_by_role("row", name="t17").locator("a.mark").click()
    expect_the_trial()
    trial = page.url
    for systems in (4, 2):
        go_on(page)
        expect(page.get_by_label("Trial", exact=True).locator("option")).to_have_count(systems)
        expect_the_trial()
        page.reload()
        expect_the_trial()
        page.goto(grid)
        expect(page.get_by_role("status")).to_have_text("14 of 20 tasks")
        page.goto(trial)
    page.get_by_label("Benchmark").select_option(label="clicks")
    page.locator("a.mark").first.click()
    page.reload()
    expect(page.locator("main h2").first).to_contain_text("Task </script>")
    go_on(page)
    expect(page.get_by_role("alert")).to_contain_text("no such trial")
    page.goto(trial)
    expect(page.get_by_role("alert")).to_contain_text("no such trial")


def ranks_that_change(stage):
    runs = copies(stage, *stage.rivals[:2])
    with locked(runs[0]):
        yield runs
        for task in ("t1", "t2", "t3", "t4"):
            edit_result(runs[0], task, score=0)
        yield runs
        edit_result(runs[0], "t5", score=0)
        yield runs
        edit_result(runs[0], "t6", score=0)
        yield runs
        edit_result(runs[0], "t7", score=0)
        yield runs


def focus_and_selection_stay_while_the_grid_changes(page, expect):
    page.get_by_role("link", name="Tasks").click()
    page.get_by_label("Outcome").select_option("wrong")
    count, row = page.get_by_role("status"), page.get_by_role("row", name="t19")
    expect(count).to_have_text("3 of 20 tasks")
    mark = row.get_by_role("link", name="scripted-good")
    mark.focus()
    go_on(page)
    expect(page.locator("th.marks").first).to_contain_text("scripted-close")
    expect(mark).to_be_focused()

    row.locator(".question").select_text()
    go_on(page)
    expect(count).to_have_text("8 of 20 tasks")
    assert page.evaluate("getSelection().toString()") == "Double 19."

    search = page.get_by_label("Search")
    search.press_sequentially("duble")
    for key in ("Home", "ArrowRight"):
        page.keyboard.press(key)
    go_on(page)
    expect(page.locator("header")).to_contain_text("Live")
    page.keyboard.type("o")
    expect(search).to_have_value("double")
    expect(count).to_have_text("9 of 20 tasks")

    mark.focus()
    page.keyboard.press("Enter")
    expect(page.locator(".pill")).to_have_text("wrong")
    page.go_back()
    expect(mark).to_be_focused()

    page.get_by_role("link", name="Overview").click()
    wrong = page.locator(".outcomes", has_text="scripted-good").get_by_role("link", name="wrong")
    wrong.focus()
    go_on(page)
    expect(wrong).to_have_text("8 wrong")
    expect(wrong).to_be_focused()


def a_browser_trial(stage):
    [run] = copies(stage, min(stage.hostile.glob("clicks*")))
    events = edit_result(run) / "events.jsonl"
    prompt = "".join(f"line {n} {HOSTILE}\n" for n in range(200))
    events.write_text(json.dumps({"event": "started", "prompt": prompt}) + "\n")
    yield [run]
    edit_result(run, reason="a reason above the explanation", notes=["A note"], score=0.25)
    yield [run]


def step_folds_and_scrolling_outlast_a_redraw_and_back(page, expect):
    def expect_the_place(focused):
        expect(page.locator("figcaption")).to_contain_text("Step 2 of 2")
        expect(prompt).to_have_js_property("scrollTop", 900)
        expect(page.locator("details[open] summary")).to_have_text(["Details from the scorer"])
        expect(focused).to_be_focused()

    page.get_by_role("link", name="Tasks").click()
    page.locator("a.mark").click()
    prompt, button = page.locator("main pre").first, page.get_by_role("button", name="Next step")
    prompt.evaluate("text => { text.scrollTop = 900; }")
    page.get_by_text("Details from the scorer").click()
    button.click()
    page.locator("pre", has_text="expected").select_text()
    button.focus()
    go_on(page)
    expect(page.get_by_text("a reason above")).to_be_visible()
    expect_the_place(button)
    assert page.evaluate("getSelection().toString()").startswith("expected")
    page.go_back()
    expect(page.locator("a.mark")).to_have_text("0.25")
    page.go_forward()
    expect_the_place(button)
    picture = page.locator("figure a")
    picture.click()
    page.wait_for_url("**/*.png")
    page.go_back()
    expect_the_place(picture)


def stops(stage):
    [run] = copies(stage, stage.rivals[0])
    with locked(run):
        yield [run]
        yield None
        yield [run]
        (run / "experiment.json").write_text("{")
        yield [run]


def a_page_that_is_not_updated_says_why(page, expect):
    live, header = page.get_by_text("Live", exact=True), page.locator("header")
    page.get_by_role("link", name="Tasks").click()
    expect(live).to_be_visible()
    go_on(page)
    expect(header).to_contain_text("The server has stopped")
    expect(live).to_have_count(0)
    page.locator("a.mark").first.click()
    expect(page.get_by_role("alert")).to_contain_text("runtime view --serve")
    go_on(page)
    expect(page.locator(".pill")).to_have_text("right")
    expect(live).to_be_visible()
    go_on(page)
    expect(header).to_contain_text("The runs cannot be read")
    expect(live).to_have_count(0)


def a_growing_folder(stage):
    copies(stage, stage.rivals[2])
    yield [stage.folder]
    copies(stage, stage.rivals[0], stage.hostile)
    yield [stage.folder]


def runs_join_and_each_command_names_a_file_to_save(page, expect):
    page.get_by_role("link", name="Runs").click()
    go_on(page)
    commands = page.locator(".command")
    expect(commands).to_have_count(2)
    for command, model in zip(commands.all_text_contents(), ("good", "poor"), strict=True):
        with page.expect_download() as saving:
            page.get_by_role("link", name=(file := command.split()[3])).click()
        assert saving.value.suggested_filename == file
        assert f"name: scripted-{model}" in saving.value.path().read_text()


def many_tasks(stage):
    data = doubling_tasks(stage.folder, 101)
    run = run_doubler(stage.model, data, stage.folder / "a", "a", doubler())
    edit_result(run, "t0", score=0.996)
    edit_result(run, "t1", score=0.99996, seconds=0.004)
    yield [run]
    yield [*stage.rivals]


def near_misses_the_pager_and_filters(page, expect):
    expect(page.locator(".leaderboard")).to_contain_text("99.996%")
    page.get_by_role("link", name="Tasks").click()
    expect(page.locator("a.mark.partial")).to_have_text([">0.99"] * 2)
    previous, following = (page.get_by_role("button", name=name) for name in ("Previous", "Next"))
    expect(previous).to_be_disabled()
    following.click()
    expect(following).to_be_disabled()
    expect(following).to_be_focused()
    page.keyboard.press("Enter")
    previous.click()
    page.locator("a.mark.partial").last.click()
    expect(page.locator(".trial dd").first).to_have_text("0.99996")
    expect(page.locator(".trial .card > p").first).to_contain_text(", 0.004 s")

    go_on(page)
    grid = page.url.partition("#")[0] + "#view=tasks&"
    cause = "cause=provider error: the provider rejected a request"
    for asked in ("outcome=provider_error", cause):
        page.goto(grid + asked)
        page.get_by_role("link", name="Side by side").click()
        expect(page.locator(".pill")).to_have_text(["provider error", "right"])
    for label, name in (("Outcome", "outcome"), ("Tag", "tag"), ("Systems", "systems")):
        page.goto(f"{grid}{name}=crashed")
        expect(page.get_by_text("No task matches.")).to_be_visible()
        menu = page.get_by_label(label, exact=True)
        expect(menu.locator(":checked")).to_have_text("crashed (none here)")
        menu.select_option("")
        expect(page.get_by_role("status")).to_have_text("20 of 20 tasks")


SCENES = {
    visit.__name__: (play, visit)
    for play, visit in (
        (killed_and_resumed, a_trial_is_queued_then_running_then_scoring),
        (restarts, a_link_keeps_its_trial),
        (ranks_that_change, focus_and_selection_stay_while_the_grid_changes),
        (a_browser_trial, step_folds_and_scrolling_outlast_a_redraw_and_back),
        (stops, a_page_that_is_not_updated_says_why),
        (a_growing_folder, runs_join_and_each_command_names_a_file_to_save),
        (many_tasks, near_misses_the_pager_and_filters),
    )
}


class Theatre:
    """Answers /SCENE/FILE from that scene's server, as a tunnel would across its restarts."""

    def __init__(self, stage_for):
        self._stage_for = stage_for
        self._lock = threading.Lock()
        self._name = self._runs = self._server = None
        self._playing, self._serving = ExitStack(), ExitStack()

    def close(self):
        self._serve(None)
        self._playing.close()

    def _serve(self, runs):
        if runs == self._runs:
            return
        self._serving.close()
        self._runs, self._server = runs, runs and self._serving.enter_context(report_server(runs))
        if runs:
            threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
            self._serving.callback(self._server.shutdown)

    def answer(self, connection):
        name, _, file = (asked_path(connection) or "/")[1:].partition("/")
        with self._lock:
            if name in SCENES and name != self._name and file == "index.html":
                self.close()
                self._name, self._play = name, SCENES[name][0](self._stage_for(name))
                self._serve(next(self._playing.enter_context(closing(self._play))))
            if file == "next":
                self._serve(next(self._play))
            if file == "next" or name != self._name:
                connection.write(b"HTTP/1.0 204 No Content\r\n\r\n")
            elif self._server:
                pass_on(connection, self._server.server_port, f"/{self._server.token}/{file}")


@pytest.fixture(scope="module")
def seen(engine, lasting_model, rivals, hostile_runs, tmp_path_factory, request):
    def stage_for(name):
        given = {"model": lasting_model, "rivals": rivals, "hostile": hostile_runs}
        return SimpleNamespace(folder=tmp_path_factory.mktemp(name), **given)

    chosen = {item.name for item in request.session.items}
    starts = {v: f"{name}/" for name, (_, v) in SCENES.items() if f"test_scene[{name}]" in chosen}
    with closing(Theatre(stage_for)) as theatre:
        return browse_each(engine, None, starts, helpers=[go_on], serve=theatre.answer)


@pytest.mark.parametrize("name", SCENES)
def test_scene(seen, name):
    assert not seen[name]["failure"], seen[name]["failure"]
    assert seen[name]["outside"] == []
    for problem in seen[name]["problems"]:
        assert SCENES[name][0] is stops and "Failed to load resource" in problem, problem
