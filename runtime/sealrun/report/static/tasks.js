// The grid of tasks by systems, with search and filters.
"use strict";

const PAGE_SIZE = 100;
const MARKS = { right: "✓", wrong: "✗", failed: "✗", unscored: "!", none: "·" };

// Each takes a task's mean score under every system that scored it, and its trials.
const FILTERS = new Map([
  ["", ["All tasks", () => true]],
  ["disagree", ["Only where they disagree", (means) => Math.max(...means) - Math.min(...means) > 1e-9]],
  ["right", ["Right for all", (means) => means.length && means.every((mean) => mean === 1)]],
  ["wrong", ["Wrong for all", (means) => means.length && means.every((mean) => mean === 0)]],
]);

function meanScores(trials, systems) {
  return systems.flatMap((system) => {
    const scores = trials.filter((t) => t.system === system && t.score != null).map((t) => t.score);
    return scores.length ? [scores.reduce((a, b) => a + b) / scores.length] : [];
  });
}

function matchingTasks(board, systems, state) {
  const terms = (state.get("search") ?? "").toLowerCase().split(/\s+/);
  const [, passes] = FILTERS.get(state.get("show")) ?? FILTERS.get("");
  const [tag, outcome] = [state.get("tag"), state.get("outcome")];
  const hasOutcome = (task, system) => {
    const own = task.trials.filter((trial) => trial.system === system);
    if (outcome === "not started") return own.length < board.systems[system].epochs;
    return own.some((trial) => trial.outcome === outcome);
  };
  return board.tasks.filter((task) =>
    terms.every((term) => task.searchText.includes(term))
    && (!tag || task.tags.includes(tag))
    && (!outcome || systems.some((system) => hasOutcome(task, system)))
    && passes(meanScores(task.trials, systems)));
}

function trialMark(board, trial) {
  const label = `${board.systems[trial.system].name}, epoch ${trial.epoch}: ${words(trial.outcome)}`;
  const href = link(board, "trial", { trial: trial.id });
  return h(`a.mark.${trial.kind}`, { href, title: label, "aria-label": label },
    MARKS[trial.kind] ?? rounded(trial.score, 2));
}

// The best trial beside the worst, from two systems where there are two.
function contrast(board, trials) {
  const ranked = trials.toSorted((a, b) => (b.score ?? -1) - (a.score ?? -1));
  const scored = ranked.filter((trial) => trial.score != null);
  const [best, ...rest] = scored.length > 1 ? scored : ranked;
  const other = rest.findLast((trial) => trial.system !== best.system) ?? rest.at(-1);
  return other && h("a", { href: link(board, "trial", { trial: best.id, beside: other.id }) }, "Side by side");
}

function taskRow(board, systems, task) {
  const trials = task.trials.filter((trial) => systems.includes(trial.system));
  return h("tr",
    h("th.task", { scope: "row" }, h("strong", task.id), task.tags.slice(0, 2).map((tag) => h("span.tag", tag)),
      h("div.question", task.question)),
    systems.map((system) => h("td.marks",
      trials.filter((trial) => trial.system === system).map((trial) => trialMark(board, trial)))),
    h("td.contrast", contrast(board, trials)));
}

function tasksView(report, board, state) {
  const results = h("div");
  const count = h("span.muted", { role: "status" });
  const [previous, next] = [["Previous", -1], ["Next", 1]].map(([text, step]) =>
    h("button", { onclick: () => change("page", page + step) }, text));
  let page = 0;

  function draw() {
    const chosen = state.get("systems")?.split(",");
    const systems = [...board.systems.keys()].filter((index) => !chosen || chosen.includes(`${index}`));
    const tasks = matchingTasks(board, systems, state);
    const pages = Math.max(1, Math.ceil(tasks.length / PAGE_SIZE));
    page = Math.max(0, Math.min(pages - 1, Math.floor(state.get("page")) || 0));
    const rows = tasks.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map((task) => taskRow(board, systems, task));
    const header = [column("Task"), systems.map((index) => column(systemLabel(board, index), "th.marks")), h("td")];
    results.replaceChildren(rows.length ? table("Tasks", header, rows) : h("p", "No task matches."));
    count.textContent = `${whole(tasks.length)} of ${counted(board.tasks.length, "task")}`
      + (pages > 1 ? `, page ${page + 1} of ${pages}` : "");
    previous.hidden = next.hidden = pages === 1;
  }

  function change(name, value) {
    state.delete("page");
    if (value) state.set(name, value);
    else state.delete(name);
    history.replaceState(null, "", `#${state}`);
    draw();
  }

  const filter = (label, name, options) =>
    options.length > 1 && choice(label, options, state.get(name) ?? "", (value) => change(name, value));
  const any = (values) => [["", "Any"], ...values.map((value) => [value, words(value)])];
  const outcomes = distinct([...board.trials.values()].map((trial) => trial.outcome));
  if (board.systems.some((system) => system.statuses.not_started)) outcomes.push("not started");
  const indices = [...board.systems.keys()];
  const pairs = indices.flatMap((a) => indices.slice(a + 1).map((b) => [`${a},${b}`, `${a + 1} and ${b + 1}`]));
  const search = h("input", {
    type: "search", placeholder: "Id, tag or question", value: state.get("search"),
    oninput: (event) => change("search", event.target.value),
  });
  const key = [["right", "right"], ["wrong", "wrong"], ["failed", "no answer or a limit"], ["unscored", "unscored"]];
  draw();
  return h("section.card",
    h("div.controls", h("label.grow", h("span", "Search"), search),
      filter("Show", "show", [...FILTERS].map(([value, [text]]) => [value, text])),
      filter("Outcome", "outcome", any(outcomes)),
      filter("Tag", "tag", any(distinct(board.tasks.flatMap((task) => task.tags)).sort())),
      filter("Systems", "systems", [["", "All"], ...pairs])),
    h("div.pager", count, previous, next,
      h("div.legend", key.map(([kind, text]) => h("span", h(`span.mark.${kind}`, MARKS[kind]), text)))),
    h("div.legend.narrow-only", indices.map((index) => systemLabel(board, index))),
    results);
}
