// The address holds all that the reader has chosen. It names benchmarks, runs and trials by what they are,
// never by their place in this report.
"use strict";

const FILTER_NAMES = ["search", "show", "outcome", "cause", "test", "tag", "systems", "page"];

// The grid's filters travel in the address from view to view.
const filtersIn = (state) => Object.fromEntries([...state].filter(([name, value]) => value && FILTER_NAMES.includes(name)));

function link(board, view, parameters = {}) {
  return `#${new URLSearchParams({ board: board.id, view, ...parameters })}`;
}

// An id's second half stands for the run's place on disk. A run that was moved is known by the first.
function findSystem(board, id) {
  const alike = board.systems.filter((system) => system.id.split("-")[0] === id?.split("-")[0]);
  return alike.length === 1 ? alike[0] : alike.find((system) => system.id === id);
}

// By the run of a trial, or else by a board's id: its subject, and one of its runs.
function findBoard({ boards }, id, run) {
  const [subject, member] = id.split(".");
  const holding = (wanted) => boards.find((board) => board.systems.some((system) => system.id === wanted))
    ?? boards.find((board) => findSystem(board, wanted));
  return holding(run) ?? holding(member) ?? boards.find((board) => board.id.startsWith(`${subject}.`));
}

const systemIds = (systems) => systems.map((system) => system.id).sort().join(",");

// Control characters are spelled out with a backslash, so an id that has one may look like another.
const taskAddress = (task) => (task.id.includes("\\") ? task.key : task.id);

// `side` is "" for the trial that is open, and "beside_" for the one beside it.
function findTrial(board, state, side = "") {
  const [system, epoch] = [findSystem(board, state.get(`${side}run`)), Number(state.get(`${side}epoch`) ?? 1)];
  const task = board.tasks.find((each) => taskAddress(each) === state.get("task"));
  return task?.trials.find((trial) => board.systems[trial.system] === system && trial.epoch === epoch);
}

function trialLink(board, state, trial, beside, view = "trial") {
  const named = (side, { system, epoch }) => ({ [`${side}run`]: board.systems[system].id, [`${side}epoch`]: epoch });
  const sides = { ...named("", trial), ...(beside && named("beside_", beside)) };
  return `#${new URLSearchParams({ view, task: taskAddress(trial.task), ...sides, ...filtersIn(state) })}`;
}

// Changes the address and draws the view again. An empty value removes its name.
function choose(changes, { isNewStep = true } = {}) {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value === "" || value == null) state.delete(name);
    else state.set(name, value);
  }
  if (isNewStep) {
    leavePlace();
    history.pushState(null, "", `#${state}`);
    enterPlace();
  } else history.replaceState(history.state, "", `#${state}`);
  redraw();
}
