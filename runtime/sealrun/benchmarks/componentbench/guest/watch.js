// Runs before the page's own scripts: keeps the page on its task, and says when it is at rest.
(() => {
  const SHORT_TIMER_MS = 350; // Debounces, tooltip delays and transitions, but not a toast's life.
  const SHORT_ANIMATION_MS = 2000;
  const TASK_AREAS = "main, dialog[open], [role$=dialog]";
  const QUIET_FRAMES = 3;
  const REST_LIMIT_MS = 2000;
  const FETCH_LIMIT_MS = 10000;
  const LATE_SIGNAL_MS = 1500; // Pages signal success up to a second after the action.
  const POLL_MS = 50;
  const timers = new Set();
  const announced = [];
  let taskId = null;
  let fetches = 0;
  let changed = false;
  let isDrawing = false; // The page has asked for a frame, perhaps for a canvas, which no observer sees.
  let resting = null;
  let aim = null; // Where the pointer last moved to, and what it found there.
  let home = null; // The task's path. A document that the driver did not open never has one.

  const { setTimeout: startTimer, clearTimeout: stopTimer, requestAnimationFrame: frame } = window;
  window.setTimeout = (handler, delay, ...rest) => {
    if (typeof handler !== "function" || delay > SHORT_TIMER_MS) {
      return startTimer(handler, delay, ...rest);
    }
    const id = startTimer(() => (timers.delete(id), handler(...rest)), delay);
    timers.add(id);
    return id;
  };
  window.clearTimeout = (id) => (timers.delete(id), stopTimer(id));
  window.requestAnimationFrame = (draw) => ((isDrawing = true), frame(draw));
  for (const [owner, name] of [[window, "fetch"], [Response.prototype, "json"]]) {
    const original = owner[name];
    owner[name] = function (...given) {
      fetches++;
      return original.apply(this, given).finally(() => (fetches--, (changed = true)));
    };
  }
  const everything = { subtree: true, childList: true, attributes: true, characterData: true };
  new MutationObserver(() => (changed = true)).observe(document, everything);
  addEventListener("scroll", () => (changed = true), true);
  addEventListener("mousemove", (event) => (aim = [event.x, event.y, event.composedPath()[0]]), true);
  addEventListener("componentbench:task-success", (event) => announced.push(event.detail?.taskId));

  navigation.addEventListener("navigate", (event) => {
    const { pathname } = new URL(event.destination.url);
    const toOtherTask = pathname !== home && pathname.includes("/task/");
    const leaves = !event.destination.sameDocument && event.downloadRequest === null;
    if (home && (toOtherTask || leaves)) event.preventDefault();
  });

  function finishAnimations() {
    for (const animation of document.getAnimations()) {
      const short = animation.effect.getComputedTiming().endTime <= SHORT_ANIMATION_MS;
      if (short && animation.playState === "running" && animation.playbackRate) {
        animation.finish();
        changed = true;
      }
    }
  }

  // A dialog, a drawer or a toast is drawn outside `main`, which may then stay empty.
  function showsTask(element) {
    const isContent =
      element.matches("input, textarea, select, button, svg, canvas, img, [role]") ||
      [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
    const isFrame = element.closest("header, nav, footer") && !element.closest(TASK_AREAS);
    return isContent && !isFrame && element.checkVisibility({ visibilityProperty: true });
  }

  // All that tells how far the page's work has come: its bars, and its percentages.
  function progress() {
    const bars = [...document.querySelectorAll("progress, [role=progressbar]")];
    return String([bars.map((bar) => bar.ariaValueNow ?? bar.value), document.body.innerText.match(/[\d.]+ ?%/g)]);
  }

  function state() {
    if (!home) return "left";
    // The site sets both together. Its banner follows from the event alone, so proves less.
    const signalled =
      document.documentElement.dataset.taskDone === "true" &&
      window.__COMPONENT_BENCH_TASK_DONE__ === true;
    const ours = announced.length ? announced.every((id) => id === taskId) : location.pathname === home;
    if (signalled && ours) return "passed";
    return document.querySelector(TASK_AREAS) ? "open" : "broken";
  }

  async function waitWhile(goesOn) {
    const start = performance.now();
    while (state() === "open" && goesOn(performance.now() - start)) {
      await new Promise((resume) => startTimer(resume, POLL_MS));
    }
  }

  // Calls `seemsStill` at the first quiet frame, and says at the end whether that was too soon.
  async function rest(seemsStill) {
    const start = performance.now();
    let [wasCalled, wasTooSoon] = [false, false];
    for (let quiet = 0; quiet < QUIET_FRAMES; ) {
      changed = isDrawing = false;
      finishAnimations();
      await new Promise((resume) => frame(resume));
      // Nobody acts on a page that has passed, so what it has yet to do is not awaited.
      const hasWork = (timers.size || fetches) && state() !== "passed";
      quiet = changed || hasWork || document.fonts.status === "loading" ? 0 : quiet + 1;
      if (quiet && !isDrawing) (wasCalled = true), seemsStill();
      else wasTooSoon ||= wasCalled;
      if (performance.now() - start > (fetches ? FETCH_LIMIT_MS : REST_LIMIT_MS)) break;
    }
    return [state(), wasTooSoon];
  }

  function forbidEscapes({ document, frames }) {
    // An editor's preview could otherwise run typed HTML, follow a `javascript:` link, or show
    // the site's task files in a frame.
    const policy = document.createElement("meta");
    policy.httpEquiv = "Content-Security-Policy";
    policy.content = "script-src * blob: 'unsafe-eval'; frame-src 'none'; object-src 'none'; base-uri 'none'";
    document.head?.append(policy);
    for (let n = 0; n < frames.length; n++) {
      if (Object.getPrototypeOf(frames[n])) forbidEscapes(frames[n]); // Null for another origin's.
    }
  }

  window.__sealrun = {
    state,
    isStillAimed: () => aim !== null && document.elementFromPoint(aim[0], aim[1]) === aim[2],
    wait: (ms) => waitWhile((waited) => waited < ms),

    // Waits longer only for work that is seen to advance. A page that is merely left alone may
    // reach the goal by itself, as when a toast fades or a carousel turns.
    lastLook(limitMs) {
      let [seen, movedAt] = [progress(), 0];
      return waitWhile((waited) => {
        if (seen !== (seen = progress())) movedAt = waited;
        return waited < LATE_SIGNAL_MS || (waited - movedAt < LATE_SIGNAL_MS && waited < limitMs);
      });
    },

    // "ready", "error" or "" for not yet. The site answers an unknown task with status 200.
    rendering() {
      const main = document.querySelector(TASK_AREAS);
      if (!main) return /^(Application e|E)rror:/.test(document.body?.innerText.trim()) ? "error" : "";
      if (main.innerText.includes("Task component not found")) return "error";
      if (main.innerText.startsWith("Loading task")) return "";
      return [...document.body.querySelectorAll("*")].some(showsTask) ? "ready" : "";
    },

    async lock(id) {
      [home, taskId] = [location.pathname, id];
      forbidEscapes(window);
      const noCaret = new CSSStyleSheet(); // Its blinking would make pictures differ.
      noCaret.replaceSync("* { caret-color: transparent !important }");
      document.adoptedStyleSheets.push(noCaret);
      await navigator.clipboard?.writeText("").catch(() => {}); // It outlives a context.
    },

    // A picture takes frames too, so it is taken between these two, while the page is still watched.
    beginRest: () => new Promise((resume) => (resting = rest(resume).finally(resume))),
    endRest: () => resting ?? [state(), true],
  };
})();
