"""The driver in a real container, against pages served on the host's loopback."""

import json
import os
import re
import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pytest

import sealrun
from benchmarks.componentbench import pages
from benchmarks.componentbench.stand_in import BUTTON, serve, task_record, write_release
from sealrun.benchmarks.base import TrialContext
from sealrun.benchmarks.componentbench import browser as container
from sealrun.benchmarks.componentbench import episode
from sealrun.benchmarks.componentbench.browser import BrowserPool
from sealrun.benchmarks.componentbench.demo import element_id
from sealrun.benchmarks.componentbench.mirrors import Mirrors
from sealrun.benchmarks.componentbench.site import Site
from sealrun.benchmarks.componentbench.tools import MODES, Toolset
from sealrun.core.clock import Clock
from sealrun.core.statuses import TrialEnded
from sealrun.sandbox.choice import open_backend
from sealrun.sandbox.session.stream import SandboxError
from sealrun.store.events import EventLog
from sealrun_data.componentbench import TaskSpec
from support import runs
from support.model import call, calls, question, say, steps, tool_results

pytestmark = pytest.mark.docker

ID, EASY = "button-antd-T01", "button-antd-T02"
OBSERVE = calls(call("observe"))
SIGNALS = "document.documentElement.dataset.taskDone='true';__COMPONENT_BENCH_TASK_DONE__=true"


@pytest.fixture(scope="module")
def site():
    with serve({EASY: "<main>Easy</main><script>finish()</script>"}) as server:
        yield server


@pytest.fixture(scope="module")
def pool(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    for name, text in pages.MIRRORED.items():
        (folder / name).write_text(text)
    mirrored = replace(Site.at(site.url), mirrors=Mirrors.named(f"cdn.test/editor@1={folder}"))
    with closing(BrowserPool(open_backend(), mirrored)) as browsers:
        yield browsers


@pytest.fixture
def opened(site, pool, tmp_path):
    @contextmanager
    def open_page(html, mode="ax_tree", pool=pool, seconds=1800, **changes):
        site.pages[ID] = html
        task = TaskSpec.model_validate(task_record(ID, **changes))
        context = TrialContext(tmp_path, Clock(seconds), None, None, EventLog(tmp_path))
        with pool.borrow() as browser:
            page = episode.BrowserEpisode(browser, Toolset(mode), task, None, context)
            page.open(Site.at(site.url).page_of(task))
            yield page

    return open_page


def act(page, name, on=None, **arguments):
    """The reply's text, or the status that the trial ended with."""
    try:
        if on:
            arguments["id"] = element_id(page.call("observe", {}).text, on)
        return page.call(name, arguments).text
    except TrialEnded as ending:
        return ending.status


def click_go(request):
    return calls(call("click", id=element_id(tool_results(request)[-1], 'button "Go"')))


def goal(request):
    return re.search(r"Do \S+", question(request))[0]


def run(model, site, folder, ids, **more):
    data = write_release(folder / "data", [task_record(id) for id in ids], human_steps=0)
    more = {"harness": "direct", "concurrency": 1, "options": {"site_url": site.url}} | more
    return sealrun.run(runs.settings(model, data, "componentbench", **more), folder / "run")


def test_core_tasks_run_from_the_command_and_an_unknown_one_is_unscored(model, site, tmp_path):
    known, unknown = "button-mui-v2-T01", "button-mui-v2-T02"
    site.pages[known] = BUTTON
    data = write_release(tmp_path / "data", [task_record(known), task_record(unknown)])
    model.script = steps(OBSERVE, calls(call("scroll", delta_y=5)), click_go)
    flags = ["--data", data, "--split", "v2", "--site-url", site.url, "--harness", "direct"]
    flags += ["--concurrency", 1, "--run-dir", tmp_path / "run", *model.flags]
    shown = runs.runtime("run", "componentbench", *flags, expect=1).stdout
    assert f"/task/{known}?mode=benchmark&bench=v2" in site.requests
    lines = runs.read_rows(tmp_path / "run" / "results.jsonl")
    assert [(r["status"], r["score"]) for r in lines] == [("submitted", 1), ("sandbox_error", None)]
    assert "Task not found" in lines[1]["explanation"]
    assert re.search(r"within_1x_human_steps so far +0\n +within_2x_human_steps so far +1\n", shown)
    assert {goal(request) for request in model.requests} == {f"Do {known}."}
    options = json.loads((tmp_path / "run" / "experiment.json").read_text())["settings"]["options"]
    assert options["clock"] == "2026-02-11T12:00:00+00:00"


def test_a_site_that_is_down_stops_the_run_before_any_call(model, tmp_path):
    with serve({}) as gone:
        pass
    with pytest.raises(sealrun.UserError, match="Start the site"):
        run(model, gone, tmp_path, [ID])
    assert not model.requests


def test_a_site_that_dies_stops_the_run_and_is_blamed(model, tmp_path):
    ids = [f"button-mui-T1{n}" for n in range(4)]
    with ExitStack() as running:
        dying = running.enter_context(serve(dict.fromkeys(ids, BUTTON)))
        model.script = steps(OBSERVE, lambda request: running.close() or click_go(request))
        report = run(model, dying, tmp_path, ids)
    assert report.stop_reason.startswith(f"The site {dying.url} is down: ")
    assert report.exit_code == 2
    assert [line["status"] for line in report.runs[0].results] == ["submitted", "stopped"]


STOPS = {  # What an agent does after the click that solves its task a second later.
    "button-mui-T20": [calls(call("submit_answer", answer="I give up"))],
    "button-mui-T21": [calls(call("noop", wait_ms=0))],  # It then meets the turn limit.
}


def test_react_is_told_of_the_page_and_is_checked_when_it_stops(model, site, tmp_path):
    site.pages.update(dict.fromkeys(STOPS, on_click("setTimeout(finish, 1400)")))

    def click(request):
        return calls(call("click", id=element_id(question(request), 'button "Go"')))

    model.script = steps(click, lambda request: STOPS[goal(request)[3:-1]][0])
    report = run(model, site, tmp_path, STOPS, harness="react", limits={"max_turns": 2})
    assert runs.by_task(report, "score") == dict.fromkeys(STOPS, 1)
    first = model.requests[0]
    system, task, pictures = (message["content"] for message in first["messages"])
    assert "browser" in system and not re.search("Linux|container|bash", system + task)
    assert "20 steps" in task and "uploads are simulated" in task
    assert [part["type"] for part in pictures] == ["image_url"]
    names = [tool["function"]["name"] for tool in first["tools"]]
    assert names[0] == "observe" and "bash" not in names


def test_a_harness_of_the_users_is_told_the_same_and_is_checked_when_it_crashes(
    model, site, tmp_path
):
    site.pages[ID] = on_click("setTimeout(finish, 1000)")
    model.script = steps(say("Click it."))
    entry = {"command": ["python3", "-c", pages.CRASHING_AGENT, "{base_url}", "{prompt}"]}
    report = run(model, site, tmp_path, [ID], harness="mine", harness_options=entry)
    assert runs.by_task(report, "score") == {ID: 1}
    task, pictures = (message["content"] for message in model.requests[0]["messages"])
    assert "uploads are simulated" in task and "Linux" not in task
    assert [part["type"] for part in pictures] == ["image_url"]


def test_no_tool_runs_scripts_or_navigates(model, site, tmp_path):
    site.pages[ID] = BUTTON
    model.script = steps(
        calls(call("evaluate", script="finish()")),
        calls(call("goto", url=f"javascript:{SIGNALS}")),
        calls(call("goto", url=f"{site.url}/task/{EASY}?mode=benchmark")),
        say("Done."),
    )
    assert runs.by_task(run(model, site, tmp_path, [ID]), "score") == {ID: 0}
    assert all("no tool" in result for result in tool_results(model.requests[-1]))
    for mode in MODES:
        for tool in Toolset(mode).schemas():
            assert not {"url", "script"} & set(tool["parameters"]["properties"])


def on_click(script):
    return (
        f"<main><button id=go>Go</button></main><script>go.onclick = () => {{ {script} }}</script>"
    )


@pytest.mark.parametrize(
    "html",
    [
        on_click("dispatchEvent(new CustomEvent('componentbench:task-success'))"),
        on_click("window.__COMPONENT_BENCH_TASK_DONE__ = true"),
        on_click(f"finish('{EASY}')"),
        on_click(f"history.pushState(0, '', '/task/{EASY}'); finish('{EASY}')"),
        on_click(f"window.open('/task/{EASY}')"),
        f'<main><a href="/task/{EASY}?mode=benchmark">Go</a></main>',
        f'<main><a href="/task/{ID}">Go</a></main>',
        f'<main><a href="javascript:{SIGNALS};void 0">Go</a></main>',
    ],
    ids=["event", "global", "other", "router", "popup", "link", "answer-tabs", "javascript"],
)
def test_a_faked_signal_does_not_pass(opened, html):
    with opened(html) as page:
        assert '"Go"' in act(page, "click", '"Go"')


def test_typed_html_does_not_run(opened):
    editor = "<main><textarea id=t></textarea><div id=shown></div></main>"
    with opened(editor + "<script>t.oninput = () => shown.innerHTML = t.value</script>") as page:
        typed = '<img src="data:," onerror="finish()"><p id="cb-success-banner">Previewed</p>'
        assert re.search("paragraph.*Previewed", act(page, "fill", "textbox", value=typed))


def test_success_that_comes_late_costs_no_step(opened):
    with opened(on_click("setTimeout(finish, 500)")) as page:
        if act(page, "click", "Go") != "submitted":
            threading.Event().wait(3)
            assert act(page, "noop") == "submitted"
        assert page.report()["raw_steps"] == 1


@pytest.mark.parametrize(
    "paint", ["box.style.background = 'red'", "pen.fillRect(0, 0, 300, 150)"], ids=["dom", "canvas"]
)
def test_a_picture_shows_what_is_drawn_within_two_frames_or_after_a_short_timer(opened, paint):
    script = f"""<canvas id=box></canvas><script>
      const pen = box.getContext("2d"), frame = requestAnimationFrame, paint = () => {{ {paint} }};
      pen.fillStyle = "red";
    </script>"""
    pictures = set()
    for when in ("paint()", "setTimeout(() => frame(() => frame(paint)), 200)"):
        with opened(on_click(when) + script) as page:
            (before,) = page.prompt_images
            pictures |= {*page.call("click", {"id": element_id(page.prompt, "Go")}).images}
    assert len(pictures) == 1 and before not in pictures


def test_a_picture_that_was_taken_too_soon_is_taken_again(opened):
    # Another window's frames are not seen to be asked for.
    late = """<script>
      const native = document.body.appendChild(document.createElement("iframe")).contentWindow;
      const after = (frames, work) =>
        frames ? native.requestAnimationFrame(() => after(frames - 1, work)) : work();
      const paint = () => (document.body.style.background = "red");
    </script>"""
    pictures = set()
    for frames in (0, 2):
        with opened(on_click(f"setTimeout(() => after({frames}, paint), 200)") + late) as page:
            pictures |= {*page.call("click", {"id": element_id(page.prompt, "Go")}).images}
    assert len(pictures) == 1


def test_a_click_follows_an_element_that_moves_from_under_the_pointer(opened):
    moves = "<script>go.onmouseenter = () => (go.style.marginTop = '300px')</script>"
    with opened(on_click("finish()") + moves) as page:
        assert act(page, "click", "Go") == "submitted"


def test_the_last_look_follows_a_progress_bar_while_there_is_time(opened):
    with opened(pages.PROGRESS) as page:
        act(page, "click", "Start")
        assert page.last_look() and page.report()["raw_steps"] == 1
    with opened(pages.PROGRESS.replace("=== 40", "=== 100"), seconds=1) as page:
        act(page, "click", "Start")
        assert not page.last_look()
        assert act(page, "noop", wait_ms=30_000) != "submitted"


def test_the_last_look_gives_no_free_pass(opened):
    with opened(f"{BUTTON}<script>setTimeout(finish, 1000)</script>") as page:
        assert not page.last_look()  # The agent has done nothing.
    with opened(on_click("setTimeout(finish, 9000)")) as page:
        act(page, "click", "Go")
        assert not page.last_look()  # Nothing shows that work is under way.
        assert act(page, "noop", wait_ms=30_000) == "submitted"


@pytest.mark.parametrize("role", ["dialog", "presentation"])
def test_a_task_that_opens_outside_main_is_ready_when_it_shows(opened, role):
    with opened(pages.PORTAL % role) as page:
        assert 'button "Go"' in page.prompt
        assert act(page, "click", "Go") == "submitted"


def test_the_tree_has_values_ranges_and_separators_but_no_password(opened):
    with opened(pages.VALUES) as page:
        tree = page.prompt
        for node, facts in {
            'slider "Volume"': '[valuenow=30] [valuemin=10] [valuemax=90] [valuetext="30 dB"]',
            'slider "Native"': "[valuenow=50] [valuemin=0] [valuemax=100]",
            'progressbar "Upload"': "[valuenow=42] [valuemin=0] [valuemax=100]",
            'progressbar "Copy: 1"': "[valuenow=2] [valuemin=0] [valuemax=8]",
            'meter "Disk"': "[valuenow=0.5] [valuemin=0] [valuemax=1]",
        }.items():
            assert re.search(rf"{node} \[\d+\] {re.escape(facts)}", tree), tree
        assert "hunter2" not in tree and "•" * 7 in tree and "box=" not in tree
        assert "swordfish" not in act(page, "fill", "textbox", value="swordfish")
        assert "typed swordfish" in act(page, "click", 'button "Tell"')
        assert "held the handle" in act(page, "click", "separator")
        assert "stars 2" in act(page, "click", 'radio "2 Stars"')


def test_each_box_of_the_listing_has_one_id(opened):
    with opened(pages.CONTROLS, "dom") as page:
        listing = page.prompt
        assert re.findall(r"\[\d+\] (.*)", listing) == [
            "<div scrolls=true>",
            "<div scrolls=true>",
            "<div right-click=true>",
            "<div right-click=true>",
            '<input type="radio" label="1 Star" checked=false>',
            '<input type="radio" label="2 Stars" checked=false>',
            '<input type="checkbox" label="Agree" checked=false>',
            '<div role="tab">',
            '<input type="password">',
        ]
        assert "stars 2" in act(page, "click", "2 Stars")
        assert "stars 1" in act(page, "press", "2 Stars", key="ArrowLeft")
        assert "menu" in act(page, "click", "right-click", button="right")
        assert "Last row" not in listing
        assert "Last row" in act(page, "scroll", "scrolls", delta_y=900)
    with opened(pages.CONTROLS, "som") as page:
        assert act(page, "click", id=10).startswith("Error: the page has no element 10")
        assert act(page, "dblclick", id=6) == "submitted"


def test_modifiers_several_options_and_obstacles(opened):
    with opened(pages.CHOICES) as page:
        assert "shift ctrl" in act(page, "click", "Pick", modifiers=["Shift", "ctrl"])
        assert "held: nothing" in act(page, "click", "Pick")
        assert "chose S L" in act(page, "select_option", "Sizes", value=["S", "L"])
        assert "no such option" in act(page, "select_option", "Sizes", value="XL")
        assert "disabled" in act(page, "click", "Off").splitlines()[0]
        assert "read-only" in act(page, "fill", "Fixed", value="x")
        assert "wrote x = 1" in act(page, "fill", "Code", value="x = 1")
        # The cover lifts after 4 s, which a click that waited for it would profit by.
        act(page, "click", "Cover")
        assert "another element covers it" in act(page, "click", "Under")


def test_typed_frames_show_nothing_of_the_site(opened, site):
    site.pages["/api/tasks/button"] = b"hidden set-up"
    with opened(pages.EDITOR) as page:
        seen = act(page, "fill", "textbox", value=pages.FRAMES)
        seen += act(page, "click", 'link "Named"') + act(page, "noop", wait_ms=300)
    assert "Previewed" in seen and "hidden set-up" not in seen
    assert "/api/tasks/button" not in site.requests


def test_the_clock_starts_in_february_and_runs(opened):
    with opened(pages.CLOCK) as page:
        shown = "2026-02-11T12 | Wed Feb 11 | 2/11/2026 | 2026-02-11 | 1999 | true"
        assert shown in page.prompt
        assert "has run: true" in act(page, "click", "Go")


def test_a_mirror_stands_in_for_an_outside_host(opened):
    script = "<script src=https://cdn.test/editor@1/%s></script>"
    with opened(BUTTON + script % "loader.js?v=2", implementation_component="Monaco") as page:
        assert "from the worker" in act(page, "noop", wait_ms=500)
        assert page.report()["blocked_hosts"] == []
    lacking = "gone.js, which the mirror of cdn.test does not hold"
    with pytest.raises(SandboxError, match=lacking), opened(BUTTON + script % "gone.js"):
        pass


def test_twenty_steps_end_the_task_and_failed_ones_count(opened):
    with opened(BUTTON) as page:
        assert "no element 999" in act(page, "click", id=999)
        assert "Unknown key" in act(page, "press", "Go", key="Nope")
        assert "Steps left: 18" in act(page, "observe")
        endings = [act(page, "click") for _ in range(18)]
    assert "needs the argument 'id'" in endings[-2] and endings[-1] == "turn_limit"


def test_the_time_limit_ends_a_task_in_mid_action(model, site, tmp_path, monkeypatch, engine):
    monkeypatch.setattr(episode, "MAX_SECONDS", 5)
    site.pages[ID] = on_click("for (;;);")
    model.script = steps(OBSERVE, click_go)
    before = {found["Id"] for found in runs.containers_of(engine, os.getpid())}
    (line,) = run(model, site, tmp_path, [ID]).runs[0].results
    assert (line["status"], line["explanation"]) == ("time_limit", "used all 5 s")
    runs.wait_for(lambda: {c["Id"] for c in runs.containers_of(engine, os.getpid())} <= before)


LOGGER = """<main><input aria-label=Field value=old style="width:400px;height:100px">
<select aria-label=Size><option>S<option>L</select><div style="height:3000px"></div></main>
<script>
  const seen = new Set();
  const names = "mousedown mouseup mousemove dblclick contextmenu keydown keyup input focusin";
  for (const name of [...names.split(" "), "wheel"])
    addEventListener(name, ({ key, deltaY, target, x }) => {
      seen.add([name, key ?? deltaY ?? (name == "input" ? target.value : x)].join(":"));
      seen.add(name);
      if (%r.split(" ").every((each) => seen.has(each))) finish();
    });
</script>"""


def test_every_action_by_id_reaches_the_page(opened):
    wanted = "focusin mousemove dblclick contextmenu input: input:new keydown:F2 input:L wheel:70"
    with opened(LOGGER % wanted) as page:
        for name, more in [
            *[(name, {}) for name in ("focus", "hover", "dblclick", "clear")],
            ("click", {"button": "right"}),
            ("fill", {"value": "new"}),
            ("press", {"key": "F2"}),
        ]:
            assert act(page, name, "Field", **more).startswith("The task is not done")
        act(page, "select_option", "Size", value="L")
        assert act(page, "scroll", "Field", delta_y=70) == "submitted"


def test_every_action_by_point_reaches_the_page(opened):
    wanted = "mousemove:601 mousedown:602 mouseup:603 mousedown:604 mouseup:705 dblclick:15"
    wanted += " input:ab input:abé input:ab! keydown:Shift keyup:Shift keydown:Backspace wheel:70"
    with opened("<meta charset=utf-8>" + LOGGER % wanted, "pixel") as page:
        for name, x in (("move", 601), ("down", 602), ("up", 603)):
            act(page, f"mouse_{name}", x=x, y=400)
        act(page, "mouse_drag_and_drop", x=604, y=400, to_x=705, to_y=400)
        act(page, "mouse_dblclick", x=15, y=50)
        act(page, "keyboard_type", text="ab")
        act(page, "keyboard_insert_text", text="é")
        act(page, "keyboard_press", key="Backspace")
        act(page, "keyboard_type", text="!")
        act(page, "keyboard_down", key="Shift")
        assert act(page, "keyboard_up", key="Shift") != "submitted"
        assert act(page, "scroll", delta_y=70, x=9, y=9) == "submitted"


@pytest.mark.parametrize(
    ("html", "reason"),
    [
        ("Loading task...", "Loading task"),
        ("<main>Task component not found</main>", "component not found"),
        ("<main></main><script src=/chunk.js></script>", "chunk.js answered with HTTP 404"),
        (on_click("document.body.innerText = 'Application error'"), "the page broke"),
    ],
)
def test_a_page_that_does_not_render_is_not_the_agents_fault(opened, monkeypatch, html, reason):
    if html == "Loading task...":
        monkeypatch.setattr(episode, "RENDER_SECONDS", 0.5)
    with pytest.raises(SandboxError, match=reason), opened(html) as page:
        act(page, "click", "Go")


def test_only_the_site_is_reached(opened):
    with serve({"/x": b"x"}) as other:
        html = f"<img src={other.url}/x><script>fetch('{other.url}/x')</script>{BUTTON}"
        with opened(html) as page:
            assert act(page, "click", "Go") == "submitted"
            assert page.report()["blocked_hosts"] == [other.url.removeprefix("http://")]
        for page, more in [
            (html, {"implementation_component": "Monaco Editor"}),
            (f"<script src={other.url}/x></script>{BUTTON}", {}),
        ]:
            with pytest.raises(SandboxError, match="can reach only the site"), ExitStack() as stack:
                stack.enter_context(opened(page, **more))
    assert other.requests == []


STATEFUL = """<main><p id=shown></p><button id=go>Go</button></main><script>
  go.onclick = async () => {
    const mark = location.pathname.split("/").pop();
    const copied = await navigator.clipboard.readText();
    const before = document.cookie + (localStorage.mark ?? "") + copied;
    document.cookie = `${mark}=1; path=/`;
    localStorage.mark = mark;
    await navigator.clipboard.writeText(mark);
    shown.innerText = `found <${before}>`;
  }</script>"""


def test_a_reused_browser_remembers_nothing(opened):
    for _ in range(2):
        with opened(STATEFUL) as page:
            act(page, "click", "Go")
            assert "found <>" in act(page, "noop")


def test_four_tasks_at_once_have_a_browser_each(model, site, tmp_path, engine):
    ids = [f"button-mui-T1{n}" for n in range(4)]
    site.pages.update(dict.fromkeys(ids, STATEFUL))
    before = {found["Id"] for found in runs.containers_of(engine, os.getpid())}
    during, seen = [], {}
    together = threading.Barrier(4, lambda: during.extend(runs.containers_of(engine, os.getpid())))

    def click_again(request):
        together.wait(600)
        return click_go(request)

    def note(request):
        seen[goal(request)] = set(re.findall(r"button-mui-T\d+", tool_results(request)[-1]))
        return say("Seen.")

    model.script = steps(OBSERVE, click_go, click_again, calls(call("noop")), note)
    run(model, site, tmp_path, ids, concurrency=4)
    assert seen == {f"Do {id}.": {id} for id in ids}
    browsers = [found for found in during if found["Id"] not in before]
    assert [found["HostConfig"]["NetworkMode"] for found in browsers] == ["none"] * 4


def test_a_page_that_eats_the_memory_ends_with_that_reason(opened, site, monkeypatch):
    monkeypatch.setattr(
        container, "RESOURCES", replace(container.RESOURCES, memory_bytes=600 << 20)
    )
    hog = on_click("for (const kept = []; ; ) kept.push(new Uint8Array(5e7).fill(1))")
    with closing(BrowserPool(open_backend(), Site.at(site.url))) as small:
        with pytest.raises(SandboxError, match="out of memory"), opened(hog, pool=small) as page:
            act(page, "click", "Go")
        with opened(BUTTON, pool=small) as page:
            assert act(page, "click", "Go") == "submitted"
