// The views of a whole benchmark: its results, and how its runs were made.
"use strict";

function overviewView(report, board, state) {
  const { is_rollouts: isPool, fork } = board.systems[0];
  return [
    isPool ? card("Rollouts", null, h("p.conclusion", board.conclusion)) : fork ? forksCard(report, board, state) : leaderboard(board),
    board.decisions.map((decision) => raceCard(board, decision)),
    h("div.columns", !isPool && !fork && costChart(board), outcomeChart(board, report.outcomes)),
    failuresCard(board),
    board.pairs.length > 0 && pairedDifferences(board),
    board.ran_with != null && ranWith(board),
    breakdownChart(board, state),
    otherMetrics(board),
    card("Protocol and caveats", null, h("ul", board.caveats.map((caveat) => h("li", caveat)))),
  ];
}

// The first score in a row is the one that ranks it, so that one is bold and has the chart.
function leaderboard(board) {
  const { header, rows, caption } = board.scores;
  const ranking = board.is_ranked_on_shared ? 2 : 3;
  const withChart = (cells, chart) => cells.toSpliced(ranking - 1, 0, chart);
  const lines = rows.map(([rank, , ...figures], index) => {
    const cells = figures.map((figure, at) =>
      h("td.number", { "data-label": header[at + 2] }, at + 2 === ranking ? h("strong", figure) : figure));
    return h("tr", { "data-key": board.systems[index].id }, h("td.rank", rank), h("th.name", { scope: "row" }, systemLabel(board, index)),
      withChart(cells, h("td.chart", errorBar(rating(board, board.systems[index]), colourOf(index)))));
  });
  const headings = [column("#"), column(header[1]),
    withChart(header.slice(2).map((name) => column(name, "th.number")), column(scale("0", "50", "100%"), "th.chart"))];
  return card("Leaderboard", null, h("p.conclusion", board.conclusion),
    h("div.leaderboard", table("Leaderboard", headings, lines)), h("p.muted.caption", caption));
}

function raceCard(board, decision) {
  const courses = decision.courses.map((course, index) =>
    h("div", h("p.muted", decision.texts[index]), course.trace.length > 0 && courseChart(board, course)));
  return card("Until decided", "The interval of each difference as the tasks came in, in percentage points.",
    h("p", h("strong", decision.conclusion), " ", decision.saving), h("div.courses", courses));
}

function pairedDifferences(board) {
  const indexOf = (name) => board.systems.findIndex((system) => system.name === name);
  const widest = Math.max(0.1, ...board.pairs.flatMap((pair) => pair.test?.interval.map(Math.abs) ?? []));
  const reach = Math.ceil(widest * 10) / 10;
  const rows = board.pairs.map((pair, index) => {
    const [, tasks, difference, interval, record, p, said] = board.differences.rows[index];
    const sides = [pair.first, pair.second].map(indexOf);
    const colour = pair.better ? colourOf(indexOf(pair.better)) : "var(--muted)";
    const verdict = pair.better ? [badge(board, indexOf(pair.better)), h("strong", " is better")]
      : h("span.muted", said);
    const systems = systemIds(sides.map((side) => board.systems[side]));
    const href = link(board, "tasks", { show: "disagree", systems });
    return h("tr", { "data-key": systems, title: pair.conclusion },
      h("th.tight", { scope: "row" }, badge(board, sides[0]), " vs ", badge(board, sides[1])),
      h("td.tight", verdict),
      h("td.number", h("strong", difference)),
      h("td.chart", errorBar({ score: pair.test?.difference, interval: pair.test?.interval }, colour, -reach, reach)),
      [interval, p, tasks, pair.test ? h("a", { href }, record) : record].map((figure) => h("td.number", figure)));
  });
  const points = Math.round(reach * 100);
  const header = [column("Pair"), column("Verdict"), column("Difference", "th.number"),
    column(scale(`-${points}`, "0", `+${points}`), "th.chart"),
    ["95% interval", "p", "Tasks", "Win/loss/tie"].map((name) => column(name, "th.number"))];
  const sentences = board.pairs.map((pair) => h("li", pair.conclusion));
  return card("Paired differences", "The first system's score less the second's, in percentage points.",
    table("Paired differences", header, rows), board.pair_notes.map((note) => h("p.muted.caption", note)),
    folded("Each pair in words, and the method", h("ul", sentences), h("p.muted", board.method)));
}

function ranWith(board) {
  const { header, rows, caption } = board.ran_with;
  const lines = rows.map(([, , ...cells], index) =>
    h("tr", { "data-key": board.systems[index].id }, h("th", { scope: "row" }, systemLabel(board, index)), cells.map((cell) => h("td", cell))));
  return card("Effort, thinking and window", caption,
    table("Effort, thinking and window", header.slice(1).map((name) => column(name)), lines));
}

function otherMetrics(board) {
  const metrics = board.systems.map((system) => new Map(Object.entries(system.other_metrics_so_far ?? system.other_metrics)));
  const names = distinct(metrics.flatMap((own) => [...own.keys()]));
  const header = [column("Metric"), metrics.map((_, index) => column(systemLabel(board, index), "th.number"))];
  const rows = names.map((name) => h("tr", { "data-key": name }, h("th", { scope: "row" }, words(name)),
    metrics.map((own, index) => h("td.number", rounded(own.get(name), 4),
      own.has(name) && board.systems[index].score_range && " so far"))));
  return names.length > 0 && card("Other metrics", null, table("Other metrics", header, rows));
}

function runsView(report, board) {
  return board.systems.map((system, index) => {
    const statuses = Object.entries(system.statuses).map(([name, count]) => `${whole(count)} ${words(name)}`);
    const paid = system.total_cost == null ? "unknown" : `$${rounded(system.total_cost, 4)}`;
    const file = h("a", { href: `report_files/${system.config_file}`, download: "" }, system.config_file);
    return keyed(system.id, card(systemLabel(board, index), system.protocol,
      h("ul", system.caveats.map((caveat) => h("li", caveat))),
      fields([["trials", statuses.join(", ")], ["paid in all", paid], ...system.facts]),
      h("h3", "To reproduce"),
      system.fork ? h("p.muted", "Run this beside the source's folder, with the flags of any other change.") : h("p.muted", report.revision ? ["Save ", file, ", and run this beside it"] : "Run this in the report's folder",
        ", with any --data pointed at your copy."),
      h("pre.command", system.command),
      system.cut_paths.length > 0 && h("p.muted", "First put your own paths into that file, at ",
        h("code", system.cut_paths.join(", ")), ". Those of the run are not published."),
      folded("The settings in that file", h("pre", system.config))));
  });
}
