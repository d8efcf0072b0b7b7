"""One task's page, in a browser context of its own."""

import base64
import json
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Error, Request, Response, Route
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from sealrun.benchmarks.componentbench.guest import Json
from sealrun.benchmarks.componentbench.guest.actions import (
    ACTION_MS,
    NOT_READY,
    Refused,
    Target,
    perform,
)
from sealrun.benchmarks.componentbench.guest.tree import Tree

PAGE_MS = 60_000
SCRIPT_WAIT_SECONDS = 10
NO_MIRROR = (
    "and the browser can reach only the site. Serve a copy with --option mirror={host}=FOLDER"
)
NOT_IN_MIRROR = "which the mirror of {host} does not hold"
WATCH = Path(__file__).with_name("watch.js").read_text()
CLOCK = Path(__file__).with_name("clock.js").read_text()
ELEMENTS = Path(__file__).with_name("elements.js").read_text()


class PageFailure(Exception):
    """The page cannot be used, through no fault of the agent."""


class Tab:
    def __init__(self, browser: Browser, job: Json, fetch_mirrored: Callable[[str], Json]) -> None:
        self.job = job
        self.fetch_mirrored = fetch_mirrored
        self.site = urlsplit(job["url"]).netloc
        self.context = browser.new_context(
            viewport=job["viewport"],
            locale="en-US",
            timezone_id="UTC",
            permissions=["clipboard-read", "clipboard-write"],
            accept_downloads=False,
        )
        self.context.set_default_timeout(ACTION_MS)
        clock = "" if job["clock_ms"] is None else f"({CLOCK})({job['clock_ms']});"
        self.context.add_init_script(WATCH + ELEMENTS + clock)
        if hosts := job["mirrored_hosts"]:
            self.context.route(lambda url: urlsplit(url).netloc in hosts, self._mirror)
        self.page = self.context.new_page()
        self.devtools = self.context.new_cdp_session(self.page)
        self.tree = Tree()
        self.scripts_loading: set[Request] = set()
        self.blocked_hosts: set[str] = set()
        self.failure = ""
        self.context.on("page", lambda popup: popup.close())
        self.page.on("request", self._started)
        self.page.on("response", self._answered)
        self.page.on("requestfinished", lambda request: self.scripts_loading.discard(request))
        self.page.on("requestfailed", self._failed)

    def open(self) -> Json:
        url = self.job["url"]
        try:
            response = self.page.goto(url, wait_until="domcontentloaded", timeout=PAGE_MS)
        except Error as error:
            raise PageFailure(f"{url} did not load: {_brief(error)}") from None
        if not response or not response.ok:
            raise PageFailure(f"{url} answered with HTTP {response and response.status}")
        if urlsplit(self.page.url).path != urlsplit(url).path:
            raise PageFailure(f"{url} led to {self.page.url}")
        deadline = time.monotonic() + self.job["render_seconds"]
        while not (rendering := self.page.evaluate("__sealrun.rendering()")):
            if self.failure or time.monotonic() > deadline:
                break
            self.page.wait_for_timeout(20)
        if rendering != "ready":
            shown = self.failure or f"it shows {self.page.inner_text('body').strip()[:200]!r}"
            raise PageFailure(f"{url} did not render the task: {shown}")
        self.page.evaluate("id => __sealrun.lock(id)", self.job["task_id"])
        return self.observe()

    def act(self, name: str, arguments: Json) -> Json:
        if self.page.evaluate("__sealrun.state()") == "passed":
            return self.observe() | {"acted": False}  # The last action's effect came late.
        problem = ""
        try:
            perform(self.page, self._find, name, arguments)
        except Refused as refusal:
            problem = str(refusal)
        except PlaywrightTimeout:
            problem = NOT_READY
        except Error as error:  # If the browser has died, observing says so.
            problem = _brief(error)
        return self.observe() | {"problem": problem}

    def last_look(self, limit_ms: float) -> Json:
        self.page.evaluate("ms => __sealrun.lastLook(ms)", limit_ms)
        return self._report(self.page.evaluate("__sealrun.state()"))

    def observe(self) -> Json:
        state, picture = self._at_rest()
        report, text, images = self._report(state), "", [picture]
        match report["state"], self.job["mode"]:
            case "open", "ax_tree":
                snapshot = self.page.aria_snapshot(mode="ai", boxes=True, timeout=PAGE_MS)
                notes = json.loads(self.page.evaluate("__sealrun.treeNotes()"))
                text = self.tree.render(snapshot, notes)
            case "open", "dom":
                text = self.page.evaluate("__sealrun.listing()")
            case "open", "som":
                self.page.evaluate("__sealrun.drawBoxes()")
                images.append(self._screenshot())
                self.page.evaluate("document.getElementById('sealrun-marks').remove()")
        return report | {"text": text, "images": images}

    def _report(self, state: str) -> Json:
        if self.failure and state != "passed":
            raise PageFailure(self.failure)
        if state == "broken":
            raise PageFailure(f"the page broke: {self.page.inner_text('body').strip()[:200]!r}")
        return {"state": state, "blocked": [*self.blocked_hosts]}

    def _at_rest(self) -> tuple[str, str]:
        """The page's state and its picture."""
        deadline = time.monotonic() + SCRIPT_WAIT_SECONDS
        while True:
            was_loading = bool(self.scripts_loading)
            self.page.evaluate("__sealrun.beginRest()")
            picture = None if was_loading or self.scripts_loading else self._screenshot()
            state, was_too_soon = self.page.evaluate("__sealrun.endRest()")
            if not (was_loading or self.scripts_loading) or time.monotonic() > deadline:
                return state, picture if picture and not was_too_soon else self._screenshot()

    def _screenshot(self) -> str:
        """Playwright's own spends several round trips on what watch.js has seen to."""
        return str(self.devtools.send("Page.captureScreenshot")["data"])

    def _find(self, number: int) -> Target:
        if reference := self.tree.references.get(number):
            element = grip = self.page.locator(f"aria-ref={reference}")
        else:
            mark = self.tree.marks.get(number) if self.job["mode"] == "ax_tree" else number
            element, grip = (
                self.page.locator(f'[data-sealrun-{n}="{mark}"]') for n in ("id", "grip")
            )
        if not grip.count():
            raise Refused(f"the page has no element {number} now")
        return Target(element.first, grip.first)

    def _mirror(self, route: Route) -> None:
        if file := self.fetch_mirrored(route.request.url):
            headers = {"Content-Type": file["type"], "Access-Control-Allow-Origin": "*"}
            route.fulfill(headers=headers, body=base64.b64decode(file["body"]))
        else:
            route.abort()

    def _fail(self, request: Request, reason: str) -> None:
        """A frame may hold what the agent typed, which must not make its trial unscored."""
        if request.frame is self.page.main_frame:
            self.failure = reason

    def _started(self, request: Request) -> None:
        if request.resource_type == "script":
            self.scripts_loading.add(request)

    def _answered(self, response: Response) -> None:
        lowest_failure = {"script": 400, "fetch": 500, "xhr": 500}
        if response.status >= lowest_failure.get(response.request.resource_type, 1000):
            self._fail(response.request, f"{response.url} answered with HTTP {response.status}")

    def _failed(self, request: Request) -> None:
        self.scripts_loading.discard(request)
        host, kind = urlsplit(request.url).netloc, request.resource_type
        if not host or request.failure == "net::ERR_ABORTED":
            return
        if host != self.site:
            self.blocked_hosts.add(host)
            if kind == "script" or self.job["needs_outside_host"]:
                lack = NOT_IN_MIRROR if host in self.job["mirrored_hosts"] else NO_MIRROR
                self._fail(request, f"the page needs {request.url[:200]}, {lack.format(host=host)}")
        elif kind in ("script", "fetch", "xhr"):
            self._fail(request, f"{request.url} did not load: {request.failure}")


def _brief(error: Error) -> str:
    return str(error.message).splitlines()[0].split(": ", 1)[-1].removeprefix("Error: ")
