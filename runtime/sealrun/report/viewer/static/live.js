// Under `view --serve`: asks whether the runs have moved on, and draws them again.
"use strict";

const POLL_MILLISECONDS = 700;
const PATIENCE_MILLISECONDS = 15000;
const STOPPED = "The server has stopped: this page is not updated";
let staleness = ""; // Why the page does not follow its runs, if it does not.

const isFollowing = () => Boolean(report.revision) && !staleness;

function setStaleness(why) {
  if (why === staleness) return;
  staleness = why;
  redraw();
}

// The time that a running trial has taken. It goes on only while the page follows the run.
function runningTime(since, whenWritten) {
  return h("span", { "data-since": since }, duration(isFollowing() ? Date.now() / 1000 - since : whenWritten));
}

async function follow() {
  const waiting = setTimeout(setStaleness, PATIENCE_MILLISECONDS, "The server does not answer: this page is not updated");
  try {
    const { revision, problem: why } = await load("revision", Date.now());
    const isNews = revision !== report.revision;
    if (isNews) await loadReport(revision);
    if (isNews || hasFailed) redraw({ isNews });
    setStaleness(why);
  } catch {
    setStaleness(STOPPED);
  }
  clearTimeout(waiting);
  for (const clock of isFollowing() ? document.querySelectorAll("[data-since]") : []) patch(clock, runningTime(clock.dataset.since));
  setTimeout(follow, POLL_MILLISECONDS);
}
