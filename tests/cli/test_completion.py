"""Tab, through the script that a real bash is given."""

import os
import subprocess
from pathlib import Path

import pytest

from support.runs import RUNTIME

SCRIPT = """
eval "$(runtime --show-completion)"
for line in "$@"; do
    read -ra COMP_WORDS <<<"$line"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _runtime_completion runtime
    echo "${COMPREPLY[*]}"
done
"""


@pytest.mark.slow
def test_commands_flags_and_names_are_completed_whatever_came_before():
    expected = {
        "runtime images re": "remove",
        "runtime --version run hum": "humaneval",
        "runtime run --limit 1 --limit 2 --fail-under x --harness co": "codex",
        "runtime status --j": "--json",
    }
    path = f"{Path(RUNTIME).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", SCRIPT, "bash", *expected],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert (done.stdout.splitlines(), done.stderr) == (list(expected.values()), "")
