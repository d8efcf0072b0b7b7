"""Keeps a run within the limit on open files, so that it never runs out with a reply in hand."""

import logging
import os
import resource
from contextlib import suppress

from sealrun.core.errors import UserError

log = logging.getLogger(__name__)

# Its sandbox, a browser's or a grader's, the engine, the agent's connection, the provider, the
# record and its lock.
FOR_A_TRIAL = 12
SPARE = 12
WANTED = (1 << 16, 10_240)  # macOS refuses more than the second.


def raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in WANTED:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            if 0 <= soft < allowed:
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return


def trials_that_fit(wanted: int, *, may_raise_limit: bool = False) -> int:
    taken = len(os.listdir("/dev/fd")) + SPARE
    needed = taken + wanted * FOR_A_TRIAL
    if may_raise_limit and 0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[0] < needed:
        raise_open_file_limit()
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if not wanted or limit == resource.RLIM_INFINITY or needed <= limit:
        return wanted
    cause = f"The limit on open files (`ulimit -n`) is {limit}"
    if (fitting := (limit - taken) // FOR_A_TRIAL) < 1:
        raise UserError(f"{cause}, too low for one trial. Raise it to {needed} or more.")
    log.warning("%s, so trials run %d at a time. %d would need %d.", cause, fitting, wanted, needed)
    return fitting
