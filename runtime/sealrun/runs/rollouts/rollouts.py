"""`sealrun.Rollouts`: the runs of `run`, held open, with a trainer in place of a plan."""

import difflib
import threading
from collections.abc import Sequence
from concurrent.futures import InvalidStateError
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Self

from sealrun.core.control import Control, in_background
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import ModelSettings, RunSettings
from sealrun.runs.execute import Prepared, Run
from sealrun.runs.experiment import as_experiment, opened
from sealrun.runs.open_files import trials_that_fit
from sealrun.runs.plan import Job, selected
from sealrun.runs.pool import Pool
from sealrun.runs.rollouts.control import RolloutControl
from sealrun.runs.rollouts.future import Rollout, RolloutFuture
from sealrun.runs.rollouts.ledger import Ledger, read_removed
from sealrun.runs.rollouts.policy import changed, steered
from sealrun.runs.watcher import Watcher
from sealrun.runs.work import begin_in_folder, halting_on_failure
from sealrun.sandbox.choice import open_backend
from sealrun.store.folder import RunFolder, run_folders

CLOSING_PATIENCE = 30.0
# These plan a whole list of trials, or judge its score.
_UNUSED = {"epochs": 1, "until_decided": False, "baseline": None, "fail_under": None}


class _Source:
    """One run of the pool. Each rollout gets a `Run` of its own, so that no history piles up."""

    def __init__(self, prepared: Prepared, folder: RunFolder, keep: int | None) -> None:
        begin_in_folder(Run(prepared, folder))
        self.loaded = prepared.plan.loaded
        self.ledger = Ledger(folder, prepared.plan.history, keep)
        prepared.plan.history.clear()
        self.task_ids = dict.fromkeys(selected(self.loaded))
        self.model = self.loaded.settings.model
        self._prepared, self._folder, self._is_bounded = prepared, folder, keep is not None

    def roll(self, task_id: str, epoch: int, control: Control) -> Rollout:
        settings = self.loaded.settings
        model = settings.model.model_copy(update={"base_url": self.model.base_url})
        setup = replace(
            self._prepared.setup,
            loaded=replace(self.loaded, settings=settings.model_copy(update={"model": model})),
            control=control,
            steer=lambda _, request, native: steered(self.model, (task_id, epoch), request, native),
        )
        run = Run(replace(self._prepared, setup=setup), self._folder, not self._is_bounded)
        try:
            attempt = run.execute(Job(self.loaded.cases[task_id], epoch), Watcher().began)
            return Rollout.of(attempt, has_ids=bool(model.token_ids))
        finally:
            for attempts in run.history.values():
                self.ledger.add(attempts)


class Rollouts:
    """A pool that stays warm between a trainer's steps. Any thread may use it.

    A folder that holds rollouts is added to. With `keep`, only that many of the latest stay in it.
    """

    def __init__(
        self,
        settings: RunSettings | Sequence[RunSettings],
        run_dir: str | Path | None = None,
        *,
        keep: int | None = None,
        executor: str = "local",
        ray_address: str | None = None,
    ) -> None:
        if keep is not None:
            _require_count("keep", keep, least=0)
        experiment = [each.model_copy(update=_UNUSED) for each in as_experiment(settings)]
        shared, path = experiment[0], None if run_dir is None else Path(run_dir).expanduser()
        size = trials_that_fit(shared.concurrency, may_raise_limit=True)
        self._lock = threading.RLock()
        self._unfinished: set[RolloutFuture] = set()
        self._step = Control()
        self._is_closed = False
        with ExitStack() as stack:
            # Apart from the main thread, Ray leaves the trainer's signal handlers alone.
            opening = in_background(partial(open_backend, executor, ray_address, shared.sandbox))
            backend = stack.enter_context(closing(opening.result()))
            ready = stack.enter_context(
                opened(experiment, path, backend, resume=True, for_rollouts=True)
            )
            self.folder = ready.path.absolute()  # A trainer may change its directory.
            self._sources = {
                folder.path.name: _Source(prepared, RunFolder(folder.path.absolute()), keep)
                for prepared, folder in ready.runs
            }
            self._providers, self._money = ready.providers, ready.control
            for folder in run_folders(self.folder):
                self._money.add_cost(sum(removed.cost for removed in read_removed(folder)))
            self._pool = Pool(size, Watcher().began)
            stack.callback(self._pool.close, CLOSING_PATIENCE)
            self._held = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def runs(self) -> list[str]:
        """The names of their folders, in the order of the settings."""
        return list(self._sources)

    @property
    def task_ids(self) -> list[str]:
        return list(dict.fromkeys(id for each in self._sources.values() for id in each.task_ids))

    def submit(self, task_id: str, n: int = 1, *, run: str | None = None) -> list[RolloutFuture]:
        """Begins `n` new rollouts of a task, as there is room. `run` chooses among several."""
        _require_count("n", n, least=1)
        source, futures = self._source_of(task_id := str(task_id), run), []
        with self._lock:
            self._require_open()
            source.loaded.benchmark.prepare_trials([source.loaded.cases[task_id]])
            for _ in range(n):
                futures.append(future := RolloutFuture(RolloutControl(self._money, self._step)))
                self._unfinished.add(future)
                future.add_done_callback(self._forget)
                if future.control.may_spend():
                    epoch = source.ledger.next_epoch(task_id)
                    self._pool.call(partial(self._roll, future, source, task_id, epoch))
                else:
                    _fail(future)
        return futures

    def update(
        self,
        *,
        base_url: str | None = None,
        weights: str | int | None = None,
        model: str | None = None,
        run: str | None = None,
    ) -> None:
        """Holds for every call from now on, also in a rollout that is under way.

        It also lets a pool go on after a fault, unless that was the cost cap.
        """
        given = {"base_url": base_url, "weights": weights, "name": model}
        changes = {name: value for name, value in given.items() if value is not None}
        with self._lock:
            self._require_open()
            models = {source: changed(source.model, changes) for source in self._chosen(run)}
            if self._step.halt_reason:  # What they have read and learned may be what was wrong.
                self._providers.keep_only(())
            for source, own in models.items():
                if source.loaded.harness.needs_model:
                    self._providers.find(own)  # Refuses an endpoint that has no key.
            in_use: list[ModelSettings] = []
            for source in self._sources.values():
                source.model, others = models.get(source, source.model), source.loaded.models
                in_use += filter(None, (source.model, others.judge, others.task_model))
            self._providers.keep_only(in_use)
            self._step = Control()

    def close(self) -> None:
        """Cancels what is unfinished, and returns once its sandboxes are gone."""
        with self._lock:
            self._is_closed = True
            # Those that wait go first, so that none takes the place of one that was stopped.
            left = sorted(self._unfinished, key=lambda future: future.has_begun)
            held = self._held.pop_all()
        with held:
            for future in left:
                future.cancel()

    def _roll(self, future: RolloutFuture, source: _Source, task_id: str, epoch: int) -> None:
        control, rollout = future.control, None
        bugs: list[BaseException] = []
        if control.may_spend():
            future.has_begun = True
            with halting_on_failure(control, bugs):
                rollout = source.roll(task_id, epoch, control)
        is_halted = not control.may_spend()
        if rollout and not control.met_a_fault and (rollout.status.is_final or not is_halted):
            with suppress(InvalidStateError):  # It was cancelled.
                future.set_result(rollout)
        else:
            _fail(future, *bugs)
        if is_halted and not control.interrupted:
            self._fail_those_waiting()

    def _fail_those_waiting(self) -> None:
        """They need not wait for a worker to learn that they will never run."""
        with self._lock:
            waiting = [future for future in self._unfinished if not future.has_begun]
        for future in waiting:
            if not future.control.may_spend():
                _fail(future)

    def _forget(self, future: object) -> None:
        with self._lock:
            self._unfinished -= {future}

    def _require_open(self) -> None:
        if self._is_closed:
            raise UserError("The pool is closed. Use it inside its `with` block.")

    def _chosen(self, run: str | None) -> list[_Source]:
        if run is not None and run not in self._sources:
            raise UserError(f"The pool has no run '{run}'. Its runs: {', '.join(self.runs)}.")
        return [source for name, source in self._sources.items() if run in (None, name)]

    def _source_of(self, task_id: str, run: str | None) -> _Source:
        chosen = self._chosen(run)
        found = [source for source in chosen if task_id in source.task_ids]
        if not found:
            ids = [id for source in chosen for id in source.task_ids][:5000]
            near = difflib.get_close_matches(task_id, ids, 3, 0.3) or ids[:3]
            raise UserError(
                f"The pool's settings select no task '{task_id}'. "
                f"`task_ids` lists those that they do, such as {', '.join(near)}."
            )
        if found[1:]:
            names = ", ".join(name for name, source in self._sources.items() if source in found)
            raise UserError(f"Several runs have the task '{task_id}'. Give `run` one of: {names}.")
        return found[0]


def _fail(future: RolloutFuture, bug: BaseException | None = None) -> None:
    with suppress(InvalidStateError):  # It was cancelled, or has been told.
        future.set_exception(bug or UserError(future.control.halt_reason))


def _require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UserError(f"`{name}` must be a whole number from {least}, not {value!r}.")
