// Why trials failed: the groups on the overview, and a trial's tests, diff, build log and judge.
"use strict";

const FAILURE_KINDS = new Map([["cause", "Cause"], ["test", "Failing test"]]);
const [OPEN_GROUPS, LINKED_TRIALS] = [8, 4];

const failureGroups = (board, kind) => board.failures?.[kind].groups ?? [];

// For the grid: whether a trial is in each group that the address names.
function inChosenGroups(board, state) {
  const chosen = [...FAILURE_KINDS.keys()].filter((kind) => state.get(kind))
    .map((kind) => new Set(new Map(failureGroups(board, kind)).get(state.get(kind))));
  return chosen.length ? (trial) => chosen.every((ids) => ids.has(trial.id)) : null;
}

function failureRow(board, kind, [name, ids]) {
  const trials = ids.map((id) => trialById(board, id));
  const filter = new URLSearchParams({ [kind]: name });
  const toTrial = (trial) => h("a", { "data-key": trial.id, href: trialLink(board, filter, trial) },
    board.systems.length > 1 && [badge(board, trial.system), " "], trial.task.id,
    hasEpochs(board.systems[trial.system]) && ` #${trial.epoch}`);
  const toGrid = (text, more) => h("a", { href: link(board, "tasks", { [kind]: name, ...more }) }, text);
  const counts = board.systems.map((system, index) => [system.id, trials.filter((trial) => trial.system === index).length]);
  return h("tr", { "data-key": name }, h("th", { scope: "row" }, kind === "test" ? h("code", name) : name),
    counts.map(([id, count]) => h("td.number", count ? toGrid(whole(count), counts.length > 1 && { systems: id }) : "0")),
    h("td", h("div.links", trials.slice(0, LINKED_TRIALS).map(toTrial),
      trials.length > LINKED_TRIALS && toGrid(`all ${whole(trials.length)}`))));
}

function failuresCard(board) {
  const part = ([kind, title]) => {
    const rows = failureGroups(board, kind).map((group) => failureRow(board, kind, group));
    const counts = board.systems.map((_, index) => column(board.systems.length > 1 ? badge(board, index) : "Trials", "th.number"));
    const [rest, unlisted] = [rows.slice(OPEN_GROUPS), board.failures[kind].count - rows.length];
    const listed = (own) => table(title, [column(title), counts.map((each) => each.cloneNode(true)), column("Open")], own);
    return rows.length > 0 && h("div.failures", { "data-key": kind }, listed(rows.slice(0, OPEN_GROUPS)),
      rest.length > 0 && folded(`${whole(rest.length)} more`, listed(rest),
        unlisted > 0 && h("p.muted", `${whole(unlisted)} rarer ones are named only in their trials.`)));
  };
  return board.failures != null && card("Failures", "The trials that scored under 1 or not at all. The commonest come first.",
    [...FAILURE_KINDS].map(part));
}

// Shown at once where the trial failed, and folded where it did not.
const evidenceFor = (trial, summary, ...content) => (trial.kind === "right" ? folded(summary, content) : content);
const stepTitle = (step) => step && h("h3", `Step ${step}`);
const endFirst = (text) => text?.trim() && h("pre.end-first", h("span", text.trimEnd()));

function testsCard(trial, { failed_tests: failed = [], tests_output: outputs = [] }) {
  return failed.length + outputs.length > 0 && card("Tests", failed.length > 0 && "These failed:",
    failed.length > 0 && h("ul.names", failed.map((name) => h("li", h("code", name)))),
    evidenceFor(trial, "Their output", outputs.map(([step, text]) =>
      [stepTitle(step), endFirst(text) || h("p.muted", "They printed nothing.")])));
}

// Each file's patch, in which every line of its content begins with a space, a plus or a minus.
function patchBlocks(patch) {
  const kinds = { "+": "span.added", "-": "span.deleted", "@": "span.hunk" };
  return patch.split(/(?<=\n)(?=diff --git )/).filter(Boolean).map((text) => {
    const lines = text.split(/(?<=\n)/);
    const first = lines.findIndex((line) => line.startsWith("@@"));
    return h("pre.patch", lines.map((line, at) => h(first < 0 || at < first ? "span.head" : kinds[line[0]] ?? "span", line)));
  });
}

function changesCard(trial, { diffs }) {
  const told = ({ step, folder, files, more, patch, is_cut: isCut }) => [
    stepTitle(step),
    h("p.muted", `${files.length ? counted(files.length + more, "file") : "No file"} in `, h("code", folder), "."),
    files.length > 0 && h("ul.names", files.map(({ path, change, omitted }) =>
      h("li", h(`span.change.${change}`, change), h("code", path), omitted && h("span.muted", ` (${omitted})`))),
    more > 0 && h("li.muted", `and ${whole(more)} more`)),
    patch && evidenceFor(trial, "The diff", patchBlocks(patch)),
    isCut && h("p.muted", "The rest is in changes.diff, in the attempt's folder."),
  ];
  return diffs && card("What the agent changed", null, diffs.map(told));
}

function buildCard(page) {
  const log = endFirst(page.build_log);
  const hasBegun = page.turns.length || page.tests_output || page.diffs;
  return log && card("Build log", null, hasBegun ? folded("How the task's image was built", log) : log);
}

function judgeCard(trial, { judgings }) {
  return judgings && card("The judge's calls", null, turnList(judgings.at(-1), trial.kind === "running"),
    judgings.length > 1 && folded("From earlier scorings", judgings.slice(0, -1).map((turns) => turnList(turns, false))));
}

const evidenceCards = (trial, page) => [testsCard(trial, page), changesCard(trial, page), buildCard(page), judgeCard(trial, page)];
