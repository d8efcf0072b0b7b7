"""Builds or pulls each task's image once, ahead of its trial."""

import io
import logging
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from sealrun.core.control import in_background
from sealrun.core.stop import Stop
from sealrun.core.text import digest, printable
from sealrun.network.builds import build_network, may_pull
from sealrun.network.policy import Policy
from sealrun.sandbox.backend import Backend, NoRoom
from sealrun.sandbox.images.dockerfile import with_images
from sealrun.sandbox.images.recipes import TASK_IMAGES, Image, ImageError, image_names
from sealrun_data.harbor.folder import TaskFolder, folder_digest, read_dockerfile
from sealrun_data.harbor.services import Build

log = logging.getLogger(__name__)

MAX_LOG_CHARACTERS = 1 << 20
MAX_GOOD_LOG_CHARACTERS = 1 << 16  # These wait in memory for their trials.
# Debian's pip installs only in a virtual environment, of which a task's image has no need.
_ON_OUR_IMAGE = re.compile(rf"(?m)^FROM (?:--\S+ )*sealrun-(?:{'|'.join(image_names())}):.*$")
_PLAIN_PIP = r"\g<0>\nENV PIP_BREAK_SYSTEM_PACKAGES=1"

_in_the_making: dict[str, threading.Lock] = defaultdict(threading.Lock)  # Across runs, by name.
_logging = threading.Lock()


@dataclass(frozen=True)
class Source:
    origin: str | Path  # An image's name, or a folder to build.
    task_id: str = field(compare=False)
    seconds: float = field(compare=False)
    dockerfile: str | Path = "Dockerfile"


@dataclass(frozen=True)
class Failure:
    reason: str
    log: str


def agents_source(task: TaskFolder) -> Source:
    environment = task.config.environment
    origin = task.compose.main.origin or environment.docker_image or task.path / "environment"
    return _source(task, origin)


def sidecars_sources(task: TaskFolder) -> dict[str, Source]:
    return {
        name: _source(task, service.origin) if service.origin else agents_source(task)
        for name, service in task.compose.sidecars.items()
    }


def _source(task: TaskFolder, origin: str | Path | Build) -> Source:
    seconds = task.config.environment.build_timeout_sec
    if isinstance(origin, Build):
        return Source(origin.context, task.id, seconds, origin.dockerfile)
    return Source(origin, task.id, seconds)


def verifiers_source(task: TaskFolder) -> Source | None:
    """Of an image that a separate verifier has to itself, with the tests already in it."""
    verifier = task.config.verifier
    contexts = [tests for tests in task.folders("tests") if (tests / "Dockerfile").is_file()]
    environment = verifier.environment or task.config.environment
    if verifier.is_separate and verifier.environment and environment.docker_image:
        return Source(environment.docker_image, task.id, environment.build_timeout_sec)
    if verifier.is_separate and contexts:
        return Source(contexts[-1], task.id, environment.build_timeout_sec)
    return None


def replaced(name: str, replacements: Mapping[str, str]) -> str:
    """FROM is a whole name, a repository with any tag, or a prefix such as a registry."""
    for old in sorted(replacements, key=len, reverse=True):
        for spelling in (name, *_spellings(name)):
            if spelling == old:
                return replacements[old]
            if spelling.startswith(f"{old.rstrip('/')}/"):
                return replacements[old].rstrip("/") + spelling.removeprefix(old.rstrip("/"))
            if spelling.startswith((f"{old}:", f"{old}@")):
                has_tag = ":" in replacements[old].rpartition("/")[2]
                return replacements[old] + ("" if has_tag else spelling.removeprefix(old))
    return name


def _spellings(name: str) -> list[str]:
    """The short and the full name of an image on the default registry."""
    short = name.removeprefix("docker.io/").removeprefix("library/")
    first, _, rest = short.partition("/")
    if rest and (first == "localhost" or "." in first or ":" in first):
        return []
    tagged = short if ":" in short else f"{short}:latest"
    return [short, tagged, f"docker.io/{tagged}" if rest else f"docker.io/library/{tagged}"]


class TaskImages:
    def __init__(
        self, backend: Backend, replacements: Mapping[str, str], users_hosts: Sequence[str] = ()
    ) -> None:
        self._network = Policy("open", users_hosts)
        self._backend = backend
        self._replacements = replacements
        self._made: dict[Source, Future[Image | Failure]] = {}
        self._waiting: deque[Source] = deque()
        self._workers: list[Future[None]] = []
        self._closed = Stop()
        self._logs: dict[str, str] = {}  # Of the builds that worked, by task.

    def begin(self, sources: Iterable[Source], at_once: int) -> None:
        for source in sources:
            if source not in self._made:
                self._made[source] = Future()
                self._waiting.append(source)
        self._workers += [
            in_background(self._work) for _ in range(min(at_once, len(self._waiting)))
        ]

    def get(self, source: Source, stop: Stop) -> Image | Failure:
        self.begin([source], source not in self._made)
        if not stop.wait_for(self._made[source]):
            raise NoRoom
        return self._made[source].result()

    def take_log(self, task_id: str) -> str:
        """Of what was built for that task in this run. Only the first to ask gets it."""
        return self._logs.pop(task_id, "")

    def close(self) -> None:
        self._closed.set()
        wait(self._workers, 2)

    def _work(self) -> None:
        while not self._closed.is_set:
            try:
                source = self._waiting.popleft()
            except IndexError:
                return
            try:
                self._made[source].set_result(self._make(source))
            except Exception as error:  # The engine's, for the trial that waits to raise.
                self._made[source].set_exception(error)

    def _make(self, source: Source) -> Image | Failure:
        output = io.StringIO()
        try:
            if isinstance(source.origin, str):
                return self._named(source.origin, source, output)
            return self._built(source.origin, source, output)
        except ImageError as error:
            if not self._closed.is_set:
                log.warning("No image for %s: %s", printable(source.task_id), printable(str(error)))
            return Failure(str(error), output.getvalue()[-MAX_LOG_CHARACTERS:])

    def _named(self, name: str, source: Source, output: io.StringIO) -> Image:
        name = replaced(name, self._replacements)
        if name.startswith("sealrun-") and (own := name.removeprefix("sealrun-")) in image_names():
            return self._backend.images.ours(own)
        if re.match(r"sealrun-[^/]*$", name) and not self._backend.images.find(name):
            raise ImageError(f"there is no image {name}, and ours are on no registry")
        return self._once(name, source, None, output)

    def _built(self, context: Path, source: Source, output: io.StringIO) -> Image:
        bases: list[str] = []

        def fetched(name: str) -> str:
            is_tasks_choice = replaced(name, self._replacements) == name
            is_refused = is_tasks_choice and not may_pull(self._network, name)
            if is_refused and not self._backend.images.find(name):
                raise ImageError(
                    f"the registry of {name} has a private address. "
                    "Pull the image yourself, or name that host with --allow-host"
                )
            image = self._named(name, source, output)
            bases.append(image.id)
            return image.tag

        text = _ON_OUR_IMAGE.sub(
            _PLAIN_PIP, with_images(read_dockerfile(context, source.dockerfile) or "", fetched)
        )
        tag = f"{TASK_IMAGES}:{digest([text, bases, folder_digest(context)])[:16]}"
        return self._once(tag, source, (context, text), output)

    def _once(
        self, name: str, source: Source, build: tuple[Path, str] | None, output: io.StringIO
    ) -> Image:
        with _in_the_making[name]:
            if image := self._backend.images.find(name):
                return image
            what = printable(f"the image of {source.task_id}" if build else name)
            log.info("%s %s", "Building" if build else "Pulling", what)
            started = time.monotonic()
            try:
                with self._closed.or_after(source.seconds) as stop:
                    if build:
                        network = build_network(self._network, output)
                        image = self._backend.images.build_task(name, *build, output, stop, network)
                    else:
                        image = self._backend.images.pull(name, output, stop)
            except ImageError as error:
                why = f"not done in {source.seconds:g} s" if stop.is_set else str(error).strip()
                advice = "" if build else ". --replace-image can name another"
                raise ImageError(
                    f"{'building' if build else 'pulling'} {what} failed: {why}{advice}"
                ) from None
            if build:
                with _logging:
                    whole = self._logs.get(source.task_id, "") + output.getvalue()
                    self._logs[source.task_id] = whole[-MAX_GOOD_LOG_CHARACTERS:]
            ready = 1 + sum(future.done() for future in list(self._made.values()))
            seconds = time.monotonic() - started
            log.info("Got %s in %.0f s (%d of %d)", what, seconds, ready, len(self._made))
            return image
