"""Runs commands with no privilege and no engine in reach, on images that are kept between runs."""

import fcntl
import json
import os
import pwd
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sealrun.sandbox.payloads import tools_recipe

PROJECT = Path(__file__).resolve().parents[2]
ACCOUNT = "sealrun-test"  # Made by scripts/test-machine.sh.
NO_ENGINE = "unix:///nonexistent/docker.sock"


def account():
    return pwd.getpwnam(ACCOUNT) if os.getuid() == 0 else pwd.getpwuid(os.getuid())


def kept_folder(name):
    return Path(account().pw_dir, ".cache", "sealrun-tests", name)


def as_account():
    ids = [f"--reuid={account().pw_uid}", f"--regid={account().pw_gid}", "--clear-groups"]
    return ["setpriv", *ids] if os.getuid() == 0 else []


def opening(*needed):
    """Python may lie in a folder that only root can enter. In this view, only it is there."""
    if os.getuid() != 0:
        return []
    paths = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, PROJECT, *needed)]
    closed = {up for path in paths for up in path.parents if not up.stat().st_mode & 1}
    options = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in paths:
        options += ["--dir", path.parent, "--bind", path, path] if closed & {*path.parents} else []
    return ["bwrap", "--dev-bind", "/", "/", *options]


def unprivileged(*command, folder=None, before=(), **variables):
    """`folder` is given to the account, and is the command's working directory."""
    if folder and os.getuid() == 0:
        os.chown(folder, account().pw_uid, account().pw_gid)
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SEALRUN_", "PYTEST_", "XDG_", "TMPDIR"))
    }
    environment |= {"HOME": account().pw_dir, "USER": account().pw_name, "DOCKER_HOST": NO_ENGINE}
    environment |= {"LOGNAME": account().pw_name, "SEALRUN_IMAGE_DIR": str(kept_folder("images"))}
    return subprocess.run(
        [*opening(*filter(None, [folder])), *before, *as_account(), *map(str, command)],
        env=environment | variables,
        cwd=folder or "/",
        capture_output=True,
        text=True,
    )


def suite(path, *more):
    """The command that runs one file of tests, in a project that the account cannot write to."""
    options = [
        "-q",
        "-n0",
        "--tb=short",
        "--maxfail=4",
        "-p",
        "no:cacheprovider",
        f"--rootdir={PROJECT}",
    ]
    return [sys.executable, "-m", "pytest", *options, str(PROJECT / "tests" / path), *more]


def only(name, **choice):
    return {"SEALRUN_TEST_BACK_ENDS": json.dumps({name: choice})}


@contextmanager
def alone_with(name):
    """Tests run in several processes."""
    with Path(tempfile.gettempdir(), f"sealrun-tests-{os.getuid()}-{name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def carry_images(engine, has, take, names=("base", "grader", "sample-site")):
    """Copies what the conformance suite needs from the engine, so that nothing is built twice."""
    images = [*map(engine.images.ours, names), engine.images.build(tools_recipe())]
    if missing := [image for image in images if not has(image.tag)]:
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            engine.images.export(missing, archive)
            archive.flush()
            os.chmod(archive.name, 0o644)
            take(Path(archive.name))
