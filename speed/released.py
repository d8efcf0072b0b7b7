"""The released code, to measure beside today's. Both sides use this environment's libraries."""

import compileall
import subprocess
import sys
from pathlib import Path

RELEASE = "c8bfaf1"
PROJECT = Path(__file__).resolve().parents[1]
_SOURCES = ("runtime", "agents", "evaluation", "data")


def released_runtime() -> Path:
    """Its `runtime` command. The checkout is kept for the next time."""
    folder = PROJECT / ".venv-released" / RELEASE
    command = folder / "sealrun-released"
    if not command.exists():
        folder.mkdir(parents=True, exist_ok=True)
        files = subprocess.check_output(["git", "archive", RELEASE], cwd=PROJECT)
        subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
        sources = [str(folder / name) for name in _SOURCES]
        for source in sources:  # An installed package has its bytecode.
            compileall.compile_dir(source, quiet=2)
        start = f"import sys\nsys.path[:0] = {sources}\nfrom sealrun.cli import main\nmain()\n"
        command.write_text(f"#!{sys.executable}\n{start}")
        command.chmod(0o755)
    return command
