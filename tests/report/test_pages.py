"""The report in real Chromium. Every visit also fails on a page error or an outside request."""

import pytest

import sealrun
from report.browser import browse
from report.scripted_runs import HOSTILE, SECRET, doubler, run_doubler
from sealrun import write_report
from support.runs import doubles_with_tools, doubling_tasks, settings

pytestmark = pytest.mark.docker


def test_from_the_leaderboard_to_two_trials_side_by_side(engine, rivals, tmp_path):
    def visit(page, expect):
        first = page.get_by_role("region", name="Leaderboard").locator("tbody tr").first
        expect(first).to_contain_text("scripted-good94.7% (75.4 to 99.1)2095.0%76.4 to 99.1")
        track, bar = (first.locator(part).bounding_box() for part in (".track", ".whisker"))
        assert abs((bar["x"] - track["x"]) / track["width"] - 0.754) < 0.01
        heights = [point.bounding_box()["y"] for point in page.locator(".point circle").all()]
        assert len(set(heights)) == 3 and heights == sorted(heights, reverse=True)
        lead = "direct / scripted-good is better than direct / scripted-poor"
        expect(page.locator(".conclusion")).to_contain_text(lead)
        expect(page.get_by_role("row", name="A vs C")).to_contain_text("A is better+65.0")
        expect(page.get_by_text(f"{lead}, by 65.0 points on 20 tasks.")).to_be_hidden()
        page.get_by_text("Each pair in words").click()
        expect(page.get_by_text(f"{lead}, by 65.0 points on 20 tasks.")).to_be_visible()

        tasks = page.locator(".task strong")
        page.get_by_role("link", name="1 provider error").click()
        expect(tasks).to_have_text(["t0"])
        page.go_back()
        page.get_by_role("link", name="2/1/16").click()
        expect(tasks).to_have_text(["t17", "t18", "t19"])
        page.get_by_label("Systems").select_option("")
        expect(page.get_by_role("status")).to_have_text("14 of 20 tasks")
        page.get_by_label("Search").fill("DOUBLE 17")
        page.reload()
        expect(tasks).to_have_text(["t17"])

        page.get_by_role("link", name="Side by side").click()
        left, right = page.locator(".trial").nth(0), page.locator(".trial").nth(1)
        expect(left).to_contain_text("expected 34, got 34")
        expect(right).to_contain_text("expected 34, got 35")
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        page.get_by_label("Beside").select_option("")
        expect(page.locator(".trial")).to_have_count(1)
        page.get_by_role("link", name="Runs").click()
        expect(page.locator(".command").first).to_contain_text("runtime run --config")

    seen = browse(engine, write_report(rivals, tmp_path), visit)
    assert sum("/trials/" in url for url in seen["requests"]) == 2


def test_tags_filters_and_sides_belong_to_one_system(engine, modes, endings, tmp_path):
    def visit(page, expect):
        tasks, columns = page.locator(".task strong"), page.locator("th.marks")
        page.locator(".outcomes", has_text="som").get_by_role("link", name="1 right").click()
        expect(tasks).to_have_text(["t2"])
        expect(columns).to_have_text(["Bdirect / scripted-a (mode=som)"])
        expect(page.get_by_label("Systems").locator(":checked")).to_contain_text("B: direct")
        page.get_by_label("Systems").select_option("")
        expect(tasks).to_have_text(["t0", "t1", "t2", "t3"])
        expect(page.get_by_role("img", name="(mode=som): not in this run")).to_have_count(1)
        page.get_by_label("Tag", exact=True).select_option("mode: som")
        expect(tasks).to_have_text(["t2"])

        page.locator("a.mark").click()
        expect(page.locator(".tag")).to_have_text(["mode: som", "parity: even"])
        page.go_back()
        expect(tasks).to_have_text(["t2"])
        page.locator("a.mark").click()
        page.get_by_label("Beside").select_option(index=1)
        sides = page.locator(".trial .tag")
        expect(sides).to_have_text(["mode: som", "mode: ax_tree"])
        page.get_by_label("Trial", exact=True).select_option(index=0)
        expect(sides).to_have_text(["mode: ax_tree", "mode: som"])
        page.set_viewport_size({"width": 390, "height": 800})
        left, right = (pill.bounding_box() for pill in page.locator(".pill").all())
        assert abs(left["y"] - right["y"]) < 50 and left["x"] + left["width"] < right["x"]
        page.get_by_role("link", name="Tasks").click()
        expect(tasks).to_have_text(["t2"])
        page.get_by_label("Outcome").select_option("wrong")
        page.go_back()
        expect(page.get_by_label("Outcome")).to_have_value("right")
        expect(page.get_by_label("Tag", exact=True)).to_have_value("mode: som")

        page.get_by_role("link", name="Clear filters").click()
        expect(tasks).to_have_count(4)
        page.get_by_label("Search").fill("boilerplate")
        expect(tasks).to_have_count(0)
        page.get_by_label("Search").fill("double 1")
        expect(tasks).to_have_text(["t1"])

        page.get_by_role("link", name="Overview").click()
        row = page.locator(".leaderboard tbody tr").first
        for part in (".name", "[data-label=Cost]"):
            box = row.locator(part).bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= 390

        page.get_by_label("Benchmark").select_option(index=1)
        page.get_by_role("link", name="1 not started").click()
        expect(page.get_by_role("img", name="epoch 1: not started")).to_have_count(1)
        page.get_by_label("Outcome").select_option("crashed")
        page.locator("a.mark").click()
        expect(page.locator(".log")).to_be_visible()
        expect(page.locator(".log")).to_contain_text("line 0 of the traceback")

    browse(engine, write_report([*modes, endings], tmp_path), visit)


def test_hostile_text_pictures_and_every_width(engine, hostile_runs, tmp_path):
    def visit(page, expect, hostile, secret):
        def check_view(landmark):
            page.wait_for_selector(landmark)
            expect(page.locator("main")).to_contain_text(hostile)
            assert not page.locator("#injected, body script, [onerror], [href^=http]").count()
            assert not {"\x1b", "\u202e"} & set(page.locator("body").text_content())
            for width in (360, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width, landmark

        check_view(".groups")
        expect(page.locator(".group")).to_contain_text("__proto__ 1 task")
        page.get_by_label("By", exact=True).select_option("size")
        expect(page.locator(".group")).to_contain_text("small 1 task")
        expect(page.get_by_role("region", name="Other metrics")).to_contain_text("per trial22")
        page.get_by_role("link", name="Runs").click()
        check_view(".command")
        page.get_by_role("link", name="Tasks").click()
        check_view(".task")
        page.get_by_role("link", name="Side by side").click()
        check_view(".paired")

        trial = page.locator(".trial").first
        expect(trial.locator(".reasoning")).to_have_text([f"thinking {hostile}"] * 2)
        expect(trial.locator(".output pre")).to_have_text(
            [f"click {n} done {hostile}" for n in "12"]
        )
        expect(trial.locator(".aside .tag")).to_have_text(["oracle"] * 2)
        expect(trial).to_contain_text(f"reply{secret}")
        for picture, width in zip(trial.locator(".turn img").all(), (31, 32), strict=True):
            picture.scroll_into_view_if_needed()
            expect(picture).to_have_js_property("naturalWidth", width)
        for button, width in (("Next step", 200), ("Previous step", 100)):
            trial.get_by_role("button", name=button).click()
            expect(trial.get_by_role("button", name=button)).to_be_disabled()
            expect(trial.locator("figure img")).to_have_js_property("naturalWidth", width)

    browse(engine, write_report(hostile_runs, tmp_path), visit, HOSTILE, SECRET)


def test_keyboard_themes_pages_and_a_container_agent(engine, model, tmp_path):
    def visit(page, expect):
        def tab_to(selector):
            target = page.locator(selector).first
            expect(target).to_be_visible()
            for _ in range(60):
                page.keyboard.press("Tab")
                if target.evaluate("node => node === document.activeElement"):
                    return
            raise AssertionError(f"Tab does not reach {selector}")

        def is_dark():
            colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
            return int(colour[4:].split(",")[0]) < 128

        assert not is_dark()
        page.emulate_media(color_scheme="dark")
        assert is_dark()
        tab_to("nav button")
        page.keyboard.press("Enter")
        assert not is_dark()
        page.reload()
        page.wait_for_selector("h1")
        assert not is_dark()

        tab_to("a:text('105 right')")
        page.keyboard.press("Enter")
        tab_to("button:text('Next')")
        page.keyboard.press("Enter")
        expect(page.locator(".task strong")).to_have_text([f"t{n}" for n in range(100, 105)])
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
        page.get_by_label("Systems").select_option("")
        tab_to("a.mark[title^=react]")
        page.keyboard.press("Enter")
        expect(page.locator(".tool-name")).to_have_text(["bash", "bash", "submit_answer"])
        expect(page.locator(".output").first).to_contain_text("ready")
        expect(page.locator(".turn-head").first).to_contain_text("100 tokens in, 10 out")

    data = doubling_tasks(tmp_path, 105)
    direct = run_doubler(model, data, tmp_path / "direct", "a", doubler())
    model.script = doubles_with_tools
    react = sealrun.run(settings(model, data, limit=1), tmp_path / "react").folder
    browse(engine, write_report([direct, react], tmp_path / "report"), visit)
