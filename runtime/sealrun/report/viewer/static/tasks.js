// The grid of tasks by systems, with search and filters.
"use strict";

const PAGE_SIZE = 100;
let searchStep; // Back takes the letters of one search as one step of the history.
const MARKS = { right: "✓", wrong: "✗", failed: "✗", unscored: "!", none: "·", running: "▸", waiting: "○", absent: "–" };
const MEANINGS = {
  right: "right", wrong: "wrong", failed: "no answer, a limit, refusal or crash", unscored: "unscored",
  none: "no reference", running: "running or being scored", waiting: "not started, or queued", absent: "not in this run",
};

// Each takes a task's mean score under every system that scored it.
const FILTERS = new Map([
  ["", ["All tasks", () => true]],
  ["disagree", ["Only where they disagree", (means) => Math.max(...means) - Math.min(...means) > 1e-9]],
  ["right", ["Right for all", (means) => means.length && means.every((mean) => mean === 1)]],
  ["wrong", ["Wrong for all", (means) => means.length && means.every((mean) => mean === 0)]],
]);

const trialsOf = (task, system) => task.trials.filter((trial) => trial.system === system);

function meanScores(task, systems) {
  return systems.flatMap((system) => {
    const scores = trialsOf(task, system).map((trial) => trial.score).filter((score) => score != null);
    return scores.length ? [scores.reduce((a, b) => a + b) / scores.length] : [];
  });
}

// One trial must pass all of the filters on trials.
function trialFilter(board, state) {
  const [outcome, isInGroups] = [state.get("outcome"), inChosenGroups(board, state)];
  return (trial) => (!outcome || trial.outcome === outcome) && (!isInGroups || isInGroups(trial));
}

// Each matching task, with the systems under which it matches: one run can tag it otherwise than another.
function matchingRows(board, chosen, state, isAskedFor) {
  const terms = (state.get("search") ?? "").toLowerCase().split(/\s+/);
  const [, passes] = FILTERS.get(state.get("show")) ?? FILTERS.get("");
  const [tag, outcome] = [state.get("tag"), state.get("outcome")];
  const matches = (task, tags) => tags && (!tag || tags.includes(tag))
    && terms.every((term) => task.searchText.includes(term) || tags.searchText.includes(term));
  const asksForTrials = outcome || [...FAILURE_KINDS.keys()].some((kind) => state.get(kind));
  const hasTrial = (task, system) => (outcome === "not started"
    ? trialsOf(task, system).length < board.systems[system].epochs
    : trialsOf(task, system).some(isAskedFor));
  return board.tasks
    .map((task) => ({ task, systems: chosen.filter((system) => matches(task, task.tags[system])) }))
    .filter(({ task, systems }) => systems.length
      && (!asksForTrials || systems.some((system) => hasTrial(task, system)))
      && passes(meanScores(task, systems)));
}

function marks(board, state, task, system) {
  const { name, epochs, is_rollouts: isPool } = board.systems[system];
  const about = (label) => ({ title: label, "aria-label": label });
  const plain = (kind, label) => h(`span.mark.${kind}`, { role: "img", ...about(label) }, MARKS[kind]);
  if (!task.tags[system]) return plain("absent", `${name}: ${MEANINGS.absent}`);
  const byEpoch = new Map(trialsOf(task, system).map((trial) => [trial.epoch, trial]));
  const planned = isPool ? [...byEpoch.keys()] : Array.from({ length: epochs }, (_, index) => index + 1);
  return planned.map((epoch) => {
    const [trial, who] = [byEpoch.get(epoch), `${name}, epoch ${epoch}`];
    if (!trial) return plain("waiting", `${who}: not started`);
    return h(`a.mark.${trial.kind}`, { href: trialLink(board, state, trial), ...about(`${who}: ${words(trial.outcome)}`) },
      MARKS[trial.kind] ?? (trial.score > 0.99 ? ">0.99" : trial.score < 0.01 ? "<0.01" : rounded(trial.score, 2)));
  });
}

// The best trial of those that the filters ask for, beside the one least like it: of another system if there is one.
function contrast(board, state, trials, isAskedFor) {
  const ranked = trials.toSorted((a, b) => (b.score ?? -1) - (a.score ?? -1));
  const first = ranked.find(isAskedFor) ?? ranked[0];
  const rest = ranked.filter((trial) => trial !== first);
  const gap = (trial) => (trial.score == null ? -1 : Math.abs(trial.score - (first.score ?? 0)));
  const isRival = (trial) => trial.system !== first.system && trial.score != null;
  const other = rest.sort((a, b) => isRival(a) - isRival(b) || gap(a) - gap(b)).at(-1);
  return other && h("a", { "data-key": "contrast", href: trialLink(board, state, first, other) }, "Side by side");
}

function taskRow(board, state, columns, { task, systems }, isAskedFor) {
  return h("tr", { "data-key": task.key },
    h("th.task", { scope: "row" }, h("strong", task.id), tagLabels(commonTags(task, systems).slice(0, 2)),
      h("div.question", task.question)),
    columns.map((system) => h("td.marks", { "data-key": board.systems[system].id },
      (systems.includes(system) || !task.tags[system]) && marks(board, state, task, system))),
    h("td.contrast", contrast(board, state, task.trials.filter((trial) => systems.includes(trial.system)), isAskedFor)));
}

// With the chosen ones, which an address may name in any number.
function systemOptions({ systems }, chosen) {
  const pairs = systems.flatMap((a, index) => systems.slice(index + 1).map((b) => [a, b]));
  const groups = chosen?.length > 2 ? [...pairs, chosen] : pairs;
  return [["", "All"], ...systems.map(({ id, letter, name }) => [id, `${letter}: ${name}`]),
    ...groups.map((group) => [systemIds(group), group.map((system) => system.letter).join(" and ")])];
}

function changeFilter(name, value) {
  const isSameSearch = name === "search" && searchStep === history.state.step;
  choose({ page: "", [name]: value }, { isNewStep: !isSameSearch });
  searchStep = name === "search" && history.state.step;
}

function filterControls(report, board, state, named) {
  const filter = (label, name, options, chosen = state.get(name) ?? "") =>
    (options.length > 1 || chosen) && choice(label, options, chosen, (value) => changeFilter(name, value));
  const any = (values, text) => [["", "Any"], ...values.map((value) => [value, text(value)])];
  const outcomes = new Set(board.trials.map((trial) => trial.outcome));
  if (board.systems.some((system) => system.statuses.not_started)) outcomes.add("not started");
  const search = h("input", {
    type: "search", placeholder: "Id, tag or question", "aria-label": "Search", value: state.get("search"),
    oninput: (event) => changeFilter("search", event.target.value),
  });
  return h("div.controls", h("label.grow", h("span", "Search"), search),
    filter("Show", "show", [...FILTERS].map(([value, [text]]) => [value, text]), FILTERS.has(state.get("show")) ? state.get("show") : ""),
    filter("Outcome", "outcome", any(Object.keys(report.outcomes).filter((outcome) => outcomes.has(outcome)), words)),
    [...FAILURE_KINDS].map(([kind, title]) => filter(title, kind, any(failureGroups(board, kind).map(([name]) => name), String))),
    filter("Tag", "tag", any(distinct(board.tag_sets.flat()).sort(), String)),
    filter("Systems", "systems", systemOptions(board, named), named?.length ? systemIds(named) : undefined));
}

function tasksView(report, board, state) {
  const filters = filtersIn(state);
  const asked = filters.systems?.split(",").map((id) => findSystem(board, id));
  const named = asked && board.systems.filter((system) => asked.includes(system));
  const chosen = (named ?? board.systems).map((system) => board.systems.indexOf(system));
  const isAskedFor = trialFilter(board, state);
  const found = matchingRows(board, chosen, state, isAskedFor);
  const isShown = (system) => found.some((row) => row.systems.includes(system) || !(filters.tag || row.task.tags[system]));
  const columns = chosen.filter(isShown);
  const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
  const page = Math.max(0, Math.min(pages - 1, Math.floor(state.get("page")) || 0));
  const rows = found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map((row) => taskRow(board, state, columns, row, isAskedFor));
  const names = columns.map((index) => keyed(board.systems[index].id, column(systemLabel(board, index), "th.marks")));
  const results = rows.length ? table("Tasks", [column("Task"), names, h("td")], rows) : h("p", "No task matches.");
  const key = Object.keys(MEANINGS).filter((kind) => results.querySelector(`.mark.${kind}`))
    .map((kind) => h("span", h(`span.mark.${kind}`, MARKS[kind]), MEANINGS[kind]));
  const count = `${whole(found.length)} of ${counted(board.tasks.length, "task")}${pages > 1 ? `, page ${page + 1} of ${pages}` : ""}`;
  return h("section.card", filterControls(report, board, state, named),
    h("div.pager", h("span.muted", { role: "status" }, count),
      Object.keys(filters).some((name) => name !== "page") && h("a.muted", { href: link(board, "tasks") }, "Clear filters"),
      pages > 1 && [stepButton("Previous", page === 0, () => choose({ page: page - 1 })),
        stepButton("Next", page === pages - 1, () => choose({ page: page + 1 }))],
      h("div.legend", key)),
    h("div.legend.narrow-only", columns.map((index) => systemLabel(board, index))), results);
}
