// The views of a whole benchmark: its results, and how its runs were made.
"use strict";

function overviewView(report, board) {
  return [
    leaderboard(board),
    h("div.columns", costChart(board), outcomeChart(board, report.outcomes)),
    board.pairs.length > 0 && pairedDifferences(report, board),
    breakdownChart(board),
    otherMetrics(board),
    card("Protocol and caveats", null, h("ul", board.caveats.map((caveat) => h("li", caveat)))),
  ];
}

function leaderboard({ scores, costs, ...board }) {
  const [, name, metric, ...others] = [...scores.header, ...costs.header.slice(2)];
  const rows = scores.rows.map(([, , score, ...figures], index) => {
    const system = board.systems[index];
    return h("tr",
      h("th.name", { scope: "row" }, systemLabel(board, index)),
      h("td.number", h("strong", score)),
      h("td.chart", errorBar(system.score, system.interval, colourOf(index))),
      [...figures, ...costs.rows[index].slice(2)].map((figure) => h("td.number", figure)));
  });
  const header = [column(name), column(words(metric).replace(/^[a-z]/, (first) => first.toUpperCase()), "th.number"),
    column(scale("0", "50", "100%"), "th.chart"), others.map((other) => column(other, "th.number"))];
  const hint = "Unscored trials count as 0 here. Cost, tokens, seconds and turns are means for one finished trial.";
  return card("Leaderboard", hint, table("Leaderboard", header, rows));
}

function pairedDifferences(report, board) {
  const indexOf = (name) => board.systems.findIndex((system) => system.name === name);
  const widest = Math.max(0.1, ...board.pairs.flatMap((pair) => pair.test?.interval.map(Math.abs) ?? []));
  const reach = Math.ceil(widest * 10) / 10;
  const rows = board.pairs.map((pair, index) => {
    const [, tasks, difference, interval, record, p] = board.differences.rows[index];
    const sides = [pair.first, pair.second].map(indexOf);
    const colour = pair.better ? colourOf(indexOf(pair.better)) : "var(--muted)";
    const verdict = pair.better ? [badge(indexOf(pair.better)), h("strong", " is better")]
      : h("span.muted", pair.test ? "within noise" : "no common task");
    const href = link(board, "tasks", { show: "disagree", systems: sides });
    return h("tr", { title: pair.conclusion },
      h("th.tight", { scope: "row" }, badge(sides[0]), " vs ", badge(sides[1])),
      h("td.tight", verdict),
      h("td.number", h("strong", difference)),
      h("td.chart", errorBar(pair.test?.difference, pair.test?.interval, colour, -reach, reach)),
      [interval, p, tasks, h("a", { href }, record)].map((figure) => h("td.number", figure)));
  });
  const points = Math.round(reach * 100);
  const header = [column("Pair"), column("Verdict"), column("Difference", "th.number"),
    column(scale(`-${points}`, "0", `+${points}`), "th.chart"),
    ["95% interval", "p", "Tasks", "Win/loss/tie"].map((name) => column(name, "th.number"))];
  const sentences = board.pairs.map((pair) => h("li", pair.conclusion, " ", h("span.muted", pair.notes.join(" "))));
  return card("Paired differences", "The first system's score less the second's, in percentage points.",
    table("Paired differences", header, rows), h("ul", sentences), h("p.muted", report.method));
}

function otherMetrics(board) {
  const metrics = board.systems.map((system) => new Map(Object.entries(system.other_metrics)));
  const names = distinct(metrics.flatMap((own) => [...own.keys()]));
  const header = [column("Metric"), metrics.map((_, index) => column(systemLabel(board, index), "th.number"))];
  const rows = names.map((name) => h("tr", h("th", { scope: "row" }, words(name)),
    metrics.map((own) => h("td.number", rounded(own.get(name), 4)))));
  return names.length > 0 && card("Other metrics", null, table("Other metrics", header, rows));
}

function runsView(report, board) {
  return board.systems.map((system, index) => {
    const statuses = Object.entries(system.statuses).map(([name, count]) => `${whole(count)} ${words(name)}`);
    const paid = system.total_cost == null ? "unknown" : `$${rounded(system.total_cost, 4)}`;
    return card(systemLabel(board, index), system.protocol,
      h("ul", system.caveats.map((caveat) => h("li", caveat))),
      fields([["trials", statuses.join(", ")], ["paid in all", paid], ...system.facts]),
      h("h3", "To reproduce"),
      h("p.muted", "Run this in the report's folder, with any --data pointed at your copy."),
      h("pre.command", system.command),
      folded("The settings in that file", h("pre", system.config)));
  });
}
