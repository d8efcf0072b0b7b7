"""Step one: turns settings into a benchmark, its cases and a harness. Writes and spends nothing."""

import logging
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sealrun.benchmarks import benchmark_names
from sealrun.benchmarks.base import Benchmark, Case, OpenedFor
from sealrun.benchmarks.named import open_named
from sealrun.benchmarks.own import load_cases
from sealrun.core.errors import UserError
from sealrun.core.plugins import as_last_defined, is_source
from sealrun.core.settings.paths import anchored
from sealrun.core.settings.schema import (
    DEFAULT_OUTPUT_TOKENS,
    SAMPLING,
    ImageSettings,
    ModelSettings,
    RunSettings,
)
from sealrun.core.settings.side_models import SideModels, own_settings
from sealrun.runs.agent.extras import Extras
from sealrun.runs.agent.keeping import keep, kept_extras, kept_harness, kept_image
from sealrun.runs.agent.own_harness import NotRun, settle_harness
from sealrun.runs.agent.own_image import OwnImage, own_image
from sealrun.runs.scoring.judging import check_judge, scorer_version
from sealrun.sandbox.backend import Backend
from sealrun.store.kept_agent import KeptAgent
from sealrun_agents.base import Harness
from sealrun_agents.custom import CustomHarness
from sealrun_agents.folders import noting_origins

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    settings: RunSettings  # With names, data and split settled, so that a resume finds the same.
    benchmark: Benchmark[Any]
    cases: Mapping[str, Case[Any]]
    harness: Harness
    backend: Backend
    extras: Extras
    own_image: OwnImage | None
    models: SideModels
    kept: KeptAgent | None = None  # What the run's folder is to hold of the user's agent.

    @property
    def judge(self) -> ModelSettings | None:
        return self.models.judge

    @property
    def scorer_version(self) -> str:
        return scorer_version(self.benchmark, self.judge)


def load(settings: RunSettings, backend: Backend, kept: KeptAgent | None = None) -> Loaded:
    """Reads all the data, so that bad input fails before a folder is made.

    With `kept`, the agent is that copy, and not what the settings' paths lead to.
    """
    if kept:
        harness = kept_harness(kept, settings)
        loaded = _with_benchmark(settings, backend, harness, kept_extras(kept, settings, harness))
        return replace(loaded, own_image=kept_image(kept), kept=kept)
    with noting_origins() as origins:
        harness, options = settle_harness(settings.harness, settings.harness_options)
        settings = settings.model_copy(update={"harness_options": options})
        loaded = _with_benchmark(settings, backend, harness, Extras.read(settings, harness))
        image = _placed(loaded.settings.image or harness.image)
        built = own_image(image, loaded.benchmark.image) if image else None
    kept = keep(loaded.settings, harness, loaded.extras, built, origins)
    return replace(loaded, own_image=built, kept=kept)


def load_without_agent(settings: RunSettings, backend: Backend) -> Loaded:
    """For scoring, which reads and runs nothing of the user's agent."""
    name, options = settings.harness, settings.harness_options
    is_users = options.keys() & {"file", "command"}
    harness = NotRun(name) if is_users else settle_harness(name, options)[0]
    return _with_benchmark(settings, backend, harness, Extras())


def _with_benchmark(
    settings: RunSettings, backend: Backend, harness: Harness, extras: Extras
) -> Loaded:
    settings = _with_defaults_of(harness, settings)
    benchmark = open_named(
        _source(settings),
        settings.data,
        settings.split,
        settings.options,
        OpenedFor(backend, settings, harness),
        samples_will_do=settings.model.is_bundled,
    )
    settings = benchmark.settled(settings, harness)
    cases = load_cases(benchmark)
    models = SideModels.chosen_in(settings)
    judge, task_model = (m and _settled_model(m) for m in (models.judge, models.task_model))
    models = replace(models, judge=judge, task_model=task_model)
    check_judge(benchmark, judge, settings.max_run_cost is not None)
    if isinstance(harness, CustomHarness):
        _keep_references_away(benchmark, harness.files_root, harness.files)
    settled = {
        "benchmark": benchmark.name,
        "benchmark_source": benchmark.opened_for.source,
        "judge_model": own_settings(settings.judge_model) if settings.judge_model else None,
        "task_model": own_settings(settings.task_model) if settings.task_model else None,
        "data": benchmark.data and benchmark.data.absolute(),
        "split": benchmark.split,
        "options": benchmark.options,
        "harness": harness.name,
        "image": _placed(settings.image),
        "system_prompt": settings.system_prompt and settings.system_prompt.expanduser().absolute(),
        "skills": settings.skills and settings.skills.expanduser().absolute(),
        "baseline": settings.baseline and settings.baseline.expanduser().absolute(),
        "model": _settled_model(settings.model),
    }
    settings = settings.model_copy(update=settled)
    return Loaded(settings, benchmark, cases, harness, backend, extras, None, models)


def _placed(image: str | ImageSettings | None) -> str | ImageSettings | None:
    if isinstance(image, ImageSettings):
        return image.model_copy(update={"folder": image.folder.absolute()})
    return image and str(anchored({"image": image}, Path())["image"])


def _with_defaults_of(harness: Harness, settings: RunSettings) -> RunSettings:
    """A default of ours binds no harness that has its own, or that cannot obey it."""
    unbound = {} if "max_actions" in harness.honours else {"max_actions": None}
    limits = settings.limits.with_defaults({**unbound, **harness.default_limits})
    model = settings.model
    if not (harness.has_own_settings or model.max_output_tokens):
        model = model.model_copy(update={"max_output_tokens": DEFAULT_OUTPUT_TOKENS})
    return settings.model_copy(update={"limits": limits, "model": model})


def _source(settings: RunSettings) -> str:
    """A stored run knows a user's class by its name, and by the file that it came from."""
    name, source = settings.benchmark, settings.benchmark_source
    if source and not is_source(name) and name not in benchmark_names():
        return as_last_defined(source)
    return name


def _settled_model(model: ModelSettings) -> ModelSettings:
    """The run records the prices that it uses, and only the sampling that it sends."""
    for name in SAMPLING:
        if name in model.drop_fields and getattr(model, name) is not None:
            log.warning("%s is in drop_fields, so it is neither sent nor recorded.", name)
    return model.as_sent().with_list_prices()


def _keep_references_away(
    benchmark: Benchmark[Any], root: Path | None, sent: Iterable[str]
) -> None:
    """A folder that goes into the sandbox may well be the one that holds the benchmark too."""
    code = getattr(sys.modules.get(type(benchmark).__module__), "__file__", None)
    secrets = [Path(path).resolve() for path in (benchmark.data, code) if path]
    for path in (root.expanduser() / name for name in sent) if root else ():
        if any(map(path.resolve().is_relative_to, secrets)):
            raise UserError(
                f"{path} is part of the benchmark, and the agent could read its answers there. "
                f"Move it out of {root}."
            )
