// One trial, or two of one task side by side.
"use strict";

const block = (text, selector = "pre") => text && h(selector, text.trimEnd());
// Prose as it was written, with its fenced code in a font of fixed width.
const prose = (text, selector = "pre.prose") =>
  h(selector, text.trimEnd().split(/(```.*?```)/s).map((part, index) => (index % 2 ? h("code", part) : part)));
const titled = (title, content) => content && h("div", keyOf(title), h("h3", title), content);
const hasEpochs = (system) => system.epochs > 1 || system.is_rollouts;

function usageText({ input, output, cost, seconds }) {
  const price = cost == null ? "" : `, $${rounded(cost)}`;
  return `${whole(input)} tokens in, ${whole(output)} out${price}${seconds == null ? "" : `, ${duration(seconds)}`}`;
}

function picture(name, alt) {
  if (!name) return h("p.muted", "[A picture that is missing or cannot be shown]");
  const src = `report_files/pictures/${name}`;
  return h("a.picture", { href: src }, h("img", { src, alt, loading: "lazy" }));
}

function messageBody({ text, pictures }) {
  return [block(text), pictures.map((name) => picture(name, "An image that the model was shown"))];
}

const message = (each) => h("div", h("div.label", each.role), messageBody(each));

function toolCall({ name, arguments: given, output }) {
  return h("div.tool", h("div.tool-name", name),
    given.map(([key, value]) => [h("div.label", key), block(value)]),
    output && h("div.output", h("div.label", "output"), messageBody(output)));
}

function turnCard(turn, isRunning) {
  const inputs = turn.inputs.map(message);
  return h(turn.label ? "li.turn.aside" : "li.turn",
    h("div.turn-head", h("strong", turn.number ? `Turn ${turn.number}` : "Call"), turn.label && h("span.tag", turn.label),
      turn.usage && h("span.muted", turn.is_played ? "played from the source" : usageText(turn.usage))),
    playedNote(turn),
    turn.rewritten.length > 0 && folded("Earlier messages that the harness rewrote", turn.rewritten.map(message)),
    inputs.length > 0 && (turn.opens || turn.label ? folded("What the model was sent", inputs) : inputs),
    turn.reasoning && [h("div.label", "reasoning"), prose(turn.reasoning, "pre.prose.reasoning")],
    turn.text && [h("div.label", "reply"), prose(turn.text)],
    turn.tools?.map(toolCall),
    turn.usage && !turn.text && !turn.tools.length && h("p.muted", "The reply was empty."),
    isRunning && turn.is_unanswered ? h("p.muted", "Waiting for the model.") : turn.problem && h("p.notice", turn.problem));
}

const turnList = (turns, isRunning) =>
  h("ol.turns", turns.map((turn) => [turn.step && h("li", h("h3", `Step ${turn.step}`)), turnCard(turn, isRunning)]));

// `name` holds its step in the address.
function stepper(steps, state, name) {
  const first = steps[0].action === "open" ? 0 : 1; // The page as it opened is step 0.
  const last = first + steps.length - 1;
  const at = Math.max(first, Math.min(last, Math.floor(state.get(name)) || 0));
  const [step, place] = [steps[at - first], `Step ${at} of ${last}`];
  const goTo = (number) => choose({ [name]: number }, { isNewStep: false });
  const slider = h("input", { type: "range", min: first, max: last, value: at, "aria-label": "Step", oninput: (event) => goTo(event.target.value) });
  return [
    h("div.pager", stepButton("Previous step", at === first, () => goTo(at - 1)), slider, stepButton("Next step", at === last, () => goTo(at + 1))),
    h("figure", { "aria-live": "polite" },
      h("figcaption", h("strong", `${place}: `), h("code", `${step.action} ${step.arguments}`), h("div.muted", step.note)),
      step.pictures.map((file, index) => keyed(index, picture(file, `The browser at ${place.toLowerCase()}`)))),
  ];
}

function verdictCard(report, board, trial, page, sharedTags) {
  const list = (name, values) => (values.length ? [[name, values.map(words).join(", ")]] : []);
  const epoch = hasEpochs(board.systems[trial.system]) ? `Epoch ${trial.epoch}, ` : "";
  return card(
    [systemLabel(board, trial.system), h(`span.pill.${trial.kind}`, words(trial.outcome)),
      tagLabels(trial.task.tags[trial.system].filter((tag) => !sharedTags.includes(tag)))],
    [`${epoch}${counted(page.usage.turns, "turn")}, ${usageText(page.usage)}`,
      page.running && [", ", runningTime(page.running.since, page.running.seconds), " so far"]],
    fields([["score", trial.score != null ? rounded(trial.score) : ["running", "waiting"].includes(trial.kind) ? "none yet" : "unscored"],
      ...(page.side_usage ?? []).map(([name, usage]) => [name, `${counted(usage.calls, "call")}, ${usageText(usage)}`]),
      ...list("earlier attempts", page.earlier_attempts), ...list("refused", page.refused)]),
    page.notes.map((note) => h("p.muted", `${note}.`)),
    titled("Why it stopped", block(page.reason)),
    titled("Why it scored so", report.hides_references
      ? h("p.muted", "Left out of this report, as it may quote the reference.") : block(page.explanation)),
    titled("Extracted answer", block(page.extracted)),
    page.answer.trim() !== page.extracted.trim()
      && titled(page.is_draft ? "Draft, not handed in" : "Answer handed in", block(page.answer)),
    page.details?.length > 0 && folded("Details from the scorer", fields(page.details)));
}

function trialColumn(report, board, state, trial, page, sharedTags, side) {
  const log = block(page.log, "pre.log");
  return h("div.trial", { "data-key": trial.id }, verdictCard(report, board, trial, page, sharedTags), h("div.story",
    h("h2.narrow-only.whose", systemLabel(board, trial.system), hasEpochs(board.systems[trial.system]) && `epoch ${trial.epoch}`),
    log && card("stderr.log", null, ["failed", "unscored"].includes(trial.kind) ? log : folded("What the harness printed", log)),
    evidenceCards(trial, page),
    page.task_steps?.length > 0 && card("Steps", null, page.task_steps.map((step) => h("div.turn",
      h("h3", step.name),
      fields([["status", words(step.status)], ["score", step.score == null ? "unscored" : rounded(step.score)]]),
      block(step.explanation), folded("Its instruction", prose(step.prompt))))),
    page.steps?.length > 0 && card("Browser steps", null, stepper(page.steps, state, `${side}step`)),
    page.dialogue?.length > 0 && card("Dialogue", null, page.dialogue.map((each) => h("div.turn", fields(each)))),
    card("Turns", page.turns.length ? null : "No model call is on record.", turnList(page.turns, trial.kind === "running"))));
}

// A file may be newer than the index that this page holds, so its own outcome and score go with its turns.
async function loadTrial(report, trial) {
  const page = await load(`trials/${trial.id}`, trial.revision);
  Object.assign(trial, { outcome: page.outcome, score: page.score, kind: report.outcomes[page.outcome] });
  return page;
}

async function trialView(report, board, state) {
  const [trial, beside] = ["", "beside_"].map((side) => findTrial(board, state, side));
  if (!trial) return problem("This report has no such trial. Its run is not among these, or has not begun it.");
  const other = beside === trial ? undefined : beside;
  const trials = other ? [trial, other] : [trial];
  const loaded = await Promise.all(trials.map((each) => loadTrial(report, each)));
  const [past, source, pages] = await besideTheSource(report, board, trials, loaded);
  const options = trial.task.trials.map(({ id, system, epoch, outcome }) =>
    [id, `${board.systems[system].name}, epoch ${epoch}: ${words(outcome)}`]);
  const steps = new Map([[trial, state.get("step")], [other, state.get("beside_step")]]); // Each goes with its trial.
  const open = (...pair) => {
    const kept = ["step", "beside_step"].map((name, side) => [name, pair[side] && steps.get(pair[side])]).filter(([, step]) => step);
    location.hash = [trialLink(board, state, ...pair), ...kept.map((each) => new URLSearchParams([each]))].join("&");
  };
  const pickTrial = (id) => open(trialById(board, id), id === other?.id ? trial : other); // The sides may swap.
  const pickBeside = (id) => open(trial, trialById(board, id));
  const sharedTags = commonTags(trial.task, trials.map((each) => each.system));
  const prompts = distinct(pages.map((page) => page.prompt).filter(Boolean));
  return h("div",
    state.has("beside_run") && !beside && problem("This report lacks the trial that the address puts beside this one."),
    card([`Task ${trial.task.id}`, tagLabels(sharedTags)],
      prompts.length > 1 && "The two trials had different prompts.",
      prompts.map((prompt) => prose(prompt)),
      options.length > 1 && h("div.controls", choice("Trial", options, trial.id, pickTrial),
        choice("Beside", [["", board.systems[0].fork ? "The source" : "Nothing"], ...options.filter(([id]) => id !== trial.id)], other?.id ?? "", pickBeside))),
    past,
    h(trials.length > 1 || source ? "div.columns.paired" : "div", { "data-key": "trials" }, source,
      trials.map((each, index) => trialColumn(report, board, state, each, pages[index], sharedTags, index ? "beside_" : ""))));
}
