"""Runs supervisors on this machine, each within the limits that the account can set."""

import json
import os
import re
import resource
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sealrun.sandbox.backend import ALONE, Change, Membership, Resources, Seeds, Spec, not_enforced
from sealrun.sandbox.bubblewrap.running import memory
from sealrun.sandbox.bubblewrap.running.cgroups import Cgroups
from sealrun.sandbox.bubblewrap.running.launcher import (
    Launcher,
    as_root,
    memory_file,
    memory_folder,
    with_environment,
)
from sealrun.sandbox.bubblewrap.running.overlay import Overlay
from sealrun.sandbox.bubblewrap.running.seccomp import OWNERS
from sealrun.sandbox.bubblewrap.running.stream import LocalStream
from sealrun.sandbox.bubblewrap.store import layers
from sealrun.sandbox.bubblewrap.store.folder import Store
from sealrun.sandbox.folders import scratch_folder, sweep_scratch
from sealrun.sandbox.guest.witness import RUNNERS_COUNTER, STOP_SIGNALS
from sealrun.sandbox.images.recipes import Image
from sealrun.sandbox.session.bootstrap import BOOTSTRAP
from sealrun.sandbox.session.stream import SandboxError, Signalled

_NO_CGROUP = "this account has no cgroup for it"
_POLLED = f"the memory limit is kept by polling, which a quick burst can pass: {_NO_CGROUP}"
_ONE_USER = "root is the only user in a bubblewrap sandbox: chown does nothing, and su fails"
_CGROUP_VIEW = "/sys/fs/cgroup"
_EXIT_SECONDS = 5


class Running:
    """One sandbox. Its supervisor is at the other end of `socket`."""

    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        self.held = ExitStack()
        self.socket, self.far_end = map(self.held.enter_context, socket.socketpair())
        self.errors = self.held.enter_context(memory_file())
        self.pid = 0
        self.overlay: Overlay | None = None

    def stream(self) -> LocalStream:
        return LocalStream(self.socket, self.last_words)

    def last_words(self) -> str:
        return os.pread(self.errors.fileno(), 1 << 16, 0)[-1000:].decode(errors="replace").strip()

    def changes(self) -> dict[str, Change]:
        assert self.overlay
        return self.overlay.changes(self.joining())

    def joining(self) -> list[str]:
        """Runs a command of the host's in this sandbox's network, with its power over files."""
        return ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    def close(self) -> None:
        self.held.close()


class SandboxHost:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.launcher = Launcher()
        self.cgroups = Cgroups()
        self.cpus = len(os.sched_getaffinity(0))
        self.memory_bytes = self.cgroups.memory_limit()
        # Before Linux 5.14 it counts all of the account's processes, and it never binds root.
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        self._has_rlimit = kernel >= (5, 14) and not self.launcher.is_root
        sweep_scratch()

    @cached_property
    def has_overlays(self) -> bool:
        with scratch_folder() as folder:
            (lower := folder / "lower").mkdir()
            options = Overlay(lower, folder).mounted_at("/tmp")
            return not self.launcher.trouble_with(options)

    def fit(self, spec: Spec) -> tuple[Spec, list[str]]:
        """The spec as it will be here, and what of it will not be enforced."""
        limits = spec.resources.fitted_to(self.cpus, self.memory_bytes)
        missing = self._controllers(limits) - self.cgroups.parents.keys()
        notes = [_POLLED] if "memory" in missing else []
        if "pids" in missing and not self._has_rlimit:
            notes.append(not_enforced("process", _NO_CGROUP))
        if "cpu" in missing:
            notes.append(not_enforced("CPU", _NO_CGROUP))
        return replace(spec, resources=limits), notes + [_ONE_USER] * spec.is_writable

    def start(
        self, spec: Spec, copy_of: Running | None = None, membership: Membership = ALONE
    ) -> Running:
        """For a fitted spec. The sandbox ends with the calling thread, at the latest."""
        running = Running(membership)
        try:
            self._start(running, spec, copy_of)
        except BaseException as error:
            running.close()
            if isinstance(error, OSError):
                raise SandboxError(f"bubblewrap could not start a sandbox: {error}") from None
            raise
        return running

    @contextmanager
    def shared_folder(self, seeds: Seeds) -> Iterator[str]:
        """Filled now, while no sandbox can lay a link in the way."""
        with scratch_folder() as scratch:
            (folder := scratch / "shared").mkdir()
            for image, path in seeds:
                seed = layers.inside(self.store.open(image).root, path)
                if seed.is_dir() and not any(folder.iterdir()):
                    shutil.copytree(seed, folder, symlinks=True, dirs_exist_ok=True)
            yield str(folder)

    def _controllers(self, limits: Resources) -> set[str]:
        return {"memory", "pids"} | ({"cpu"} if limits.cpus < self.cpus else set())

    def _start(self, running: Running, spec: Spec, copy_of: Running | None) -> None:
        held, limits, image = running.held, spec.resources, self.store.open(spec.image)
        group = held.enter_context(self.cgroups.group(limits, self._controllers(limits)))
        is_polled = "memory" not in self.cgroups.parents
        scratch = held.enter_context(scratch_folder()) if is_polled or spec.is_writable else Path()
        shown = {f"{_CGROUP_VIEW}/{name}": folder for name, folder in group.views.items()}
        if is_polled:
            (counter := scratch / memory.COUNTER).touch()
            shown = {f"{_CGROUP_VIEW}/{memory.COUNTER}": counter}
            if shared := self.cgroups.kill_counter():
                shown[RUNNERS_COUNTER] = shared
        sizes = {}
        if spec.is_writable:
            running.overlay = Overlay(image.root, scratch)
            if copy_of and copy_of.overlay:
                running.overlay.copy(copy_of.overlay, copy_of.joining())
                for path in running.membership.mounts:
                    running.overlay.clear_way_to(_mount_point(image.root, path))
            root = running.overlay.mounted_at("/")
            # No --disable-userns, under which root could not use a low port. The filter does that.
            options = as_root(running.membership.capabilities)
        else:
            root = ["--ro-bind", str(image.root), "/"]
            options = ["--uid", "1000", "--gid", "1000", "--disable-userns"]
            sizes = limits.folder_sizes
        options += ["--as-pid-1", "--chdir", "/", *([] if copy_of else ["--unshare-net"])]
        options += with_environment(image.config.environment | {"HOME": "/home/agent"})
        for path, size in sizes.items():
            options += memory_folder(_mount_point(image.root, path), size)
        options += _shared_mounts(running.membership, image.root)
        options += [*self._mounts(spec, image.root), "--tmpfs", "/sys"]
        options += [word for path, source in shown.items() for word in _read_only(source, path)]
        reader, writer = os.pipe()
        with open(reader, "rb") as report:
            with running.far_end, open(writer, "wb"):
                process = self.launcher.start(
                    root,
                    [*options, "--remount-ro", "/sys", "--info-fd", str(writer)],
                    [*spec.python, BOOTSTRAP],
                    pretended=OWNERS if spec.is_writable else "",
                    doors=group.doors,
                    through=copy_of.joining() if copy_of else (),
                    pass_fds=[writer],
                    stdin=running.far_end,
                    stdout=running.far_end,
                    stderr=running.errors,
                )
            held.callback(_end, process, running.socket)
            if not (said := report.read()):
                raise SandboxError(f"bubblewrap could not start a sandbox: {running.last_words()}")
        running.pid = json.loads(said)["child-pid"]
        with suppress(ProcessLookupError):  # If it has died, the stream will say why.
            resource.prlimit(running.pid, resource.RLIMIT_CORE, (0, 0))
            if self._has_rlimit and "pids" not in self.cgroups.parents:
                own = resource.getrlimit(resource.RLIMIT_NPROC)[1]
                count = limits.pids if own == resource.RLIM_INFINITY else min(own, limits.pids)
                resource.prlimit(running.pid, resource.RLIMIT_NPROC, (count, count))
        if is_polled:
            folders = [*sizes, "/dev/shm"]
            held.enter_context(memory.watching(running.pid, limits.memory_bytes, folders, counter))

    def _mounts(self, spec: Spec, root: Path) -> Iterator[str]:
        sources = {"/workspace": spec.inputs.resolve()} if spec.inputs else {}
        for path, volume in spec.volumes.items():
            image, folder = volume_parts(volume)
            sources[path] = layers.inside(self.store.open(image).root, folder)
        for path, source in sources.items():
            yield from _read_only(source, _mount_point(root, path))


def _shared_mounts(membership: Membership, root: Path) -> Iterator[str]:
    points = {path: _mount_point(root, path) for path in membership.shared}
    for path, point in points.items():
        # A peer could put a link in its place, which bubblewrap would follow on the host.
        if any(Path(other) in Path(point).parents for other in points.values()):
            raise SandboxError(f"bubblewrap cannot mount {path} inside another shared folder")
    for path, shared in membership.mounts.items():
        yield from ("--ro-bind" if shared.is_read_only else "--bind", shared.volume, points[path])


def _mount_point(root: Path, path: str) -> str:
    """The root is read-only by the time that bubblewrap would make it."""
    (point := layers.inside(root, path)).mkdir(parents=True, exist_ok=True)
    return f"/{point.relative_to(root)}"


def volume_name(image: Image, folder: str) -> str:
    """A volume is no copy here, but the folder itself, in the image's root."""
    return image.id + folder


def volume_parts(name: str) -> tuple[Image, str]:
    id, slash, folder = name.partition("/")
    return Image(id, id), slash + folder


def _read_only(source: Path, path: str) -> list[str]:
    return ["--ro-bind", str(source), path]


def _end(process: "subprocess.Popen[bytes]", peer: socket.socket) -> None:
    """The supervisor exits at end-of-file, and bubblewrap once every process in it has gone."""
    with suppress(OSError):
        peer.shutdown(socket.SHUT_RDWR)
    try:
        process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    if -process.returncode in STOP_SIGNALS:  # It took the sandbox with it.
        raise Signalled
