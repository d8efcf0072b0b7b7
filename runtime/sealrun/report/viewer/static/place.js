// The reader's place in each step of the history, for Back, Forward and reloading: focus, scrolling and folds.
"use strict";

let currentStep;

// Some browsers give a page on disk no storage. It then forgets its theme and places.
function withStorage(kind, use) {
  try { return use(window[kind]); } catch { return null; }
}

function pathOf(node) {
  if (node === document.body) return [];
  return [...pathOf(node.parentNode), [...keyedChildren(node.parentNode)].find(([, child]) => child === node)[0]];
}

const nodeAt = (path) => path.reduce((node, key) => node && keyedChildren(node).get(key), document.body);

function leavePlace() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const place = {
    top: scrollY,
    focus: pathOf(document.activeElement ?? document.body),
    opened: all("details[open]").map(pathOf),
    scrolled: all("pre, ul, .scroll").filter((node) => node.scrollTop || node.scrollLeft)
      .map((node) => [pathOf(node), node.scrollLeft, node.scrollTop]),
  };
  if (currentStep) withStorage("sessionStorage", (storage) => storage.setItem(currentStep, JSON.stringify(place)));
}

// Once the view is drawn. False if the reader has not been at this step before.
function enterPlace() {
  if (!history.state?.step) history.replaceState({ step: `sealrun-place-${Math.random()}` }, "");
  currentStep = history.state.step;
  const place = withStorage("sessionStorage", (storage) => JSON.parse(storage.getItem(currentStep)));
  if (!place) return false;
  for (const path of place.opened) nodeAt(path)?.setAttribute("open", "");
  fitTexts();
  for (const [path, ...offsets] of place.scrolled) nodeAt(path)?.scrollTo(...offsets);
  nodeAt(place.focus)?.focus({ preventScroll: true });
  scrollTo(0, place.top);
  return true;
}

const isAtEnd = (node) => node.scrollTop + node.clientHeight >= node.scrollHeight - 30;

// A long text scrolls in place, which takes focus to do by keyboard. A log opens at its end.
function fitTexts() {
  const long = [...document.querySelectorAll("pre:not([tabindex])")].filter((text) => text.scrollHeight > text.clientHeight);
  for (const text of long) {
    text.tabIndex = 0;
    if (text.matches(".log")) text.scrollTop = text.scrollHeight;
  }
}

// A reader at the end of a log, or at a trial's last turn, stays at the end as it grows.
function keepingEnds(change) {
  const page = scrollY > 0 && document.querySelector(".turns") ? [document.documentElement] : [];
  const followed = getSelection().isCollapsed ? [...page, ...document.querySelectorAll("pre.log")].filter(isAtEnd) : [];
  const heights = followed.map((node) => node.scrollHeight);
  change();
  followed.forEach((node, index) => node.scrollHeight > heights[index] && node.scrollTo(0, node.scrollHeight));
}

history.scrollRestoration = "manual";
addEventListener("pagehide", leavePlace);
addEventListener("toggle", fitTexts, true);
