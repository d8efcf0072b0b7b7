"""The names that Tab offers. Where none fits what was typed, the shell offers files."""


def benchmarks() -> list[str]:
    from sealrun.benchmarks import benchmark_names

    return benchmark_names()


def harnesses() -> list[str]:
    from sealrun.runs.agent.own_harness import all_harness_names
    from sealrun_agents.registry import CONTROLS

    return [*all_harness_names(), *CONTROLS]


def presets() -> list[str]:
    from sealrun.core.settings.config import model_presets

    return list(model_presets())


def sandboxes() -> list[str]:
    return ["docker", "bubblewrap"]


BY_FLAG = {"harness": harnesses, "model_config": presets, "sandbox": sandboxes}
