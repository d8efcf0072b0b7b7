"""Carries out one action, which the host has checked, with Playwright."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from playwright.sync_api import Locator, Page
from playwright.sync_api import TimeoutError as PlaywrightTimeout

Point = tuple[float, float]

ACTION_MS = 10_000
TRIES_MS = (500, 1500, 8000)
NOT_READY = "the element is not ready for that"
# Playwright's own log counts retries, so it differs from run to run.
OBSTACLES = {
    "intercepts pointer events": "another element covers it",
    "element is not visible": "the element is not visible",
    "outside of the viewport": "the element is out of view",
    "is not enabled": "the element is disabled",
    "did not find some options": "it has no such option",
}


class Refused(Exception):
    """The action could not be done. The agent is told why."""


class Target(NamedTuple):
    element: Locator  # Takes the keys.
    grip: Locator  # Takes the pointer.


def perform(page: Page, find: Callable[[int], Target], name: str, given: dict[str, Any]) -> None:
    mouse, button = page.mouse, given.get("button", "left")
    match name:
        case "click" | "dblclick":
            grip = find(given["id"]).grip
            _point_at(grip)
            if not grip.is_enabled():
                raise Refused("the element is disabled")
            with _holding(page, given):  # Whatever the pointer has brought up gets the click.
                if name == "click" and page.evaluate("__sealrun.isStillAimed()"):
                    mouse.down(button=button)
                    mouse.up(button=button)
                else:
                    getattr(grip, name)(button=button, force=True)
        case "hover":
            _point_at(find(given["id"]).grip)
        case "focus":
            find(given["id"]).element.focus()
        case "fill" | "clear":
            _fill(page, find(given["id"]).element, given.get("value", ""))
        case "select_option":
            menu = find(given["id"]).element
            _promptly(lambda ms: menu.select_option(given["value"], timeout=ms))
        case "press":
            find(given["id"]).element.press(given["key"])
        case "drag_and_drop":
            source, target = find(given["id"]).grip, find(given["to_id"]).grip
            _point_at(source)
            _drag(page, _centre(source), _centre(target))
        case "mouse_click" | "mouse_dblclick":
            with _holding(page, given):
                getattr(mouse, name.removeprefix("mouse_"))(given["x"], given["y"], button=button)
        case "mouse_move":
            mouse.move(given["x"], given["y"])
        case "mouse_down" | "mouse_up":
            mouse.move(given["x"], given["y"])
            getattr(mouse, name.removeprefix("mouse_"))(button=button)
        case "mouse_drag_and_drop":
            _drag(page, (given["x"], given["y"]), (given["to_x"], given["to_y"]))
        case "keyboard_type" | "keyboard_insert_text":
            getattr(page.keyboard, name.removeprefix("keyboard_"))(given["text"])
        case "keyboard_press" | "keyboard_down" | "keyboard_up":
            getattr(page.keyboard, name.removeprefix("keyboard_"))(given["key"])
        case "scroll":
            if "id" in given:
                _point_at(find(given["id"]).grip)
            elif "x" in given and "y" in given:
                mouse.move(given["x"], given["y"])
            mouse.wheel(given.get("delta_x", 0), given["delta_y"])
            page.wait_for_timeout(100)  # The wheel returns before the page has moved.
        case "noop":
            page.evaluate("ms => __sealrun.wait(ms)", given["wait_ms"])
        case _:
            raise ValueError(name)


def _fill(page: Page, field: Locator, text: str) -> None:
    if not field.is_editable():
        raise Refused("the field is disabled or read-only")
    if field.is_visible():
        field.fill(text)
    elif field.evaluate("field => !!field.editContext"):  # A code editor, which holds no value.
        field.press("Control+a")
        page.keyboard.press("Delete")
        page.keyboard.insert_text(text)
    else:
        raise Refused("the element is not visible")


def _point_at(element: Locator) -> None:
    _promptly(lambda ms: element.hover(timeout=ms))


def _promptly(attempt: Callable[[float], object]) -> None:
    """An obstacle fails it soon, and a slow machine does not. It must be safe to do twice."""
    for ms in TRIES_MS:
        try:
            attempt(ms)
            return
        except PlaywrightTimeout as error:
            for sign, obstacle in OBSTACLES.items():
                if sign in error.message:
                    raise Refused(obstacle) from None
    raise Refused(NOT_READY)


@contextmanager
def _holding(page: Page, given: dict[str, Any]) -> Iterator[None]:
    keys = given.get("modifiers", ())
    for key in keys:
        page.keyboard.down(key)
    try:
        yield
    finally:
        for key in keys:
            page.keyboard.up(key)


def _centre(element: Locator) -> Point:
    if not (box := element.bounding_box()):
        raise Refused("the element is not visible")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def _drag(page: Page, start: Point, end: Point) -> None:
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=8)  # Drag libraries ignore a pointer that jumps.
    page.mouse.move(*end)  # A drop zone accepts only after a move within it.
    page.mouse.up()
