// Loads the index, and shows the view that the address names, so that any view can be linked to.
"use strict";

const VIEWS = new Map([["overview", overviewView], ["tasks", tasksView], ["runs", runsView], ["trial", trialView]]);
const main = document.querySelector("main");

function prepare(board, index, kinds) {
  Object.assign(board, { index, trials: new Map() });
  for (const task of board.tasks) {
    task.searchText = [task.id, task.question, ...task.tags].join(" ").toLowerCase();
    task.trials = task.trials.map(([id, system, epoch, outcome, score]) =>
      ({ id, system, epoch, outcome, score, task, kind: kinds[outcome] }));
    for (const trial of task.trials) board.trials.set(trial.id, trial);
  }
}

function switchTheme() {
  const root = document.documentElement;
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.style.colorScheme = (root.style.colorScheme || usual) === "dark" ? "light" : "dark";
}

function heading(report, board, view) {
  const section = view === "trial" ? "tasks" : view;
  const tab = (name, text) => h("a", { href: link(board, name), "aria-current": name === section && "page" }, text);
  const goTo = (index) => { location.hash = link(report.boards[index], section); };
  const flags = [
    board.systems.some((system) => system.is_scripted) && "Scripted model: this rates no real model",
    board.systems.some((system) => !system.is_complete) && "Incomplete run",
    report.hides_references && "References left out",
  ];
  return [
    h("div.title", h("h1", board.title), flags.map((flag) => flag && h("span.notice", flag))),
    h("p.muted", distinct(board.systems.map((system) => system.protocol)).join("; "),
      ` · ${counted(board.tasks.length, "task")} · ${counted(board.trials.size, "trial")}`),
    h("nav", tab("overview", "Overview"), tab("tasks", "Tasks"), tab("runs", "Runs"), h("span.grow"),
      report.boards.length > 1 && choice("Benchmark", report.boards.map((b) => [b.index, b.title]), board.index, goTo),
      h("button", { onclick: switchTheme }, "Light / dark")),
  ];
}

async function show(report) {
  const address = location.hash;
  const state = new URLSearchParams(address.slice(1));
  const board = report.boards[Number(state.get("board"))] ?? report.boards[0];
  const view = VIEWS.has(state.get("view")) ? state.get("view") : "overview";
  const content = await VIEWS.get(view)(report, board, state);
  if (address !== location.hash) return; // The reader moved on while a trial loaded.
  const menu = document.activeElement.matches("select") && document.activeElement.ariaLabel;
  document.title = `${board.title}: ${view} · Sealrun report`;
  document.querySelector("header").replaceChildren(...heading(report, board, view));
  main.replaceChildren(h("div", content));
  // A long text scrolls in place, which takes focus to do by keyboard.
  for (const text of main.querySelectorAll("pre")) if (text.scrollHeight > text.clientHeight) text.tabIndex = 0;
  if (menu) return document.querySelector(`select[aria-label="${menu}"]`)?.focus();
  if (address) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

const showProblem = (error) => main.replaceChildren(h("p.notice", { role: "alert" }, error.message));

load("data").then((report) => {
  report.boards.forEach((board, index) => prepare(board, index, report.outcomes));
  addEventListener("hashchange", () => show(report).catch(showProblem));
  return show(report);
}).catch(showProblem);
