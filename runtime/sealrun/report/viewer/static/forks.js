// Forks: what each changed, and a trial beside its source from the turn where they part.
"use strict";

const changesOf = (fork) => [...fork.changes, ...(fork.say ? [`the message “${fork.say}”`] : [])].join("; ") || "nothing";
const scoreText = (score) => (score == null ? "unscored" : rounded(score));
const sourceName = (fork) => `${fork.task_id} #${fork.epoch} in ${fork.source}`;

// Its whole trial, if this report has it.
function sourceLink(report, fork) {
  const board = fork.run && report.boards.find((each) => each.systems.some((system) => system.id === fork.run));
  const trial = board && board.tasks.find((task) => task.id === fork.task_id)?.trials
    .find(({ system, epoch }) => board.systems[system].id === fork.run && epoch === fork.epoch);
  return trial ? h("a", { href: trialLink(board, new URLSearchParams(), trial) }, sourceName(fork)) : sourceName(fork);
}

function forksCard(report, board, state) {
  const { fork: first } = board.systems[0];
  const rows = board.systems.map(({ id, fork }, index) => {
    const trials = board.trials.filter((trial) => trial.system === index);
    const scores = trials.map((trial) => trial.score).filter((score) => score != null);
    const mean = scores.length ? scores.reduce((sum, score) => sum + score) / scores.length : null;
    return h("tr", { "data-key": id }, h("th", { scope: "row" }, systemLabel(board, index)),
      h("td.number", fork.turn), h("td", changesOf(fork)),
      h("td.number", `${scores.filter((score) => score >= 1).length} of ${scores.length}`), h("td.number", scoreText(mean)),
      h("td", trials.map((trial) => [h(`a.pill.${trial.kind}`, { href: trialLink(board, state, trial) }, `#${trial.epoch} ${words(trial.outcome)}`), " "])));
  });
  const header = [column("Fork"), column("After turn", "th.number"), column("Changed"),
    column("Right", "th.number"), column("Mean", "th.number"), column("Trials")];
  return card("Forks", board.conclusion,
    h("p", "The source, ", sourceLink(report, first), `, ended as ${words(first.status)} and scored ${scoreText(first.score)}.`),
    table("Forks", header, rows));
}

// Gives the card of the shared past, the source's column if there is room for it, and the pages without that past.
async function besideTheSource(report, board, trials, pages) {
  const systems = trials.map((trial) => board.systems[trial.system]);
  if (!systems[0].fork) return [null, null, pages];
  const [{ id, fork }, turn] = [systems[0], Math.min(...systems.map((system) => system.fork.turn))];
  const isShared = (each) => each.is_played && !(each.number > turn);
  const shared = pages[0].turns.filter(isShared);
  const differences = shared.filter((each) => each.differs);
  const past = card(`They part after turn ${turn}`, null,
    fields([["source", sourceLink(report, fork)], ...distinct(systems).map((each) => [`changed in ${each.name}`, changesOf(each.fork)])]),
    differences.length > 0 && h("p.notice", `The agent saw something other than in the source before turn ${differences.map((each) => each.number).join(", ")}.`),
    shared.length > 0 && folded(`The shared past: ${counted(shared.filter((each) => each.number).length, "turn")}`, turnList(shared)));
  const rest = pages.map((page) => ({ ...page, turns: page.turns.filter((each) => !isShared(each)) }));
  if (trials.length > 1) return [past, null, rest];
  const page = await load(`trials/${id}/source`, 0);
  const at = page.turns.findIndex((each) => each.number > turn);
  const later = at < 0 ? [] : page.turns.slice(at);
  const source = h("div.trial", { "data-key": "source" },
    card("The source", null, fields([["model", fork.model], ["status", words(fork.status)], ["score", scoreText(fork.score)]]),
      !page.outcome && h("p.muted", "That run has been moved or replaced. These are the turns that the fork kept."),
      titled("Why it stopped", block(page.reason)), titled("Why it scored so", block(page.explanation)),
      titled("Answer", block(page.answer))),
    h("div.story", h("h2.narrow-only.whose", "The source"),
      page.outcome && evidenceCards({ kind: "right" }, page), // Folded, to keep the turns in sight.
      card("Turns", later.length ? null : "It ended here.", turnList(later))));
  return [past, source, rest];
}

const playedNote = ({ differs }) => differs && h("div", h("p.notice", "Before this turn the agent saw something other than in the source."),
  fields([["in the source", h("code", differs.was)], ["here", h("code", differs.now)]]));
