// Loads the index, and shows the view that the address names, so that any view can be linked to.
"use strict";

// A view is a function of (report, board, state) that gives nodes, or a promise of them. It keeps nothing: it is
// called again on each change, and patch.js lays the result over the page. So its handlers must not hold on to
// its nodes. They call `choose`, or follow a link.
const VIEWS = new Map([
  ["overview", overviewView],
  ["tasks", tasksView],
  ["runs", runsView],
  ["trial", trialView],
]);
const TABS = new Map([["overview", "Overview"], ["tasks", "Tasks"], ["runs", "Runs"]]);
const [header, main] = ["header", "main"].map((name) => document.querySelector(name));
const THEME = "sealrun-theme";
let report, firstBoard;
let [drawings, isArriving, hasFailed] = [0, true, false];

function prepare(board, kinds) {
  board.trials = [];
  for (const tags of board.tag_sets) tags.searchText = tags.join(" ").toLowerCase();
  for (const task of board.tasks) {
    task.searchText = `${task.id} ${task.question}`.toLowerCase();
    task.tags = task.tags.map((set) => board.tag_sets[set]);
    task.trials = task.trials.map(([revision, system, epoch, outcome, score]) => {
      const id = `${board.systems[system].id}/${task.key}-${epoch}`;
      return { id, revision, system, epoch, outcome, score, task, kind: kinds[outcome] };
    });
    for (const trial of task.trials) board.trials.push(trial);
  }
}

// The map is made only when asked for, since it slows the opening of a large report.
const trialById = (board, id) => (board.byId ??= new Map(board.trials.map((trial) => [trial.id, trial]))).get(id);

async function loadReport(revision) {
  const loaded = await load("data", revision);
  if (loaded === report) return;
  for (const board of loaded.boards) prepare(board, loaded.outcomes);
  report = loaded;
  firstBoard ??= report.boards[0].id;
}

function switchTheme() {
  const { style } = document.documentElement;
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || usual) === "dark" ? "light" : "dark";
  withStorage("localStorage", (storage) => storage.setItem(THEME, style.colorScheme));
}

function heading(board, view, state) {
  const section = TABS.has(view) ? view : "tasks";
  const tabs = [...TABS].map(([name, text]) =>
    h("a", { "data-key": name, href: link(board, name, filtersIn(state)), "aria-current": name === section && "page" }, text));
  const goTo = (id) => { location.hash = link({ id }, section); };
  const isRunning = board.systems.some((system) => system.is_live);
  const flags = [
    board.systems.some((system) => system.is_scripted) && "Scripted model: this rates no real model",
    isFollowing() && isRunning ? "Live" : board.systems.some((system) => !system.is_complete && !system.is_cut_short) && "Incomplete run",
    !isRunning && board.systems.some((system) => system.is_cut_short) && "Cut short by --until-decided",
    report.hides_references && "References left out",
    staleness,
  ];
  return h("header",
    h("div.title", h("h1", board.title), flags.map((flag) => flag && h("span.notice", { "data-key": flag }, flag))),
    h("p.muted", distinct(board.systems.map((system) => system.protocol)).join("; "),
      ` · ${counted(board.tasks.length, "task")} · ${counted(board.trials.length, "trial")}`),
    h("nav", tabs, h("span.grow"),
      report.boards.length > 1 && choice("Benchmark", report.boards.map((b) => [b.id, b.title]), board.id, goTo),
      h("button", { onclick: switchTheme }, "Light / dark")));
}

async function redraw({ isNews = false } = {}) {
  const [drawing, state] = [++drawings, new URLSearchParams(location.hash.slice(1))];
  const named = findBoard(report, state.get("board") ?? firstBoard, state.get("run"));
  const [board, view] = [named ?? report.boards[0], VIEWS.has(state.get("view")) ? state.get("view") : "overview"];
  let content;
  hasFailed = false;
  try {
    content = named ? await VIEWS.get(view)(report, board, state) : problem("This report lacks the benchmark that the address names.");
  } catch (error) {
    [content, hasFailed] = [problem(error.message), true];
  }
  if (drawing !== drawings) return; // The reader or the run moved on while a trial loaded.
  const draw = () => {
    document.title = `${board.title}: ${state.get("task") ?? view} · Sealrun report`;
    patchChildren(header, heading(board, view, state));
    patchChildren(main, h("main", h("div", { "data-key": `${view} ${state.get("task")}` }, content)));
    fitTexts();
  };
  if (!isArriving) return isNews ? keepingEnds(draw) : draw();
  isArriving = false;
  draw();
  if (enterPlace() || document.activeElement.matches("select")) return;
  if (location.hash) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

document.documentElement.style.colorScheme = withStorage("localStorage", (storage) => storage.getItem(THEME)) ?? "";

loadReport().then(() => {
  addEventListener("hashchange", () => {
    if (!isArriving) leavePlace();
    isArriving = true;
    redraw();
  });
  if (report.revision) follow();
  return redraw();
}).catch((error) => main.replaceChildren(problem(error.message)));
