"""Checks settings against their schema, and reads model presets."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sealrun.core.aliases import Raw
from sealrun.core.assets import asset_folder
from sealrun.core.errors import UserError
from sealrun.core.settings.schema import Settings

SomeSettings = TypeVar("SomeSettings", bound=Settings)


def validate(kind: type[SomeSettings], raw: Raw, source: str = "the settings") -> SomeSettings:
    try:
        return kind.model_validate(raw)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(kind, problem)}" for problem in error.errors()[:10])
        raise UserError(f"Fix {source}:{problems}") from None


def _describe(kind: type[Settings], problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
    schema = kind.model_json_schema()
    known = [*schema["properties"]]
    for name, section in schema.get("$defs", {}).items():
        prefix = name.lower().removesuffix("settings")
        known += [f"{prefix}.{key}" for key in section.get("properties", ())]
    alike = difflib.get_close_matches(place.rpartition(".")[2], [k.split(".")[-1] for k in known])
    near = difflib.get_close_matches(place, [k for k in known if k.split(".")[-1] in alike], n=1)
    hint = f" Did you mean {near[0]}?" if near else ""
    section = place.rpartition(".")[0].rpartition(".")[2]
    valid = [name.rpartition(".")[2] for name in known if name.rpartition(".")[0] == section]
    return f"{place}: no such setting.{hint} Valid here: {', '.join(valid)}."


def model_presets() -> dict[str, Path]:
    folder = asset_folder("configs") / "models"
    paths = sorted(folder.rglob("*.yaml"))
    return {path.relative_to(folder).as_posix().removesuffix(".yaml"): path for path in paths}


def read_model(preset_or_file: str, relative_to: Path = Path()) -> Raw:
    from sealrun.core.settings.yaml_file import read_yaml

    presets = model_presets()
    path = presets.get(preset_or_file.lower(), relative_to / Path(preset_or_file).expanduser())
    if not path.is_file():
        raise UserError(f"'{preset_or_file}' is no file or preset. Presets: {', '.join(presets)}.")
    return read_yaml(path)
