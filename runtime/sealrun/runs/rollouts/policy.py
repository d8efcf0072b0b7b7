"""The model being trained, as it is served now."""

from copy import copy

from sealrun.core.aliases import Raw
from sealrun.core.settings.config import validate
from sealrun.core.settings.schema import ModelSettings
from sealrun.core.text import digest
from sealrun.gateway.apis.forwarding import Native
from sealrun.store.folder import TrialKey
from sealrun.store.record import Request


def changed(model: ModelSettings, changes: Raw) -> ModelSettings:
    return validate(ModelSettings, model.model_dump() | changes, "the update")


def steered(
    model: ModelSettings, trial: TrialKey, request: Request, native: Native | None
) -> tuple[ModelSettings, Request, Native | None]:
    """A fixed seed, whoever set it, would make a group alike, and each turn echo the last."""
    live = copy(request)
    live.body = request.body | {"model": model.name}
    if request.body.get("seed") is not None:
        live.body["seed"] = int(digest([request.key, *trial])[:8], 16) >> 1  # The key covers it.
        native = None  # As the harness wrote it, it would carry the fixed one.
    return model, live, native
