"""What a harness is told of its model, and which of those figures are the user's choice."""

from sealrun.core.aliases import Json
from sealrun.core.settings.known_models import find_known
from sealrun.core.settings.schema import DEFAULT_OUTPUT_TOKENS, Limits, ModelSettings
from sealrun.gateway.apis.table import forwards_to_openai
from sealrun.store.forks import Fork
from sealrun_agents.base import Harness
from sealrun_agents.program import PinnedProgram


def what_it_is_told(
    harness: Harness, model: ModelSettings, limits: Limits, fork: Fork | None = None
) -> Json:
    """Fields of its Assignment.

    In a fork it is told of the source's model. It picks its prompt and tools by that, and the
    played replies call those tools.
    """
    live, model = model, fork.legs[0].model if fork else model
    chosen = {
        "command_timeout": limits.command_timeout,
        "context_window": model.context_window,
        "max_output_tokens": model.max_output_tokens,
    }
    return {
        "model": model.name,
        "command_timeout": limits.command_timeout or Limits().command_timeout,
        "context_window": _window(harness, model),
        "max_output_tokens": model.max_output_tokens or DEFAULT_OUTPUT_TOKENS,
        "chosen": [name for name, value in chosen.items() if value],
        "is_at_openai": forwards_to_openai(model) and forwards_to_openai(live),
    }


def window_in_words(harness: Harness, model: ModelSettings) -> str:
    if isinstance(harness, PinnedProgram) and harness.survives_overflow:
        told = harness.told_window(model.name, _window(harness, model), bool(model.context_window))
        return f"{told:,}" if told else "its own"
    return f"{model.context_window:,}" if model.context_window else "the model's"


def goes_by_a_default_window(harness: Harness, model: ModelSettings) -> bool:
    if not (isinstance(harness, PinnedProgram) and harness.survives_overflow):
        return False
    return not (harness.own_name(model.name) or _window(harness, model))


def _window(harness: Harness, model: ModelSettings) -> int | None:
    if model.context_window or model.is_scripted or not harness.has_own_settings:
        return model.context_window
    return find_known(model.name, model.base_url).context_window
