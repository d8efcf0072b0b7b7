"""What goes on of a Gemini request."""

from sealrun.core.aliases import Json
from sealrun.core.series import each
from sealrun.core.settings.schema import ModelSettings
from sealrun.gateway.apis.form import CANNOT_SEE, REMOVED
from sealrun.gateway.apis.gemini.served import fields_of
from sealrun.gateway.apis.picking import if_set, picked

MAKERS_MODELS = r"(?:^|/)gemini-"
HEADERS = r"user-agent|x-goog-api-client"
_CONFIG = (
    *("temperature", "topP", "topK", "seed", "presencePenalty", "frequencyPenalty"),
    *("stopSequences", "thinkingConfig", "mediaResolution", "responseLogprobs", "logprobs"),
    *("responseMimeType", "responseSchema", "responseJsonSchema"),
)
_PART = ("text", "thought", "thoughtSignature", "functionCall", "functionResponse", "inlineData")


def body(request: Json, model: ModelSettings, limit: int | None) -> Json:
    request = fields_of(request)
    config = picked(fields_of(request.get("generationConfig")), _CONFIG)
    config |= if_set(temperature=model.temperature, topP=model.top_p, seed=model.seed)
    config |= if_set(maxOutputTokens=limit)
    if model.reasoning_effort:
        shown = picked(fields_of(config.get("thinkingConfig")), ("includeThoughts",))
        config["thinkingConfig"] = shown | {"thinkingLevel": model.reasoning_effort.upper()}
    groups = (picked(fields_of(g), ("functionDeclarations",)) for g in request.get("tools", ()))
    system = request.get("systemInstruction")
    return picked(request, ("safetySettings",)) | {
        "contents": each(_turn, request["contents"], model),
        "systemInstruction": system and _turn(system, model),
        "tools": list(filter(None, groups)),
        "toolConfig": picked(fields_of(request.get("toolConfig")), ("functionCallingConfig",))
        or None,
        "generationConfig": config or None,
    }


def _turn(turn: Json, model: ModelSettings) -> Json:
    return {"parts": [_part(part, model) for part in turn["parts"]]} | picked(turn, ("role",))


def _part(given: Json, model: ModelSettings) -> Json:
    part = picked(fields_of(given), _PART)
    if (result := part.get("functionResponse")) and result.get("parts"):
        inner = [_part(each, model) for each in result["parts"]]
        part["functionResponse"] = result | {"parts": [p for p in inner if "inlineData" in p]}
    kind = fields_of(part.get("inlineData")).get("mimeType", "")
    if kind.startswith("image/") and not model.images:
        return {"text": CANNOT_SEE}
    return part or {"text": REMOVED}


def for_harness(reply: Json) -> Json:
    return {name: value for name, value in reply.items() if name != "usage"}
