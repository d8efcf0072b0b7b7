// Charts. Positions are percentages, so that they fit any width with text of one size.
"use strict";

const share = (fraction) => `${fraction * 100}%`;

// A score to draw. While trials are unscored, its whisker is the range in which the whole must end.
function standing({ score, interval, score_of_scored: soFar, score_range: range }) {
  const ends = (range ?? interval ?? []).map(percent).join(" to ");
  if (!range) return { score, interval, text: percent(score), label: `${percent(score)}, 95% interval ${ends}` };
  const text = `${soFar == null ? "nothing" : percent(soFar)} so far, ${ends} in the end`;
  return { score: soFar, interval: range, text, label: text };
}

// A point with its whisker, on a scale from `from` to `to`.
function errorBar(figures, colour, from = 0, to = 1) {
  const { score: value, interval, label } = standing(figures);
  if (value == null) return h("div.track");
  const at = (number) => (number - from) / (to - from);
  const [low, high] = interval.map(at);
  return h("div.track", { role: "img", "aria-label": label, title: label, style: { color: colour } },
    from < 0 && h("span.zero"),
    h("span.whisker", { style: { left: share(low), width: share(high - low) } }),
    h("span.dot", { style: { left: share(at(value)) } }));
}

const scale = (...labels) => h("div.scale", labels.map((label) => h("span", label)));

// Round steps from zero to just past `highest`.
function ticks(highest) {
  const rough = (highest || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.floor(highest / step) + 2 }, (_, index) => index * step);
}

// The score that a system is ranked by.
const rating = (board, system) =>
  (board.is_ranked_on_shared ? { score: system.shared_score, interval: system.shared_interval } : system);

function costChart(board) {
  const rated = board.systems.filter((s) => standing(rating(board, s)).score != null && s.tokens_per_trial != null);
  if (!rated.length) return null;
  const hasPrices = rated.every((s) => s.cost_per_trial != null) && rated.some((s) => s.cost_per_trial);
  const amount = (system) => (hasPrices ? system.cost_per_trial : system.tokens_per_trial);
  const notation = hasPrices ? "standard" : "compact";
  const text = (number) => (hasPrices ? "$" : "") + number.toLocaleString("en", { notation, maximumSignificantDigits: 3 });
  const steps = ticks(Math.max(...rated.map(amount)));
  const x = (number) => share(number / steps.at(-1));
  const y = (score) => share(1 - score);
  const style = (system) => ({ color: colourOf(board.systems.indexOf(system)) });
  const whisker = (system) => {
    const [at, [y1, y2]] = [x(amount(system)), standing(rating(board, system)).interval.map(y)];
    return svg("line", { class: "range", style: style(system), x1: at, x2: at, y1, y2 });
  };
  const point = (system) => {
    const { score, text: figure } = standing(rating(board, system));
    const [cx, cy] = [x(amount(system)), y(score)];
    return svg("g", { class: "point", style: style(system) },
      svg("title", {}, `${system.name}: ${figure} for ${text(amount(system))}`),
      svg("circle", { cx, cy, r: 9 }),
      svg("text", { x: cx, y: cy, dy: 4 }, system.letter));
  };
  const title = `Score against ${hasPrices ? "cost" : "tokens"}`;
  const plot = svg("svg", { role: "img", "aria-label": `${title}. The leaderboard has the figures.` },
    [0, 0.25, 0.5, 0.75, 1].map((score) => [
      svg("line", { class: "rule", x1: 0, x2: "100%", y1: y(score), y2: y(score) }),
      svg("text", { x: -10, y: y(score), dy: 4, "text-anchor": "end" }, share(score))]),
    steps.map((step) => svg("text", { class: "tick", x: x(step), y: "100%", dy: 20 }, text(step))),
    rated.map(whisker), rated.toReversed().map(point));
  const hint = hasPrices ? "Mean US dollars for one trial." : "Mean tokens for one trial, as a price is unknown or zero.";
  return card(title, board.is_ranked_on_shared ? `${hint} Scores are on the shared tasks.` : hint, h("div.plot", plot),
    h("div.legend", board.systems.map((_, index) => systemLabel(board, index))));
}

// One pair of a race: the interval as a band that narrows, around the difference so far.
function courseChart(board, course) {
  const steps = ticks(Math.max(5, course.tasks));
  const x = (tasks) => tasks / steps.at(-1);
  const y = (difference) => (1 - difference) / 2;
  const line = (column) => course.trace.map((point) => `${x(point[0])},${y(point[column])}`);
  const winner = board.systems.findIndex((system) => system.name === course.better);
  const style = { color: winner < 0 ? "var(--muted)" : colourOf(winner) };
  return h("div.plot", svg("svg", { role: "img", "aria-label": "The interval against the number of tasks." },
    [-1, -0.5, 0, 0.5, 1].map((level) => [
      svg("line", { class: level ? "rule" : "even", x1: 0, x2: "100%", y1: share(y(level)), y2: share(y(level)) }),
      svg("text", { x: -10, y: share(y(level)), dy: 4, "text-anchor": "end" }, `${level > 0 ? "+" : ""}${level * 100}`)]),
    steps.map((step) => svg("text", { class: "tick", x: share(x(step)), y: "100%", dy: 20 }, step ? whole(step) : "0 tasks")),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", style },
      svg("polygon", { class: "band", points: [...line(3), ...line(2).toReversed()].join(" ") }),
      svg("polyline", { class: "course", points: line(1).join(" ") }))));
}

function outcomeChart(board, kinds) {
  const counts = board.systems.map((system) => new Map([["not started", system.statuses.not_started]]));
  for (const trial of board.trials) {
    const own = counts[trial.system];
    own.set(trial.outcome, (own.get(trial.outcome) ?? 0) + 1);
  }
  const bar = (own, index) => {
    const present = Object.keys(kinds).filter((outcome) => own.get(outcome));
    const label = (outcome) => `${whole(own.get(outcome))} ${words(outcome)}`;
    return h("div.outcomes", { "data-key": board.systems[index].id }, systemLabel(board, index),
      h("div.stack", present.map((outcome) =>
        h(`span.${kinds[outcome]}`, { title: label(outcome), style: { flexGrow: own.get(outcome) } }))),
      h("div.legend", present.map((outcome) =>
        h("a", { href: link(board, "tasks", { outcome, systems: board.systems[index].id }) },
          h(`span.swatch.${kinds[outcome]}`), label(outcome)))));
  };
  const hasUnscored = board.trials.some((trial) => trial.kind === "unscored");
  const hint = hasUnscored ? "Hatched trials are unscored: the failure was not the agent's." : "Every trial, by how it ended.";
  return card("Outcomes and failure reasons", hint, counts.map(bar));
}

function breakdownChart(board, state) {
  const axes = distinct(board.systems.flatMap((system) => Object.keys(system.breakdown)));
  if (!axes.length) return null;
  const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : null);

  function group(axis, value) {
    const cells = board.systems.map((system) => own(own(system.breakdown, axis), value));
    const tasks = Math.max(...cells.map((cell) => cell?.tasks ?? 0));
    return h("div.group", { "data-key": value },
      h("div", h("a", { href: link(board, "tasks", { tag: `${axis}: ${value}` }) }, value),
        h("span.muted", ` ${counted(tasks, "task")}`)),
      cells.map((cell, index) => cell && h("div.line", { "data-key": board.systems[index].id, title: board.systems[index].name },
        badge(board, index), errorBar(cell, colourOf(index)),
        h(cell.score_range ? "span.so-far" : "span", standing(cell).text))));
  }

  const chosen = axes.find((axis) => axis === state.get("by"))
    ?? axes.find((axis) => Object.keys(own(board.systems[0].breakdown, axis) ?? {}).length > 1) ?? axes[0];
  const values = distinct(board.systems.flatMap((system) => Object.keys(own(system.breakdown, chosen) ?? {})));
  values.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const ranges = board.systems.some((system) => system.score_range) ? ", or so far with its range" : "";
  return card("Breakdown", `Score with its 95% interval${ranges}, from 0 to 100%.`,
    h("div.controls", choice("By", axes.map((axis) => [axis, words(axis)]), chosen, (by) => choose({ by }))),
    h("div.groups", values.map((value) => group(chosen, value))));
}
